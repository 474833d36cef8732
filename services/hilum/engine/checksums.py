"""Makes a damaged object in the cache read as an absent one."""

from typing import IO

from xxhash import xxh3_64_digest

from hilum.engine.layout import is_cached, is_named_by_content
from hilum.engine.store import Store, missing

_CHECKSUM_BYTES = 8


def _has_checksum(key: str) -> bool:
    return is_cached(key) and not is_named_by_content(key)


def _as_stored(key: str, content: bytes) -> bytes:
    return content + xxh3_64_digest(content) if _has_checksum(key) else content


class ChecksummedStore:
    """Ends each object in the cache with a checksum. Blobs and shards need none: their readers check them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.location = store.location

    def put(self, key: str, content: bytes) -> None:
        self._store.put(key, _as_stored(key, content))

    def put_if_absent(self, key: str, content: bytes) -> None:
        self._store.put_if_absent(key, _as_stored(key, content))

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        if not _has_checksum(key):
            return self._store.get(key, offset, length)
        stored = self._store.get(key)
        content = stored[:-_CHECKSUM_BYTES]
        if xxh3_64_digest(content) != stored[-_CHECKSUM_BYTES:]:
            raise missing(key)
        return content[offset : None if length < 0 else offset + length]

    def put_file(self, key: str, file: IO[bytes]) -> None:
        self._store.put_file(key, file)

    def exists(self, key: str) -> bool:
        return self._store.exists(key)

    def delete(self, key: str) -> None:
        self._store.delete(key)

    def delete_folder(self, folder: str) -> None:
        self._store.delete_folder(folder)

    def names(self, folder: str) -> list[str]:
        return self._store.names(folder)
