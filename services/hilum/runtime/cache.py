"""Per-image results: stored in shards, found by content hash."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from hilum.domain.arrays import Array
from hilum.domain.shard import digest
from hilum.runtime.store import CacheLossError, Store, get_if_there

_ENTRY = np.dtype([("key", "S32"), ("offset", np.int64), ("length", np.int64), ("checksum", np.uint64)])
_FORMAT = 2
"""Of an index. Each format has its own folders, so builds that share a store never misread each other."""


class _Place(NamedTuple):
    shard: str
    offset: int
    length: int
    checksum: int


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

    A shard's index is written after its data, so a value that can be found can be read. If it cannot after all,
    its shard is dropped, and `get` raises `CacheLossError`.
    """

    def __init__(self, store: Store, kind: str) -> None:
        self._store, self._folder = store, f"cache/{kind}-{_FORMAT}"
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
        checksums = map(xxh3_64_intdigest, values.values())
        index = np.array(list(zip(values, lengths.cumsum() - lengths, lengths, checksums, strict=True)), _ENTRY)
        shard = digest(index.tobytes())
        self._store.put(f"{self._folder}/data/{shard}", b"".join(values.values()))
        self._store.put(f"{self._folder}/index/{shard}", index.tobytes())

    def get(self, keys: Sequence[str]) -> list[bytes]:
        self.missing(keys)
        try:
            places = [self._places[key] for key in keys]
        except KeyError:
            raise CacheLossError(self._folder) from None
        return [value for run in _runs(places) for value in self._read(run)]

    def _read(self, run: Sequence[_Place]) -> list[bytes]:
        shard, start = run[0].shard, run[0].offset
        try:
            content = self._store.get(f"{self._folder}/data/{shard}", start, sum(place.length for place in run))
        except CacheLossError:
            content = b""
        values = [content[place.offset - start : place.offset - start + place.length] for place in run]
        if any(xxh3_64_intdigest(value) != place.checksum for value, place in zip(values, run, strict=True)):
            self._drop(shard)
            raise CacheLossError(f"{self._folder}/data/{shard}")
        return values

    def _drop(self, shard: str) -> None:
        self._store.delete(f"{self._folder}/index/{shard}")
        self._store.delete(f"{self._folder}/data/{shard}")
        with self._lock:
            self._places = {key: place for key, place in self._places.items() if place.shard != shard}
            self._shards.clear()  # another shard may hold the same keys, so every index is read again

    def refresh(self) -> None:
        with self._lock:
            for shard in set(self._store.names(f"{self._folder}/index")) - self._shards:
                if (content := get_if_there(self._store, f"{self._folder}/index/{shard}")) is None:
                    continue
                index = np.frombuffer(content, _ENTRY)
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
