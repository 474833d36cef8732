"""From label tables to an entry for every file and row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

from hilum.domain.catalogue import SPLIT_SEPARATOR
from hilum.domain.errors import InputError
from hilum.domain.identifiers import identifies_no_one
from hilum.domain.identities.text import signs_in
from hilum.domain.specs import DatasetOptions
from hilum.domain.wording import count, quoted
from hilum.ingestion.entries import NO_FILE, NO_ROW, Entry, Reading
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Row, Sheet
from hilum.ingestion.tables.joining import Table
from hilum.ingestion.tables.labels import LabelReader
from hilum.ingestion.tables.linking import Link, Linker
from hilum.ingestion.tables.roles import Roles, assign_roles
from hilum.ingestion.tables.selecting import LEFT_OUT, Selection
from hilum.ingestion.tables.split_columns import splits_of
from hilum.ingestion.tables.values import CODES, is_coded
from hilum.ingestion.vocabulary import fold, is_placeholder

_REMEMBERED_ROWS = 20_000

Answer = TypeVar("Answer")


def has_classes(folders: Reading) -> bool:
    return len({entry.findings for entry in folders.entries} - {()}) > 1


def _stated(rows: Sequence[Row], column: str | None) -> list[str]:
    values = {row.get(column or "", "") for row in rows}
    return sorted(value for value in values if value and not is_placeholder(value))


def _patient(roles: Roles, rows: Sequence[Row]) -> tuple[str | None, bool]:
    """The patient, and whether the rows name several."""
    names = {" ".join(part for column in roles.patient for part in _stated([row], column)) for row in rows}
    patients = sorted(name for name in names if not identifies_no_one(name))
    return next(iter(patients), None), len(patients) > 1 and len(set(map(fold, patients))) > 1


def _split(roles: Roles, rows: Sequence[Row]) -> str:
    splits = {split for row in rows for split in splits_of(row, roles.split, roles.split_flags)}
    return SPLIT_SEPARATOR.join(sorted(splits))


def _attributes(roles: Roles, rows: Sequence[Row]) -> dict[str, str]:
    return {column: values[0] for column in roles.attributes if len(values := _stated(rows, column)) == 1}


def _by_position(
    sheet: Sheet, names: Iterable[str | None], read: Callable[[Sequence[Row]], Answer]
) -> Callable[[Sequence[int]], Answer]:
    """`read` for the rows at some positions, with only the named columns. Rows that are alike there are read once."""
    used = list(filter(None, names))
    cells = list(map(sheet.values, used))

    @lru_cache(_REMEMBERED_ROWS)
    def read_values(*values: str) -> Answer:
        return read([dict(zip(used, values, strict=True))])

    def read_at(positions: Sequence[int]) -> Answer:
        if len(positions) == 1:
            return read_values(*[column[positions[0]] for column in cells])
        return read([{name: column[at] for name, column in zip(used, cells, strict=True)} for at in positions])

    return read_at


class _EntryReader:
    def __init__(self, sheet: Sheet, roles: Roles, labels: LabelReader) -> None:
        self._label = _by_position(sheet, labels.columns, labels.read)
        self._patient = _by_position(sheet, roles.patient, partial(_patient, roles))
        self._split = _by_position(sheet, [roles.split, *roles.split_flags], partial(_split, roles))
        self._attributes = _by_position(sheet, roles.attributes, partial(_attributes, roles))

    def read(self, path: str, rows: Sequence[int]) -> Entry:
        label = self._label(rows)
        patient, are_several = self._patient(rows)
        disputed = "label" if label.conflict else "patient" if are_several else None
        return Entry(
            path,
            reason=disputed and f"its rows disagree about the {disputed}",
            findings=label.findings,
            unknown=label.unknown,
            patient=patient,
            split=self._split(rows),
            conflict=bool(disputed),
            attributes=self._attributes(rows),
        )


def _describe(sheet: Sheet, link: Link, roles: Roles) -> str:
    files = f"files from '{link.column}'" + ("" if link.by == "path" else f" (matched to {link.by})")
    used: list[tuple[str, Sequence[str | None]]] = [
        ("labels", roles.labels),
        ("normals", [roles.normal]),
        ("patients", roles.patient),
        ("splits", [roles.split, *roles.split_flags]),
    ]
    parts = [f"{role} from {quoted(filter(None, names))}" for role, names in used if any(names)]
    return f"{sheet.name} ({count(sheet.height, 'row')}): {', '.join([files, *parts])}."


class _RowsOfFiles:
    """Most files have one row, and a list for each would take more memory than their paths."""

    def __init__(self, link: Link) -> None:
        self._first: dict[str, int] = {}
        self.several: dict[str, list[int]] = {}
        for row, place in enumerate(link.places):
            for path in link.files[place] if place else ():
                if path in self._first:
                    self.several.setdefault(path, [self._first[path]]).append(row)
                else:
                    self._first[path] = row

    def __call__(self, path: str) -> Sequence[int]:
        return self.several.get(path) or ((self._first[path],) if path in self._first else ())


def _missing(table: Table, selection: Selection) -> list[Entry]:
    absent = ((row, name) for row, name in enumerate(table.absent) if name)
    names = [name for row, name in absent if not selection or selection.accepts(table.sheet.row(row))]
    return [Entry(name, "missing", NO_FILE) for name in dict.fromkeys(names)]


def read_table(table: Table, folders: Reading, linker: Linker, options: DatasetOptions) -> Reading:
    """`folders` has an entry for each image, with what its path says. That counts where the table has no column."""
    sheet, link = table.sheet, table.link
    roles = assign_roles(
        sheet,
        link.column,
        options,
        table.first_columns,
        has_class_folders=has_classes(folders),
        key_names_files=link.by == "path",
        headers_name_patients=linker.headers_name_patients,
    )
    if not roles.labels and not any(entry.findings for entry in folders.entries):
        _ask_for_label(roles)
    labels = LabelReader(sheet, roles, options)
    selection = Selection(options.where, sheet.columns)
    rows_of = _RowsOfFiles(link)
    if rows_of.several:
        _refuse_answers_by_row(sheet, roles)

    reader = _EntryReader(sheet, roles, labels)
    entries = []
    for by_folder in folders.entries:
        rows = rows_of(by_folder.path)
        entry = reader.read(by_folder.path, rows) if rows else Entry(by_folder.path, reason=NO_ROW, unlisted=True)
        entry.split = entry.split or by_folder.split
        if not roles.labels:
            entry.findings = by_folder.findings
        if selection and not list(filter(selection.accepts, map(sheet.row, rows))):
            entry.status, entry.reason = "excluded", LEFT_OUT
        entries.append(entry)
    reading = Reading(
        entries + _missing(table, selection),
        [_describe(sheet, link, roles), *sheet.notes],
        withheld=[f"column {sheet.columns.index(name) + 1}" if signs_in(name) else name for name in roles.withheld],
        has_table=True,
        several_findings=labels.several_findings,
        coded_finding=labels.coded_finding,
        labels_are_declared=bool(options.label_column) or any(map(columns.is_diagnostic, roles.labels)),
    )
    selection.record(reading)
    if roles.labels:
        _warn_of_other_folders(reading, folders)
    if labels.several_findings and not roles.normal and not options.label_column:
        _name_other_codes(reading, sheet, roles)
    if merged := len(rows_of.several):
        how = f"by the majority of '{roles.reader}'" if roles.reader else "where they agree or add findings"
        reading.understanding.append(f"{count(merged, 'image has', 'images have')} several rows, merged {how}.")
    if not roles.labels and any(entry.findings for entry in folders.entries):
        reading.understanding += folders.understanding
        reading.warnings += folders.warnings
        reading.quoted |= folders.quoted
    return reading


def _warn_of_other_folders(reading: Reading, folders: Reading) -> None:
    """The row may correct the folder, or be about an absent file of the same name."""
    if not any(entry.findings for entry in folders.entries):
        return
    pairs = Counter((own.findings, its.findings) for own, its in zip(reading.entries, folders.entries, strict=False))
    classes = {fold(its[0]) for _, its in pairs if its}
    agreeing = differing = 0
    for (own, its), images in pairs.items():
        if len(own) == 1 and its and fold(own[0]) in classes:
            if fold(own[0]) == fold(its[0]):
                agreeing += images
            else:
                differing += images
    if agreeing and differing:
        lie = count(differing, "image lies", "images lie")
        reading.warnings.append(f"{lie} in the folder of another class than the table gives, which Hilum follows")


def _name_other_codes(reading: Reading, sheet: Sheet, roles: Roles) -> None:
    if others := [c for c in roles.attributes if is_coded(sheet, c) and not columns.is_acquisition(c)]:
        reading.understanding.append(
            f"Not read as findings, though they hold 1 and 0: {quoted(others)}. An image with only those counts as "
            "'No Finding'; if that is wrong, name every finding with --label-column."
        )


def _refuse_answers_by_row(sheet: Sheet, roles: Roles) -> None:
    """With a row for each image and finding, merging the rows would give every image every finding."""
    answers = [c for c in columns.named(columns.PRESENCE, roles.attributes) if is_coded(sheet, c)]
    if answers and len(roles.labels) == 1 and "0" in {CODES.get(fold(v)) for v in set(sheet.values(answers[0]))}:
        advice = "has a row for each image and finding, present or not; give each finding a column of 1 and 0"
        raise InputError(f"{sheet.name} {advice}", anonymous=f"the table {advice}")


def _ask_for_label(roles: Roles) -> None:
    """A table with nothing but files, patients and splits leaves nothing to choose from."""
    texts = [column for column in roles.free_text if columns.is_diagnostic(column)]
    if not roles.attributes and not texts:
        return
    problem = "no column is clearly the label"
    if texts:
        problem += f", since {quoted(texts)} holds free text"
    advice = "add a column of classes"
    if roles.attributes:
        advice = f"choose one with --label-column, from {quoted(roles.attributes, most=40)}"
    raise InputError(f"{problem}; {advice}", anonymous="no column is clearly the label; choose one with --label-column")
