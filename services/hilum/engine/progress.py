"""How a long step shows that it lives, and learns that it is no longer wanted."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from hilum.domain.errors import StoppedError

Listener = Callable[[int, int], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """A listener may raise, to stop the step."""
    before = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(before)


def stopping_on(unwanted: threading.Event, reason: str) -> AbstractContextManager[None]:
    """Once the event is set, the step's next report raises `StoppedError`."""

    def stop(_done: int, _total: int) -> None:
        if unwanted.is_set():
            raise StoppedError(reason)

    return listening(stop)


def report_progress(done: int = 0, total: int = 0) -> None:
    """Without figures, it says only that the step lives."""
    for listener in _listeners.get():
        listener(done, total)
