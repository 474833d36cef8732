"""What a worker does for a workflow."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import lru_cache
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError

from hilum.app.jobs.records import Jobs, Record
from hilum.app.live import LiveWorkspace
from hilum.app.logs import about_job, log, log_error
from hilum.app.metrics import measured_step
from hilum.app.options.locations import ServerLocator
from hilum.app.reasons import anonymous_reason, full_reason
from hilum.domain.errors import HilumError, InputError, OutageError, StoppedError
from hilum.engine.progress import listening, stopping_on
from hilum.engine.repair import RepairingStore
from hilum.engine.steps import STEPS, Task
from hilum.engine.store import CacheLossError
from hilum.engine.workspace import Workspace
from hilum.server.temporal.messages import BAD_INPUT, Failure, Position, Round
from hilum.server.temporal.rounds import Plans, attempt_folder, request_key, response_key

Result = TypeVar("Result")

_TRIES_OF_A_FAULT = 3
_BEATS_PER_TIMEOUT = 5


class Activities:
    def __init__(self, live: LiveWorkspace, jobs: Jobs, slots: int) -> None:
        self._live = live
        self._jobs = jobs
        self._threads = ThreadPoolExecutor(slots)
        self._plans = Plans(jobs.store)
        self._repairing = lru_cache(maxsize=2)(self._repairing_workspace)

    def _repairing_workspace(self, folder: str, repair: int) -> Workspace:
        return Workspace(RepairingStore(self._live.store, folder, repair), self._live.settings, serving=True)

    def _workspace(self, position: Position) -> Workspace:
        return self._repairing(attempt_folder(position), position.repair) if position.repair else self._live()

    async def _beating(self, job_id: str, work: Callable[[], Result]) -> Result:
        """Runs `work` on a thread, and keeps Temporal told that this process lives."""
        unwanted, info = threading.Event(), activity.info()
        with about_job(job_id), stopping_on(unwanted, "the job was cancelled, or the worker is stopping"):
            running = asyncio.wrap_future(self._threads.submit(copy_context().run, work))
        pause = info.heartbeat_timeout.total_seconds() / _BEATS_PER_TIMEOUT if info.heartbeat_timeout else None
        try:
            while not (await asyncio.wait([running], timeout=pause))[0]:
                activity.heartbeat()
        except asyncio.CancelledError:
            unwanted.set()
            running.cancel()
            raise
        if (error := running.exception()) is None:
            return running.result()
        # Trying again mends neither. After a loss, the workflow starts the plan again.
        final = isinstance(error, InputError | CacheLossError) or (
            info.attempt >= _TRIES_OF_A_FAULT and not isinstance(error, OutageError)
        )
        kind = BAD_INPUT if isinstance(error, InputError) else type(error).__name__
        reason = full_reason(error, ServerLocator(self._jobs.store, ()).outward)
        raise ApplicationError(reason, anonymous_reason(error), type=kind, non_retryable=final)

    def _step(self, current: Round, number: int) -> None:
        step = STEPS[current.service, current.step]
        jobs = self._jobs
        position = current.position

        def note(done: int, total: int) -> None:
            if total and current.steps == 1:
                jobs.notes.note_progress(position.job_id, current.title, done, total)

        task = Task(step, step.request.model_validate_json(jobs.store.get(request_key(position, number))))
        try:
            with measured_step(task), listening(note):
                jobs.notes.note_progress(position.job_id, current.title, number, current.steps)
                response = task.run(self._workspace(position))
            jobs.notes.note_response(position.job_id, response)
            # A worker that was given up for dead may answer late, and the plan must never see two responses.
            jobs.store.put_if_absent(response_key(position, number), step.response.dump_json(response))
        finally:
            jobs.notes.drop_if_ended(position.job_id)

    def _record(self, position: Position) -> Record | None:
        """None once the job has ended or been deleted."""
        record = self._jobs.find(position.job_id)
        if record is None or record.created.isoformat() != position.created or self._jobs.has_ended(record.id):
            return None
        return record

    def _advance(self, position: Position) -> Round | None:
        if (record := self._record(position)) is None:
            return None
        if position.repair and not position.round:
            log("repairing the cache", repair=position.repair)
        try:
            reached = self._plans.advance(record.job, position)
            if isinstance(reached, Round):
                return reached
            self._jobs.succeed(record, reached, self._workspace(position))
        except (InputError, StoppedError):
            raise
        except Exception as error:
            log_error("cannot take the plan forward", error)
            raise
        finally:
            self._jobs.notes.drop_if_ended(record.id)
        return None

    def _fail(self, failure: Failure) -> None:
        if record := self._record(failure.position):
            kind = InputError if failure.bad_input else HilumError
            self._jobs.fail(record, kind(failure.reason, anonymous=failure.anonymous_reason))

    @activity.defn(name="step")
    async def step(self, current: Round, number: int) -> None:
        await self._beating(current.position.job_id, lambda: self._step(current, number))

    @activity.defn(name="advance")
    async def advance(self, position: Position) -> Round | None:
        """None when the job has ended."""
        return await self._beating(position.job_id, lambda: self._advance(position))

    @activity.defn(name="fail")
    async def fail(self, failure: Failure) -> None:
        await self._beating(failure.position.job_id, lambda: self._fail(failure))
