"""Writing local files."""

import os
import shutil
import uuid
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Literal

PARTIAL = ".partial"
_COPY_BYTES = 2**24

Sync = Literal["all", "content", "nothing"]
"""What a write waits for. After a power cut, the file is then whole; whole or gone; or perhaps cut short."""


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


def write_to_disk(path: Path, content: bytes | IO[bytes], *, wait: bool = True) -> None:
    """With `wait`, returns once the disk has it. Renamed before that, a file can come back from a power cut empty."""
    with path.open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            shutil.copyfileobj(content, file, _COPY_BYTES)
        if wait:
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


def write_whole(path: Path, content: bytes | IO[bytes], *, replace: bool = True, sync: Sync = "all") -> None:
    """Other processes see all of the file or none. Without `replace`, the first of several writers wins."""
    make_folder(path.parent)
    draft = draft_in(path.parent)
    try:
        write_to_disk(draft, content, wait=sync != "nothing")
        if replace:
            draft.replace(path)
        else:
            _place_if_absent(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if sync == "all":
        sync_folder(path.parent)
