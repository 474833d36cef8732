"""Many small reads. In a bucket each takes a round trip, so several are made at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from hilum.engine.places import S3
from hilum.engine.store import Store

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 16
_MOST_HELD = 64


def read_ahead(store: Store, read: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`, for a `read` that mostly waits for `store`."""
    if not store.location.startswith(S3):  # a disk answers sooner than a thread takes over
        yield from map(read, items)
        return
    for start in range(0, len(items), _MOST_HELD):
        part = items[start : start + _MOST_HELD]
        contexts = [copy_context() for _ in part]  # they tell the log whose job it is
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            results = list(pool.map(lambda context, item: context.run(read, item), contexts, part))
        yield from results
