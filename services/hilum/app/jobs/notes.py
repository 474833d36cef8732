"""What is noted about a job only while it runs."""

import time
from contextlib import suppress

from hilum.domain.errors import HilumError
from hilum.domain.values import Notice, Value
from hilum.engine import layout
from hilum.engine.store import Store, get_if_there

_PROGRESS_EVERY_SECONDS = 1


class Progress(Value):
    stage: str = ""
    done: int = 0
    total: int = 0


class JobNotes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_noted = ("", 0.0)

    def drop_if_ended(self, job_id: str) -> None:
        """For whoever has written a note: a step outlives its job by a moment."""
        if not self._store.exists(f"{layout.PENDING}/{job_id}"):
            self._store.delete_folder(layout.job_notes(job_id))

    def _note(self, job_id: str, name: str, content: bytes) -> None:
        with suppress(HilumError):  # it is only for display, so no step may fail over it
            self._store.put(f"{layout.job_notes(job_id)}/{name}", content)
            self.drop_if_ended(job_id)

    def note_progress(self, job_id: str, stage: str, done: int, total: int) -> None:
        """At most once a second."""
        if self._last_noted[0] != job_id or time.monotonic() - self._last_noted[1] >= _PROGRESS_EVERY_SECONDS:
            self._last_noted = job_id, time.monotonic()
            self._note(job_id, "progress", Progress(stage=stage, done=done, total=total).model_dump_json().encode())

    def note_response(self, job_id: str, response: object) -> None:
        if isinstance(response, Notice):
            self._note(job_id, "notice", response.sentence.encode())

    def progress(self, job_id: str) -> tuple[Progress | None, str]:
        notice = get_if_there(self._store, f"{layout.job_notes(job_id)}/notice") or b""
        progress = get_if_there(self._store, f"{layout.job_notes(job_id)}/progress")
        return Progress.model_validate_json(progress) if progress else None, notice.decode()
