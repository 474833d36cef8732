"""Reads what an `images.csv` says of the remedy, which it repeats in every row."""

from collections.abc import Collection, Sequence
from typing import get_args

from hilum.domain.images_csv import IN_PIXELS, REMEDY, REMEDY_SEPARATOR, WEIGHTS_FROM, column_name, unguard
from hilum.domain.remedy import (
    APPARENT_SOURCE,
    MAYBE_APPARENT_SOURCE,
    UNKNOWN_SOURCE,
    EarlierRemedy,
    PixelRemedy,
    RemedyKind,
)
from hilum.domain.wording import quoted
from hilum.ingestion.tables.grid import Sheet, line_error
from hilum.ingestion.tables.values import CODES
from hilum.ingestion.vocabulary import fold

_NOTHING = {"", "none", "null", "nan", "na", "n/a"}
"""What people, pandas and R write for an empty cell."""
_MATCHED_AWAY = "no counterpart"
_SPELLING = {name: name for name in (APPARENT_SOURCE, MAYBE_APPARENT_SOURCE, UNKNOWN_SOURCE)}


def _parts(cell: str) -> tuple[str, ...]:
    parts = (part.strip() for part in unguard(cell).split(REMEDY_SEPARATOR))
    return tuple(dict.fromkeys(part for part in parts if fold(part) not in _NOTHING))


def _is_weighted(cell: str) -> bool:
    """0 says only that an image is not to be used."""
    try:
        return float(cell.replace(",", ".")) not in {0, 1}
    except ValueError:
        return False


class _Table:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._headings = {column_name(heading): heading for heading in sheet.columns}
        keep = self.cells("keep")
        yes = {cell for cell in set(keep) if CODES.get(fold(cell)) == "1"}
        self._is_kept = [cell in yes for cell in keep]

    def cells(self, column: str) -> Sequence[str]:
        return self._sheet.values(self._headings.get(column, column))

    def one_value(self, column: str, words: Collection[str] = ()) -> tuple[str, ...]:
        """The parts of the column's value. Only a row that is not kept may leave it out."""
        first_lines: dict[str, int] = {}
        for line, cell, is_kept in zip(self._sheet.lines, self.cells(column), self._is_kept, strict=True):
            if cell or is_kept:
                first_lines.setdefault(cell, line)
        values: dict[tuple[str, ...], tuple[int, tuple[str, ...]]] = {}
        for cell, line in first_lines.items():
            folded = tuple(map(fold, _parts(cell)))
            if words and not set(folded) <= set(words):
                raise line_error(self._sheet.name, line, f"needs {quoted(words, last='or')} under '{column}'")
            values.setdefault(folded, (line, folded if words else _parts(cell)))
        if len(values) > 1:
            (first, _), (second, _), *_ = values.values()
            problem = f"differs from line {first} under '{column}'; give every row the same, or empty the whole column"
            raise line_error(self._sheet.name, second, problem)
        return next((parts for _, parts in values.values()), ())

    def unstated_source(self) -> tuple[str, ...]:
        """For a table of release 1, or one whose weights a person typed."""
        is_matched = any(reason.startswith(_MATCHED_AWAY) for reason in set(self.cells("reason")))
        if not is_matched and not any(map(_is_weighted, set(self.cells("weight")))):
            return ()
        return (MAYBE_APPARENT_SOURCE if any(self.cells("apparent_source")) else UNKNOWN_SOURCE,)


def read_remedy(sheet: Sheet) -> EarlierRemedy:
    """Any of the columns may be absent. No error quotes a cell, since it may hold anything."""
    table = _Table(sheet)
    sources = [_SPELLING.get(fold(name), name) for name in table.one_value(WEIGHTS_FROM)]
    fields = {
        "kinds": table.one_value(REMEDY, get_args(RemedyKind)),
        "weights_from": sources or table.unstated_source(),
        "in_pixels": table.one_value(IN_PIXELS, get_args(PixelRemedy)),
    }
    return EarlierRemedy.model_validate(fields)
