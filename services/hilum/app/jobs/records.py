"""Jobs as the store holds them. Replicas share no lock: where writers disagree, the first object written counts."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime

from hilum.app import metrics
from hilum.app.jobs.notes import JobNotes
from hilum.app.logs import log
from hilum.app.options.locations import NAME, ServerLocator
from hilum.app.reasons import anonymous_reason, full_reason
from hilum.domain.errors import (
    ConflictError,
    InputError,
    MissingObjectError,
    NotFoundError,
    NotReadyError,
    OverloadedError,
    UnreadableRecordError,
)
from hilum.domain.model import CARD_FILE
from hilum.domain.policy import Decision, Verdict
from hilum.domain.specs import Job
from hilum.domain.values import Outputs, Value
from hilum.engine import layout
from hilum.engine.records import log_unreadable, read_record, record_if_readable, unreadable_records
from hilum.engine.store import Store
from hilum.engine.workspace import Workspace

DELIVERY_PREFIX = "delivery-"
_MAKE_MODELS = {"train", "ensemble"}
_ENDING_SECONDS = 5
_LARGEST_RECORD = 4 * 2**20


class Record(Value):
    format_version: Literal[1] = 1
    id: str
    created: AwareDatetime
    request: str
    """A digest, by which a repeated request is known."""
    job: Job


class Outcome(Value):
    format_version: Literal[1] = 1
    state: Literal["succeeded", "failed", "cancelled"]
    ended: AwareDatetime
    decision: Decision | None = None
    verdict: Verdict | None = None
    headline: str = ""
    error: str = ""
    anonymous_error: str | None = None
    """The same without anything of the input, if the error had such a wording."""
    bad_input: bool = False
    files: dict[str, int] = {}
    """Their sizes, in the order in which to write them."""


def now() -> datetime:
    return datetime.now(UTC)


def _as_json(record: Record) -> bytes:
    try:
        content = record.model_dump_json(indent=1).encode()
    except ValueError:
        raise InputError.naming_nobody(
            "the name of its folder or zip, or a setting, is not UTF-8 text; rename it"
        ) from None
    if len(content) > _LARGEST_RECORD:
        raise InputError.naming_nobody(
            "the job's options, with those of its hilum.yaml files, are over the limit of 4 MiB"
        )
    return content


class Jobs:
    def __init__(self, store: Store) -> None:
        self.store, self._lock = store, threading.Lock()
        self.notes = JobNotes(store)

    def ids(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self.store.names(layout.AUDITS)))

    def pending(self) -> list[str]:
        return self.store.names(layout.PENDING)

    def find(self, job_id: str) -> Record | None:
        return read_record(self.store, layout.job_record(job_id), Record) if NAME.fullmatch(job_id) else None

    def record(self, job_id: str) -> Record:
        if (record := self.find(job_id)) is None:
            raise NotFoundError(f"there is no job '{job_id[:128]}'")
        return record

    def outcome(self, job_id: str) -> Outcome | None:
        return read_record(self.store, layout.job_outcome(job_id), Outcome)

    def has_ended(self, job_id: str) -> bool:
        """Even if its outcome cannot be read."""
        return self.store.exists(layout.job_outcome(job_id))

    def is_wanted(self, record: Record) -> bool:
        """False once it has ended or been deleted, even if another job has taken its id."""
        return not self.has_ended(record.id) and self.find(record.id) == record

    def repeated(self, job_id: str, request: str) -> Record | None:
        if (record := self.find(job_id)) and record.request != request:
            raise ConflictError(f"the job '{job_id}' exists, and was asked for something else")
        return record

    def _await_endings(self, job_id: str) -> bool:
        """False if someone is still writing the job's end after a few seconds."""
        deadline = time.monotonic() + _ENDING_SECONDS
        while any(mark.startswith(f"{job_id}@") for mark in self.store.names(layout.ENDING)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def _check_room(self, most_unfinished: int | None) -> None:
        unreadable = set(unreadable_records())
        unfinished = [other for other in self.pending() if layout.job_record(other) not in unreadable]
        if most_unfinished and len(unfinished) >= most_unfinished:
            raise OverloadedError(f"{most_unfinished} jobs are unfinished (HILUM_MAX_JOBS); try again later")

    def create(self, job_id: str, request: str, job: Job, most_unfinished: int | None = None) -> Record:
        if job.kind in _MAKE_MODELS and self.store.exists(f"{layout.model(job_id)}/{CARD_FILE}"):
            raise ConflictError(f"there is a model '{job_id}' already")
        fresh = {
            side: tuple(
                dataset.model_copy(update={"reading": f"{job_id}/{time.time()}"}) for dataset in getattr(job, side)
            )
            for side in ("datasets", "references")
        }
        record = Record(id=job_id, created=now(), request=request, job=job.model_copy(update=fresh))
        content = _as_json(record)
        with self._lock:
            if existing := self.repeated(job_id, request):
                return existing
            if not self._await_endings(job_id):
                raise OverloadedError(f"an earlier job '{job_id}' is still being removed; try again later")
            self._check_room(most_unfinished)
            if self.has_ended(job_id):
                self.clear_leftovers(job_id)  # of a deletion that was cut short
            self.store.put(f"{layout.PENDING}/{job_id}", b"")
            self.store.put_if_absent(layout.job_record(job_id), content)
        log("job created", job=job_id, kind=job.kind)
        return self.repeated(job_id, request) or record  # another replica may have been first

    def unmark(self, job_id: str) -> None:
        self.store.delete(f"{layout.PENDING}/{job_id}")
        self.store.delete_folder(layout.job_notes(job_id))

    def clear_leftovers(self, job_id: str) -> None:
        """Removes what was written for a job that has meanwhile been deleted, or has ended without success."""
        if not self.store.exists(layout.job_record(job_id)):
            self.store.delete_folder(layout.job(job_id))
        elif (
            outcome := record_if_readable(self.store, layout.job_outcome(job_id), Outcome)
        ) and outcome.state != "succeeded":
            self.store.delete_folder(layout.job_files(job_id))

    @contextmanager
    def _ending(self, job_id: str) -> Iterator[None]:
        """The job may be cancelled or deleted at any moment. The mark keeps its id from being used again meanwhile."""
        mark = f"{layout.ENDING}/{job_id}@{uuid.uuid4().hex}"
        self.store.put(mark, b"")
        try:
            yield
        finally:
            self.clear_leftovers(job_id)
            self.store.delete(mark)

    def _propose(self, record: Record, outcome: Outcome) -> bool:
        """Answers whether it counts, which only the first end to reach the store does."""
        self.store.put_if_absent(
            layout.job_outcome(record.id), outcome.model_dump_json(indent=1, exclude_none=True).encode()
        )
        counts = self.outcome(record.id) == outcome and self.store.exists(layout.job_record(record.id))
        if counts:
            metrics.JOBS.labels(record.job.kind, "refused" if outcome.bad_input else outcome.state).inc()
            if outcome.verdict:
                metrics.VERDICTS.labels(outcome.verdict).inc()
            log("job ended", job=record.id, state=outcome.state, verdict=outcome.verdict)
        self.unmark(record.id)
        return counts

    def _end(self, record: Record, outcome: Outcome) -> None:
        with self._ending(record.id):
            if self.is_wanted(record):
                self._propose(record, outcome)

    def _store_files(self, record: Record, outputs: Outputs, workspace: Workspace) -> Outcome:
        sizes = {}
        report: dict[str, Any] = {}
        for name, blob in outputs.files.items():
            content = workspace.blob(blob)
            self.store.put(f"{layout.job_files(record.id)}/{name}", content)
            if record.job.kind in _MAKE_MODELS:
                self.store.put(f"{layout.model(record.id)}/{name}", content)
            sizes[name] = len(content)
            if name == "report.json":
                report = json.loads(content)
        result = {name: report[name] for name in ("decision", "verdict", "headline") if name in report}
        return Outcome(state="succeeded", ended=now(), files=sizes, **result)

    def _withdraw_model(self, record: Record) -> None:
        """Unless its job has succeeded. A job that is to be tried again writes it again."""
        outcome = self.outcome(record.id)
        if outcome is None or outcome.state != "succeeded" or not self.store.exists(layout.job_record(record.id)):
            self.store.delete(f"{layout.model(record.id)}/{CARD_FILE}")
            self.store.delete_folder(layout.model(record.id))

    def succeed(self, record: Record, outputs: Outputs, workspace: Workspace) -> None:
        with self._ending(record.id):
            if not self.is_wanted(record):
                return
            has_succeeded = False
            try:
                has_succeeded = self._propose(record, self._store_files(record, outputs, workspace))
            finally:
                if record.job.kind in _MAKE_MODELS and not has_succeeded:
                    self._withdraw_model(record)

    def fail(self, record: Record, error: BaseException) -> None:
        outcome = Outcome(
            state="failed",
            ended=now(),
            error=full_reason(error, ServerLocator(self.store, ()).outward),
            anonymous_error=anonymous_reason(error),
            bad_input=isinstance(error, InputError),
        )
        self._end(record, outcome)

    def cancel(self, job_id: str) -> None:
        self._end(self.record(job_id), Outcome(state="cancelled", ended=now()))

    def delete(self, job_id: str) -> None:
        """It writes nothing, so it works in a full store. A job whose record cannot be read can be deleted too."""
        with suppress(UnreadableRecordError):
            self.record(job_id)
            if (outcome := self.outcome(job_id)) is None:
                raise NotReadyError(f"the job '{job_id}' has not finished; cancel it first")
            if outcome.state == "succeeded":  # its writer must learn that, or it would take back the job's model
                self._await_endings(job_id)
        self.remove(job_id)

    def remove(self, job_id: str) -> None:
        self.unmark(job_id)
        self.store.delete(layout.job_record(job_id))
        self.store.delete_folder(layout.job(job_id))
        self.store.delete_folder(layout.export(job_id))

    def read_file(self, job_id: str, outcome: Outcome, name: str, offset: int = 0, length: int = -1) -> bytes:
        """Raises `UnreadableRecordError` if the file no longer has the size that it was written with."""
        key = f"{layout.job_files(job_id)}/{name}"
        rest = outcome.files[name] - offset
        with suppress(MissingObjectError):
            content = self.store.get(key, offset, length)
            if len(content) == (rest if length < 0 else min(rest, length)):
                return content
        if not self.store.exists(layout.job_record(job_id)):
            raise NotFoundError(f"the job '{job_id}' has been deleted")
        log_unreadable(layout.job_files(job_id))  # a file's name may be an image's
        raise UnreadableRecordError(
            f"{name} of the job '{job_id}' is damaged in the store; restore it from a backup, or run the job again",
            anonymous=f"a file of the job '{job_id}' is damaged in the store",
        )
