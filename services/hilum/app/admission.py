"""Keeps a server from taking on more than it can do."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hilum.domain import errors
from hilum.engine.progress import report_progress


class Admission:
    """A bounded queue before work that takes cores and memory."""

    def __init__(self, running: int, waiting: int) -> None:
        self._places, self._turns = threading.Semaphore(running + waiting), threading.Semaphore(running)

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise errors.OverloadedError("too many calls are waiting (HILUM_MAX_WAITING_CALLS); try again later")
        try:
            while not self._turns.acquire(timeout=0.1):
                report_progress()
            try:
                yield
            finally:
                self._turns.release()
        finally:
            self._places.release()
