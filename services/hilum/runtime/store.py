"""The object store, through which all data passes between steps."""

import io
import os
import shutil
from pathlib import Path
from typing import IO, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from hilum.domain.errors import InputError, MissingObjectError, UnavailableError, UnreadableRecordError
from hilum.runtime.files import PARTIAL, written_whole
from hilum.runtime.places import BucketPath, locate

LAYOUT_VERSION = b"1\n"
_COPY_BYTES = 2**24
Stored = TypeVar("Stored", bound=BaseModel)


class Store(Protocol):
    location: str

    def put(self, key: str, content: bytes) -> None:
        """The object appears whole or not at all."""

    def put_file(self, key: str, file: IO[bytes]) -> None:
        """The same, from a file that may not fit in memory."""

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


def read_stored(store: Store, key: str, kind: type[Stored]) -> Stored | None:
    try:
        return None if (content := get_if_there(store, key)) is None else kind.model_validate_json(content)
    except ValidationError:
        raise UnreadableRecordError(f"{key} in the store was written by a newer Hilum, or is damaged") from None


def missing(key: str) -> MissingObjectError:
    advice = "; run 'hilum expire --cache', and then the job again" * key.startswith("cache/")
    return MissingObjectError(f"{key} is gone from the store{advice}")


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root, self.location = root, str(root)

    def put(self, key: str, content: bytes) -> None:
        self.put_file(key, io.BytesIO(content))

    def put_file(self, key: str, file: IO[bytes]) -> None:
        try:
            file.seek(0)
            with written_whole(self._root / key) as copy:
                shutil.copyfileobj(file, copy, _COPY_BYTES)
        except OSError as error:
            raise UnavailableError(f"cannot write to the store {self._root} (HILUM_STORE): {error.strerror}") from error

    def get(self, key: str, offset: int = 0, length: int = -1) -> bytes:
        try:
            with open(f"{self.location}/{key}", "rb", buffering=0) as file:
                file.seek(offset)
                return file.read(length)
        except (FileNotFoundError, NotADirectoryError):
            raise missing(key) from None
        except OSError as error:
            raise UnavailableError(f"cannot read {key} from the store (HILUM_STORE): {error.strerror}") from error

    def exists(self, key: str) -> bool:
        return os.path.isfile(self._root / key)

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        if (self._root / folder).exists():
            shutil.rmtree(self._root / folder)

    def names(self, folder: str) -> list[str]:
        place = self._root / folder
        return [name for name in os.listdir(place) if not name.endswith(PARTIAL)] if place.is_dir() else []


def open_store(location: str, scratch_bytes: int = 0) -> Store:
    """`scratch_bytes` of this machine's disk may hold copies from a bucket."""
    place = locate(location)
    if isinstance(place, BucketPath):
        from hilum.runtime.bucket_store import BucketStore

        opened: Store = BucketStore(place, scratch_bytes)
    elif "://" in location:
        raise InputError(f"HILUM_STORE must be a folder or s3://bucket/prefix, not {location}")
    else:
        opened = FolderStore(place.expanduser().absolute())
    if (version := get_if_there(opened, "layout-version")) is None:
        opened.put("layout-version", LAYOUT_VERSION)
    elif version != LAYOUT_VERSION:
        raise UnavailableError(f"the store {location} was written by a newer Hilum; upgrade, or set HILUM_STORE")
    return opened
