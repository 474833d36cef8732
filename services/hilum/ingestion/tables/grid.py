"""A table file as rows of text. Nothing is converted to a number, so identifiers keep their zeros."""

import codecs
import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from bs4.dammit import UnicodeDammit

from hilum.domain.errors import InputError
from hilum.ingestion.files import IMAGE_SUFFIX

MAX_TABLE_BYTES = 500 * 2**20
MAX_ROWS = 5_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 30
_TOTALS = re.compile(r"(grand )?(totals?|summe?):?", re.IGNORECASE)
_PADDING = " \t\r\n\u00a0\u200b\ufeff"


Line = tuple[int, list[str]]


@dataclass
class Sheet:
    name: str
    columns: list[str]
    rows: list[dict[str, str]]
    lines: list[int]
    """Each row's line in the file."""
    headed: bool = True

    def values(self, column: str) -> list[str]:
        return [row.get(column, "") for row in self.rows]


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.date):
        return value.strftime("%Y-%m-%d")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _workbook_sheets(name: str, content: bytes) -> list[list[Line]]:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = []
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers misstate the size
            rows = islice(sheet.iter_rows(values_only=True), MAX_ROWS + 1)
            sheets.append([(line, [_cell_text(cell) for cell in row]) for line, row in enumerate(rows, 1)])
    except Exception as error:
        raise InputError(f"{name} is not a readable xlsx workbook") from error
    return sheets


def _delimited(text: str, delimiter: str, *, strict: bool = False) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if strict and any(IMAGE_SUFFIX.search(part) for cell in cells for part in _swallowed(cell, delimiter)):
            raise csv.Error(f"a quotation mark on line {line} is never closed")
        yield line, cells
        line = reader.line_num + 1


def _swallowed(cell: str, delimiter: str) -> list[str]:
    """What would have been the cells of later rows, had a stray quotation mark not joined them to this one."""
    return [part for row in cell.splitlines()[1:] if delimiter in row for part in row.split(delimiter)]


def _regularity(text: str, delimiter: str) -> tuple[int, bool, int]:
    """A pipe also divides findings, so it loses a tie."""
    widths = Counter(len(cells) for _, cells in islice(_delimited(text, delimiter), 200) if len(cells) > 1)
    return max(((rows, delimiter != "|", width) for width, rows in widths.items()), default=(0, False, 0))


def _space_separated(lines: list[Line]) -> list[Line]:
    """COVIDx: whatever precedes the file name is one patient identifier, spaces and all."""
    split = [(line, cells[0].split()) for line, cells in lines]
    places = [next((i for i, word in enumerate(words) if IMAGE_SUFFIX.search(word)), 0) for _, words in split]
    if places[0] == 0 and len({len(words) for _, words in split}) == 1:
        return split
    return [
        (line, [" ".join(words[:at]), *words[at:]] if at else words)
        for (line, words), at in zip(split, places, strict=True)
    ]


def _text_lines(name: str, content: bytes) -> list[Line]:
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{name} is not a text table; save it as CSV in UTF-8, or as xlsx")
    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
        lines = _tidied(list(islice(_delimited(text, delimiter, strict=True), MAX_ROWS + 1)))
    except csv.Error as error:
        raise InputError(f"{name} cannot be read as CSV: {error}") from error
    if (
        lines
        and all(len(cells) == 1 for _, cells in lines)
        and not all(IMAGE_SUFFIX.search(c[0]) for _, c in lines[1:])
    ):
        return _space_separated(lines)
    return lines


def _tidied(lines: list[Line]) -> list[Line]:
    stripped = ((line, [cell.strip(_PADDING) for cell in cells]) for line, cells in lines)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _header_index(
    lines: list[Line], is_heading: Callable[[str], bool], is_file: Callable[[str], bool]
) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether it starts with a header."""
    top = [cells for _, cells in lines[:_HEADER_SEARCH_ROWS]]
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


def _column_names(header: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header, 1):
        name = re.sub(r"^#\s*(?=\w)", "", " ".join(cell.split())) or f"column{position}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def read_sheet(name: str, content: bytes, is_heading: Callable[[str], bool], is_file: Callable[[str], bool]) -> Sheet:
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_TABLE_BYTES // 2**20} MiB for a table")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or protected Excel file; save it as xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        sheets = [lines for lines in map(_tidied, _workbook_sheets(name, content)) if lines]
        naming = [s for s in sheets if any(is_file(cell) for _, cells in s[:_HEADER_SEARCH_ROWS] for cell in cells)]
        if len(naming) > 1:
            raise InputError(f"{name} has {len(naming)} sheets that list images; save each as its own table")
        lines = naming[0] if naming else max(sheets, key=len, default=[])
    else:
        lines = _text_lines(name, content) if content.removeprefix(codecs.BOM_UTF8) else []
    if len(lines) > MAX_ROWS:
        raise InputError(f"{name} has more than the limit of {MAX_ROWS:,} rows")
    if not lines:
        raise InputError(f"{name} is empty")
    start, headed = _header_index(lines, is_heading, is_file)
    header = lines[start][1]
    body = [(line, cells) for line, cells in lines[start + headed :] if not headed or cells != header]
    if body and _TOTALS.fullmatch(next(filter(None, body[-1][1]))):
        body.pop()
    if not body:
        raise InputError(f"{name} has a header but no rows")
    for line, cells in body if headed else ():
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line} of {name} has more cells than its header; quote values that hold the separator"
            )
    columns = _column_names(header if headed else [""] * max(len(cells) for _, cells in body))
    rows = [dict(zip(columns, cells, strict=False)) for _, cells in body]
    unnamed_and_empty = {c for c in columns if re.fullmatch(r"column\d+", c) and not any(row.get(c) for row in rows)}
    return Sheet(name, [c for c in columns if c not in unnamed_and_empty], rows, [line for line, _ in body], headed)
