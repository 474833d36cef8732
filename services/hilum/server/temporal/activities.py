"""What a worker does for a workflow."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from hilum.attribution import steps as attribution
from hilum.classifier import steps as classifier
from hilum.domain.errors import HilumError, InputError, OutageError, explanation
from hilum.domain.steps import Outputs, Step
from hilum.ingestion import steps as ingestion
from hilum.orchestrator import steps as orchestrator
from hilum.runtime.progress import listening, stopping_on
from hilum.segmentation import steps as segmentation
from hilum.server.jobs import Jobs
from hilum.server.logs import about_job
from hilum.server.metrics import measured_step
from hilum.server.temporal.messages import BAD_INPUT, End, StepCall
from hilum.wiring import LiveServices

_STEPS: dict[tuple[str, str], Step[Any, Any]] = {
    (step.service, step.method): step
    for module in (ingestion, segmentation, classifier, attribution, orchestrator)
    for step in vars(module).values()
    if isinstance(step, Step)
}
_TRIES_OF_A_FAULT = 3
_BEATS_PER_TIMEOUT = 5


class Activities:
    def __init__(self, services: LiveServices, jobs: Jobs, slots: int) -> None:
        self._services, self._jobs, self._threads = services, jobs, ThreadPoolExecutor(slots)

    async def _beating(self, job_id: str, work: Callable[[], str]) -> str:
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
        final = isinstance(error, InputError) or (
            info.attempt >= _TRIES_OF_A_FAULT and not isinstance(error, OutageError)
        )
        kind = BAD_INPUT if isinstance(error, InputError) else type(error).__name__
        raise ApplicationError(explanation(error), type=kind, non_retryable=final)

    def _step(self, call: StepCall) -> str:
        step, jobs = _STEPS[call.service, call.method], self._jobs
        request = step.request.model_validate_json(call.request)

        def note(done: int, total: int) -> None:
            if total and call.total == 1:
                jobs.note_progress(call.job_id, call.title, done, total)

        with measured_step(step, request), listening(note):
            jobs.note_progress(call.job_id, call.title, call.done, call.total)
            response = self._services().call(step, request)
        jobs.note_response(call.job_id, response)
        return response.model_dump_json()

    def _load(self, job_id: str) -> str:
        record = self._jobs.find(job_id)
        return record.job.model_dump_json() if record and not self._jobs.outcome(job_id) else ""

    def _end(self, end: End) -> str:
        if (record := self._jobs.find(end.job_id)) and end.outputs:
            self._jobs.succeed(record, Outputs.model_validate_json(end.outputs), self._services().workspace)
        elif record:
            self._jobs.fail(record, (InputError if end.bad_input else HilumError)(end.error))
        return ""

    @activity.defn(name="step")
    async def step(self, call: StepCall) -> str:
        return await self._beating(call.job_id, lambda: self._step(call))

    @activity.defn(name="load")
    async def load(self, job_id: str) -> str:
        return await self._beating(job_id, lambda: self._load(job_id))

    @activity.defn(name="end")
    async def end(self, end: End) -> str:
        return await self._beating(end.job_id, lambda: self._end(end))
