"""The lines of an xlsx workbook's sheets."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator

from hilum.domain.errors import InputError
from hilum.ingestion.tables import limits
from hilum.ingestion.tables.limits import Allowance, Line, collect, over_limit, table_error

MAX_ELEMENTS = 5_000_000
"""Of XML. A filled cell is two, and openpyxl reads about 300,000 a second."""
MAX_SHEETS = 250

_MAX_STYLE_ELEMENTS = 500_000
_MAX_TAGS_IN_A_ROW = 8 * 16_384
"""Excel has 16,384 columns, and a cell has a few tags."""
_ROW_START = re.compile(rb"<(?:\w{1,20}:)?row[\s>]")


def _check_rows(name: str, sheet: bytes) -> None:
    filled = 0
    for row in _ROW_START.split(sheet)[1:]:
        if row.count(b"<") > _MAX_TAGS_IN_A_ROW and row.partition(b"row>")[0].count(b"<") > _MAX_TAGS_IN_A_ROW:
            raise over_limit(name, f"{limits.MAX_COLUMNS:,} columns")
        filled += b"v>" in row or b"is>" in row
    limits.check_shape(name, filled - 1, 1)


def _check_size(name: str, archive: zipfile.ZipFile, allowance: Allowance) -> None:
    """Counting tags is a hundred times quicker than parsing them."""
    allowance.spend_bytes(name, sum(entry.file_size for entry in archive.infolist()))
    total = 0
    for entry in archive.infolist():
        if "/media/" in entry.filename:
            continue
        with archive.open(entry) as member:
            part = member.read(entry.file_size)
        if b"<!ENTITY" in part:
            raise ValueError("entities can unpack to any size")
        elements = part.count(b"<") - part.count(b"</")
        total += elements
        is_styles = entry.filename.endswith(("styles.xml", "workbook.xml"))
        if total > MAX_ELEMENTS or (is_styles and elements > _MAX_STYLE_ELEMENTS):
            problem = f"has more than the limit of about {MAX_ELEMENTS // 2:,} cells for a workbook; save it as CSV"
            raise limits.TableLimitError(f"{name} {problem}", anonymous=f"a table {problem}")
        _check_rows(name, part)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.date):
        return value.strftime("%Y-%m-%d")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _lines(rows: Iterable[Iterable[object]]) -> Iterator[Line]:
    for line, row in enumerate(rows, 1):
        yield line, ["" if cell is None else _cell_text(cell) for cell in row]


def workbook_sheets(name: str, content: bytes, allowance: Allowance) -> list[list[Line]]:
    """Those that hold anything."""
    import openpyxl

    sheets = []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(name, archive, allowance)
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        if len(workbook.worksheets) > MAX_SHEETS:
            raise over_limit(name, f"{MAX_SHEETS} sheets")
        scanned = 0

        def counted(lines: Iterator[Line]) -> Iterator[Line]:
            """A sheet can name a far row or column in a few bytes, so all sheets share one count."""
            nonlocal scanned
            for line in lines:
                scanned += max(len(line[1]), limits.CELLS_PER_EMPTY_ROW)
                if scanned > limits.MAX_SCANNED_CELLS:
                    raise limits.too_many_cells(name)
                yield line

        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers misstate the size
            sheets.append(collect(name, counted(_lines(sheet.iter_rows(values_only=True)))))
    except InputError:
        raise
    except Exception as error:
        raise table_error(name, "is not a readable xlsx workbook") from error
    return [lines for lines in sheets if lines]
