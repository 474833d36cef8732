"""What a caller can do with jobs and uploads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import select

from hilum.app.access.activity import note_activity, note_view
from hilum.app.access.caller import Caller
from hilum.app.admission import Admission
from hilum.app.app import App, page_of
from hilum.app.database.tables import Delivery
from hilum.app.deliveries.records import delivery_of_job
from hilum.app.jobs.notes import Progress
from hilum.app.jobs.records import DELIVERY_PREFIX, Outcome, Record
from hilum.app.options.building import NamedDataset, callers_job
from hilum.app.options.config_file import Options
from hilum.app.options.locations import checked_name
from hilum.app.uploads import new_id, receive
from hilum.domain.errors import InputError, NotFoundError, NotReadyError, OutageError, UnreadableRecordError
from hilum.domain.specs import JobKind
from hilum.engine.progress import report_progress

_READ_BYTES = 8 * 2**20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2
"""Seconds between looks at a job that does not change."""
_MOST_WATCHERS = 100


class JobState(NamedTuple):
    record: Record
    outcome: Outcome | None = None
    progress: Progress | None = None
    """None while it waits, and once it has ended."""
    note: str = ""


def _may_see(caller: Caller, record: Record) -> bool:
    """A job that is no delivery's is for administrators. So is one of release 1, whose report may name another site."""
    delivered = record.job.delivered
    if delivered is None:
        return caller.role == "admin"
    return caller.belongs_to(delivered.site) and (record.job.kind == "audit" or caller.is_at_least("reviewer"))


class JobUses:
    def __init__(self, app: App) -> None:
        self._app = app
        self._jobs = app.jobs
        self._watchers = Admission(_MOST_WATCHERS, 0)

    def _state(self, record: Record) -> JobState:
        if outcome := self._jobs.outcome(record.id):
            return JobState(record, outcome)
        return JobState(record, None, *self._jobs.notes.progress(record.id))

    def _delivery_of(self, job_id: str) -> Delivery | None:
        with self._app.database.reading() as session:
            return session.get(Delivery, delivery_of_job(job_id))

    def _ids_for(self, caller: Caller, ids: list[str]) -> list[str]:
        """Those of the caller's own deliveries. Not even a page's token may name another."""
        if caller.role == "admin":
            return ids
        with self._app.database.reading() as session:
            own = set(session.scalars(select(Delivery.id).where(Delivery.site.in_(caller.sites))))
        return [job_id for job_id in ids if delivery_of_job(job_id) in own]

    def upload(self, caller: Caller, chunks: Iterable[tuple[str, bytes]]) -> str:
        caller.require("admin")
        with self._app.uploads_of(None).turn():
            return receive(self._app.store, chunks, self._app.settings.largest_upload)

    def create(
        self, caller: Caller, job_id: str, asked: str, kind: JobKind, datasets: Sequence[NamedDataset], options: Options
    ) -> JobState:
        """`asked` is a digest of the request. Repeating one under its id answers with the first job."""
        caller.require("admin")
        job_id = checked_name(job_id or new_id())
        if kind == "export":
            raise InputError("only a delivery can be exported by a server; ask the gateway")
        if job_id.startswith(DELIVERY_PREFIX):
            raise InputError(f"the id starts with '{DELIVERY_PREFIX}', which is the watcher's")
        record = self._jobs.repeated(job_id, asked)
        if record is None:
            job = callers_job(kind, datasets, options, caller.locator)
            record = self._jobs.create(job_id, asked, job, self._app.settings.max_jobs)
            self._app.wake()
        return self._state(record)

    def get(self, caller: Caller, job_id: str) -> JobState:
        record = self._jobs.find(job_id) if self._ids_for(caller, [job_id]) else None
        if record is None or not _may_see(caller, record):
            raise NotFoundError(f"there is no job '{job_id[:128]}'")
        return self._state(record)

    def page(self, caller: Caller, size: int, token: str) -> tuple[dict[str, JobState | UnreadableRecordError], str]:
        ids, token = page_of(self._ids_for(caller, self._jobs.ids()), size, token)
        found: dict[str, JobState | UnreadableRecordError] = {}
        for job_id in ids:
            try:
                if (record := self._jobs.find(job_id)) and _may_see(caller, record):
                    found[job_id] = self._state(record)
            except UnreadableRecordError as error:
                found[job_id] = error
        return found, token

    def watch(self, caller: Caller, job_id: str) -> Iterator[JobState]:
        """The job as it is, and then after each change until it has ended."""
        with self._watchers.turn():
            last = self.get(caller, job_id)
            yield last
            pause = _FIRST_PAUSE
            while last.outcome is None:
                if self._app.stopping.wait(pause):
                    raise OutageError("the server is stopping; watch again")
                report_progress()
                pause = min(pause * 1.2, _LONGEST_PAUSE)
                if (state := self.get(caller, job_id)) != last:
                    last, pause = state, _FIRST_PAUSE
                    yield state

    def cancel(self, caller: Caller, job_id: str) -> JobState:
        caller.require("admin")
        self._jobs.cancel(job_id)
        self._app.wake()
        return self.get(caller, job_id)

    def fetch(self, caller: Caller, job_id: str, name: str) -> Iterator[bytes]:
        outcome = self.get(caller, job_id).outcome
        if outcome is None or outcome.state != "succeeded":
            raise NotReadyError(
                f"the job '{job_id}' has no files: it has {outcome.state if outcome else 'not finished'}"
            )
        if name not in outcome.files:
            raise NotFoundError(f"the job '{job_id}' has no file '{name[:200]}'")
        delivery = self._delivery_of(job_id)
        note_view(self._app.database, caller.name, name if delivery else f"a file of the job {job_id}", delivery)
        for offset in range(0, outcome.files[name], _READ_BYTES):
            yield self._jobs.read_file(job_id, outcome, name, offset, _READ_BYTES)

    def delete(self, caller: Caller, job_id: str) -> None:
        caller.require("admin")
        self._jobs.delete(job_id)
        delivery = self._delivery_of(job_id)
        with self._app.database.writing() as session:
            note_activity(session, caller.name, "deleted", delivery, f"the job {job_id}")
