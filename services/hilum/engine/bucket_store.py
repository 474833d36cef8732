"""The store in a bucket, with copies of its busiest shards on this machine's disk."""

import io
import mimetypes
import tempfile
import threading
import time
from collections import Counter, OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import IO

from hilum.engine.layout import is_named_by_content
from hilum.engine.places import BucketPath
from hilum.engine.store import missing

_READS_BEFORE_COPYING = 3
_IDLE_SECONDS = 120
_LARGEST_SHARD = 64 * 2**20
_MOST_COUNTED = 100_000


class _Copies:
    """Only an idle copy makes way, so a dataset that does not fit costs ranged reads, not endless downloads."""

    def __init__(self, most_bytes: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="hilum-")
        self._most_bytes = most_bytes
        self._kept: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._bytes = 0
        self._reads = Counter[str]()
        self._lock = threading.Lock()

    def _path(self, key: str) -> Path:
        return Path(self._folder.name, key.replace("/", "_"))

    def _discard(self, key: str) -> None:
        if key in self._kept:
            self._bytes -= self._kept.pop(key)[0]
        with suppress(OSError):
            self._path(key).unlink()

    def discard(self, key: str) -> None:
        with self._lock:
            self._discard(key)

    def read(self, key: str, offset: int, length: int) -> bytes | None:
        """None also for a copy that has been removed or cut short, as a cleaner of temporary files may do."""
        with self._lock:
            if key not in self._kept:
                return None
            size = self._kept.pop(key)[0]
            self._kept[key] = size, time.monotonic()
        with suppress(OSError), self._path(key).open("rb") as file:
            if file.seek(0, io.SEEK_END) == size:
                file.seek(offset)
                return file.read(length)
        self.discard(key)
        return None

    def _has_room(self) -> bool:
        while self._kept and self._bytes + _LARGEST_SHARD > self._most_bytes:
            key, (_, used) = next(iter(self._kept.items()))
            if time.monotonic() - used < _IDLE_SECONDS:
                break
            self._discard(key)
        return self._bytes + _LARGEST_SHARD <= self._most_bytes

    def wants(self, key: str) -> bool:
        """Counts a read. True for one caller only."""
        with self._lock:
            if len(self._reads) > _MOST_COUNTED:
                self._reads.clear()
            self._reads[key] += 1
            if wanted := self._reads[key] >= _READS_BEFORE_COPYING and self._has_room():
                del self._reads[key]
            return wanted

    def keep(self, key: str, content: bytes) -> None:
        with self._lock:
            self._discard(key)
            if len(content) > _LARGEST_SHARD or not self._has_room():
                return
            try:
                self._path(key).write_bytes(content)
            except OSError:  # the bucket has it, so a full disk only costs time
                self._discard(key)
            else:
                self._kept[key] = len(content), time.monotonic()
                self._bytes += len(content)


class BucketStore:
    def __init__(self, root: BucketPath, scratch_bytes: int) -> None:
        self._bucket = root.bucket
        self._prefix = root.prefix
        self.location = str(root)
        self._copies = _Copies(scratch_bytes)

    def put(self, key: str, content: bytes) -> None:
        # With their types, reports open in a browser straight from the bucket.
        self._bucket.put(
            self._prefix + key, io.BytesIO(content), mimetypes.guess_type(key)[0] or "application/octet-stream"
        )
        if is_named_by_content(key):
            self._copies.keep(key, content)

    def put_if_absent(self, key: str, content: bytes) -> None:
        self._bucket.put_if_absent(self._prefix + key, content)

    def put_file(self, key: str, file: IO[bytes]) -> None:
        self._bucket.put(self._prefix + key, file)

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        try:
            if not is_named_by_content(key):
                return self._bucket.get(self._prefix + key, offset, length)
            if (copied := self._copies.read(key, offset, length)) is not None:
                return copied
            if length >= 0 and not self._copies.wants(key):
                return self._bucket.get(self._prefix + key, offset, length)
            self._copies.keep(key, content := self._bucket.get(self._prefix + key))
            return content[offset : None if length < 0 else offset + length]
        except FileNotFoundError:
            raise missing(key) from None

    def exists(self, key: str) -> bool:
        return self._bucket.stat(self._prefix + key) is not None

    def delete(self, key: str) -> None:
        self._copies.discard(key)
        self._bucket.delete(self._prefix + key)

    def delete_folder(self, folder: str) -> None:
        self._bucket.delete_prefix(f"{self._prefix}{folder}/")

    def names(self, folder: str) -> list[str]:
        listed = self._bucket.listing(f"{self._prefix}{folder}/", recursive=False)
        return [found.key.rstrip("/").rpartition("/")[2] for found in listed]
