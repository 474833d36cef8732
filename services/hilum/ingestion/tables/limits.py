"""How large tables may be. Every format is held to these before it is unpacked, or while it is."""

from collections.abc import Iterable, Sequence

from hilum.domain.errors import InputError

MAX_TABLE_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_LINES = 3_000_000
"""With the empty ones, and those inside a cell."""
MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
MAX_CELL_CHARACTERS = 2**17
"""The `csv` module's own limit."""
MAX_SCANNED_CELLS = 30_000_000
"""With the empty ones, which a spreadsheet may write for a million rows."""

HEADER_SEARCH_ROWS = 30

CELLS_PER_EMPTY_ROW = 10
"""An empty row takes about as long to skip."""
_REMEMBERED_VALUES = 100_000
_PADDING = "\0 \t\r\n\u00a0\u200b\ufeff"

Line = tuple[int, Sequence[str]]
"""A line's number in the file, and its cells."""


class TableLimitError(InputError):
    """A table is larger than Hilum can hold."""


def table_error(name: str, problem: str) -> InputError:
    """`problem` completes a sentence about the table, and quotes nothing of it."""
    return InputError(f"{name} {problem}", anonymous=f"a table {problem}")


def over_limit(name: str, limit: str) -> TableLimitError:
    problem = f"has more than the limit of {limit}; keep only the rows and columns that the audit needs"
    return TableLimitError(f"{name} {problem}", anonymous=f"a table {problem}")


def too_much_text(name: str) -> TableLimitError:
    return over_limit(name, f"{MAX_TABLE_BYTES // 2**20} MiB, unpacked")


def too_long_a_cell(name: str) -> TableLimitError:
    return over_limit(name, f"{MAX_CELL_CHARACTERS:,} characters in a cell")


def too_many_lines(name: str) -> TableLimitError:
    return over_limit(name, f"{MAX_ROWS:,} rows, or {MAX_LINES:,} lines with empty ones")


def too_many_cells(name: str) -> TableLimitError:
    return over_limit(name, f"{MAX_SCANNED_CELLS:,} cells, counting empty ones")


def check_shape(name: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise over_limit(name, f"{MAX_COLUMNS:,} columns")
    if rows > MAX_ROWS:
        raise over_limit(name, f"{MAX_ROWS:,} rows")
    if rows * columns > MAX_CELLS:
        raise over_limit(name, f"{MAX_CELLS:,} cells")


def collect(name: str, lines: Iterable[Line]) -> list[Line]:
    """The lines that hold anything, without padding. It stops with an error at the first line past a limit."""
    kept: list[Line] = []
    # Most cells repeat a few values, and one string serves them all.
    known: dict[str, str] = {}
    widest = scanned = characters = 0
    for number, raw in lines:
        scanned += max(len(raw), CELLS_PER_EMPTY_ROW)
        if scanned > MAX_SCANNED_CELLS:
            raise too_many_cells(name)
        if not any(raw):
            continue
        cells = [cell.strip(_PADDING) for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        widest = max(widest, len(cells))
        check_shape(name, len(kept), widest)  # the first line is a header, and no row
        length = sum(map(len, cells))
        characters += length
        if length > MAX_CELL_CHARACTERS and max(map(len, cells)) > MAX_CELL_CHARACTERS:
            raise too_long_a_cell(name)
        if characters > MAX_TABLE_BYTES:
            raise too_much_text(name)
        if len(known) > _REMEMBERED_VALUES:
            known.clear()
        if len(kept) < HEADER_SEARCH_ROWS:  # a header may end in columns without a name
            cells += [""] * (min(len(raw), MAX_COLUMNS) - len(cells))
        kept.append((number, tuple(map(known.setdefault, cells, cells))))
    return kept


class Allowance:
    """What the tables of one dataset may still take, since many small ones cost as much as a large one."""

    def __init__(self) -> None:
        self._bytes = MAX_TABLE_BYTES
        self._cells = MAX_CELLS

    @property
    def bytes_left(self) -> int:
        return max(self._bytes, 0)

    def spend_bytes(self, name: str, size: int) -> None:
        is_first = self._bytes == MAX_TABLE_BYTES
        self._bytes -= size
        if self._bytes < 0:
            raise too_much_text(name if is_first else f"{name}, with the other tables,")

    def spend_cells(self, name: str, cells: int) -> None:
        self._cells -= cells
        if self._cells < 0:
            raise over_limit(f"{name}, with the other tables,", f"{MAX_CELLS:,} cells")
