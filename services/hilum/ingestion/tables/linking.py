"""Ties a table's rows to files: by path, by folder, or by an identifier in the DICOM header."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hilum.domain.errors import InputError
from hilum.domain.identifiers import identifies_no_one
from hilum.domain.specs import DatasetOptions
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.heads import Heads
from hilum.ingestion.patient_pattern import patients_from_paths
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.keys import align, plain
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.placing import FolderIndex, files_of_rows, place_rows
from hilum.ingestion.tables.split_names import split_of_table
from hilum.ingestion.vocabulary import is_placeholder, split_name

_SAMPLE = 400
_HEADER_SAMPLE = 12
_PATTERN = "--patient-pattern"


@dataclass(frozen=True)
class Link:
    column: str
    places: Sequence[str | None]
    """For each row, the file, folder or identifier that it names, if the dataset has that."""
    files: dict[str, list[str]]
    """The files of each place."""
    by: str = "path"
    folder: str = ""
    """What the cells are relative to."""

    def covered(self) -> set[str]:
        return {file for files in self.files.values() for file in files}


class _Fit(NamedTuple):
    """How well a column names the files; the greater, the better."""

    with_suffix: bool
    specific: bool
    hits: int
    folders: bool


def _same_role(name: str, split: str) -> bool:
    return split_name(split_of_table(name) or "") == split_name(split)


def index_of(images: Sequence[str], folder: str) -> FileIndex:
    """`folder` is the name of the folder or zip that the images' paths are relative to."""
    return FileIndex(images, re.sub(r"\.zip$", "", folder, flags=re.IGNORECASE))


class Linker:
    def __init__(self, heads: Heads, index: FileIndex, options: DatasetOptions, folder: str = "") -> None:
        """The index's paths are relative to `folder`, which ends in a slash unless it is the dataset's root."""
        self._heads, self._options, self._folder = heads, options, folder
        self.index = index
        self._images = index.paths
        self._folders = FolderIndex(index.paths, index.root_name)

    def link(self, sheet: Sheet, *, is_alone: bool = True) -> Link | None:
        """`1.png` in train/labels.csv means train/1.png, even if that is absent and test/ has one."""
        folder = self.home_of(sheet)
        if not folder:
            return self._link_here(sheet)
        inner = [path.removeprefix(folder) for path in self._below(folder)]
        index = index_of(inner, folder.rstrip("/").rpartition("/")[2])
        link = Linker(self._heads, index, self._options, folder)._link_here(sheet)
        whole_paths = max(len(self.index.exact.intersection(values)) for values in sheet.cells.values())
        if (link is None and is_alone) or whole_paths > (len(link.files) if link else 0):
            return self._link_here(sheet)
        if link is None:
            return None
        places = [place and folder + place for place in link.places]
        files = {folder + place: [folder + file for file in held] for place, held in link.files.items()}
        return Link(link.column, places, files, link.by, folder)

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._images)

    def _below(self, folder: str) -> list[str]:
        start = bisect_left(self._sorted, folder)
        return self._sorted[start : bisect_left(self._sorted, folder[:-1] + "0", start)]  # "0" follows "/"

    def home_of(self, sheet: Sheet) -> str:
        """The nearest folder around the table that holds images, or that of its split where names recur."""
        folder = sheet.folder or ""
        while folder and not self._below(folder):
            folder = folder[: folder.rfind("/", 0, -1) + 1]
        split = split_of_table(sheet.name.rpartition("/")[2])
        if split and self.index.reuses_names and not columns.named(columns.SPLIT, sheet.columns):
            inside = {
                path[len(folder) :].partition("/")[0] for path in (self._below(folder) if folder else self._images)
            }
            homes = [name for name in inside if _same_role(name, split) and self._below(f"{folder}{name}/")]
            homes = [name for name in homes if split_of_table(name) == split] or homes
            if len(homes) == 1:
                return f"{folder}{homes[0]}/"
        return folder

    def _link_here(self, sheet: Sheet) -> Link | None:
        chosen = self._options.path_column and columns.look_up(self._options.path_column, sheet.columns)
        taken = columns.named(columns.LABEL, sheet.columns) + columns.named(columns.SPLIT, sheet.columns)
        samples = {
            c: self._sample(sheet, c) for c in ([chosen] if chosen else sheet.columns) if chosen or c not in taken
        }
        # Whole file names outrank all else, and matching the other columns to folders is slow.
        rivals = {c: cells for c, cells in samples.items() if any(map(self._is_file_name, cells))} or samples
        fits = {c: self._fit(sheet, c, cells, trusted=bool(chosen) or not sheet.headed) for c, cells in rivals.items()}
        ranked = sorted(
            ((fit, column) for column, fit in fits.items() if fit.hits), key=lambda item: item[0], reverse=True
        )
        if not ranked or (not ranked[0][0].with_suffix and self._is_in_headers(ranked[0][1], samples[ranked[0][1]])):
            return self._link_by_identifier(sheet, list(samples)) or self._link_by_affix(sheet, samples)
        best, column = ranked[0]
        link_column = self._link_by_folder if best.folders else self._link_by_path
        link = link_column(sheet, column)
        for rival in [rival for fit, rival in ranked[1:] if fit == best]:
            other = link_column(sheet, rival)
            if [link.files.get(p or "") for p in link.places] != [other.files.get(p or "") for p in other.places]:
                advice = "name files; choose one with --path-column"
                raise InputError(
                    f"both '{column}' and '{rival}' in {sheet.name} {advice}", anonymous=f"two columns {advice}"
                )
        return link if link.files else None

    def _is_file_name(self, cell: str) -> bool:
        return bool(IMAGE_SUFFIX.search(cell)) and self.index.names_a_file(cell)

    def _patient_column(self, sheet: Sheet) -> str | None:
        return columns.look_up(self._options.patient_column, sheet.columns) if self._options.patient_column else None

    def _link_by_path(self, sheet: Sheet, column: str, names: dict[str, str] | None = None) -> Link:
        places = files_of_rows(sheet, column, self.index, names=names, patient=self._patient_column(sheet))
        return Link(column, places, {place: [place] for place in places if place})

    def _link_by_folder(self, sheet: Sheet, column: str) -> Link:
        cells = sheet.values(column)
        candidates = self._folders.candidates(set(cells) - {""}, column, sheet.name)
        fitting = place_rows(sheet, cells, candidates, key=column, patient=self._patient_column(sheet))
        places = [folders[0] if len(folders) == 1 else None for folders in fitting]
        return Link(column, places, self._folders.files_below({place for place in places if place}), "folder")

    def _fit(self, sheet: Sheet, column: str, cells: list[str], *, trusted: bool) -> _Fit:
        """Ages and row numbers can match numbered files by chance, so a column's name and its suffixes count first."""
        is_path = bool(columns.named(columns.PATH, [column]))
        is_patient = columns.is_about_patients(column)
        numbers_images = columns.is_numbering(column) and columns.squash(column).startswith(("image", "img"))
        is_key = trusted or is_path or is_patient or numbers_images or bool(columns.named(columns.RECORD_KEY, [column]))
        files = [c for c in cells if self.index.names_a_file(c) or (is_key and self.index.names_a_number(c))]
        are_numbers = all(plain(cell).isdigit() for cell in files)
        if not is_key and are_numbers:
            files = []
        with_suffix = any(IMAGE_SUFFIX.search(cell) for cell in files)
        folders = 0
        if not with_suffix and (is_key or columns.is_identifying(column)):
            folders = sum(len(fits) == 1 for fits in self._folders.candidates(cells, column, sheet.name).values())
        # Patients 1 and 2 are their folders, though each folder holds a 1.png and a 2.png.
        prefers_folders = is_patient and (folders == len(files) or (are_numbers and self.index.reuses_names))
        by_folder = folders > 0 and (folders > len(files) or prefers_folders)
        specific = is_path and not columns.named(columns.ROW_NUMBER, [column])
        return _Fit(with_suffix, specific, folders if by_folder else len(files), by_folder)

    @staticmethod
    def _sample(sheet: Sheet, column: str) -> list[str]:
        """All its values if it may well be the key, since few of a long table's files may be there."""
        values = sheet.values(column)
        sample = [cell for cell in dict.fromkeys(values[:: len(values) // _SAMPLE + 1]) if cell]
        if columns.is_heading(column) or columns.is_numbering(column) or any(map(IMAGE_SUFFIX.search, sample)):
            return [cell for cell in dict.fromkeys(values) if cell]
        return sample

    def _link_by_affix(self, sheet: Sheet, samples: dict[str, list[str]]) -> Link | None:
        """12 names img_12.png, when nearly all files have that prefix."""
        trials = {}
        for column, cells in samples.items():
            names_images = bool(columns.named(columns.PATH, [column])) and columns.squash(column) != "index"
            if names_images or columns.is_heading(column) or columns.is_numbering(column):
                stems = {cell: IMAGE_SUFFIX.sub("", cell).casefold() for cell in cells}
                names = align(set(stems.values()), self.index.stems.keys(), None if names_images else column)
                trials[column] = {cell: names[s] for cell, s in stems.items() if names.get(s, s) != s}
        # A bare `id` may only number the rows, so any other key that fits comes first.
        fitting = [column for column, names in trials.items() if names]
        fitting = [column for column in fitting if not columns.named(columns.ROW_NUMBER, [column])] or fitting
        column = max(fitting, key=lambda column: len(trials[column]), default="")
        link = self._link_by_path(sheet, column, trials[column]) if trials.get(column) else None
        return link if link and link.files else None

    def _link_by_identifier(self, sheet: Sheet, candidates: list[str]) -> Link | None:
        keyed = [c for c in candidates if columns.is_identifying(c) or len(candidates) == 1 or not sheet.headed]
        best: tuple[str, str, dict[str, str]] = "", "", {}
        for column in keyed:
            for by, files in self._by_identifier.items():
                cells = {
                    cell for cell in set(sheet.values(column)) if not (identifies_no_one(cell) or is_placeholder(cell))
                }
                paired = align(cells, files.keys(), column)
                if not self._may_hold(column, by):
                    paired = {cell: value for cell, value in paired.items() if not plain(cell).isdigit()}
                if len(paired) > len(best[2]):
                    best = column, by, paired
        column, by, paired = best
        if not paired:
            return None
        files = {f"{by} {value}": self._by_identifier[by][value] for value in paired.values()}
        places = [f"{by} {paired[cell]}" if cell in paired else None for cell in sheet.values(column)]
        return Link(column, places, files, by)

    @staticmethod
    def _may_hold(column: str, by: str) -> bool:
        """Patients and examinations are both numbered, so the same number can mean different people."""
        if columns.is_about_patients(column):
            return by in {"PatientID", _PATTERN}
        return by not in {"PatientID", _PATTERN} or not re.search("acc|study|exam|series", columns.squash(column))

    def _is_in_headers(self, column: str, cells: list[str]) -> bool:
        """Patient 3 is not 3.dcm, if the files' own headers give the table's patients other names."""
        if not (columns.is_about_patients(column) or columns.named(columns.RECORD_KEY, [column])):
            return False
        values = set(map(plain, cells))
        if not all(value.isdigit() for value in values):
            return False
        in_headers = [
            any(plain(value) in values for by, value in keys.items() if self._may_hold(column, by))
            for keys in self._sampled_headers
        ]
        return sum(in_headers) > len(in_headers) / 2 and self.headers_name_patients()

    @cached_property
    def _by_identifier(self) -> dict[str, dict[str, list[str]]]:
        found: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        owners: defaultdict[str, set[str]] = defaultdict(set)
        pattern = self._options.patient_pattern
        paths = [self._folder + path for path in self._images]
        patients = patients_from_paths(pattern, paths) if pattern else {}
        for path, whole_path, keys in zip(self._images, paths, self._heads.join_keys(paths), strict=True):
            if whole_path in patients:
                keys[_PATTERN] = patients[whole_path]
            for kind, value in keys.items():
                found[kind][value].append(path)
            if "AccessionNumber" in keys and "PatientID" in keys:
                owners[keys["AccessionNumber"]].add(keys["PatientID"])
        for accession, people in owners.items():
            if len(people) > 1:  # it is no one's in particular
                del found["AccessionNumber"][accession]
        return {kind: dict(files) for kind, files in found.items()}

    @cached_property
    def _sampled_headers(self) -> list[dict[str, str]]:
        sample = self._images[:: len(self._images) // _HEADER_SAMPLE + 1]
        return [self._heads.join_keys_of(self._folder + path) for path in sample]

    def headers_name_patients(self) -> bool:
        """Whether a sample of the files holds several DICOM patient identifiers, which are surer than names."""
        identifiers = {keys.get("PatientID") for keys in self._sampled_headers}
        return len(identifiers) > 1 and all(identifiers)
