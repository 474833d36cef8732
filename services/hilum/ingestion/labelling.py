"""Decides where a dataset's labels come from: the tables that the user names, those that lie in it, or its folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from hilum.domain.errors import InputError
from hilum.domain.specs import Dataset, DatasetOptions
from hilum.domain.wording import listing
from hilum.ingestion.earlier_audit import read_with_earlier_audit
from hilum.ingestion.entries import Reading
from hilum.ingestion.files import IMAGE_SUFFIX, Inventory
from hilum.ingestion.folders import read_folders
from hilum.ingestion.heads import Heads
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns, finding
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.joining import Table, link_and_combine, shares_a_key
from hilum.ingestion.tables.limits import TableLimitError
from hilum.ingestion.tables.linking import Linker, index_of
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import TableOpener
from hilum.ingestion.tables.own import is_own_table
from hilum.ingestion.tables.reading import has_classes, read_table
from hilum.ingestion.tables.selecting import LEFT_OUT, Selection

_LISTED_TABLES = 5


def _images_outside(sheets: Sequence[Sheet], source: Source) -> list[str]:
    """A table that its own user gives as the dataset may point anywhere on the machine."""
    if source.confined or not isinstance(root := source.root, Path):
        return []
    cells = {cell.replace("\\", "/") for sheet in sheets for values in sheet.cells.values() for cell in set(values)}
    pointing_out = [cell for cell in cells if cell.startswith(("/", "../")) and IMAGE_SUFFIX.search(cell)]
    return sorted(
        p for p in pointing_out if os.path.isfile(root / p) and not (root / p).resolve().is_relative_to(root.resolve())
    )


def _names_a_column(options: DatasetOptions) -> bool:
    return any((options.path_column, options.label_column, options.split_column, options.patient_column))


class _Labels:
    """The labels that a dataset has of its own, which is without an earlier audit's `images.csv`."""

    def __init__(self, heads: Heads, inventory: Inventory, index: FileIndex, opener: TableOpener) -> None:
        self._heads, self._inventory, self._index, self._opener = heads, inventory, index, opener
        self._images = index.paths

    def read(self, named: list[Sheet], options: DatasetOptions) -> Reading:
        folders = read_folders(self._images, filter(None, (options.positive, options.negative, *options.class_map)))
        linker = Linker(self._heads, self._index, options)
        possible = finding.possible_tables(self._inventory, self._heads.source, linker.index)
        unused = [path for path in possible if path not in self._opener.opened]
        if sheets := named or self._root_sheets(folders, linker):
            table = link_and_combine(sheets, linker, options.path_column)
            reading = _read(table, folders, linker, options)
            _name_unused(reading, _left_over(unused, table))
            return reading
        return self._read_found(unused, folders, linker, options)

    def _root_sheets(self, folders: Reading, linker: Linker) -> list[Sheet]:
        """A metadata.csv about something else does not stop a dataset that has other labels."""
        sheets = list(map(self._opener.inside, finding.root_tables(self._inventory)))
        if not sheets or not sheets[-1].name.lower().endswith("metadata.csv") or linker.link(sheets[-1]):
            return sheets
        *others, metadata = sheets
        has_other_labels = others or any(entry.findings for entry in folders.entries)
        is_joined = any(shares_a_key(sheet, metadata) for sheet in others)
        return others if has_other_labels and not is_joined else sheets

    def _read_found(self, paths: list[str], folders: Reading, linker: Linker, options: DatasetOptions) -> Reading:
        """Hilum chose these tables itself, so one that it cannot use is a warning and no error."""
        is_asked_for = _names_a_column(options)
        tried = paths
        if has_classes(folders) and not is_asked_for:
            tried = finding.one_in_each_folder(paths, self._images)
        problem = None
        try:
            if table := finding.find_table(tried, self._opener, linker, chosen_label=bool(options.label_column)):
                reading = _read(table, folders, linker, options)
                _refuse_a_guess(reading, table, folders)
                _name_unused(reading, _left_over(paths, table))
                return reading
        except InputError as error:
            if is_asked_for or (isinstance(error, TableLimitError) and not has_classes(folders)):
                raise
            problem = str(error)
        _select_by_folder(folders, options)
        if problem:
            folders.understanding.append("To use a table, name it with --labels.")
            folders.warnings.append(f"{_not_used(tried)} ({problem})")
            folders.quoted.update([*tried[:_LISTED_TABLES], problem])
        else:
            _name_unused(folders, paths)
        return folders


def _read(table: Table, folders: Reading, linker: Linker, options: DatasetOptions) -> Reading:
    reading = read_table(table, folders, linker, options)
    reading.quoted |= {*table.parts, *columns.unfamiliar(table.sheet.columns)}
    return reading


def _refuse_a_guess(reading: Reading, table: Table, folders: Reading) -> None:
    """Where neither the table's name nor a heading speaks of labels, its second column may hold anything."""
    is_labelled = any(own.findings != its.findings for own, its in zip(reading.entries, folders.entries, strict=False))
    speaks_of_labels = reading.labels_are_declared or all(map(finding.has_usual_name, table.parts))
    if is_labelled and table.sheet.headed and not speaks_of_labels:
        raise InputError("no column is clearly the label; choose one with --label-column")


def _left_over(paths: Sequence[str], table: Table) -> list[str]:
    """A table and its gzip file count as one."""
    used = {path.removesuffix(".gz") for path in table.parts}
    return [path for path in paths if path.removesuffix(".gz") not in used]


def _not_used(paths: Sequence[str]) -> str:
    return f"{listing(paths, most=_LISTED_TABLES)} {'was' if len(paths) == 1 else 'were'} not used"


def _name_unused(reading: Reading, paths: Sequence[str]) -> None:
    if paths:
        reading.understanding.append(f"{_not_used(paths)}. To use a table, name it with --labels.")
        reading.quoted.update(paths[:_LISTED_TABLES])


def _select_by_folder(reading: Reading, options: DatasetOptions) -> None:
    attributes = {name for entry in reading.entries for name in entry.attributes}
    selection = Selection(options.where, ["label", "split", *attributes])
    for entry in reading.entries if selection else ():
        if not selection.accepts({**entry.attributes, "label": "|".join(entry.findings), "split": entry.split or ""}):
            entry.status, entry.reason = "excluded", LEFT_OUT
    selection.record(reading)


def read_labels(dataset: Dataset, heads: Heads, inventory: Inventory, *, is_table: bool) -> Reading:
    """`is_table` says that the dataset's location is a table, which then decides what is in the dataset."""
    options, source, images = dataset.options, heads.source, inventory.images
    index = index_of(images, source.root.name)
    opener = TableOpener(source, inventory, index)
    locations = [dataset.location, *options.labels] if is_table else options.labels
    named = list(map(opener.at, locations))
    if is_table and (outside := _images_outside(named, source)):
        images = images + outside
        index = index_of(images, source.root.name)
    if not images:
        raise InputError(f"no images were found in {source.root}", anonymous="no images were found")
    heads.images = images
    earlier = next(filter(is_own_table, named), None)
    others = [sheet for sheet in named if sheet is not earlier]
    labels = _Labels(heads, inventory, index, opener)
    if earlier:
        reading = read_with_earlier_audit(
            earlier, images, dataset, lambda changed: labels.read(others, changed), adds_images=not is_table
        )
    elif options.cleaned:
        raise InputError.naming_nobody("--cleaned needs the images.csv of an earlier audit, given with --labels")
    else:
        reading = labels.read(others, options)
    for entry in reading.entries if is_table else ():
        if entry.unlisted:  # the table's folder may hold anything
            entry.status = "excluded"
    return reading
