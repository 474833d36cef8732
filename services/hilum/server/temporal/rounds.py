"""Takes a plan forward one map at a time, through requests and responses that lie in the store.

A plan has no I/O, clock or randomness, so any orchestrator can bring it back to where it was from the responses alone.
"""

import threading
from collections.abc import Coroutine, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from cachetools import LRUCache

from hilum.domain.specs import Job
from hilum.domain.values import Outputs, Value
from hilum.engine import layout
from hilum.engine.progress import report_progress
from hilum.engine.read_ahead import read_ahead
from hilum.engine.steps import Response, Step, Task
from hilum.engine.store import Store
from hilum.orchestrator.plans import carry_out
from hilum.server.temporal.messages import Position, Round

_AT_ONCE = 16
_PLANS_KEPT = 100


def attempt_folder(position: Position) -> str:
    return f"{layout.job_notes(position.job_id)}/{position.attempt}"


def request_key(position: Position, step: int) -> str:
    return f"{attempt_folder(position)}/{position.round}/request-{step}"


def response_key(position: Position, step: int) -> str:
    return f"{attempt_folder(position)}/{position.round}/response-{step}"


@dataclass
class _Map:
    """Awaiting it suspends the plan, until the responses are sent in."""

    step: Step[..., Any]
    requests: Sequence[Value]
    title: str

    def __await__(self) -> Generator["_Map", list[Any], list[Any]]:
        return (yield self)


class _SuspendingSteps:
    async def run(self, task: Task[Response], title: str = "") -> Response:
        return (await self.map([task], title))[0]

    async def map(self, tasks: Sequence[Task[Response]], title: str = "") -> list[Response]:
        if not tasks:
            return []
        return await _Map(tasks[0].step, [task.request for task in tasks], title or tasks[0].step.title)


class _Plan:
    def __init__(self, job: Job) -> None:
        self._coroutine: Coroutine[Any, Any, Outputs] = carry_out(_SuspendingSteps(), job)
        self.round = 0
        self.state = self._resume(None)

    def _resume(self, responses: list[Any] | None) -> _Map | Outputs:
        try:
            return self._coroutine.send(responses)
        except StopIteration as finished:
            return finished.value

    def answer(self, responses: list[Any]) -> None:
        self.state = self._resume(responses)
        self.round += 1


class Plans:
    """Keeps the plans that wait for a map, so that the usual round reads only its own responses."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting = LRUCache[Position, _Plan](_PLANS_KEPT)
        self._lock = threading.Lock()

    def _responses(self, position: Position, waiting: _Map) -> list[Any]:
        keys = [response_key(position, step) for step in range(len(waiting.requests))]
        return list(map(waiting.step.response.validate_json, read_ahead(self._store, self._store.get, keys)))

    def _store_requests(self, position: Position, waiting: _Map) -> None:
        def put(step: int) -> None:
            self._store.put(request_key(position, step), waiting.requests[step].model_dump_json().encode())

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for _ in pool.map(put, range(len(waiting.requests))):
                report_progress()

    def advance(self, job: Job, position: Position) -> Round | Outputs:
        """The map that comes after those that have been answered, with its requests stored; or the plan's result."""
        with self._lock:
            plan = self._waiting.pop(replace(position, round=position.round - 1), None)
        plan = plan or _Plan(job)
        while isinstance(plan.state, _Map) and plan.round < position.round:
            report_progress()
            plan.answer(self._responses(replace(position, round=plan.round), plan.state))
        waiting = plan.state
        if isinstance(waiting, Outputs):
            return waiting
        self._store_requests(position, waiting)
        with self._lock:
            self._waiting[position] = plan
        return Round(
            position, waiting.step.service, waiting.step.name, waiting.title, len(waiting.requests), waiting.step.hours
        )
