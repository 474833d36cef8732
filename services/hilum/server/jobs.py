"""Jobs as the store holds them. It needs no lock: each object has one writer, or writers that agree.

audits/ID/job.json       what was asked
audits/ID/files/...      what came of it
audits/ID/outcome.json   written last; a job that has one is finished
pending/ID               marks an unfinished job, so that finding those reads nothing else
"""

import json
import threading
import time
from datetime import UTC, datetime
from typing import Any, Literal

from hilum.domain.errors import (
    ConflictError,
    InputError,
    NotFoundError,
    NotReadyError,
    OverloadedError,
    UnreadableRecordError,
    explanation,
)
from hilum.domain.model import CARD_FILE
from hilum.domain.options import Job
from hilum.domain.report import Verdict
from hilum.domain.steps import Notice, Outputs, Value
from hilum.locations import NAME, ServerLocator
from hilum.runtime.store import Store, get_if_there, read_stored
from hilum.runtime.workspace import Workspace
from hilum.server import metrics
from hilum.server.logs import log, log_error

DELIVERY_PREFIX = "delivery-"
_PROGRESS_EVERY_SECONDS = 1
_CREATION_SECONDS = 600


class Record(Value):
    format_version: Literal[1] = 1
    id: str
    created: datetime
    request: str
    """A digest, by which a repeated request is known."""
    job: Job


class Outcome(Value):
    format_version: Literal[1] = 1
    state: Literal["succeeded", "failed", "cancelled"]
    ended: datetime
    verdict: Verdict | None = None
    headline: str = ""
    error: str = ""
    bad_input: bool = False
    files: dict[str, int] = {}
    """Their sizes, in the order in which to write them."""


class Progress(Value):
    stage: str = ""
    done: int = 0
    total: int = 0


def now() -> datetime:
    return datetime.now(UTC)


class Jobs:
    def __init__(self, store: Store) -> None:
        self.store, self._lock = store, threading.Lock()
        self._last_noted = ("", 0.0)

    def ids(self) -> list[str]:
        return sorted(self.store.names("audits"))

    def pending(self) -> list[str]:
        return self.store.names("pending")

    def find(self, job_id: str) -> Record | None:
        return read_stored(self.store, f"audits/{job_id}/job.json", Record) if NAME.fullmatch(job_id) else None

    def record(self, job_id: str) -> Record:
        if (record := self.find(job_id)) is None:
            raise NotFoundError(f"there is no job '{job_id[:128]}'")
        return record

    def outcome(self, job_id: str) -> Outcome | None:
        return read_stored(self.store, f"audits/{job_id}/outcome.json", Outcome)

    def repeated(self, job_id: str, request: str) -> Record | None:
        if (record := self.find(job_id)) and record.request != request:
            raise ConflictError(f"the job '{job_id}' exists, and was asked for something else")
        return record

    def create(self, job_id: str, request: str, job: Job, most_unfinished: int | None = None) -> Record:
        if job.kind in {"train", "ensemble"} and self.store.exists(f"models/{job_id}/{CARD_FILE}"):
            raise ConflictError(f"there is a model '{job_id}' already")
        fresh = {
            side: tuple(
                dataset.model_copy(update={"reading": f"{job_id}/{time.time()}"}) for dataset in getattr(job, side)
            )
            for side in ("datasets", "references")
        }
        with self._lock:
            if existing := self.repeated(job_id, request):
                return existing
            if most_unfinished and len(self.pending()) >= most_unfinished:
                raise OverloadedError(f"{most_unfinished} jobs are unfinished (HILUM_MAX_JOBS); try again later")
            record = Record(id=job_id, created=now(), request=request, job=job.model_copy(update=fresh))
            self.store.put(f"pending/{job_id}", b"")
            self.store.put(f"audits/{job_id}/job.json", record.model_dump_json(indent=1).encode())
        log("job created", job=job_id, kind=job.kind)
        return record

    def _end(self, record: Record, outcome: Outcome) -> None:
        """The first end counts: a job that was cancelled or deleted stays so."""
        if self.find(record.id) == record and self.outcome(record.id) is None:
            self.store.put(f"audits/{record.id}/outcome.json", outcome.model_dump_json(indent=1).encode())
            metrics.JOBS.labels(record.job.kind, "refused" if outcome.bad_input else outcome.state).inc()
            if outcome.verdict:
                metrics.VERDICTS.labels(outcome.verdict).inc()
            log("job ended", job=record.id, state=outcome.state, verdict=outcome.verdict)
        if self.outcome(record.id):
            for key in (f"cache/progress/{record.id}", f"cache/notes/{record.id}", f"pending/{record.id}"):
                self.store.delete(key)

    def succeed(self, record: Record, outputs: Outputs, workspace: Workspace) -> None:
        sizes, report = {}, dict[str, Any]()
        for name, blob in (
            outputs.files.items() if self.find(record.id) == record and not self.outcome(record.id) else ()
        ):
            content = workspace.blob(blob)
            self.store.put(f"audits/{record.id}/files/{name}", content)
            if record.job.kind in {"train", "ensemble"}:
                self.store.put(f"models/{record.id}/{name}", content)
            sizes[name], report = len(content), json.loads(content) if name == "report.json" else report
        verdict, headline = report.get("verdict"), report.get("headline", "")
        self._end(record, Outcome(state="succeeded", ended=now(), verdict=verdict, headline=headline, files=sizes))

    def fail(self, record: Record, error: BaseException) -> None:
        message = ServerLocator(self.store, ()).outward(explanation(error))
        self._end(record, Outcome(state="failed", ended=now(), error=message, bad_input=isinstance(error, InputError)))

    def cancel(self, job_id: str) -> None:
        self._end(self.record(job_id), Outcome(state="cancelled", ended=now()))

    def delete(self, job_id: str) -> None:
        self.record(job_id)
        if self.outcome(job_id) is None:
            raise NotReadyError(f"the job '{job_id}' has not finished; cancel it first")
        self.store.delete(f"audits/{job_id}/job.json")
        self.store.delete_folder(f"audits/{job_id}")

    def note_progress(self, job_id: str, stage: str, done: int, total: int) -> None:
        """At most once a second."""
        if self._last_noted[0] != job_id or time.monotonic() - self._last_noted[1] >= _PROGRESS_EVERY_SECONDS:
            self._last_noted = job_id, time.monotonic()
            self.store.put(
                f"cache/progress/{job_id}", Progress(stage=stage, done=done, total=total).model_dump_json().encode()
            )

    def note_response(self, job_id: str, response: object) -> None:
        if isinstance(response, Notice):
            self.store.put(f"cache/notes/{job_id}", response.sentence.encode())

    def progress(self, job_id: str) -> tuple[Progress | None, str]:
        note = get_if_there(self.store, f"cache/notes/{job_id}") or b""
        return read_stored(self.store, f"cache/progress/{job_id}", Progress), note.decode()


class Backlog:
    """The unfinished jobs, oldest first. It also clears the marks that a crash left behind."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._recordless: dict[str, float] = {}

    def __call__(self) -> list[Record]:
        records, recordless = [], {}
        for job_id in self._jobs.pending():
            try:
                record, outcome = self._jobs.find(job_id), self._jobs.outcome(job_id)
            except UnreadableRecordError as error:  # one job must not hold up the others
                log_error("cannot read a job", error, job=job_id)
                continue
            if record is None:  # being created right now, or never completely
                recordless[job_id] = self._recordless.get(job_id, time.monotonic())
            elif outcome is None:
                records.append(record)
                continue
            if record or time.monotonic() - recordless[job_id] > _CREATION_SECONDS:
                self._jobs.store.delete(f"pending/{job_id}")
        self._recordless, records = recordless, sorted(records, key=lambda record: record.created)
        metrics.JOBS_UNFINISHED.set(len(records))
        metrics.OLDEST_JOB.set((now() - records[0].created).total_seconds() if records else 0)
        return records
