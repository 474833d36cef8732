"""Lists and reads the files of a folder, a bucket's prefix or an archive. Archives inside it are read as folders."""

import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.engine.places import BucketPath, Place, path_within
from hilum.imaging.limits import FREE_BYTES, check_expansion
from hilum.ingestion.archives.archive import Archive, Sizes
from hilum.ingestion.archives.parquet import NoImagesError, Parquet
from hilum.ingestion.archives.recent import RecentlyUsed
from hilum.ingestion.archives.zips import MustBeUnpackedError, Zip
from hilum.ingestion.walking import MAX_FOLDER_DEPTH, is_hidden, name_on_disk, walk_bucket, walk_folder

MAX_ENTRIES = 2_000_000
MAX_FILE_BYTES = 2 * 2**30
MAX_UNPACKED_BYTES = 2**40
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to. All archives together may pass that by `SPARE_BYTES`."""
SPARE_BYTES = 2**30
MAX_TINY_ENTRIES = 50_000
"""In all archives that spend under `TINY_BYTES` on each file. Those hold no chest images, and cost seconds to list."""
TINY_BYTES = 256
MAX_ZIP_DEPTH = 3

_ARCHIVE = re.compile(r"\.(?:zip|parquet)(?=/|$)", re.IGNORECASE)
_ONE_REQUEST = 2**27
_OPEN_FILE_BYTES = 2**25
"""What an open file counts as among the things that are kept. One in a bucket buffers this much."""


class _TooManyTinyFilesError(UnreadableImageError):
    pass


@dataclass(frozen=True)
class _Load:
    """What archives ask of the limits."""

    entries: int = 0
    tiny_entries: int = 0
    unpacked_bytes: int = 0
    bytes_past_expansion: int = 0

    def __add__(self, other: "_Load") -> "_Load":
        return _Load(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


class _OpenFile:
    """Closes when nothing refers to it any more."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        weakref.finalize(self, file.close)


class Source:
    """Paths are relative to the root and use forward slashes. Nothing is unpacked beside the input."""

    def __init__(self, root: Place, *, confined: bool = False) -> None:
        self.root, self.confined = root, confined
        self.is_zip = root.is_file()
        """The root is an archive, not a folder."""
        self._archives: dict[str, Archive] = {}
        self._unreadable_folders: dict[str, str] = {}
        self._listed_sizes: dict[str, int] = {}
        self._load = _Load()
        self._recent = RecentlyUsed()
        self._lock = threading.RLock()

    def close(self) -> None:
        """Lets go of every open and temporary file. A later read opens what it needs again."""
        self._recent.clear()

    def paths(self) -> list[str]:
        """Every file, sorted. A folder that is hidden, unreadable or read already is one entry, ending in a slash."""
        found: list[str] = []
        for path in self._root_members() if self.is_zip else self._walk():
            found.append(path)
            if len(found) > MAX_ENTRIES:
                raise self._refusal(f"holds more than the limit of {MAX_ENTRIES:,} files")
            if path.count("/") > MAX_FOLDER_DEPTH:
                raise self._refusal(f"has folders nested past the limit of {MAX_FOLDER_DEPTH}")
        return sorted(found)

    def unreadable_folders(self) -> dict[str, str]:
        """Those of `paths()` that may hold images and could not be listed, each with its reason.

        A Parquet file, or a sound zip past a limit, counts as such a folder.
        """
        return dict(self._unreadable_folders)

    def names_in(self, path: str) -> Collection[str]:
        """The members of a zip."""
        return self._archive(f"{path}/").names()

    def files_on_disk(self) -> Iterator[tuple[str, Path]]:
        """Of a folder on this machine, with each archive as one file."""
        for path in sorted({(self._outermost_archive(path) or path) for path in self.paths()}):
            if path in self._unreadable_folders:
                raise InputError(f"cannot send {self.root / path}: {self._unreadable_folders[path]}")
            yield path, Path(str(self._on_disk(path)))

    def read(self, path: str, length: int = -1) -> bytes:
        if isinstance(self.root, BucketPath) and self._holder(path) is None:  # one request, for all but huge files
            with _explained():
                content = self.root.bucket.get((self.root / path).key, 0, _ONE_REQUEST if length < 0 else length)
            if length >= 0 or len(content) < _ONE_REQUEST:
                return content
        with self._open(path) as (file, size):
            if length < 0 and size > MAX_FILE_BYTES:
                raise UnreadableImageError(f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GiB")
            return file.read(size if length < 0 else min(length, size))

    def read_image(self, path: str, free_bytes: int = FREE_BYTES) -> bytes:
        """As `read`, unless the file unpacks from its archive to far more than an image does."""
        if sizes := self.sizes_in_archive(path):
            check_expansion(sizes.unpacked, sizes.packed, free_bytes)
        return self.read(path)

    def size(self, path: str) -> int:
        """0 for a file that cannot be opened."""
        try:
            with self._open(path) as (_, size):
                return size
        except UnreadableImageError:
            return 0

    def rough_size(self, path: str) -> int:
        """For planning. After `paths()` it opens no file, and sends no request to a bucket."""
        if path in self._listed_sizes:
            return self._listed_sizes[path]
        try:
            if (holder := self._holder(path)) is not None:
                archive, name = self._member(holder, path)
                return archive.rough_size(name) if isinstance(archive, Parquet) else archive.sizes(name).unpacked
            if isinstance(self.root, Path) and "\\x" not in path:
                return os.stat(os.path.join(self.root, path)).st_size
        except (UnreadableImageError, OSError):
            return 0
        return self.size(path)

    def sizes_in_archive(self, path: str) -> Sizes | None:
        """`packed` is its share of the outermost archive. None for a file that is in none."""
        if (holder := self._holder(path)) is None:
            return None
        archive, name = self._member(holder, path)
        unpacked, packed = archive.sizes(name)
        if holder and (outer := self.sizes_in_archive(holder[:-1])):
            packed = packed * outer.packed // max(outer.unpacked, 1)
        return Sizes(unpacked, packed)

    def in_stored_order(self, paths: list[str]) -> list[int]:
        """The positions of `paths`, with a Parquet file's images last and by row, so that each is unpacked once."""

        def place(position: int) -> tuple[str, int]:
            path = paths[position]
            holder = self._holder(path) if self.is_zip or ".parquet/" in path.lower() else None
            if holder is not None and isinstance(archive := self._archive(holder), Parquet):
                return holder, archive.row_of(path[len(holder) :])
            return "", 0

        return sorted(range(len(paths)), key=place)

    def find_near_root(self, name: str, most_bytes: int) -> tuple[str, bytes] | None:
        """The path and first bytes of the file called `name`, at the top of a zip or one folder down.

        None if there is none, or the zip is damaged, which listing it will say. A zip past a limit is refused.
        """
        try:
            paths = self._archive("").names()
        except (UnreadableImageError, NoImagesError):
            return None
        near_root = [path for path in paths if path.rpartition("/")[2] == name and path.count("/") <= 1]
        if not near_root:
            return None
        path = min(near_root, key=lambda path: path.count("/"))
        try:
            return path, self.read(path, most_bytes)
        except UnreadableImageError as error:
            problem = f"cannot read {name}: {error}"
            raise InputError(f"{self.root}: {problem}", anonymous=problem) from error

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self.root} {problem}", anonymous=f"the dataset {problem}")

    def _walk(self) -> Iterator[str]:
        root = self.root
        if isinstance(root, BucketPath):
            entries = walk_bucket(root, self._listed_sizes)
        else:
            entries = walk_folder(root, self._escapes, self._unreadable_folders)
        for path, look_inside in entries:
            yield from self._expand(path, 0) if look_inside else [path]

    def _root_members(self) -> Iterator[str]:
        try:
            yield from self._members("", 1)
        except NoImagesError:
            raise self._refusal("holds no images") from None
        except UnreadableImageError as error:
            if error.anonymous:
                raise
            raise InputError(f"cannot read {self.root}: {error}", anonymous=str(error)) from error

    def _expand(self, path: str, depth: int) -> Iterator[str]:
        if not path.lower().endswith((".zip", ".parquet")) or any(map(is_hidden, path.split("/"))):
            yield path
            return
        if depth >= MAX_ZIP_DEPTH:
            raise self._refusal(f"has zips nested past the limit of {MAX_ZIP_DEPTH}")
        try:
            self._archive(f"{path}/")
        except NoImagesError:
            yield path
        except UnreadableImageError as error:
            if path.lower().endswith(".zip") and not isinstance(error, _TooManyTinyFilesError | MustBeUnpackedError):
                yield path
            else:
                self._unreadable_folders[f"{path}/"] = error.anonymous or str(error)
                yield f"{path}/"
        else:
            yield from self._members(f"{path}/", depth + 1)

    def _members(self, prefix: str, depth: int) -> Iterator[str]:
        for name in self._archive(prefix).names():
            yield from self._expand(prefix + name, depth)

    def _archive(self, prefix: str) -> Archive:
        # Those who read must not wait for the lock: whoever holds it may be waiting for them.
        if prefix not in self._archives:
            with self._lock:
                if prefix not in self._archives:
                    self._archives[prefix] = self._read_index(prefix)
        return self._archives[prefix]

    def _read_index(self, prefix: str) -> Archive:
        path = prefix[:-1]
        sizes = self.sizes_in_archive(path) if prefix else None
        if sizes is None:
            with self._open_outside(path) as (_, size):
                sizes = Sizes(size, size)
        before = self._load
        entries = unpacked_bytes = 0

        def admit(more_entries: int, more_bytes: int) -> None:
            nonlocal entries, unpacked_bytes
            entries += more_entries
            unpacked_bytes += more_bytes
            tiny_entries = entries if sizes.packed < TINY_BYTES * entries else 0
            past_expansion = max(unpacked_bytes - MAX_EXPANSION * sizes.packed, 0)
            load = before + _Load(entries, tiny_entries, unpacked_bytes, past_expansion)
            self._check_limits(load)
            self._load = load

        name = path.rpartition("/")[2] or self.root.name
        if name.lower().endswith(".parquet"):
            return Parquet(name, partial(self._borrow, path, on_disk=True), self._recent, admit)
        return Zip(str(self.root / prefix), partial(self._borrow, path), sizes.unpacked, admit)

    def _check_limits(self, load: _Load) -> None:
        if load.entries > MAX_ENTRIES:
            raise self._refusal(f"holds more than the limit of {MAX_ENTRIES:,} files")
        if load.unpacked_bytes > MAX_UNPACKED_BYTES:
            raise self._refusal("unpacks to more than the limit of 1 TiB")
        if load.bytes_past_expansion > SPARE_BYTES:
            raise self._refusal(f"unpacks to more than the limit of {MAX_EXPANSION} times its size")
        if load.tiny_entries > MAX_TINY_ENTRIES:
            raise _TooManyTinyFilesError(
                f"an archive of files too small to be images, past the limit of {MAX_TINY_ENTRIES:,} such files"
            )

    @contextmanager
    def _borrow(self, path: str, *, on_disk: bool = False) -> Iterator[IO[bytes]]:
        """An archive's own file, in which one can seek. The root's path is empty."""
        is_member = bool(path) and self._holder(path) is not None
        if not is_member and isinstance(self.root, Path):
            with open(str(self._on_disk(path)), "rb") as file:
                yield file
            return

        def make() -> _OpenFile:
            if not is_member and not on_disk:
                return _OpenFile(self._on_disk(path).open("rb"))
            # Seeking inside a compressed member would unpack it again for every read.
            copy = _OpenFile(tempfile.TemporaryFile())  # noqa: SIM115
            with self._open(path) if is_member else self._open_outside(path) as (original, _):
                shutil.copyfileobj(original, copy.file)
            copy.file.flush()
            return copy

        kept = self._recent.get(path, _OPEN_FILE_BYTES, make)
        yield kept.file

    def _on_disk(self, path: str) -> Place:
        place = self.root / path
        return self.root / name_on_disk(path) if isinstance(place, Path) and not os.path.lexists(place) else place

    def _escapes(self, place: Place) -> bool:
        return self.confined and isinstance(place, Path) and path_within(place, self.root) is None

    def _outermost_archive(self, path: str) -> str | None:
        for match in _ARCHIVE.finditer(path):
            inner = path[: match.end()]
            if os.path.isfile(str(self._on_disk(inner))):
                return inner
        return None

    def _holder(self, path: str) -> str | None:
        """The prefix of the innermost archive that holds `path`."""
        holder = "" if self.is_zip else None
        for match in _ARCHIVE.finditer(path):
            inner = path[: match.end()]
            if inner != path and (f"{inner}/" in self._archives or self._is_file(holder, inner)):
                holder = f"{inner}/"
        return holder

    def _is_file(self, holder: str | None, path: str) -> bool:
        if holder is not None:
            return path[len(holder) :] in self._archive(holder).names()
        with _explained():
            return self._on_disk(path).is_file()

    def _member(self, holder: str, path: str) -> tuple[Archive, str]:
        name = path[len(holder) :]
        try:
            archive = self._archive(holder)
        except NoImagesError:
            raise UnreadableImageError("the Parquet file no longer holds images") from None
        except UnreadableImageError as error:  # a row's reason quotes no name
            raise UnreadableImageError(error.anonymous or str(error)) from error
        if name not in archive.names():
            raise UnreadableImageError("the file is no longer in its archive")
        return archive, name

    @contextmanager
    def _open(self, path: str) -> Iterator[tuple[IO[bytes], int]]:
        if (holder := self._holder(path)) is None:
            with self._open_outside(path) as opened:
                yield opened
            return
        archive, name = self._member(holder, path)
        with _explained(), archive.open(name) as member:
            yield member, archive.sizes(name).unpacked

    @contextmanager
    def _open_outside(self, path: str) -> Iterator[tuple[IO[bytes], int]]:
        """A file that is in no archive."""
        with _explained():
            place = self._on_disk(path)
            if path and self._escapes(place):
                raise UnreadableImageError("a link that leads out of the dataset")
            if isinstance(place, Path) and not place.is_file():
                raise UnreadableImageError("a broken link, or not a regular file")
            with place.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(0)
                yield file, size


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableImageError(f"the file cannot be opened: {error.strerror}") from error
