"""Applies `--where`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from hilum.ingestion.entries import Reading
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Row
from hilum.ingestion.vocabulary import fold, split_name

LEFT_OUT = "left out by --where"


def column_of(condition: str) -> str:
    return condition.partition("=")[0]


def _spelling(value: str) -> str:
    return split_name(value) or fold(value)


@lru_cache(maxsize=10_000)
def _values_in(cell: str) -> frozenset[str]:
    """The cell, and each item of it if it is a list."""
    return frozenset(map(_spelling, (cell, *re.split(r"[|,]", cell))))


class Selection:
    """The conditions on the available columns. Those on other columns may be meant for another dataset."""

    def __init__(self, where: Sequence[str], available: Sequence[str]) -> None:
        self._accepted: defaultdict[str, set[str]] = defaultdict(set)
        self._unmet: dict[tuple[str, str], str] = {}
        for condition in where:
            if column := columns.look_up(column_of(condition), available):
                value = _spelling(condition.partition("=")[2])
                self._accepted[column].add(value)
                self._unmet[column, value] = condition

    def __bool__(self) -> bool:
        return bool(self._accepted)

    def accepts(self, row: Row) -> bool:
        """Whether the row has one of the values given for a column, in every column given."""
        accepted = True
        for column, values in self._accepted.items():
            met = values & _values_in(row.get(column, ""))
            for value in met:
                self._unmet.pop((column, value), None)
            if not met:
                accepted = False
        return accepted

    def record(self, reading: Reading) -> None:
        """Notes which columns were known, and warns of each value that no row had, since it may be mistyped."""
        reading.filtered_by |= set(map(columns.squash, self._accepted))
        for condition in self._unmet.values():
            reading.warnings.append(f"--where '{condition}' matches no row")
            reading.quoted.add(condition)
