"""Keeps the few things that are costly both to make and to hold: open files, and unpacked row groups."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cachetools import LRUCache

_MOST_BYTES = 512 * 2**20
_FEWEST_KEPT = 2
"""Steps that run side by side may be on both sides of a boundary."""

Kept = TypeVar("Kept")


@dataclass
class _Slot:
    size: int
    value: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class RecentlyUsed:
    """What it lets go of lives on until its last user has finished."""

    def __init__(self) -> None:
        self._slots = LRUCache[Hashable, _Slot](_MOST_BYTES, getsizeof=lambda slot: slot.size)
        self._lock = threading.Lock()

    def get(self, key: Hashable, size: int, make: Callable[[], Kept]) -> Kept:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot(min(size, _MOST_BYTES // _FEWEST_KEPT)))
        # Making one thing may need another, so each has its own lock.
        with slot.lock:
            if slot.value is None:
                slot.value = make()
            value: Kept = slot.value
            return value

    def clear(self) -> None:
        with self._lock:
            self._slots.clear()
