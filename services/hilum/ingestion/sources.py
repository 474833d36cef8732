"""Keeps sources between steps, since reading a large zip's index takes seconds."""

import threading
import time
from collections import OrderedDict

from hilum.domain.specs import Dataset
from hilum.engine.workspace import Workspace
from hilum.ingestion.reading import root_of
from hilum.ingestion.source import Source

_MOST_KEPT = 32
IDLE_SECONDS = 60.0
"""No step says that it is a job's last, so a source is dropped once none has asked for it this long."""


class Sources:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[object, ...], tuple[Source, float]] = OrderedDict()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def open(self, dataset: Dataset, location: str | None = None) -> Source:
        """Of the dataset, or of another location that belongs to it. Each reading of a dataset gets its own."""
        location = location or dataset.location
        key = (location, dataset.confined, dataset.reading)
        with self._lock:
            kept = self._kept.pop(key, None)
            source = kept[0] if kept else Source(root_of(location), confined=dataset.confined)
            self._kept[key] = source, time.monotonic()
            if len(self._kept) > _MOST_KEPT:
                self._drop(next(iter(self._kept)))
            if self._timer is None:
                self._start_timer()
            return source

    def close(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            for key in list(self._kept):
                self._drop(key)

    def _drop(self, key: tuple[object, ...]) -> None:
        source, _ = self._kept.pop(key)
        source.close()

    def _start_timer(self) -> None:
        self._timer = threading.Timer(IDLE_SECONDS, self._drop_idle)
        self._timer.daemon = True
        self._timer.start()

    def _drop_idle(self) -> None:
        with self._lock:
            for key, (_, asked_at) in list(self._kept.items()):
                if time.monotonic() - asked_at >= IDLE_SECONDS:
                    self._drop(key)
            self._timer = None
            if self._kept:
                self._start_timer()


def sources(_: Workspace) -> Sources:
    return Sources()
