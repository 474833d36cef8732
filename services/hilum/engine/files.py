"""Writing local files."""

import os
import shutil
import uuid
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO

PARTIAL = ".partial"
_COPY_BYTES = 2**24


def draft_in(folder: Path) -> Path:
    """A hidden name that nothing else has."""
    return folder / f".{uuid.uuid4().hex}{PARTIAL}"


def sync_folder(folder: Path) -> None:
    """Makes its entries survive a power cut, where that can be asked for: Windows and some shares refuse."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def absent_folders(folder: Path) -> list[Path]:
    """It and those of its parents that do not exist, the outermost first."""
    return list(takewhile(lambda place: not place.is_dir(), (folder, *folder.parents)))[::-1]


def make_folder(folder: Path) -> None:
    for place in absent_folders(folder):
        place.mkdir(exist_ok=True)
        sync_folder(place.parent)


def write_to_disk(path: Path, content: bytes | IO[bytes]) -> None:
    """Returns once the disk has it. Renamed before that, a file can come back from a power cut empty."""
    with path.open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            shutil.copyfileobj(content, file, _COPY_BYTES)
        file.flush()
        os.fsync(file.fileno())


def _place_if_absent(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except FileExistsError:
        pass
    except OSError:  # a file system without hard links, on which two writers can still overtake each other
        if not path.exists():
            draft.replace(path)


def write_whole(path: Path, content: bytes | IO[bytes], *, replace: bool = True, disposable: bool = False) -> None:
    """The file appears complete or not at all, even after a power cut. Only a `disposable` one may then be gone.

    Without `replace`, the first of several writers wins.
    """
    make_folder(path.parent)
    draft = draft_in(path.parent)
    try:
        write_to_disk(draft, content)
        if replace:
            draft.replace(path)
        else:
            _place_if_absent(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if not disposable:
        sync_folder(path.parent)


def write_unsynced(path: Path, content: bytes) -> None:
    """Other processes see all of it or none, but a power cut may leave it short. Several times as fast."""
    make_folder(path.parent)
    draft = draft_in(path.parent)
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
