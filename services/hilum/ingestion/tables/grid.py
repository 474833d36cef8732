"""A table file as columns of text. Nothing is converted to a number, so identifiers keep their zeros."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from hilum.domain.errors import InputError
from hilum.ingestion.tables.delimited import text_lines
from hilum.ingestion.tables.limits import HEADER_SEARCH_ROWS, Allowance, Line, table_error
from hilum.ingestion.tables.parquet import parquet_lines
from hilum.ingestion.tables.records import json_lines
from hilum.ingestion.tables.workbook import workbook_sheets

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES), ".xlsx", ".xls", ".parquet")

_TOTALS = re.compile(r"(grand )?(totals?|summe?):?", re.IGNORECASE)
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s{0,200}(\[\s{0,200})?\{\s{0,200}"')
_ROWS_AT_ONCE = 500

Row = dict[str, str]


@dataclass
class Sheet:
    name: str
    cells: dict[str, Sequence[str]]
    """By column."""
    lines: Sequence[int]
    """Each row's line in the file."""
    headed: bool = True
    folder: str | None = None
    """Where it lies in the dataset, with a final slash unless that is the root. None if it lies outside."""
    notes: list[str] = field(default_factory=list)
    """What was assumed in reading it."""

    @property
    def columns(self) -> list[str]:
        return list(self.cells)

    @property
    def height(self) -> int:
        return len(self.lines)

    def values(self, column: str) -> Sequence[str]:
        return self.cells[column] if column in self.cells else [""] * self.height

    def row(self, position: int) -> Row:
        return {column: values[position] for column, values in self.cells.items()}

    def take(self, positions: Sequence[int]) -> "Sheet":
        cells = {column: tuple(map(values.__getitem__, positions)) for column, values in self.cells.items()}
        return replace(self, cells=dict(cells), lines=[self.lines[position] for position in positions])


def line_error(name: str, line: int, problem: str) -> InputError:
    return InputError(f"line {line} of {name} {problem}", anonymous=f"line {line} of a table {problem}")


def _header_index(
    lines: list[Line], is_heading: Callable[[str], bool], is_file: Callable[[str], bool]
) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether it starts with a header."""
    top = [cells for _, cells in lines[:HEADER_SEARCH_ROWS]]
    first_data = next((index for index, cells in enumerate(top) if any(map(is_file, cells))), None)
    above = top[:first_data]
    usual_width = Counter(sum(map(bool, cells)) for cells in top[first_data:]).most_common(1)[0][0]
    wide = [index for index, cells in enumerate(above) if sum(map(bool, cells)) >= min(usual_width, 2)]
    if not wide:
        return first_data or 0, first_data is None
    best = max(wide, key=lambda index: (sum(map(is_heading, top[index])), sum(map(bool, top[index])), -index))
    # A first row whose file is missing is still a row: its label turns up again below it.
    repeated = any(
        cell and cell == below for cells in top[best + 1 :] for cell, below in zip(top[best], cells, strict=False)
    )
    return best, any(map(is_heading, top[best])) or not repeated


def _column_names(header: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        name = unique = re.sub(r"^#\s*(?=\w)", "", " ".join(cell.split())) or f"column{position}"
        while unique in names:
            repeats[name] += 1
            unique = f"{name} ({repeats[name] + 1})"
        names[unique] = None
    return list(names)


def _unpacked(name: str, content: bytes, allowance: Allowance) -> bytes:
    """What a gzip file holds, or a zip of one file, as Kaggle sends a table."""
    try:
        if content.startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as packed:
                return packed.read(allowance.bytes_left + 1)
        if content.startswith(b"PK\x03\x04") and name.lower().endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if len(entries := archive.infolist()) == 1 and entries[0].compress_type == zipfile.ZIP_DEFLATED:
                    with archive.open(entries[0]) as member:
                        return member.read(allowance.bytes_left + 1)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        raise table_error(name, "is truncated or damaged, and cannot be unpacked") from error
    return content


def _workbook_lines(name: str, content: bytes, allowance: Allowance, is_file: Callable[[str], bool]) -> list[Line]:
    sheets = workbook_sheets(name, content, allowance)
    naming = [s for s in sheets if any(is_file(cell) for _, cells in s[:HEADER_SEARCH_ROWS] for cell in cells)]
    if len(naming) > 1:
        raise table_error(name, f"has {len(naming)} sheets that list images; save each as its own table")
    return naming[0] if naming else max(sheets, key=len, default=[])


def _columns_of(lines: list[Line]) -> list[list[str]]:
    """A few rows at a time, since zipping a million needs an iterator for each."""
    columns: list[list[str]] = [[] for _ in range(max(len(cells) for _, cells in lines))]
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        rows = [cells for _, cells in lines[start : start + _ROWS_AT_ONCE]]
        for column, values in zip_longest(columns, zip_longest(*rows, fillvalue="")):
            column.extend(values or [""] * len(rows))
    return columns


def _as_sheet(name: str, header: Sequence[str] | None, body: list[Line]) -> Sheet:
    if not body:
        raise table_error(name, "has a header but no rows")
    values = _columns_of(body)
    names = _column_names([*(header or ()), *[""] * (len(values) - len(header or ()))])
    values += [[""] * len(body)] * (len(names) - len(values))
    cells: dict[str, Sequence[str]] = {
        column: held
        for column, held in zip(names, values, strict=True)
        if any(held) or not re.fullmatch(r"column\d+", column)
    }
    return Sheet(name, cells, array("q", (line for line, _ in body)), headed=header is not None)


def _below_header(
    name: str, lines: list[Line], is_heading: Callable[[str], bool], is_file: Callable[[str], bool]
) -> Sheet:
    """Of a table that a person may have typed, with a title above it and totals below."""
    start, headed = _header_index(lines, is_heading, is_file)
    header = lines[start][1] if headed else None
    body = lines[start:]
    if header:  # tables that were pasted together repeat it
        headings = list(filter(None, header))
        body = [line for line in body if line[1][0] != header[0] or list(filter(None, line[1])) != headings]
    if body and _TOTALS.fullmatch(next(filter(None, body[-1][1]))):
        body.pop()
    for line, cells in body:
        if header and any(cells[len(header) :]):
            raise line_error(name, line, "has more cells than its header; quote values that hold the separator")
    return _as_sheet(name, header, body)


def read_workbook(
    name: str, content: bytes, is_heading: Callable[[str], bool], is_file: Callable[[str], bool], allowance: Allowance
) -> list[Sheet]:
    """Every sheet, with the lines of any title among its rows. For a screen, which must see all cells."""
    sheets = []
    for lines in workbook_sheets(name, content, allowance):
        start, headed = _header_index(lines, is_heading, is_file)
        if headed and len(lines) > 1:
            sheets.append(_as_sheet(name, lines[start][1], lines[:start] + lines[start + 1 :]))
        else:
            sheets.append(_as_sheet(name, None, lines))
        allowance.spend_cells(name, sheets[-1].height * len(sheets[-1].cells))
    return sheets


def read_sheet(
    name: str, content: bytes, is_heading: Callable[[str], bool], is_file: Callable[[str], bool], allowance: Allowance
) -> Sheet:
    """The content decides the format, so a file may have any name."""
    if len(content) <= allowance.bytes_left:
        content = _unpacked(name, content, allowance)
    if len(content) > allowance.bytes_left or not content.startswith((b"PK\x03\x04", b"PAR1")):
        allowance.spend_bytes(name, len(content))
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise table_error(name, "is an old or protected Excel file; save it as xlsx or CSV")
    notes: list[str] = []
    starts_with_header = False
    if not content.removeprefix(codecs.BOM_UTF8):
        lines = []
    elif content.startswith(b"PK\x03\x04"):
        lines = _workbook_lines(name, content, allowance, is_file)
    elif content.startswith(b"PAR1"):
        lines = parquet_lines(name, content, allowance)
        starts_with_header = True
    elif _JSON_NAME.search(name) or _JSON_START.match(content):
        lines, notes = json_lines(name, content)
        starts_with_header = True
    else:
        lines = text_lines(name, content)
    if not lines:
        raise table_error(name, "is empty")
    if starts_with_header:
        sheet = _as_sheet(name, lines[0][1], lines[1:])
    else:
        sheet = _below_header(name, lines, is_heading, is_file)
    sheet.notes = notes
    allowance.spend_cells(name, sheet.height * len(sheet.cells))
    return sheet
