"""The lines of a text table, whatever divides its cells."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from bs4.dammit import UnicodeDammit

from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables import limits
from hilum.ingestion.tables.limits import Line, collect, table_error

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 2**20
_WIDEST_ROW = 2**20
"""Cells, with the empty ones that a spreadsheet may leave."""


def decoded(name: str, content: bytes) -> str:
    attempt = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = attempt.unicode_markup
    if text is None or attempt.contains_replacement_characters or "\0" in text:
        raise table_error(name, "is not a text table; save it as CSV in UTF-8, or as xlsx")
    return text


def _text(utf8: bytes) -> io.TextIOWrapper:
    # StringIO would hold four bytes for each character. A sample may end inside one.
    return io.TextIOWrapper(io.BytesIO(utf8), encoding="utf-8", errors="ignore", newline="")


def _delimited(utf8: bytes, delimiter: str, *, strict: bool = False) -> Iterator[Line]:
    reader = csv.reader(_text(utf8), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        spans_lines = reader.line_num > line
        if strict and spans_lines and any(_swallows_a_row(cell, delimiter) for cell in cells):
            raise csv.Error(f"a quotation mark on line {line} is never closed")
        yield line, cells
        line = reader.line_num + 1


def _swallows_a_row(cell: str, delimiter: str) -> bool:
    """Whether a stray quotation mark has joined later rows, with their file names, to this cell."""
    rows = (row for row in cell.splitlines()[1:] if delimiter in row)
    return any(IMAGE_SUFFIX.search(part) for row in rows for part in row.split(delimiter))


def _regularity(sample: bytes, delimiter: str) -> tuple[int, bool, int]:
    """A pipe also divides findings, so it loses a tie."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # under the wrong delimiter, a long line is one huge cell
        widths.update(len(cells) for _, cells in islice(_delimited(sample, delimiter), 200) if len(cells) > 1)
    return max(((rows, delimiter != "|", width) for width, rows in widths.items()), default=(0, False, 0))


def _file_position(words: list[str]) -> int:
    return next((at for at, word in enumerate(words) if IMAGE_SUFFIX.search(word)), 0)


def _space_separated(lines: list[Line]) -> Iterator[Line]:
    """COVIDx: whatever precedes the file name is one patient identifier, spaces and all."""
    is_regular = _file_position(lines[0][1][0].split()) == 0 and len({len(c[0].split()) for _, c in lines}) == 1
    for line, cells in lines:
        words = cells[0].split()
        at = 0 if is_regular else _file_position(words)
        yield line, [" ".join(words[:at]), *words[at:]] if at else words


def _check_size(name: str, utf8: bytes, delimiter: str) -> None:
    """Counting is ten times quicker than keeping, so a table past a limit is refused before any of it is kept."""
    line_ends = max(utf8.count(b"\n"), utf8.count(b"\r"))
    if line_ends > limits.MAX_LINES:
        raise limits.too_many_lines(name)
    if utf8.count(delimiter.encode()) > limits.MAX_SCANNED_CELLS:
        raise limits.too_many_cells(name)
    for line in _text(utf8):
        if len(line) > _WIDEST_ROW and line.count(delimiter) > _WIDEST_ROW:  # it would be split whole
            limits.check_shape(name, 1, line.count(delimiter))
    rows = filter(any, csv.reader(_text(utf8), delimiter=delimiter, skipinitialspace=True))
    top = [len(cells) - cells.count("") for cells in islice(rows, limits.HEADER_SEARCH_ROWS)]
    width = max(top, default=0)
    if line_ends <= limits.MAX_ROWS and width <= limits.MAX_COLUMNS and line_ends * width <= limits.MAX_CELLS:
        return
    below = sum(1 for _ in islice(rows, limits.MAX_ROWS + 1))
    limits.check_shape(name, len(top) + below - 1, width)


def text_lines(name: str, content: bytes) -> list[Line]:
    utf8 = decoded(name, content).encode()
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(utf8[:_SAMPLE_BYTES], candidate))
    try:
        _check_size(name, utf8, delimiter)
        lines = collect(name, _delimited(utf8, delimiter, strict=True))
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long_a_cell(name) from error
        raise table_error(name, f"cannot be read as CSV: {error}") from error
    is_one_column = bool(lines) and all(len(cells) == 1 for _, cells in lines) and delimiter.encode() not in utf8
    if is_one_column and not all(IMAGE_SUFFIX.search(cells[0]) for _, cells in lines[1:]):
        return collect(name, _space_separated(lines))
    return lines
