"""Runs a plan's steps in this process, on threads."""

import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, Protocol, TypeVar

import cv2
from threadpoolctl import threadpool_limits

from hilum.domain.steps import Request, Response, Step, steps_at_once
from hilum.runtime.progress import listening, stopping_on

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Told a stage's title, how much of it is done, and how much there is. It may raise, to stop the plan."""


class Call(Protocol):
    def __call__(self, step: Step[Request, Response], request: Request) -> Response: ...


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
        call: Call,
        workers: int,
        progress: Progress = lambda *_: None,
        watch: Callable[[object], None] = lambda _: None,
    ) -> None:
        self._call, self._workers, self._progress, self._watch = call, workers, progress, watch

    async def run(self, step: Step[Request, Response], request: Request, title: str = "") -> Response:
        title = title or step.title
        self._progress(title, 0, 1)
        with listening(lambda done, total: self._progress(title, done, total) if total else None):
            response = self._call(step, request)
        self._progress(title, 1, 1)
        self._watch(response)
        return response

    async def map(self, step: Step[Request, Response], requests: Sequence[Request], title: str = "") -> list[Response]:
        title, given_up = title or step.title, threading.Event()
        responses: list[Response] = []
        pool = ThreadPoolExecutor(steps_at_once(step.service, self._workers))
        try:
            with stopping_on(given_up, "another step failed"):
                futures = [pool.submit(copy_context().run, self._call, step, request) for request in requests]
            for future in futures:
                self._progress(title, len(responses), len(requests))
                responses.append(future.result())
            self._progress(title, len(responses), len(requests))
        finally:
            given_up.set()
            pool.shutdown(cancel_futures=True)
        return responses

    def complete(self, plan: Coroutine[Any, Any, Result]) -> Result:
        """Run a plan to its end. Local steps never suspend, so this needs no event loop and works inside one."""
        try:
            plan.send(None)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        raise RuntimeError("a plan may await nothing but its steps")
