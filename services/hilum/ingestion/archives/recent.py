"""Keeps the few things that are costly both to make and to hold: open files, and unpacked row groups."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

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
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, size: int, make: Callable[[], Kept]) -> Kept:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot(size))
            self._slots.move_to_end(key)
            while len(self._slots) > _FEWEST_KEPT and sum(kept.size for kept in self._slots.values()) > _MOST_BYTES:
                self._slots.popitem(last=False)
        # Making one thing may need another, so each has its own lock.
        with slot.lock:
            if slot.value is None:
                slot.value = make()
            value: Kept = slot.value
            return value

    def clear(self) -> None:
        with self._lock:
            self._slots.clear()
