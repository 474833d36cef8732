"""This process's part in Temporal, on a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from hilum.app import metrics
from hilum.app.jobs.records import Jobs
from hilum.app.live import LiveWorkspace
from hilum.app.logs import log, log_error
from hilum.engine.settings import revealed
from hilum.engine.steps import steps_at_once
from hilum.server.temporal.activities import Activities
from hilum.server.temporal.messages import PLANS, queue_name
from hilum.server.temporal.supervisor import Supervisor
from hilum.server.temporal.workflows import JobWorkflow, StepsWorkflow

_LOOK_SECONDS = 3
_CACHED_WORKFLOWS = 200
_PLANS_AT_ONCE = 4


class TemporalWorkers:
    """Pulls from `queues`. With the orchestrator's among them, it also starts and runs the workflows."""

    def __init__(self, live: LiveWorkspace, jobs: Jobs, queues: Sequence[str], died: Callable[[], None]) -> None:
        self._live = live
        self._settings = live.settings
        self._jobs = jobs
        self._queues = queues
        self._died = died
        self._loop = asyncio.new_event_loop()
        self._woken = asyncio.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._main, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._loop.call_soon_threadsafe(self._woken.set)

    def stop(self) -> None:
        """Running steps get HILUM_SHUTDOWN_SECONDS to finish, and are then left to other replicas."""
        self._stopping = True
        self.wake()
        self._thread.join(self._settings.shutdown_seconds + 5)

    def _main(self) -> None:
        try:
            self._loop.run_until_complete(self._work())
        except BaseException as error:
            log_error("the Temporal worker died", error)
            self._died()

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), _LOOK_SECONDS)
        self._woken.clear()

    async def _connect(self) -> Client | None:
        settings = self._settings
        runtime = Runtime(telemetry=TelemetryConfig(logging=None))
        while not self._stopping:
            try:
                return await Client.connect(
                    settings.temporal or "",
                    namespace=settings.temporal_namespace,
                    api_key=revealed(settings.temporal_api_key),
                    tls=settings.temporal_tls,
                    runtime=runtime,
                )
            except RuntimeError as error:
                log_error("cannot reach Temporal (HILUM_TEMPORAL)", error)
                await self._pause()
        return None

    def _worker(self, client: Client, queue: str) -> Worker:
        slots = _PLANS_AT_ONCE if queue == PLANS else steps_at_once(queue, self._settings.workers)
        activities = Activities(self._live, self._jobs, slots)
        orchestrates = queue == "orchestrator"
        return Worker(
            client,
            task_queue=queue_name(queue, self._jobs.store),
            activities=[activities.advance, activities.fail] if queue == PLANS else [activities.step],
            workflows=[JobWorkflow, StepsWorkflow] if orchestrates else [],
            workflow_runner=UnsandboxedWorkflowRunner(),  # the sandbox would import NumPy anew for every run
            debug_mode=True,  # else a busy machine passes for a deadlocked workflow
            max_cached_workflows=_CACHED_WORKFLOWS,
            max_concurrent_activities=slots,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            graceful_shutdown_timeout=timedelta(seconds=self._settings.shutdown_seconds),
            disable_eager_activity_execution=True,  # it would keep steps from other replicas
        )

    async def _work(self) -> None:
        if (client := await self._connect()) is None:
            return
        workers = [self._worker(client, queue) for queue in self._queues]
        if "orchestrator" in self._queues:
            workers.append(self._worker(client, PLANS))
        for queue in self._queues:
            metrics.STEPS_RUNNING.labels(queue)
        running = [asyncio.create_task(worker.run()) for worker in workers]
        supervisor = Supervisor(client, self._jobs, self._settings) if "orchestrator" in self._queues else None
        log("pulling steps", queues=self._queues)
        while not self._stopping:
            for task in (task for task in running if task.done()):
                task.result()
            if supervisor:
                await supervisor.reconcile()
            await self._pause()
        await asyncio.gather(*(worker.shutdown() for worker in workers))
