"""How large a Parquet file is once unpacked, which polars does not tell before it has unpacked it.

The footer and the pages' headers are Thrift structs in the compact protocol. Fields have the numbers of parquet.thrift.
"""

import io
from dataclasses import dataclass
from typing import IO, Any

_MAGIC = b"PAR1"
_MAX_FOOTER_BYTES = 2**27
_MAX_PARSED_BYTES = 8_000_000
"""Of numbers, in the footer and all headers together: a few seconds of work."""
_MAX_NESTING = 16
_MAX_COLUMNS = 2000
_BYTES_PER_VALUE = 16
"""What a value takes in memory at least, even if the file states it once for a million rows."""

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FILE_SCHEMA, _FILE_ROWS, _FILE_ROW_GROUPS = 2, 3, 4
_GROUP_COLUMNS, _GROUP_ROWS = 1, 3
_COLUMN_METADATA = 3
_CHUNK_PATH, _CHUNK_PACKED_BYTES, _CHUNK_FIRST_PAGE, _CHUNK_DICTIONARY = 3, 7, 9, 11
_PAGE_UNPACKED_BYTES, _PAGE_PACKED_BYTES, _PAGE_V1, _PAGE_DICTIONARY, _PAGE_V2 = 2, 3, 5, 7, 8
_VALUES, _V1_ENCODING, _V2_ENCODING = 1, 2, 4
_DELTA_BYTE_ARRAY = 7

Struct = dict[int, Any]


@dataclass(frozen=True)
class RowGroup:
    first_row: int
    rows: int
    packed_bytes: dict[str, int]
    """By column."""
    unpacked_bytes: dict[str, int]


class _ThriftReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._parsed_bytes = 0

    def struct(self, depth: int = 0) -> Struct:
        fields: Struct = {}
        number = 0
        while header := self._byte():
            step, kind = divmod(header, 16)
            number = number + step if step else self._integer()
            fields[number] = kind == _TRUE if kind in {_TRUE, _FALSE} else self._value(kind, depth + 1)
        return fields

    def _byte(self) -> int:
        self._parsed_bytes += 1
        if self._parsed_bytes > _MAX_PARSED_BYTES:
            raise ValueError("too many fields")
        return self._file.read(1)[0]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number without an end")

    def _integer(self) -> int:
        zigzag = self._unsigned()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _value(self, kind: int, depth: int) -> Any:
        if depth > _MAX_NESTING:
            raise ValueError("nested too deeply")
        if kind in {_TRUE, _FALSE, _BYTE}:
            return self._byte()
        if kind in {_I16, _I32, _I64}:
            return self._integer()
        if kind == _DOUBLE:
            return self._file.read(8)
        if kind == _BINARY:
            return self._file.read(min(self._unsigned(), _MAX_FOOTER_BYTES))
        if kind in {_LIST, _SET}:
            length, kind_within = divmod(self._byte(), 16)
            return [self._value(kind_within, depth + 1) for _ in range(length if length < 15 else self._unsigned())]
        if kind == _STRUCT:
            return self.struct(depth)
        raise ValueError("a kind of field that Parquet does not use")


def _size(value: int) -> int:
    if value < 0:
        raise ValueError("a negative size")
    return value


def _page_bytes(page: Struct) -> int:
    details = page.get(_PAGE_V1) or page.get(_PAGE_V2) or page.get(_PAGE_DICTIONARY) or {}
    values = _size(details.get(_VALUES, 0))
    size = _size(page[_PAGE_UNPACKED_BYTES])
    if details.get(_V2_ENCODING if _PAGE_V2 in page else _V1_ENCODING) == _DELTA_BYTE_ARRAY:
        size *= values  # each value may repeat all of the one before it
    return size + _BYTES_PER_VALUE * values


class Layout:
    """Raises ValueError, LookupError, TypeError or AttributeError for a damaged file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._reader = _ThriftReader(file)
        end = file.seek(-8, io.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        if file.read(4) != _MAGIC or length > min(end, _MAX_FOOTER_BYTES):
            raise ValueError("no footer")
        file.seek(end - length)
        self._footer = self._reader.struct()
        if len(self._footer[_FILE_SCHEMA]) > _MAX_COLUMNS:
            raise ValueError("too many columns")

    def row_groups(self) -> list[RowGroup]:
        groups = []
        first_row = 0
        for stated in self._footer[_FILE_ROW_GROUPS]:
            group = RowGroup(first_row, _size(stated[_GROUP_ROWS]), {}, {})
            for column in stated[_GROUP_COLUMNS]:
                chunk = column[_COLUMN_METADATA]
                name = chunk[_CHUNK_PATH][0].decode()
                group.packed_bytes[name] = group.packed_bytes.get(name, 0) + _size(chunk[_CHUNK_PACKED_BYTES])
                group.unpacked_bytes[name] = group.unpacked_bytes.get(name, 0) + self._unpacked_bytes(chunk)
            groups.append(group)
            first_row += group.rows
        if first_row != self._footer[_FILE_ROWS]:
            raise ValueError("the row groups do not add up")
        return [group for group in groups if group.rows]

    def _unpacked_bytes(self, chunk: Struct) -> int:
        """By the pages' own headers, since those decide what is unpacked, whatever the footer says."""
        position = chunk.get(_CHUNK_DICTIONARY) or chunk[_CHUNK_FIRST_PAGE]
        end = position + chunk[_CHUNK_PACKED_BYTES]
        total = 0
        while position < end:
            self._file.seek(position)
            page = self._reader.struct()
            total += _page_bytes(page)
            position = self._file.tell() + _size(page[_PAGE_PACKED_BYTES])
        return total
