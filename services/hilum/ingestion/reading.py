"""Reads one dataset's files and labels, without decoding a picture."""

from hilum.domain.errors import InputError
from hilum.domain.specs import Dataset
from hilum.domain.wording import count
from hilum.engine.places import Place, locate
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.files import take_inventory
from hilum.ingestion.heads import Heads
from hilum.ingestion.labelling import read_labels
from hilum.ingestion.masks import attach_masks, set_aside_mask_folder
from hilum.ingestion.patient_pattern import patients_from_paths
from hilum.ingestion.source import Source
from hilum.ingestion.tables.grid import TABLE_SUFFIXES


def is_table(location: str) -> bool:
    """A Parquet file that is given as the dataset holds the images themselves."""
    name = location.lower()
    return name.endswith(TABLE_SUFFIXES) and not name.endswith(".parquet") and locate(location).is_file()


def root_of(location: str) -> Place:
    """The folder or archive that paths are relative to."""
    path = locate(location)
    if not path.exists():
        raise InputError(f"{location} does not exist")
    if is_table(location):
        return path.parent
    if path.is_file() and path.suffix.lower() not in {".zip", ".parquet"}:
        raise InputError(f"{location} is not a folder, a zip or a label table; give the folder that holds the images")
    return path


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


def read_dataset(dataset: Dataset, source: Source, heads: Heads | None = None) -> Reading:
    heads = heads or Heads(source)
    inventory = take_inventory(source, heads)
    set_aside_mask_folder(inventory, source.root, dataset.options.masks)
    reading = read_labels(dataset, heads, inventory, is_table=is_table(dataset.location))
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
