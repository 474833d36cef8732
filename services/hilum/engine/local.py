"""Runs a plan's steps in this process, on threads."""

import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

import cv2
from threadpoolctl import threadpool_limits

from hilum.engine.memory import release_freed_memory
from hilum.engine.progress import listening, stopping_on
from hilum.engine.steps import Response, Task, steps_at_once

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Told a stage's title, how much of it is done, and how much there is. It may raise, to stop the plan."""


@contextmanager
def one_core_each() -> Iterator[None]:
    """Steps run side by side, so the libraries inside them must not spread out too."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(opencv_threads)


class LocalSteps:
    """`watch` is shown the response of every step that runs alone."""

    def __init__(
        self,
        call: Callable[[Task[Any]], Any],
        workers: int,
        progress: Progress = lambda *_: None,
        watch: Callable[[object], None] = lambda _: None,
    ) -> None:
        self._call, self._workers, self._progress, self._watch = call, workers, progress, watch

    async def run(self, task: Task[Response], title: str = "") -> Response:
        title = title or task.step.title
        self._progress(title, 0, 1)
        with listening(lambda done, total: self._progress(title, done, total) if total else None):
            response = self._call(task)
        release_freed_memory()
        self._progress(title, 1, 1)
        self._watch(response)
        return response

    async def map(self, tasks: Sequence[Task[Response]], title: str = "") -> list[Response]:
        if not tasks:
            return []
        title = title or tasks[0].step.title
        given_up = threading.Event()
        responses: list[Response] = []
        pool = ThreadPoolExecutor(steps_at_once(tasks[0].step.service, self._workers))
        try:
            with stopping_on(given_up, "another step failed"):
                futures = [pool.submit(copy_context().run, self._call, task) for task in tasks]
            for future in futures:
                self._progress(title, len(responses), len(tasks))
                responses.append(future.result())
            self._progress(title, len(responses), len(tasks))
        finally:
            given_up.set()
            pool.shutdown(cancel_futures=True)
        release_freed_memory()
        return responses

    def complete(self, plan: Coroutine[Any, Any, Result]) -> Result:
        """Run a plan to its end. Local steps never suspend, so this needs no event loop and works inside one."""
        try:
            plan.send(None)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        raise RuntimeError("a plan may await nothing but its steps")
