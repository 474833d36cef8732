"""How many steps wait in each queue."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from hilum.engine.steps import QUEUES
from hilum.engine.store import Store
from hilum.server.temporal.messages import queue_name

RPC_TIMEOUT = timedelta(seconds=10)


async def _reported(client: Client, queue: str) -> int | None:
    """None from a server before 1.28, which leaves the figure out."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    # Temporal closes every connection after five minutes. Only the client's own methods try again unasked.
    found = await client.workflow_service.describe_task_queue(request, retry=True, timeout=RPC_TIMEOUT)
    return found.stats.approximate_backlog_count if found.HasField("stats") else None


async def _counted(client: Client, workflow_ids: Iterable[str]) -> Counter[str]:
    """The activities of these workflows and their children that no worker has taken. An id starts with its service."""
    waiting = Counter[str]()
    unvisited = list(workflow_ids)
    while unvisited:
        try:
            found = await client.get_workflow_handle(unvisited.pop()).describe(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            continue
        unvisited += [child.workflow_id for child in found.raw_description.pending_children]
        for activity in found.raw_description.pending_activities:
            if activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
                waiting[activity.activity_id.partition("/")[0]] += 1
    return waiting


async def steps_waiting(client: Client, store: Store, workflow_ids: Iterable[str]) -> dict[str, int]:
    waiting: dict[str, int] = {}
    for queue in QUEUES:
        if (reported := await _reported(client, queue_name(queue, store))) is None:
            counted = await _counted(client, workflow_ids)
            return {name: counted[name] for name in QUEUES}
        waiting[queue] = reported
    return waiting
