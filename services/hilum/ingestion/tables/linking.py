"""Ties a table's rows to files, by path or by an identifier, and joins further tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.options import DatasetOptions
from hilum.imaging.sniff import HEAD_BYTES, image_format
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.patient_pattern import patients_from_paths
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.vocabulary import split_name

_SAMPLE = 400
_HEADER_SAMPLE = 12
_DICOM_HEADER_BYTES = 2**20


@dataclass(frozen=True)
class Link:
    column: str
    files: dict[str, list[str]]
    """The files of each cell that has any."""
    by: str = "path"


class _Fit(NamedTuple):
    """How well a column names the files; the greater, the better."""

    with_suffix: bool
    specific: bool
    hits: int
    folders: bool


class Linker:
    def __init__(self, source: Source, images: Sequence[str], options: DatasetOptions) -> None:
        self._source, self._images, self._options = source, images, options
        self.index = FileIndex(images)

    def link(self, sheet: Sheet) -> Link | None:
        chosen = self._options.path_column and columns.look_up(self._options.path_column, sheet.columns)
        taken = columns.named(columns.LABEL, sheet.columns) + columns.named(columns.SPLIT, sheet.columns)
        samples = {
            c: self._sample(sheet, c) for c in ([chosen] if chosen else sheet.columns) if chosen or c not in taken
        }
        fits = {c: self._fit(c, cells, trusted=bool(chosen) or not sheet.headed) for c, cells in samples.items()}
        ranked = sorted(
            ((fit, column) for column, fit in fits.items() if fit.hits), key=lambda item: item[0], reverse=True
        )
        if not ranked:
            return self._link_by_identifier(sheet, samples)
        (best, column), rivals = ranked[0], [c for fit, c in ranked[1:] if fit == ranked[0][0]]
        link, *others = (self._link_by_path(sheet, name, folders=best.folders) for name in [column, *rivals])
        for other in others:
            if [link.files.get(cell) for cell in sheet.values(column)] != [
                other.files.get(cell) for cell in sheet.values(other.column)
            ]:
                raise InputError(
                    f"both '{column}' and '{other.column}' in {sheet.name} name files; choose one with --path-column"
                )
        return link

    def _link_by_path(self, sheet: Sheet, column: str, *, folders: bool) -> Link:
        cells = sheet.values(column)
        return (
            Link(column, self.index.match_folders(cells), "folder")
            if folders
            else Link(column, self.index.match(cells, sheet.name))
        )

    def _fit(self, column: str, cells: list[str], *, trusted: bool) -> _Fit:
        """Ages and row numbers can match numbered files by chance, so a column's name and its suffixes count first."""
        is_path = bool(columns.named(columns.PATH, [column]))
        is_patient = bool(columns.named(columns.PATIENT, [column]))
        is_key = trusted or is_path or is_patient or bool(columns.named(columns.RECORD_KEY, [column]))
        files = [
            cell
            for cell in cells
            if self.index.names_a_file(cell) or (is_key and cell.isdigit() and self.index.names_a_number(cell))
        ]
        if not is_key and all(cell.isdigit() for cell in files):
            files = []
        folders = sum(map(self.index.names_a_folder, cells)) if is_key or columns.is_identifying(column) else 0
        with_suffix = any(IMAGE_SUFFIX.search(cell) for cell in files)
        by_folder = not with_suffix and folders > 0 and (folders > len(files) or (is_patient and folders == len(files)))
        specific = is_path and not columns.named(columns.ROW_NUMBER, [column])
        return _Fit(with_suffix, specific, folders if by_folder else len(files), by_folder)

    @staticmethod
    def _sample(sheet: Sheet, column: str) -> list[str]:
        distinct = sorted(set(sheet.values(column)) - {""})
        return distinct if columns.is_heading(column) else distinct[:: len(distinct) // _SAMPLE + 1]

    def _link_by_identifier(self, sheet: Sheet, samples: dict[str, list[str]]) -> Link | None:
        keyed = [
            column for column in samples if columns.is_identifying(column) or len(samples) == 1 or not sheet.headed
        ]
        links = [
            Link(column, {cell: files[cell] for cell in set(sheet.values(column)) if cell in files}, by)
            for column in keyed
            for by, files in self._by_identifier.items()
        ]
        return max((link for link in links if link.files), key=lambda link: len(link.files), default=None)

    @cached_property
    def _by_identifier(self) -> dict[str, dict[str, list[str]]]:
        found: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        pattern = self._options.patient_pattern
        patients = patients_from_paths(pattern, self._images) if pattern else {}
        for path in self._images:
            keys = self._dicom_keys(path)
            if path in patients:
                keys["--patient-pattern"] = patients[path]
            for kind, value in keys.items():
                found[kind][value].append(path)
        return {kind: dict(files) for kind, files in found.items()}

    def headers_name_patients(self) -> bool:
        """Whether a sample of the files holds several DICOM patient identifiers, which are surer than names."""
        sample = self._images[:: len(self._images) // _HEADER_SAMPLE + 1]
        identifiers = {self._dicom_keys(path).get("PatientID") for path in sample}
        return len(identifiers) > 1 and all(identifiers)

    def _dicom_keys(self, path: str) -> dict[str, str]:
        from hilum.imaging.dicom_header import join_keys

        try:
            if image_format(self._source.read(path, HEAD_BYTES)) == "DICOM":
                return join_keys(self._source.read(path, _DICOM_HEADER_BYTES))
        except UnreadableImageError:
            pass  # listed with its reason when it is decoded
        return {}


def _kind(sheet: Sheet) -> frozenset[str]:
    paths, labels = (columns.named(pattern, sheet.columns) for pattern in (columns.PATH, columns.LABEL))
    return frozenset(map(columns.squash, paths + labels if paths and labels else sheet.columns))


def stack(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Tables with the same file and label columns are parts of one, such as train.csv and test.csv."""
    by_kind: defaultdict[frozenset[str], list[Sheet]] = defaultdict(list)
    for sheet in sheets:
        by_kind[_kind(sheet)].append(sheet)
    return [parts[0] if len(parts) == 1 else _stacked(parts) for parts in by_kind.values()]


def _stacked(parts: list[Sheet]) -> Sheet:
    spelling: dict[str, str] = {}
    splits = [next(filter(None, map(split_name, re.split(r"[\W_]+", part.name))), None) for part in parts]
    split_by_name = all(splits) and not any(columns.named(columns.SPLIT, part.columns) for part in parts)
    rows = []
    for part, split in zip(parts, splits, strict=True):
        names = {column: spelling.setdefault(columns.squash(column), column) for column in part.columns}
        extra = {"split": str(split)} if split_by_name else {}
        rows += [{name: row.get(column, "") for column, name in names.items()} | extra for row in part.rows]
    lines = [line for part in parts for line in part.lines]
    return Sheet(
        " + ".join(part.name for part in parts),
        [*spelling.values(), *["split"] * split_by_name],
        rows,
        lines,
        parts[0].headed,
    )


def join(main: Sheet, link: Link, other: Sheet, other_link: Link | None) -> str:
    """Add the columns that only `other` has to `main`, and say what they were joined on."""
    known = {columns.squash(column): column for column in main.columns}
    added = [column for column in other.columns if columns.squash(column) not in known]
    extras: defaultdict[str, list[dict[str, str]]] = defaultdict(list)
    if other_link:
        key = other_link.column
        for row in other.rows:
            for file in other_link.files.get(row.get(key, ""), []):
                extras[file].append(row)
        own_keys = [link.files.get(cell, [""])[0] for cell in main.values(link.column)]
    else:
        shared = [c for c in other.columns if c not in added and (columns.is_identifying(c) or c == other.columns[0])]
        if not shared:
            raise InputError(
                f"{other.name} names no image and shares no key with {main.name}; it has "
                f"{columns.describe(other.columns)}"
            )
        key = max(shared, key=lambda column: len(set(other.values(column))))
        for row in other.rows:
            extras[row.get(key, "")].append(row)
        own_keys = main.values(known[columns.squash(key)])
    if not any(own and own in extras for own in own_keys):
        raise InputError(f"no row of {other.name} matches a row of {main.name} by '{key}'")
    added = [column for column in added if column != key]
    joined = [
        (line, row | {column: extra.get(column, "") for column in added})
        for line, row, own in zip(main.lines, main.rows, own_keys, strict=True)
        for extra in (own and extras.get(own)) or [{}]
    ]
    main.columns, main.lines, main.rows = main.columns + added, [line for line, _ in joined], [row for _, row in joined]
    return key
