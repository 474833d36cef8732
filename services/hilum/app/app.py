"""What all use cases share."""

import threading
from collections.abc import Callable, Sequence

from hilum.app.admission import Admission
from hilum.app.database.connection import Database
from hilum.app.jobs.records import Jobs
from hilum.app.live import LiveWorkspace
from hilum.engine.repair import Result
from hilum.engine.workspace import Workspace

_USUAL_PAGE, _LARGEST_PAGE = 100, 1000
_MOST_UPLOADS = 8


def page_size(asked: int) -> int:
    return min(asked or _USUAL_PAGE, _LARGEST_PAGE)


def page_of(names: Sequence[str], size: int, token: str) -> tuple[list[str], str]:
    """Of sorted names; and the token of the next page."""
    size = page_size(size)
    rest = [name for name in names if name > token]
    return rest[:size], rest[size - 1] if len(rest) > size else ""


class App:
    """`wake` tells whoever runs jobs that the pending ones have changed."""

    def __init__(
        self, live: LiveWorkspace, jobs: Jobs, database: Database, wake: Callable[[], None], stopping: threading.Event
    ) -> None:
        self.live = live
        self.settings = live.settings
        self.store = live.store
        self.jobs = jobs
        self.database = database
        self.wake = wake
        self.stopping = stopping
        self.admission = Admission(live.settings.workers, live.settings.max_waiting_calls)
        self._uploads: dict[str | None, Admission] = {}

    def uploads_of(self, site: str | None) -> Admission:
        """Long calls must leave threads for short ones. Each site has its own queue, and so fills no other's."""
        return self._uploads.setdefault(site, Admission(_MOST_UPLOADS, self.settings.max_waiting_calls))

    def in_turn(self, work: Callable[[Workspace], Result]) -> Result:
        """Waits for a worker's place. `work` may run several times."""
        with self.admission.turn():
            return self.live.repairing(work)
