"""From label tables to an entry for every file and row."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hilum.domain.errors import InputError
from hilum.domain.manifest import SPLIT_SEPARATOR
from hilum.domain.options import DatasetOptions
from hilum.domain.wording import count, quoted
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.folders import read_folders, split_from_path
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.labels import LabelReader, Row
from hilum.ingestion.tables.linking import Link, Linker, join, stack
from hilum.ingestion.tables.roles import Roles, assign_roles
from hilum.ingestion.vocabulary import fold, is_placeholder, split_name

LEFT_OUT = "left out by --where"


def conditions(where: Sequence[str], available: Sequence[str]) -> dict[str, set[str]]:
    """The accepted values of each available column that `--where` names."""
    accepted: defaultdict[str, set[str]] = defaultdict(set)
    for condition in where:
        name, _, value = condition.partition("=")
        if column := columns.look_up(name, available):
            accepted[column].add(split_name(value) or fold(value))
    return accepted


def satisfies(row: Row, accepted: dict[str, set[str]]) -> bool:
    def readings(cell: str) -> set[str]:
        return {split_name(text) or fold(text) for text in (cell, *re.split(r"[|,]", cell))}

    return all(readings(row.get(column, "")) & values for column, values in accepted.items())


def link_tables(
    sheets: Sequence[Sheet], linker: Linker, options: DatasetOptions
) -> tuple[Sheet, Link, list[str], list[str]]:
    """One joined table, its link to the files, the first table's own columns, and what was done."""
    stacked = stack(sheets)
    if options.path_column:
        every_column = [column for sheet in stacked for column in sheet.columns]
        columns.require(options.path_column, every_column, "--path-column", stacked[0].name)
    links = [linker.link(sheet) for sheet in stacked]
    linked = [(sheet, link) for sheet, link in zip(stacked, links, strict=True) if link]
    if not linked:
        raise InputError(
            f"no column of {stacked[0].name} names a file of the dataset; it has "
            f"{columns.describe(stacked[0].columns)}. "
            "Check that the table belongs to these images, or choose the column with --path-column"
        )
    # A table with a row for each patient must not decide the rows of one with a row for each file.
    main, link = max(linked, key=lambda pair: all(len(files) == 1 for files in pair[1].files.values()))
    own, said = list(stacked[0].columns), []
    for sheet, other_link in zip(stacked, links, strict=True):
        if sheet is not main:
            said.append(f"{sheet.name} is joined on '{join(main, link, sheet, other_link)}'.")
    return main, link, own, said


def _stated(rows: Sequence[Row], column: str | None) -> list[str]:
    values = {row.get(column or "", "") for row in rows}
    return sorted(value for value in values if value and not is_placeholder(value))


def _entry(path: str, rows: Sequence[Row], roles: Roles, labels: LabelReader) -> Entry:
    label = labels.read(rows)
    names = {" ".join(part for column in roles.patient for part in _stated([row], column)) for row in rows}
    patients = sorted(names - {""})
    splits = sorted({split_name(value) or fold(value) for value in _stated(rows, roles.split)})
    disputed = "label" if label.conflict else "patient" if len(set(map(fold, patients))) > 1 else None
    return Entry(
        path,
        reason=disputed and f"its rows disagree about the {disputed}",
        findings=label.findings,
        unknown=label.unknown,
        patient=next(iter(patients), None),
        split=SPLIT_SEPARATOR.join(splits) if roles.split else split_from_path(path),
        conflict=bool(disputed),
        attributes={column: values[0] for column in roles.attributes if len(values := _stated(rows, column)) == 1},
    )


def _describe(sheet: Sheet, link: Link, roles: Roles) -> str:
    files = f"files from '{link.column}'" + ("" if link.by == "path" else f" (matched to {link.by})")
    used: list[tuple[str, Sequence[str | None]]] = [
        ("labels", roles.labels),
        ("patients", roles.patient),
        ("splits", [roles.split]),
    ]
    parts = [f"{role} from {quoted(filter(None, names))}" for role, names in used if any(names)]
    return f"{sheet.name} ({count(len(sheet.rows), 'row')}): {', '.join([files, *parts])}."


def read_tables(sheets: Sequence[Sheet], images: Sequence[str], linker: Linker, options: DatasetOptions) -> Reading:
    sheet, link, own, joins = link_tables(sheets, linker, options)
    folders = read_folders(images)
    has_class_folders = len({entry.findings for entry in folders.entries} - {()}) > 1
    roles = assign_roles(
        sheet,
        link.column,
        options,
        own,
        has_class_folders=has_class_folders,
        key_names_files=link.by == "path",
        headers_name_patients=linker.headers_name_patients,
    )
    labels = LabelReader(sheet, roles, options)
    accepted = conditions(options.where, sheet.columns)
    rows_of: defaultdict[str, list[Row]] = defaultdict(list)
    missing: dict[str, Entry] = {}
    # Any other key may be a name or a record number.
    names_images = link.by == "path" and bool(re.match("image|img|file|path", columns.squash(link.column)))
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        cell = row.get(link.column, "")
        for path in link.files.get(cell, []):
            rows_of[path].append(row)
        is_footer = sum(map(bool, row.values())) == 1 and not IMAGE_SUFFIX.search(cell)
        if cell not in link.files and satisfies(row, accepted) and not is_footer:
            name = f"{sheet.name}, line {line}" if not cell or not (names_images or IMAGE_SUFFIX.search(cell)) else cell
            missing.setdefault(cell or name, Entry(name, "missing", "the table lists it, but there is no such file"))

    entries = []
    for path in images:
        rows = rows_of.get(path)
        entry = _entry(path, rows, roles, labels) if rows else Entry(path, reason="no row in the table", unlisted=True)
        if accepted and not any(satisfies(row, accepted) for row in rows or ()):
            entry.status, entry.reason = "excluded", LEFT_OUT
        entries.append(entry)
    reading = Reading(
        entries + list(missing.values()),
        [_describe(sheet, link, roles), *joins],
        withheld=roles.withheld,
        several_findings=labels.several_findings,
        coded_finding=labels.coded_finding,
        filtered_by=set(map(columns.squash, accepted)),
        labels_are_declared=bool(options.label_column) or any(map(columns.is_diagnostic, roles.labels)),
    )
    if merged := sum(len(rows) > 1 for rows in rows_of.values()):
        how = f"by the majority of '{roles.reader}'" if roles.reader else "where they agree or add findings"
        reading.understanding.append(f"{count(merged, 'image has', 'images have')} several rows, merged {how}.")
    if not roles.labels:
        _label_from_folders(reading, folders, roles)
    return reading


def _label_from_folders(reading: Reading, folders: Reading, roles: Roles) -> None:
    for entry, from_folder in zip(reading.entries, folders.entries, strict=False):
        entry.findings = from_folder.findings
    if any(entry.findings for entry in folders.entries):
        reading.understanding += folders.understanding
    elif roles.attributes:
        raise InputError(
            f"no column is clearly the label; choose one with --label-column, from {quoted(roles.attributes, most=40)}"
        )
