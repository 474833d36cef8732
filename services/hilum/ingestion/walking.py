"""Lists the files under a folder or a bucket's prefix."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from hilum.domain.errors import InputError
from hilum.engine.places import BucketPath

MAX_FOLDER_DEPTH = 40

_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "$RECYCLE.BIN", "@eaDir", "lost+found", "System Volume Information"}

Found = tuple[str, bool]
"""A path, and whether to look inside if it is an archive: not when a zip lies beside its own unpacked copy."""


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def as_text(name: str) -> str:
    """Bytes of a name that are not UTF-8 are written as \\xNN."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def name_on_disk(path: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda escape: chr(0xDC00 + int(escape[1], 16)), path)


def walk_bucket(root: BucketPath, sizes: dict[str, int]) -> Iterator[Found]:
    """Notes each file's size in `sizes`, since asking for it later would take a request."""
    hidden: set[str] = set()
    for found in root.bucket.listing(root.prefix, recursive=True):
        key = found.key.removeprefix(root.prefix)
        *folders, name = key.split("/")
        if depth := next((n for n, folder in enumerate(folders, 1) if is_hidden(folder)), 0):
            hidden.add("/".join(folders[:depth]) + "/")
        elif not {"", ".", ".."} & {*folders, name}:  # else an empty folder's marker, or no path at all
            sizes[key] = found.size
            yield key, not (name.lower().endswith(".zip") and (root / key[:-4]).is_dir())
    yield from ((folder, False) for folder in hidden)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """The listing tells, so only a link costs a call to the file system."""
    try:
        return entry.is_dir()
    except OSError:  # such as a link to itself
        return False


def walk_folder(root: Path, escapes: Callable[[Path], bool], unreadable: dict[str, str]) -> Iterator[Found]:
    """Notes in `unreadable` each folder that cannot be listed, with the reason."""
    seen: set[str] = set()
    # Real folders go first, so that a link is followed only to somewhere new.
    folders = deque([("", "")])
    ancestors = {str(parent) for parent in root.resolve().parents}
    while folders:
        folder, known_real = folders.popleft()
        place = f"{root}/{folder}"
        real = known_real or os.path.realpath(place)
        if real in seen or real in ancestors or (folder and not known_real and escapes(root / folder)):
            yield as_text(folder), False
            continue
        seen.add(real)
        try:
            with os.scandir(place) as listing:
                entries = {entry.name: entry for entry in listing}
            os.stat(f"{place}.")  # a folder may show its names, and yet let nobody in
        except OSError as error:
            reason = f"the folder cannot be opened: {error.strerror}"
            if not folder:
                raise InputError(f"cannot list {root}: {error.strerror}", anonymous=reason) from error
            unreadable[as_text(folder)] = reason
            yield as_text(folder), False
            continue
        for name in sorted(entries):
            if not _is_folder(entries[name]):
                yield as_text(folder + name), not (name.lower().endswith(".zip") and name[:-4] in entries)
            elif is_hidden(name) or folder.count("/") >= MAX_FOLDER_DEPTH:
                yield as_text(f"{folder}{name}/"), False
            elif entries[name].is_symlink():
                folders.append((f"{folder}{name}/", ""))
            else:
                # Resolving a path is slow. It is needed only for a link, and on Windows, whose junctions are none.
                folders.appendleft((f"{folder}{name}/", os.path.join(real, name) if os.name == "posix" else ""))
