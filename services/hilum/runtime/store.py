"""The object store, through which all data passes between steps."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Protocol

from hilum.domain.errors import InputError, MissingObjectError, OutageError, UnavailableError
from hilum.runtime.files import PARTIAL, write_whole
from hilum.runtime.places import BucketPath, locate

LAYOUT_VERSION = b"1\n"
CACHE = "cache/"
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_DELETION_TRIES = 5


class CacheLossError(MissingObjectError):
    """Something that a job relies on is gone from the cache, or damaged. It can be computed again."""

    def __init__(self, key: str) -> None:
        problem = "keeps losing what is written to its cache; check its disk, and that nothing else deletes there"
        super().__init__(f"the store {problem} ({key})", anonymous=f"the store {problem}")


class ClosedObjectError(UnavailableError):
    """One object cannot be opened, though the store answers. A restore under another user's name leaves such files."""


class StoreFullError(OutageError):
    """A server's jobs wait until there is room, however long that takes."""

    def __init__(self) -> None:
        message = "the store (HILUM_STORE) is full; make room, for example with 'hilum expire --cache'"
        super().__init__(message, anonymous=message)


class Store(Protocol):
    location: str

    def put(self, key: str, content: bytes) -> None:
        """The object appears whole or not at all."""

    def put_if_absent(self, key: str, content: bytes) -> None:
        """The same, but of several writers the first wins. Read the object to learn who that was."""

    def put_file(self, key: str, file: IO[bytes]) -> None:
        """As `put`, from a file that may not fit in memory. Not for the cache."""

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        """Raises `MissingObjectError`."""
        ...

    def exists(self, key: str) -> bool: ...

    def delete(self, key: str) -> None:
        """Also if it is not there."""

    def delete_folder(self, folder: str) -> None: ...

    def names(self, folder: str) -> list[str]:
        """The objects and folders directly under `folder`."""
        ...


def get_if_there(store: Store, key: str) -> bytes | None:
    try:
        return store.get(key)
    except MissingObjectError:
        return None


def missing(key: str) -> MissingObjectError:
    if key.startswith(CACHE):
        return CacheLossError(key)
    return MissingObjectError(f"{key} is gone from the store", anonymous="something is gone from the store")


def is_named_by_content(key: str) -> bool:
    """Blobs and shards' data. They never change, and their readers know what they must hold."""
    return key.startswith(CACHE) and key.split("/")[-2] in {"blobs", "data"}


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root, self.location = root, str(root)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise StoreFullError from error
            raise UnavailableError(
                f"cannot write to the store {self._root} (HILUM_STORE): {error.strerror}",
                anonymous=f"cannot write to the store (HILUM_STORE): {error.strerror}",
            ) from error

    def put(self, key: str, content: bytes) -> None:
        with self._writing():
            write_whole(self._root / key, content, disposable=key.startswith(CACHE))

    def put_if_absent(self, key: str, content: bytes) -> None:
        with self._writing():
            write_whole(self._root / key, content, replace=False, disposable=key.startswith(CACHE))

    def put_file(self, key: str, file: IO[bytes]) -> None:
        with self._writing():
            file.seek(0)
            write_whole(self._root / key, file)

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        try:
            with open(f"{self.location}/{key}", "rb", buffering=0) as file:
                file.seek(offset)
                return file.read(length)
        except (FileNotFoundError, NotADirectoryError):
            raise missing(key) from None
        except OSError as error:
            kind = ClosedObjectError if isinstance(error, PermissionError | IsADirectoryError) else UnavailableError
            raise kind(
                f"cannot read {key} from the store (HILUM_STORE): {error.strerror}",
                anonymous=f"cannot read from the store (HILUM_STORE): {error.strerror}",
            ) from error

    def exists(self, key: str) -> bool:
        return os.path.isfile(self._root / key)

    def delete(self, key: str) -> None:
        with self._writing():
            (self._root / key).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        """Someone else may be writing or deleting there, which makes a try fail."""
        place = self._root / folder
        for tries_left in reversed(range(_DELETION_TRIES)):
            if not place.is_dir():
                return
            with self._writing():
                shutil.rmtree(place, ignore_errors=tries_left > 0)

    def names(self, folder: str) -> list[str]:
        try:
            return [name for name in os.listdir(self._root / folder) if not name.endswith(PARTIAL)]
        except (FileNotFoundError, NotADirectoryError):
            return []


def open_store(location: str, scratch_bytes: int = 0) -> Store:
    """`scratch_bytes` of this machine's disk may hold copies from a bucket."""
    from hilum.runtime.checksums import ChecksummedStore

    place = locate(location)
    if isinstance(place, BucketPath):
        from hilum.runtime.bucket_store import BucketStore

        opened: Store = BucketStore(place, scratch_bytes)
    elif "://" in location:
        raise InputError(f"HILUM_STORE must be a folder or s3://bucket/prefix, not {location}")
    else:
        opened = FolderStore(place.expanduser().absolute())
    if not (version := get_if_there(opened, "layout-version")):
        opened.put("layout-version", LAYOUT_VERSION)
    elif version.strip() != LAYOUT_VERSION.strip():
        raise UnavailableError(f"the store {location} was written by a newer Hilum; upgrade, or set HILUM_STORE")
    return ChecksummedStore(opened)
