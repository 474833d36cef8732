"""Lists and reads the files of a folder, a bucket's prefix or a zip. Zips inside it are read as folders."""

import os
import re
import shutil
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.ingestion.walking import MAX_FOLDER_DEPTH, is_hidden, name_on_disk, walk_bucket, walk_folder
from hilum.runtime.places import BucketPath, Place, path_within

MAX_ENTRIES = 2_000_000
MAX_FILE_BYTES = 2 * 2**30
MAX_UNPACKED_BYTES = 2**40
MAX_EXPANSION = 200
"""How many times its own size a zip may unpack to, once that is over a gigabyte."""
MAX_ZIP_DEPTH = 3

_ONE_REQUEST = 2**27
_ZIP_UTF8_FLAG = 0x800


def _member_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _ZIP_UTF8_FLAG:  # macOS and Linux write UTF-8 without saying so
        name = name.encode("cp437").decode(errors="backslashreplace").replace("\\x", "%")
    return "/".join(part for part in re.split(r"[\\/]", name) if part not in {"", "."})


class Source:
    """Paths are relative to the root and use forward slashes. Nothing is unpacked beside the input."""

    def __init__(self, root: Place, *, confined: bool = False) -> None:
        self.root, self.confined = root, confined
        self._archives: dict[str, tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]] = {}
        self._lock = threading.RLock()
        self._open_files = ExitStack()
        self._unpacked_bytes = 0
        self.is_zip = root.is_file()

    def close(self) -> None:
        self._open_files.close()

    def paths(self) -> list[str]:
        """Every file, sorted. A hidden folder or a repeated link counts as one entry, ending in a slash."""
        found: list[str] = []
        for path in self._members("", 1) if self.is_zip else self._walk():
            found.append(path)
            if len(found) > MAX_ENTRIES:
                raise InputError(f"{self.root} holds more than the limit of {MAX_ENTRIES:,} files")
            if path.count("/") > MAX_FOLDER_DEPTH:
                raise InputError(f"{self.root} has folders nested past the limit of {MAX_FOLDER_DEPTH}")
        return sorted(found)

    def files_on_disk(self) -> Iterator[tuple[str, Path]]:
        """Of a folder on this machine, with each zip as one file."""
        for path in sorted({(self._outermost_zip(path) or path) for path in self.paths()}):
            yield path, Path(str(self._on_disk(path)))

    def _outermost_zip(self, path: str) -> str | None:
        zips = (path[: match.end() - 1] for match in re.finditer(r"\.zip/", path, re.IGNORECASE))
        return next((inner for inner in zips if f"{inner}/" in self._archives), None)

    def read(self, path: str, length: int = -1) -> bytes:
        if isinstance(self.root, BucketPath) and self._holder(path) is None:  # one request, for all but huge files
            with self._explained():
                content = self.root.bucket.get((self.root / path).key, 0, _ONE_REQUEST if length < 0 else length)
            if length >= 0 or len(content) < _ONE_REQUEST:
                return content
        with self._open(path) as (file, size):
            if length < 0 and size > MAX_FILE_BYTES:
                raise UnreadableImageError(f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GiB")
            return file.read(size if length < 0 else length)

    def size(self, path: str) -> int:
        """0 for a file that cannot be opened."""
        try:
            with self._open(path) as (_, size):
                return size
        except UnreadableImageError:
            return 0

    def _walk(self) -> Iterator[str]:
        root = self.root
        entries = walk_bucket(root) if isinstance(root, BucketPath) else walk_folder(root, self._escapes)
        for path, look_inside in entries:
            yield from self._expand(path, 0) if look_inside else [path]

    def _expand(self, path: str, depth: int) -> Iterator[str]:
        if not path.lower().endswith(".zip") or any(map(is_hidden, path.split("/"))):
            yield path
            return
        if depth >= MAX_ZIP_DEPTH:
            raise InputError(f"{self.root} has zips nested past the limit of {MAX_ZIP_DEPTH}")
        try:
            yield from self._members(f"{path}/", depth + 1)
        except UnreadableImageError:
            yield path

    def _members(self, prefix: str, depth: int) -> Iterator[str]:
        for name in self._archive(prefix)[1]:
            yield from self._expand(prefix + name, depth)

    def _archive(self, prefix: str) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
        with self._lock:
            if prefix not in self._archives:
                where = self.root / prefix
                try:
                    archive = self._open_files.enter_context(zipfile.ZipFile(self._seekable(prefix)))
                except (zipfile.BadZipFile, OSError) as error:
                    raise UnreadableImageError(f"{where} is not a complete zip file") from error
                entries = [entry for entry in archive.infolist() if not entry.is_dir()]
                self._check_limits(where, entries)
                members = {_member_name(entry): entry for entry in entries}
                if len(members) < len(entries):
                    raise InputError(f"{where} holds several files under one name; unpack it and keep those you mean")
                self._archives[prefix] = archive, members
            return self._archives[prefix]

    def _check_limits(self, where: Place, entries: list[zipfile.ZipInfo]) -> None:
        unpacked = sum(entry.file_size for entry in entries)
        self._unpacked_bytes += unpacked
        if len(entries) > MAX_ENTRIES:
            raise InputError(f"{where} holds more than the limit of {MAX_ENTRIES:,} files")
        if self._unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(f"{where} unpacks to more than the limit of 1 TiB")
        if unpacked > max(2**30, MAX_EXPANSION * sum(entry.compress_size for entry in entries)):
            raise InputError(f"{where} unpacks to more than the limit of {MAX_EXPANSION} times its size")
        if any(entry.flag_bits & 1 for entry in entries):
            raise InputError(f"{where} is protected by a password; unpack it first")

    def _seekable(self, prefix: str) -> IO[bytes]:
        if not prefix:
            return self._open_files.enter_context(self.root.open("rb"))
        if self._holder(prefix[:-1]) is None:
            return self._open_files.enter_context(self._open(prefix[:-1]))[0]
        # Seeking inside a compressed member would unpack it again for every read.
        copy = self._open_files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self._open(prefix[:-1]) as (member, _):
            shutil.copyfileobj(member, copy)
        return copy

    def _on_disk(self, path: str) -> Place:
        place = self.root / path
        return self.root / name_on_disk(path) if isinstance(place, Path) and not os.path.lexists(place) else place

    def _escapes(self, place: Place) -> bool:
        return self.confined and isinstance(place, Path) and path_within(place, self.root) is None

    def _holder(self, path: str) -> str | None:
        """The prefix of the innermost zip that holds `path`."""
        holder = "" if self.is_zip else None
        for match in re.finditer(r"\.zip/", path, re.IGNORECASE):
            inner = path[: match.end() - 1]
            if f"{inner}/" in self._archives or (
                self._on_disk(inner).is_file() if holder is None else inner[len(holder) :] in self._archive(holder)[1]
            ):
                holder = f"{inner}/"
        return holder

    @contextmanager
    def _open(self, path: str) -> Iterator[tuple[IO[bytes], int]]:
        holder = self._holder(path)
        with self._explained():
            if holder is None:
                place = self._on_disk(path)
                if self._escapes(place):
                    raise UnreadableImageError("a link that leads out of the dataset")
                if isinstance(place, Path) and not place.is_file():
                    raise UnreadableImageError("a broken link, or not a regular file")
                with place.open("rb") as file:
                    size = file.seek(0, os.SEEK_END)
                    file.seek(0)
                    yield file, size
            else:
                archive, members = self._archive(holder)
                entry = members[path[len(holder) :]]
                with archive.open(entry) as member:
                    yield member, entry.file_size

    @staticmethod
    @contextmanager
    def _explained() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnreadableImageError(f"the file cannot be opened: {error.strerror}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise UnreadableImageError("the zip entry is damaged, or uses an unknown compression") from error
