"""A location, on this machine or in a bucket, behind the part of `Path` that reading needs."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from hilum.domain.errors import InputError

if TYPE_CHECKING:
    from hilum.engine.buckets import Bucket

S3 = "s3://"
_BLOCK_BYTES, _BLOCKS_KEPT = 2 * 2**20, 16


class _RangedReader(io.RawIOBase):
    """Lets a zip be read in place. Several threads seek in it, so it keeps several blocks."""

    def __init__(self, bucket: "Bucket", key: str, size: int) -> None:
        self._size, self._position = size, 0
        self._block = lru_cache(_BLOCKS_KEPT)(lambda number: bucket.get(key, number * _BLOCK_BYTES, _BLOCK_BYTES))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        number, start = divmod(self._position, _BLOCK_BYTES)
        part = self._block(number)[start : start + len(buffer)] if self._position < self._size else b""
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


@dataclass(frozen=True)
class BucketPath:
    bucket_name: str
    key: str
    bucket: "Bucket" = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{S3}{self.bucket_name}/{self.key}".rstrip("/")

    def __truediv__(self, name: str | PurePosixPath) -> "BucketPath":
        return replace(self, key=f"{self.prefix}{name}".strip("/"))

    @property
    def prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    @property
    def parent(self) -> "BucketPath":
        return replace(self, key=self.key.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    def is_file(self) -> bool:
        return bool(self.key) and self.bucket.stat(self.key) is not None

    def is_dir(self) -> bool:
        return next(self.bucket.listing(self.prefix, recursive=False), None) is not None

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def iterdir(self) -> Iterator["BucketPath"]:
        return (replace(self, key=found.key.rstrip("/")) for found in self.bucket.listing(self.prefix, recursive=False))

    def open(self, _mode: str = "rb") -> IO[bytes]:
        if (found := self.bucket.stat(self.key)) is None:
            raise FileNotFoundError(2, "No such object")
        return io.BufferedReader(_RangedReader(self.bucket, self.key, found.size))


Place = Path | BucketPath


def locate(location: str) -> Place:
    if not location.startswith(S3):
        return Path(location)
    from hilum.engine.buckets import Bucket

    name, _, key = location.removeprefix(S3).partition("/")
    return BucketPath(name, key.strip("/"), Bucket(name))


def relative_path(location: str, folder: str) -> str | None:
    """Its path from the folder, with forward slashes, going by their spelling alone.

    It is "." for the folder itself, and None for what lies elsewhere.
    """
    if location.startswith(S3) != folder.startswith(S3):
        return None
    spelling = PurePosixPath if location.startswith(S3) else PurePath
    inner = spelling(location)
    return inner.relative_to(folder).as_posix() if inner.is_relative_to(folder) else None


def without_links(location: str) -> str:
    return location if location.startswith(S3) else os.path.realpath(location)


def path_within(place: Place, folder: Place) -> str | None:
    """Its path from the folder, if it lies below it once links are followed."""
    path = relative_path(without_links(str(place)), without_links(str(folder)))
    return None if path == "." else path


def files_below(folder: Place, *, lasting: bool = False) -> dict[str, tuple[int, str]]:
    """Each file's size, and something that changes when it is written.

    If that is `lasting`, it survives a change of owner or a restore, but misses a writer that sets the old time again.
    """
    if isinstance(folder, BucketPath):
        listed = folder.bucket.listing(folder.prefix, recursive=True)
        return {f.key.removeprefix(folder.prefix): (f.size, f.version) for f in listed if not f.key.endswith("/")}
    files = {}
    unvisited = [folder]  # os.walk recurses, so a thousand nested folders would stop it
    while unvisited:
        with suppress(OSError), os.scandir(unvisited.pop()) as entries:
            for entry in entries:
                path = Path(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    unvisited.append(path)
                else:
                    files[path.relative_to(folder).as_posix()] = file_version(path, lasting=lasting)
    return files


def is_plain_path(path: str) -> bool:
    """Whether it is relative, has forward slashes, and stays below its folder on this machine's kind of system."""
    parts = path.split("/")
    here = PurePath(path)
    return not here.anchor and list(here.parts) == parts and ".." not in parts and "\0" not in path


def file_version(place: Place, *, lasting: bool = False) -> tuple[int, str]:
    """As in `files_below`; empty for what is no file."""
    if isinstance(place, BucketPath):
        found = place.bucket.stat(place.key) if place.key else None
        return (found.size, found.version) if found else (0, "")
    try:
        status = place.stat()
    except OSError:
        return 0, ""
    if place.is_dir():
        return 0, ""
    return status.st_size, str(status.st_mtime_ns) if lasting else f"{status.st_ino} {status.st_ctime_ns}"


@contextmanager
def on_this_machine(place: Place, most_bytes: int) -> Iterator[Path]:
    """A folder; or a file, with those beside it that share its stem."""
    if isinstance(place, Path):
        yield place
        return
    if place.is_file():
        stem = place.parent.prefix + PurePosixPath(place.name).stem
        sizes = {f.key.rpartition("/")[2]: f.size for f in place.bucket.listing(f"{stem}.", recursive=False)}
    else:
        sizes = {f"{place.name}/{name}": size for name, (size, _) in files_below(place).items()}
    if not sizes or sum(sizes.values()) > most_bytes:
        raise InputError(
            f"{place} " + (f"is over the limit of {most_bytes // 2**30} GiB" if sizes else "does not exist")
        )
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(is_plain_path, sizes):
            copy = Path(scratch, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(place.bucket.get(place.parent.prefix + name))
        yield Path(scratch, place.name)
