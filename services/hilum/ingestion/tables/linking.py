"""Ties a table's rows to files, by path or by an identifier, and joins further tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.options import DatasetOptions
from hilum.domain.wording import quoted
from hilum.imaging.sniff import HEAD_BYTES, image_format
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.vocabulary import split_name

_SAMPLE = 400
_DICOM_HEADER_BYTES = 2**20


def patient_from_path(pattern: str, path: str) -> str | None:
    match = re.search(pattern, path) or re.search(pattern, path.rpartition("/")[2])
    return match and match[min(1, match.re.groups)]


@dataclass(frozen=True)
class Link:
    column: str
    files: dict[str, list[str]]
    """The files of each cell that has any."""
    by: str = "path"


class Linker:
    def __init__(self, source: Source, images: Sequence[str], options: DatasetOptions) -> None:
        self._source, self._images, self._options = source, images, options
        self.index = FileIndex(images)

    def link(self, sheet: Sheet) -> Link | None:
        chosen = self._options.path_column and columns.look_up(self._options.path_column, sheet.columns)
        candidates = [chosen] if chosen else sheet.columns
        named_paths = [chosen] if chosen else columns.named(columns.PATH, candidates)
        identifiers = columns.named(columns.PATIENT, candidates) + columns.named(columns.RECORD_KEY, candidates)
        samples = {column: self._sample(sheet, column) for column in candidates}
        not_labels = [
            c
            for c in candidates
            if c not in columns.named(columns.LABEL, candidates) + columns.named(columns.SPLIT, candidates)
        ]
        for names, among in (
            (self.index.names_a_file, not_labels),
            (self.index.names_a_number, named_paths + identifiers),
            (self.index.names_a_folder, [c for c in not_labels if c in named_paths or columns.is_identifying(c)]),
        ):
            hits = {column: sum(map(names, samples[column])) for column in among}
            # Ages and row numbers can match numbered files by chance, so a column's name counts first.
            trusted = [
                c
                for c in among
                if hits[c] and (c in named_paths or any(not v.isdigit() and names(v) for v in samples[c]))
            ]
            likely = trusted or [
                c
                for c in among
                if hits[c] and hits[c] >= len(samples[c]) / 2 and (c in identifiers or not sheet.headed)
            ]
            if likely:
                column = max(likely, key=lambda column: (hits[column], column in named_paths))
                return Link(column, self.index.match(sheet.values(column), sheet.name))
        return self._link_by_identifier(sheet, samples)

    @staticmethod
    def _sample(sheet: Sheet, column: str) -> list[str]:
        distinct = sorted(set(sheet.values(column)) - {""})
        return distinct if columns.is_heading(column) else distinct[:: len(distinct) // _SAMPLE + 1]

    def _link_by_identifier(self, sheet: Sheet, samples: dict[str, list[str]]) -> Link | None:
        keyed = [column for column in samples if columns.is_identifying(column) or len(samples) == 1]
        links = [
            Link(column, {cell: files[cell] for cell in set(sheet.values(column)) if cell in files}, by)
            for column in keyed
            for by, files in self._by_identifier.items()
        ]
        return max((link for link in links if link.files), key=lambda link: len(link.files), default=None)

    @cached_property
    def _by_identifier(self) -> dict[str, dict[str, list[str]]]:
        found: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for path in self._images:
            keys = self._dicom_keys(path)
            if self._options.patient_pattern and (patient := patient_from_path(self._options.patient_pattern, path)):
                keys["--patient-pattern"] = patient
            for kind, value in keys.items():
                found[kind][value].append(path)
        return {kind: dict(files) for kind, files in found.items()}

    def _dicom_keys(self, path: str) -> dict[str, str]:
        from hilum.imaging.dicom_header import join_keys

        try:
            if image_format(self._source.read(path, HEAD_BYTES)) == "DICOM":
                return join_keys(self._source.read(path, _DICOM_HEADER_BYTES))
        except UnreadableImageError:
            pass  # listed with its reason when it is decoded
        return {}


def stack(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Tables with the same columns are parts of one, such as train.csv and test.csv."""
    by_columns: defaultdict[frozenset[str], list[Sheet]] = defaultdict(list)
    for sheet in sheets:
        by_columns[frozenset(sheet.columns)].append(sheet)
    stacked = []
    for parts in by_columns.values():
        names = parts[0].columns
        splits = [next(filter(None, map(split_name, re.split(r"[\W_]+", part.name))), None) for part in parts]
        if len(parts) > 1 and all(splits) and not columns.named(columns.SPLIT, names):
            names = [*names, "split"]
            for part, split in zip(parts, splits, strict=True):
                part.rows = [row | {"split": str(split)} for row in part.rows]
        rows, lines = [row for part in parts for row in part.rows], [line for part in parts for line in part.lines]
        stacked.append(Sheet(" + ".join(part.name for part in parts), names, rows, lines, parts[0].headed))
    return stacked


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
                f"{other.name} names no image and shares no key with {main.name}; it has {quoted(other.columns)}"
            )
        key = max(shared, key=lambda column: len(set(other.values(column))))
        for row in other.rows:
            extras[row.get(key, "")].append(row)
        own_keys = main.values(known[columns.squash(key)])
    added = [column for column in added if column != key]
    joined = [
        (line, row | {column: extra.get(column, "") for column in added})
        for line, row, own in zip(main.lines, main.rows, own_keys, strict=True)
        for extra in (own and extras.get(own)) or [{}]
    ]
    main.columns, main.lines, main.rows = main.columns + added, [line for line, _ in joined], [row for _, row in joined]
    return key
