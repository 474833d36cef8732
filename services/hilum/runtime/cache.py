"""Per-image results: stored in shards, found by content hash."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.errors import UnavailableError
from hilum.domain.shard import digest
from hilum.runtime.store import Store

_ENTRY = np.dtype([("key", "S32"), ("offset", np.int64), ("length", np.int64)])


class _Place(NamedTuple):
    shard: str
    offset: int
    length: int


def _runs(places: Iterable[_Place]) -> list[list[_Place]]:
    """Values that lie end to end can be read at once."""
    runs: list[list[_Place]] = []
    end = None
    for place in places:
        if (place.shard, place.offset) != end:
            runs.append([])
        runs[-1].append(place)
        end = place.shard, place.offset + place.length
    return runs


class ContentCache:
    """Maps digests to bytes. `kind` must name everything besides the key that decides a value.

    A shard's index is written after its data, so a value that can be found can be read.
    """

    def __init__(self, store: Store, kind: str) -> None:
        self._store, self._folder = store, f"cache/{kind}"
        self._places: dict[str, _Place] = {}
        self._shards: set[str] = set()
        self._lock = threading.Lock()

    def has(self, key: str) -> bool:
        """As of the last `refresh`, which costs a listing of the store."""
        return key in self._places

    def missing(self, keys: Iterable[str]) -> list[str]:
        """The distinct keys that have no value yet."""
        unknown = [key for key in dict.fromkeys(keys) if key not in self._places]
        if unknown:
            self.refresh()
        return [key for key in unknown if key not in self._places]

    def put(self, values: Mapping[str, bytes | memoryview]) -> None:
        if not values:
            return
        lengths = np.array([len(value) for value in values.values()])
        index = np.array(list(zip(values, lengths.cumsum() - lengths, lengths, strict=True)), _ENTRY)
        shard = digest(index.tobytes())
        self._store.put(f"{self._folder}/data/{shard}", b"".join(values.values()))
        self._store.put(f"{self._folder}/index/{shard}", index.tobytes())

    def get(self, keys: Sequence[str]) -> list[bytes]:
        if self.missing(keys):
            raise UnavailableError(f"part of the store's {self._folder} is gone; delete its cache folder and run again")
        return [value for run in _runs(self._places[key] for key in keys) for value in self._read(run)]

    def _read(self, run: Sequence[_Place]) -> list[bytes]:
        start, length = run[0].offset, sum(place.length for place in run)
        content = self._store.get(f"{self._folder}/data/{run[0].shard}", start, length)
        return [content[place.offset - start : place.offset - start + place.length] for place in run]

    def refresh(self) -> None:
        with self._lock:
            for shard in set(self._store.names(f"{self._folder}/index")) - self._shards:
                index = np.frombuffer(self._store.get(f"{self._folder}/index/{shard}"), _ENTRY)
                self._places.update({key.decode(): _Place(shard, *extent) for key, *extent in index.tolist()})
                self._shards.add(shard)


class RecordCache:
    """A content cache of NumPy records of one type."""

    def __init__(self, store: Store, kind: str, record: np.dtype[np.void]) -> None:
        self._record = record
        self._cache = ContentCache(store, f"{kind}-{digest(str(record))[:8]}")
        self.missing = self._cache.missing

    def put(self, records: Mapping[str, Array]) -> None:
        self._cache.put({key: record.reshape(1).view(np.uint8).data for key, record in records.items()})

    def put_missing(self, records: Mapping[str, Array]) -> None:
        self.put({key: records[key] for key in self.missing(records)})

    def get(self, keys: Iterable[str]) -> Array:
        return np.frombuffer(b"".join(self._cache.get(list(keys))), self._record)

    def get_or_compute(self, keys: Sequence[str], compute: Callable[[int], Array]) -> Array:
        """`compute` gets the position in `keys` of each distinct key that has no record."""
        positions = {key: position for position, key in enumerate(keys)}
        self.put({key: compute(positions[key]) for key in self.missing(keys)})
        return self.get(keys)
