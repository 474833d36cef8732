"""A zip as a folder. Its index stays in memory, and its file is open only while it is being read."""

import bz2
import copy
import io
import lzma
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from hilum.domain.errors import UnreadableImageError
from hilum.ingestion.archives.archive import Admit, Opener, Sizes

_MAX_INDEX_BYTES = 2**29
_ENTRY = b"PK\x01\x02"
_ENTRY_FLAGS_HIGH_BYTE, _ENTRY_NAME_LENGTH, _ENTRY_NAME = 9, 28, 46
_END_RECORDS_BYTES = 22 + 20 + 56
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_CHUNK_BYTES = 2**20


class MustBeUnpackedError(UnreadableImageError):
    """The zip is sound, but only its owner can open it rightly."""


class _BorrowedFile(io.RawIOBase):
    """Opens the file anew for each read. A `tail`, if there is one, stands in for the file's last bytes."""

    def __init__(self, opener: Opener, size: int, tail: bytes = b"") -> None:
        self._opener, self._size, self._tail = opener, size, tail
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    def read(self, length: int = -1) -> bytes:
        start, tail_start = self._position, self._size - len(self._tail)
        stop = self._size if length < 0 else min(start + length, self._size)
        content = b""
        if start < min(stop, tail_start):
            with self._opener() as file:
                file.seek(start)
                content = file.read(min(stop, tail_start) - start)
        if stop > tail_start:
            content += self._tail[max(start - tail_start, 0) : stop - tail_start]
        self._position += len(content)
        return content


def _index_bytes(file: IO[bytes]) -> int:
    """How many of the last bytes hold the index. zipfile tells this in public only after parsing all of it."""
    internals: Any = zipfile
    end = internals._EndRecData(file)
    if not end:
        raise zipfile.BadZipFile
    return int(end[internals._ECD_SIZE]) + _END_RECORDS_BYTES + len(end[internals._ECD_COMMENT])


def _count_entries(file: IO[bytes], start: int) -> int:
    """zipfile goes by the entries that are there, whatever number the zip states."""
    file.seek(start)
    return sum(chunk.count(_ENTRY) for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""))


def _without_false_utf8_flags(index: bytes) -> bytes:
    """zipfile refuses a whole zip in which one name is marked as UTF-8 and is not."""
    mended = bytearray(index)
    for entry in re.finditer(_ENTRY, index):
        start = entry.start()
        length = int.from_bytes(index[start + _ENTRY_NAME_LENGTH : start + _ENTRY_NAME_LENGTH + 2], "little")
        try:
            index[start + _ENTRY_NAME : start + _ENTRY_NAME + length].decode()
        except UnicodeDecodeError:
            mended[start + _ENTRY_FLAGS_HIGH_BYTE] &= ~(_UTF8_FLAG >> 8)
    return bytes(mended)


def _member_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:  # macOS and Linux write UTF-8 without saying so
        name = name.encode("cp437").decode(errors="backslashreplace").replace("\\x", "%")
    return "/".join(part for part in re.split(r"[\\/]", name) if part not in {"", "."})


def _lzma_stream(packed: IO[bytes], size: int) -> io.BufferedIOBase:
    """The header is that of the zip specification, section 5.8.8."""
    properties, dictionary_bytes = struct.unpack("<4xBI", packed.read(9))
    settings = {
        "id": lzma.FILTER_LZMA1,
        "lc": properties % 9,
        "lp": properties // 9 % 5,
        "pb": properties // 45,
        "dict_size": max(min(dictionary_bytes, size), 4096),
    }
    return lzma.LZMAFile(packed, format=lzma.FORMAT_RAW, filters=[settings])


class _CheckedMember(io.RawIOBase):
    """Ends at the size that the entry states, and checks its checksum there."""

    def __init__(self, stream: io.BufferedIOBase, entry: zipfile.ZipInfo) -> None:
        self._stream, self._entry = stream, entry
        self._left = entry.file_size
        self._checksum = 0

    def read(self, length: int = -1) -> bytes:
        wanted = self._left if length < 0 else min(length, self._left)
        content = self._stream.read(wanted)
        self._left -= len(content)
        self._checksum = zlib.crc32(content, self._checksum)
        if len(content) < wanted or (not self._left and self._checksum != self._entry.CRC):
            raise zipfile.BadZipFile
        return content


class Zip:
    def __init__(self, where: str, opener: Opener, size: int, admit: Admit) -> None:
        try:
            self._archive = self._read_index(opener, size, admit)
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, struct.error) as error:
            raise UnreadableImageError(
                f"{where} is not a complete zip file", anonymous="the zip file is damaged or incomplete"
            ) from error
        entries = [entry for entry in self._archive.infolist() if entry.filename and not entry.is_dir()]
        if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
            problem = "is protected by a password; unpack it first"
            raise MustBeUnpackedError(f"{where} {problem}", anonymous=f"a zip {problem}")
        self._members = {_member_name(entry): entry for entry in entries}
        if len(self._members) < len(entries):
            problem = "holds several files under one name; unpack it and keep those you mean"
            raise MustBeUnpackedError(f"{where} {problem}", anonymous=f"a zip {problem}")
        admit(0, sum(entry.file_size for entry in entries))
        # Entries that overlap, or that overstate their size, claim more bytes than the zip has.
        self._true_share = size / max(size, sum(entry.compress_size for entry in entries))

    @staticmethod
    def _read_index(opener: Opener, size: int, admit: Admit) -> zipfile.ZipFile:
        with opener() as file:
            index_start = max(size - _index_bytes(file), 0)
            if size - index_start > _MAX_INDEX_BYTES:
                raise zipfile.BadZipFile
            admit(_count_entries(file, index_start), 0)
        try:
            return zipfile.ZipFile(_BorrowedFile(opener, size))
        except UnicodeDecodeError:
            with opener() as file:
                file.seek(index_start)
                index = _without_false_utf8_flags(file.read())
            return zipfile.ZipFile(_BorrowedFile(opener, size, index))

    def names(self) -> Collection[str]:
        return self._members.keys()

    def sizes(self, name: str) -> Sizes:
        entry = self._members[name]
        return Sizes(entry.file_size, int(entry.compress_size * self._true_share))

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with self._unpacked(self._members[name]) as member:
                yield member
        except UnicodeDecodeError as error:
            raise UnreadableImageError("the zip entry's name is marked as UTF-8, and is not") from error
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, NotImplementedError) as error:
            raise UnreadableImageError("the zip entry is damaged, or uses an unknown compression") from error
        except OSError as error:
            if error.errno is not None:
                raise
            raise UnreadableImageError("the zip entry is damaged") from error  # as bz2 says it

    @contextmanager
    def _unpacked(self, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        if entry.compress_type not in {zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}:
            with self._archive.open(entry) as member:
                yield member
            return
        # zipfile unpacks these two without any bound, however few bytes are asked for. So it hands them over packed.
        as_stored = copy.copy(entry)
        as_stored.compress_type = zipfile.ZIP_STORED
        as_stored.file_size = entry.compress_size
        del as_stored.CRC
        with self._archive.open(as_stored) as packed:
            is_bzip2 = entry.compress_type == zipfile.ZIP_BZIP2
            with bz2.BZ2File(packed) if is_bzip2 else _lzma_stream(packed, entry.file_size) as stream:
                yield cast("IO[bytes]", _CheckedMember(stream, entry))
