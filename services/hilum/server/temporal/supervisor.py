"""Keeps one workflow running for each unfinished job, and none for any other."""

import asyncio
import time
from contextlib import suppress

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from hilum.app import metrics
from hilum.app.jobs.backlog import Backlog
from hilum.app.jobs.records import Jobs, Record
from hilum.app.logs import log, log_error
from hilum.domain.errors import HilumError
from hilum.domain.shard import digest
from hilum.engine.settings import Settings
from hilum.server.temporal.messages import Position, queue_name
from hilum.server.temporal.queues import RPC_TIMEOUT, steps_waiting
from hilum.server.temporal.workflows import JobWorkflow

_RECHECK_SECONDS = 30
_MOST_RESTARTS = 5


class Supervisor:
    def __init__(self, client: Client, jobs: Jobs, settings: Settings) -> None:
        self._client = client
        self._jobs = jobs
        self._settings = settings
        self._backlog = Backlog(jobs)
        self._since = time.time()
        self._checked: dict[str, float] = {}
        self._restarts: dict[str, int] = {}

    def _workflow_id(self, record: Record) -> str:
        """Stores may share a namespace, and a deleted job's id may be used again."""
        return f"{record.id}/{digest(self._jobs.store.location, record.created.isoformat())[:8]}"

    async def _start(self, record: Record, conflict: WorkflowIDConflictPolicy) -> None:
        await self._client.start_workflow(
            JobWorkflow.run,
            Position(record.id, record.created.isoformat(), self._settings.heartbeat_seconds),
            id=self._workflow_id(record),
            task_queue=queue_name("orchestrator", self._jobs.store),
            id_conflict_policy=conflict,
            memo={"since": self._since},
            rpc_timeout=RPC_TIMEOUT,
        )

    async def _ensure(self, record: Record) -> None:
        workflow_id = self._workflow_id(record)
        try:
            found = await self._client.get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return await self._start(record, WorkflowIDConflictPolicy.USE_EXISTING)
        if found.status != WorkflowExecutionStatus.RUNNING:  # it may also have just succeeded; then both do nothing
            self._restarts[workflow_id] = self._restarts.get(workflow_id, 0) + 1
            if self._restarts[workflow_id] > _MOST_RESTARTS:
                return await asyncio.to_thread(
                    self._jobs.fail, record, HilumError.naming_nobody("its workflow keeps ending in Temporal")
                )
            return await self._start(record, WorkflowIDConflictPolicy.USE_EXISTING)
        # While two builds run side by side, the one that came up later takes the jobs.
        if (
            found.task_queue != queue_name("orchestrator", self._jobs.store)
            and await found.memo_value("since", 0) < self._since
        ):
            log("job restarted for this build", job=record.id)
            await self._start(record, WorkflowIDConflictPolicy.TERMINATE_EXISTING)
        return None

    async def reconcile(self) -> None:
        try:
            wanted = {self._workflow_id(record): record for record in await asyncio.to_thread(self._backlog)}
            for workflow_id in self._checked.keys() - wanted.keys():
                with suppress(RPCError):  # it has usually ended by itself
                    await self._client.get_workflow_handle(workflow_id).cancel(rpc_timeout=RPC_TIMEOUT)
                del self._checked[workflow_id]
                self._restarts.pop(workflow_id, None)
            for workflow_id, record in wanted.items():
                if time.monotonic() - self._checked.get(workflow_id, -_RECHECK_SECONDS) >= _RECHECK_SECONDS:
                    await self._ensure(record)
                    self._checked[workflow_id] = time.monotonic()
            for queue, steps in (await steps_waiting(self._client, self._jobs.store, wanted)).items():
                metrics.STEPS_WAITING.labels(queue).set(steps)
        except Exception as error:
            log_error("cannot reach the store or Temporal", error)
