"""Reads one dataset's files and labels, without decoding a picture."""

import os
from pathlib import Path, PurePosixPath

from hilum.domain.errors import InputError
from hilum.domain.options import Dataset, DatasetOptions
from hilum.domain.wording import count
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.files import IMAGE_SUFFIX, Inventory, take_inventory
from hilum.ingestion.folders import read_folders
from hilum.ingestion.masks import attach_masks, set_aside_mask_folder
from hilum.ingestion.patient_pattern import patients_from_paths
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import MAX_TABLE_BYTES, TABLE_SUFFIXES, Sheet, read_sheet
from hilum.ingestion.tables.linking import Linker
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.own import is_own_table, read_own_table
from hilum.ingestion.tables.reading import LEFT_OUT, conditions, read_tables, satisfies
from hilum.runtime.places import Place, locate

_ROOT_TABLES = ("labels.csv", "labels.tsv", "labels.xlsx", "metadata.csv")


def is_table(location: str) -> bool:
    return location.lower().endswith(TABLE_SUFFIXES) and locate(location).is_file()


def root_of(location: str) -> Place:
    """The folder or zip that paths are relative to."""
    path = locate(location)
    if not path.exists():
        raise InputError(f"{location} does not exist")
    if is_table(location):
        return path.parent
    if path.is_file() and path.suffix.lower() != ".zip":
        raise InputError(f"{location} is not a folder, a zip or a label table; give the folder that holds the images")
    return path


def _root_tables(source: Source, inventory: Inventory, index: FileIndex) -> list[Sheet]:
    # A zip usually wraps everything in one folder.
    tops = {path.partition("/")[0].lower() for path in inventory.images}
    by_name = {path.lower(): path for path in inventory.others}
    for folder in ("", f"{tops.pop()}/" if len(tops) == 1 else ""):
        if paths := [by_name[folder + name] for name in _ROOT_TABLES if folder + name in by_name]:
            return [_sheet(path.rpartition("/")[2], source.read(path, MAX_TABLE_BYTES + 1), index) for path in paths]
    return []


def _named_table(location: str, source: Source, inventory: Inventory, index: FileIndex) -> Sheet:
    inner = location.removeprefix(f"{source.root}/")
    if inner in inventory.others:  # possibly inside a zip
        sheet = _sheet(inner, source.read(inner, MAX_TABLE_BYTES + 1), index)
        _prefer_own_folder(sheet, PurePosixPath(inner).parent, set(inventory.images))
        return sheet
    return open_table(location, index)


def open_table(location: str, index: FileIndex) -> Sheet:
    path = locate(location)
    try:
        with path.open("rb") as file:
            return _sheet(path.name, file.read(MAX_TABLE_BYTES + 1), index)
    except OSError as error:
        raise InputError(f"cannot read the table {location}: {error.strerror}") from error


def _prefer_own_folder(sheet: Sheet, folder: PurePosixPath, images: set[str]) -> None:
    """`1.png` in train/labels.csv means train/1.png, even if test/ has one too."""
    for row in sheet.rows if folder.parts else ():
        row.update({column: f"{folder}/{cell}" for column, cell in row.items() if f"{folder}/{cell}" in images})


def _sheet(name: str, content: bytes, index: FileIndex) -> Sheet:
    def is_file(cell: str) -> bool:
        return bool(IMAGE_SUFFIX.search(cell)) or (not columns.is_heading(cell) and index.names_a_file(cell))

    return read_sheet(name, content, columns.is_heading, is_file)


def _images_outside(sheets: list[Sheet], source: Source) -> list[str]:
    """A table that its own user gives as the dataset may point anywhere on the machine."""
    if source.confined or not isinstance(root := source.root, Path):
        return []
    cells = {cell.replace("\\", "/") for sheet in sheets for row in sheet.rows for cell in row.values()}
    pointing_out = [cell for cell in cells if cell.startswith(("/", "../")) and IMAGE_SUFFIX.search(cell)]
    return sorted(
        p for p in pointing_out if os.path.isfile(root / p) and not (root / p).resolve().is_relative_to(root.resolve())
    )


def _add_original_attributes(
    reading: Reading, sheets: list[Sheet], images: list[str], linker: Linker, options: DatasetOptions
) -> None:
    """`images.csv` holds no attributes, so they come from the tables that the first audit read."""
    try:
        original = read_tables(sheets, images, linker, options.model_copy(update={"where": ()}))
    except InputError as error:
        reason = error.anonymous or "it cannot be read with these options"
        reading.understanding.append(f"No attributes were taken from {sheets[0].name}: {reason}.")
        return
    attributes = {entry.path: entry.attributes for entry in original.entries}
    for entry in reading.entries:
        entry.attributes = attributes.get(entry.path, {})
    reading.withheld = original.withheld
    reading.understanding.append(f"Attributes come from {sheets[0].name}.")


def _without_stray_metadata(sheets: list[Sheet], images: list[str], linker: Linker) -> tuple[list[Sheet], list[str]]:
    """A metadata.csv about something else does not stop a dataset that has other labels."""
    if not sheets or sheets[-1].name.lower() != "metadata.csv" or linker.link(sheets[-1]):
        return sheets, []
    *others, metadata = sheets
    joinable = any(
        columns.look_up(c, sheet.columns) for sheet in others for c in metadata.columns if columns.is_identifying(c)
    )
    if joinable or not (others or any(entry.findings for entry in read_folders(images).entries)):
        return sheets, []
    return others, [f"{metadata.name} names none of the images, and was not used."]


def _read_labels(dataset: Dataset, source: Source, inventory: Inventory) -> Reading:
    options, images = dataset.options, inventory.images
    linker = Linker(source, images, options)
    locations = [dataset.location] * is_table(dataset.location) + list(options.labels)
    named = [_named_table(location, source, inventory, linker.index) for location in locations]
    if is_table(dataset.location) and (outside := _images_outside(named, source)):
        images = images + outside
        linker = Linker(source, images, options)
    if not images:
        raise InputError(f"no images were found in {source.root}")
    own = next(filter(is_own_table, named), None)
    sheets = [sheet for sheet in named if sheet is not own]
    found = [] if sheets else _root_tables(source, inventory, linker.index)
    quoted = {text for sheet in sheets + found for text in (sheet.name, *columns.unfamiliar(sheet.columns))}
    sheets, skipped = (sheets, []) if sheets else _without_stray_metadata(found, images, linker)
    if options.cleaned and own is None:
        raise InputError("--cleaned needs the images.csv of an earlier audit, given with --labels")
    if own:
        reading = read_own_table(own, images, dataset.name, cleaned=options.cleaned)
        if sheets:
            _add_original_attributes(reading, sheets, images, linker, options)
    elif sheets:
        reading = read_tables(sheets, images, linker, options)
    else:
        reading = read_folders(images)
    reading.has_table = bool(own or sheets)
    reading.understanding += skipped
    reading.quoted |= quoted
    if not reading.has_table or (own and not options.cleaned):
        _filter_by_label_or_split(reading, options)
    if own:  # it already records what earlier conditions left out
        reading.filtered_by = {columns.squash(condition.partition("=")[0]) for condition in options.where}
    for entry in reading.entries if is_table(dataset.location) else ():
        if entry.unlisted:  # the table is the dataset; its folder may hold anything
            entry.status = "excluded"
    return reading


def _filter_by_label_or_split(reading: Reading, options: DatasetOptions) -> None:
    accepted = conditions(options.where, ["label", "split", *{name for e in reading.entries for name in e.attributes}])
    reading.filtered_by = set(map(columns.squash, accepted))
    for entry in reading.entries if accepted else ():
        if not satisfies(entry.attributes | {"label": "|".join(entry.findings), "split": entry.split or ""}, accepted):
            entry.status, entry.reason = "excluded", LEFT_OUT


def _apply_patient_pattern(reading: Reading, pattern: str) -> None:
    usable = [entry for entry in reading.entries if entry.status == "usable"]
    patients = patients_from_paths(pattern, (entry.path for entry in usable))
    for entry in usable:
        entry.patient = patients.get(entry.path)
    matched = sum(bool(entry.patient) for entry in usable)
    if usable and not matched:
        raise InputError(f"--patient-pattern '{pattern}' matches no file's path")
    reading.understanding.append(
        f"Patients come from --patient-pattern, which matches {matched:,} of {count(len(usable), 'file')}."
    )


def read_dataset(dataset: Dataset, source: Source) -> Reading:
    inventory = take_inventory(source)
    set_aside_mask_folder(inventory, source.root, dataset.options.masks)
    reading = _read_labels(dataset, source, inventory)
    if dataset.configured_by:
        reading.understanding.insert(0, f"Options were read from {' and '.join(dataset.configured_by)}.")
        reading.quoted.update(dataset.configured_by)
    if dataset.options.patient_pattern:
        _apply_patient_pattern(reading, dataset.options.patient_pattern)
    attach_masks(reading, inventory, dataset)
    # A listed file that is there but holds no image is unreadable, not missing.
    others = dict(inventory.others)
    for entry in reading.entries:
        if entry.status == "missing" and others.get(entry.path) == ("ignored", "not an image"):
            entry.status, entry.reason = "usable", None
            del others[entry.path]
    reading.entries += [Entry(path, *outcome) for path, outcome in others.items()]
    return reading
