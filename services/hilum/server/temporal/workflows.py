"""A job as a workflow. Temporal replays this code and gives it ten seconds, so it only counts and awaits activities."""

import asyncio
import math
from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, ChildWorkflowError, is_cancelled_exception

from hilum.engine.repair import MOST_REPAIRS
from hilum.server.temporal.messages import BAD_INPUT, CACHE_LOSS, PLANS, STORE_FULL, Failure, Position, Round

STEPS_PER_WORKFLOW = 200
"""A longer map is divided among at most this many child workflows, and so on down."""
EVENTS_PER_HISTORY = 5000
"""Past this, a job goes on in a new history. A round adds at most about 2,000, and Temporal allows 51,200."""
_CHILDREN_AT_ONCE = 5
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30), backoff_coefficient=1.5, maximum_attempts=70)
"""About half an hour of outage."""
_FOREVER = RetryPolicy(maximum_interval=timedelta(seconds=30))
_USUAL_LIMIT = timedelta(hours=12)
_KEPT_DYING = "a step never finished: its worker kept dying, perhaps for want of memory"


def _queue(service: str) -> str:
    return workflow.info().task_queue.removesuffix("orchestrator") + service


async def _run_step(current: Round, step: int) -> None:
    await workflow.execute_activity(
        "step",
        args=[current, step],
        activity_id=f"{current.service}/{workflow.uuid4().hex}",
        task_queue=_queue(current.service),
        start_to_close_timeout=timedelta(hours=current.hours),
        heartbeat_timeout=timedelta(seconds=current.position.heartbeat_seconds),
        retry_policy=_RETRIES,
        summary=current.step,
    )


async def _run_steps(current: Round, start: int, stop: int) -> None:
    if stop - start <= STEPS_PER_WORKFLOW:
        await asyncio.gather(*(_run_step(current, step) for step in range(start, stop)))
        return
    share = max(STEPS_PER_WORKFLOW, math.ceil((stop - start) / STEPS_PER_WORKFLOW))
    turns = asyncio.Semaphore(_CHILDREN_AT_ONCE)

    async def in_child(first: int) -> None:
        async with turns:
            await workflow.execute_child_workflow(StepsWorkflow.run, args=[current, first, min(first + share, stop)])

    await asyncio.gather(*map(in_child, range(start, stop, share)))


@workflow.defn(name="hilum-steps")
class StepsWorkflow:
    @workflow.run
    async def run(self, current: Round, start: int, stop: int) -> None:
        await _run_steps(current, start, stop)


def _cause(error: BaseException) -> ApplicationError:
    """What the activity raised."""
    while not isinstance(error, ApplicationError):
        if error.__cause__ is None:
            return ApplicationError(_KEPT_DYING, _KEPT_DYING)
        error = error.__cause__
    return error


async def _next_round(position: Position) -> Round | None:
    return await workflow.execute_activity(
        "advance",
        position,
        result_type=Round | None,  # type: ignore[arg-type]
        task_queue=_queue(PLANS),
        start_to_close_timeout=_USUAL_LIMIT,
        heartbeat_timeout=timedelta(seconds=position.heartbeat_seconds),
        retry_policy=_RETRIES,
    )


async def _fail(position: Position, error: ApplicationError) -> None:
    anonymous_reason = error.details[0] if error.details else None
    await workflow.execute_activity(
        "fail",
        Failure(position, error.message, anonymous_reason, bad_input=error.type == BAD_INPUT),
        task_queue=_queue(PLANS),
        start_to_close_timeout=_USUAL_LIMIT,
        heartbeat_timeout=timedelta(seconds=position.heartbeat_seconds),
        retry_policy=_FOREVER,
    )


@workflow.defn(name="hilum-job")
class JobWorkflow:
    @workflow.run
    async def run(self, position: Position) -> None:
        position = replace(position, attempt=position.attempt or workflow.uuid4().hex)
        try:
            while current := await _next_round(position):
                await _run_steps(current, 0, current.steps)
                position = replace(position, round=position.round + 1)
                if workflow.info().get_current_history_length() > EVENTS_PER_HISTORY:
                    workflow.continue_as_new(position)
        except (ActivityError, ChildWorkflowError) as error:
            if is_cancelled_exception(error):
                raise
            cause = _cause(error)
            if cause.type == STORE_FULL:
                workflow.continue_as_new(position)
            if cause.type == CACHE_LOSS and position.repair < MOST_REPAIRS:
                workflow.continue_as_new(replace(position, attempt="", repair=position.repair + 1, round=0))
            await _fail(position, cause)
