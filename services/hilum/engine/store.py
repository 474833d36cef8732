"""The object store, through which all data passes between steps."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Protocol

from hilum.domain.errors import MissingObjectError, OutageError, UnavailableError
from hilum.engine import layout
from hilum.engine.files import PARTIAL, Sync, write_whole

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_DELETION_TRIES = 5
KEEPS_LOSING = (
    "the store keeps losing what is written to its cache; check its disk, and that nothing else deletes there"
)


class CacheLossError(MissingObjectError):
    """Something that a job relies on is gone from the cache, or damaged. It can be computed again."""

    def __init__(self, key: str) -> None:
        super().__init__(f"{KEEPS_LOSING} ({key})", anonymous=KEEPS_LOSING)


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
    if layout.is_cached(key):
        return CacheLossError(key)
    return MissingObjectError(f"{key} is gone from the store", anonymous="something is gone from the store")


def _sync_for(key: str) -> Sync:
    if layout.is_note(key):  # there is one for every file
        return "nothing"
    return "content" if layout.is_cached(key) else "all"


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root, self.location = root, str(root)

    @contextmanager
    def _writing(self, key: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and layout.is_cached(key):  # someone is emptying the cache
                raise CacheLossError(key) from error
            if error.errno in _NO_ROOM:
                raise StoreFullError from error
            raise UnavailableError(
                f"cannot write to the store {self._root} (HILUM_STORE): {error.strerror}",
                anonymous=f"cannot write to the store (HILUM_STORE): {error.strerror}",
            ) from error

    def put(self, key: str, content: bytes) -> None:
        with self._writing(key):
            write_whole(self._root / key, content, sync=_sync_for(key))

    def put_if_absent(self, key: str, content: bytes) -> None:
        with self._writing(key):
            write_whole(self._root / key, content, replace=False, sync=_sync_for(key))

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
