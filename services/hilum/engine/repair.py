"""Runs work again when the cache has lost something that it relies on.

The cache's objects vouch for each other: a step's answer names blobs, and a file's note says that its pictures are
stored. So it is not enough to drop what is damaged. The work is repeated as if part of the cache were empty, and
what it computes replaces what was there.
"""

import logging
import uuid
from collections.abc import Callable
from typing import IO, TypeVar

from hilum.engine import layout
from hilum.engine.store import CacheLossError, Store

Result = TypeVar("Result")

_DISTRUSTED = {1: layout.STEP_ANSWERS, 2: layout.CACHE, 3: layout.CACHE}
"""By the repair's number. The first keeps per-image results. The last is for a loss during the second."""
MOST_REPAIRS = len(_DISTRUSTED)


class RepairingStore:
    """Of the distrusted part of the cache, it sees only what it has written itself, which it keeps under `folder`."""

    def __init__(self, store: Store, folder: str, repair: int) -> None:
        self._store = store
        self._folder = f"{folder}/repair-{repair}"
        self._distrusted = _DISTRUSTED[repair]
        self.location = store.location

    def _own(self, key: str) -> str:
        return self._folder + key.removeprefix(layout.CACHE) if key.startswith(self._distrusted) else key

    def put(self, key: str, content: bytes) -> None:
        for place in {key, self._own(key)}:
            self._store.put(place, content)

    def put_if_absent(self, key: str, content: bytes) -> None:
        for place in {key, self._own(key)}:
            self._store.put_if_absent(place, content)

    def put_file(self, key: str, file: IO[bytes]) -> None:
        self._store.put_file(key, file)

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        return self._store.get(self._own(key), offset, length)

    def exists(self, key: str) -> bool:
        return self._store.exists(self._own(key))

    def delete(self, key: str) -> None:
        for place in {key, self._own(key)}:
            self._store.delete(place)

    def delete_folder(self, folder: str) -> None:
        for place in {folder, self._own(folder)}:
            self._store.delete_folder(place)

    def names(self, folder: str) -> list[str]:
        return self._store.names(self._own(folder))


def with_repairs(store: Store, work: Callable[[Store], Result]) -> Result:
    """Gives `work` the store itself, and after each loss a view of it that trusts less."""
    folder = f"{layout.REPAIRS}/{uuid.uuid4().hex}"
    repair = 0
    try:
        while True:
            try:
                return work(RepairingStore(store, folder, repair) if repair else store)
            except CacheLossError:
                if repair == MOST_REPAIRS:
                    raise
                repair += 1
                logging.getLogger("hilum").info("repairing the cache", extra={"fields": {"repair": repair}})
    finally:
        if repair:
            store.delete_folder(folder)
