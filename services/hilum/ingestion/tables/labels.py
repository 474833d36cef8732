"""Reads label cells, and merges the rows of one image."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from hilum.domain.errors import InputError
from hilum.domain.specs import DatasetOptions
from hilum.ingestion.entries import BLANK, UNCERTAIN
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Row, Sheet
from hilum.ingestion.tables.roles import Roles
from hilum.ingestion.tables.values import (
    CODES,
    are_vectors,
    holds_outlines,
    is_coded,
    is_one_hot,
    is_outline,
    list_items,
)
from hilum.ingestion.vocabulary import fold, is_control, is_placeholder

NO_FINDING = "No Finding"
NO_LISTED_FINDING = "no listed finding"
"""An image that has none of the findings, and that the table's column of normals does not call normal."""
MARKED = "marked"
"""An image on which something is outlined."""
_SIGNS = {"+": "positive", "-": "negative"}
_UNCERTAIN_WORDS = {"uncertain", "indeterminate", "equivocal"}


class Label(NamedTuple):
    findings: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    conflict: bool = False


def _lists_findings(values: set[str]) -> bool:
    """A comma divides findings, and is not part of a class's name, when the pieces turn up elsewhere."""
    lists = {tuple(sorted(map(fold, list_items(value)))) for value in values}
    pieces = Counter(piece for items in lists for piece in items)
    is_plainly_a_list = any("|" in value or value.startswith("['") for value in values)
    return is_plainly_a_list or any(count > 1 for count in pieces.values())


def _code(options: DatasetOptions, text: str) -> str | None:
    code = CODES.get(fold(text))
    if code == "-1":
        return {"positive": "1", "negative": "0"}.get(options.uncertain)
    return "0" if not text and options.blank == "negative" else code


class LabelReader:
    def __init__(self, sheet: Sheet, roles: Roles, options: DatasetOptions) -> None:
        self._roles, self._options = roles, options
        self.by_column = len(roles.labels) > 1 or roles.normal is not None
        self.several_findings = self.by_column and not is_one_hot(sheet, roles.labels)
        column = roles.labels[0] if roles.labels else ""
        values = set(sheet.values(column))
        if are_vectors(values):
            advice = "holds lists of 1 and 0, which name no class; give each class a column"
            raise InputError(f"'{column}' in {sheet.name} {advice}", anonymous=f"the label column {advice}")
        self._outlines = holds_outlines(values)
        self._coded = bool(column) and is_coded(sheet, column)
        named_after_finding = sheet.headed and not columns.named(columns.LABEL, [column])
        self.coded_finding = column if self._coded and named_after_finding and not self.by_column else None
        folded = set(map(fold, values))
        # Without a 0, -1 is the other class of a generic column, not CheXpert's "uncertain".
        self._minus_one_is_uncertain = self._coded and (named_after_finding or "0" in folded)
        self._signs = values - {""} == set(_SIGNS)
        self._mixed_codes = self._coded and len(folded & CODES.keys() - {"-1"}) > 2
        self._lists = _lists_findings({value for value in values if not is_outline(value)}) or bool(options.positive)
        diseases = {value for value in folded if value and not is_control(value)}
        self._rows_add_up = len(diseases) > 1 and (
            roles.has_boxes or "finding" in columns.squash(column) or any("|" in value for value in values)
        )
        self._normal_name = roles.normal or NO_FINDING
        if options.negative and columns.named(columns.NORMALS, [options.negative]):
            self._normal_name = options.negative
        self._cells = {value: self._cell(value) for value in values}
        self._code = cache(partial(_code, options))
        self._placeholders = set(filter(is_placeholder, roles.labels))
        self.columns = list(filter(None, [*roles.labels, roles.normal, roles.reader]))
        """All that `read` looks at."""

    def _cell(self, text: str) -> tuple[str, ...]:
        if not text:
            return (BLANK,)
        if self._outlines and is_outline(text):
            return (MARKED,)
        if self._signs:
            return (_SIGNS[text],)
        if fold(text) in _UNCERTAIN_WORDS or (self._minus_one_is_uncertain and fold(text) == "-1"):
            return (UNCERTAIN,)
        if self._coded and not is_placeholder(text):
            return (CODES[fold(text)] if self.coded_finding or self._mixed_codes else fold(text),)
        whole = not self._lists or fold(text) in {
            fold(self._options.positive or ""),
            fold(self._options.negative or ""),
        }
        return tuple(item for item in ([text] if whole else list_items(text)) if not is_placeholder(item))

    def read(self, rows: Sequence[Row]) -> Label:
        if not self._roles.labels:
            return Label()
        if self.by_column:
            return self._read_columns(rows)
        cells = [self._cells[row.get(self._roles.labels[0], "")] for row in rows]
        stated = [(row, cell) for row, cell in zip(rows, cells, strict=True) if cell not in {(), (BLANK,)}]
        if not stated:
            return Label(max(cells))
        if len({frozenset(map(fold, cell)) for _, cell in stated}) == 1:
            return Label(stated[0][1])
        if self._roles.reader:
            return self._vote(stated, self._roles.reader)
        union = {fold(name): name for _, cell in stated for name in cell}
        # Against `--negative` alone, rows that name different diseases agree that the image is a case.
        adds_up = self._rows_add_up or (self._options.negative and not self._options.positive)
        if adds_up and not any(map(self._denies_disease, union.values())):
            return Label(tuple(union.values()))
        return Label(conflict=True)

    def _denies_disease(self, name: str) -> bool:
        return is_control(name) or fold(name) in {fold(UNCERTAIN), "-1", fold(self._options.negative or "")}

    @staticmethod
    def _vote(stated: list[tuple[Row, tuple[str, ...]]], reader: str) -> Label:
        supporters: defaultdict[str, set[str]] = defaultdict(set)
        for row, cell in stated:
            for name in cell:
                supporters[fold(name)].add(row.get(reader, ""))
        spelling = {fold(name): name for _, cell in stated for name in cell}
        readers = len({row.get(reader, "") for row, _ in stated})
        won = tuple(spelling[name] for name, votes in supporters.items() if 2 * len(votes) > readers)
        tied = tuple(spelling[name] for name, votes in supporters.items() if 2 * len(votes) == readers)
        return Label(won, tied) if won else Label(conflict=True)

    def _tally(self, rows: Sequence[Row]) -> tuple[list[str], list[str], bool]:
        """The findings that are present, those that are unknown, and whether the rows dispute any."""
        labels = self._roles.labels
        if len(rows) == 1:
            codes = [self._code(rows[0][column]) for column in labels]
            present = [column for column, code in zip(labels, codes, strict=True) if code == "1"]
            return present, [column for column, code in zip(labels, codes, strict=True) if code is None], False
        present, unknown, conflict = [], [], False
        for column in labels:
            votes = Counter(self._code(row.get(column, "")) for row in rows)
            disputed = bool(votes["1"] and votes["0"]) and (not self._roles.reader or votes["1"] == votes["0"])
            conflict |= disputed
            if disputed or votes["1"] == votes["0"]:
                unknown.append(column)
            elif votes["1"] > votes["0"]:
                present.append(column)
        return present, unknown, conflict

    def _read_columns(self, rows: Sequence[Row]) -> Label:
        present, unknown, conflict = self._tally(rows)
        if not self._placeholders.isdisjoint(present):  # Roboflow has a column 'Unlabeled'
            return Label()
        if self._roles.normal and self._is_marked(rows, self._roles.normal):
            return self._normal_label(rows, conflict=conflict)
        if present and not self.several_findings:
            return Label(tuple(present), conflict=conflict)
        if len(unknown) == len(self._roles.labels):
            return Label(conflict=conflict)
        without_findings = NO_LISTED_FINDING if self._roles.normal else self._normal_name
        return Label(tuple(present) or (without_findings,), tuple(unknown), conflict)

    def _is_marked(self, rows: Sequence[Row], column: str) -> bool:
        return 2 * sum(CODES.get(fold(row[column])) == "1" for row in rows) > len(rows)

    def _normal_label(self, rows: Sequence[Row], *, conflict: bool) -> Label:
        """A normal image lacks every disease, whatever `--blank` and `--uncertain` say. It may show a device."""
        stated = [column for column in self._roles.labels if self._is_marked(rows, column)]
        devices = [column for column in stated if columns.squash(column) == "supportdevices"]
        if stated != devices:
            return Label(conflict=True)
        return Label((self._normal_name, *devices), conflict=conflict)
