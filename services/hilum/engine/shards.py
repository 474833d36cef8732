"""Values of single images, stored end to end in shards.

A value's address says where it lies and what it must hold: `SHARD:OFFSET:LENGTH:CHECKSUM`. So reading needs no index,
and sorting addresses puts them in the order of the store.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest

from hilum.domain.shard import digest
from hilum.engine import layout
from hilum.engine.store import CacheLossError, Store

_SHARD_NAME_LENGTH = 24


class _Place(NamedTuple):
    shard: str
    offset: int
    length: int
    checksum: str

    @classmethod
    def at(cls, address: str) -> "_Place":
        shard, offset, length, checksum = address.split(":")
        return cls(shard, int(offset, 16), int(length, 16), checksum)


def shard_of(column: str) -> pl.Expr:
    return pl.col(column).str.head(_SHARD_NAME_LENGTH)


def content_of(address: str) -> str:
    """The part that is the same wherever the value is stored."""
    return address.rpartition(":")[2]


def write_shard(store: Store, values: Sequence[bytes]) -> list[str]:
    """Stores the values as one object, and returns their addresses."""
    checksums = list(map(xxh3_64_hexdigest, values))
    shard = digest(*checksums)[:_SHARD_NAME_LENGTH]
    if values:
        store.put(f"{layout.SHARDS}/{shard}", b"".join(values))
    addresses = []
    offset = 0
    for value, checksum in zip(values, checksums, strict=True):
        addresses.append(f"{shard}:{offset:09x}:{len(value):x}:{checksum}")
        offset += len(value)
    return addresses


def _runs(places: Iterable[_Place]) -> list[list[_Place]]:
    """Values that lie end to end can be read at once."""
    runs: list[list[_Place]] = []
    end = None
    for place in sorted(set(places)):
        if (place.shard, place.offset) != end:
            runs.append([])
        runs[-1].append(place)
        end = place.shard, place.offset + place.length
    return runs


def read_values(store: Store, addresses: Iterable[str]) -> list[bytes]:
    """In the order asked. Raises `CacheLossError` if one is gone or damaged."""
    places = list(map(_Place.at, addresses))
    values = {}
    for run in _runs(places):
        key, start = f"{layout.SHARDS}/{run[0].shard}", run[0].offset
        content = store.get(key, start, sum(place.length for place in run))
        for place in run:
            values[place] = content[place.offset - start : place.offset - start + place.length]
            if xxh3_64_hexdigest(values[place]) != place.checksum:
                store.delete(key)  # also any copy that a bucket's store keeps on this machine
                raise CacheLossError(key)
    return [values[place] for place in places]
