"""What all use cases share, and who is asking."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hilum.app.admission import Admission
from hilum.app.jobs.records import Jobs
from hilum.app.live import LiveWorkspace
from hilum.app.options.locations import ServerLocator
from hilum.engine.repair import Result
from hilum.engine.workspace import Workspace

_USUAL_PAGE, _LARGEST_PAGE = 100, 1000


@dataclass(frozen=True)
class Caller:
    """Every use case takes one, so that what a caller may see and name is decided here and not by a transport."""

    locator: ServerLocator


def page_of(names: Sequence[str], size: int, token: str) -> tuple[list[str], str]:
    """Of sorted names; and the token of the next page."""
    size = min(size or _USUAL_PAGE, _LARGEST_PAGE)
    rest = [name for name in names if name > token]
    return rest[:size], rest[size - 1] if len(rest) > size else ""


class App:
    """`wake` tells whoever runs jobs that the pending ones have changed."""

    def __init__(self, live: LiveWorkspace, jobs: Jobs, wake: Callable[[], None], stopping: threading.Event) -> None:
        self.live = live
        self.settings = live.settings
        self.store = live.store
        self.jobs = jobs
        self.wake = wake
        self.stopping = stopping
        self.admission = Admission(live.settings.workers, live.settings.max_waiting_calls)

    def in_turn(self, work: Callable[[Workspace], Result]) -> Result:
        """Waits for a worker's place. `work` may run several times."""
        with self.admission.turn():
            return self.live.repairing(work)
