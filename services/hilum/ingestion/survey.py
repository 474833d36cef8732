"""Reads all datasets of an audit into one listing."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

import polars as pl

from hilum.domain.errors import InputError
from hilum.domain.manifest import Labelling, Target
from hilum.domain.options import Dataset
from hilum.ingestion.classes import names_in, resolve_classes
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.files import take_inventory
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.reading import is_table, read_dataset
from hilum.ingestion.source import Source
from hilum.ingestion.tables.columns import squash
from hilum.ingestion.vocabulary import split_name

_SCHEMA = pl.Schema(
    {
        "dataset": pl.String(), "path": pl.String(), "frame": pl.Int64(), "status": pl.String(), "reason": pl.String(),
        "label": pl.String(), "patient": pl.String(), "split": pl.String(), "weight": pl.Float64(),
        "unlisted": pl.Boolean(), "conflict": pl.Boolean(), "table_values": pl.String(), "masks": pl.List(pl.String()),
    }
)  # fmt: skip


def _check_options_were_used(datasets: Sequence[Dataset], readings: Sequence[Reading]) -> None:
    filtered_by = {column for reading in readings for column in reading.filtered_by}
    for dataset in datasets:
        for condition in dataset.options.where:
            if squash(name := condition.partition("=")[0]) not in filtered_by:
                raise InputError(f"--where: there is no column '{name}'; 'hilum inspect' lists the columns")
        for option in ("path_column", "label_column", "split_column", "patient_column"):
            if getattr(dataset.options, option) and not any(reading.has_table for reading in readings):
                raise InputError(f"--{option.replace('_', '-')} needs a label table; give one with --labels")
    for dataset, reading in zip(datasets, readings, strict=True):
        if not any(entry.status == "usable" for entry in reading.entries):
            raise InputError(f"{'--where' if dataset.options.where else 'the table'} leaves no image of {dataset.name}")


def _name_splits_after_datasets(datasets: Sequence[Dataset], readings: Sequence[Reading]) -> bool:
    """`hilum audit train/ test/` merges two splits."""
    splits = [split_name(PurePath(dataset.location).stem) for dataset in datasets]
    if len(datasets) < 2 or not all(splits):
        return False
    for reading, split in zip(readings, splits, strict=True):
        for entry in reading.entries:
            entry.split = entry.split or (split if entry.status == "usable" else None)
    return True


def _name_classes_after_datasets(datasets: Sequence[Dataset], readings: Sequence[Reading]) -> None:
    """`hilum audit normal/ covid/` merges two classes."""
    bare = [(d, r) for d, r in zip(datasets, readings, strict=True) if not r.has_table and not names_in([r])]
    reduced = any(dataset.options.positive for dataset in datasets)
    for dataset, reading in bare if len(datasets) > 1 and (len(names_in(readings)) < 2 or reduced) else ():
        reading.understanding = [f"It has no labels, so its name is its class: '{dataset.name}'."]
        for entry in reading.entries:
            entry.findings = (dataset.name,) if entry.status == "usable" else ()


def _answer(entry: Entry, target: Target) -> int | None:
    return None if not entry.findings or target.positive in entry.unknown else int(target.positive in entry.findings)


def _listing(dataset: Dataset, reading: Reading, targets: Sequence[Target], pseudonyms: Pseudonyms) -> pl.DataFrame:
    rows = [
        (
            dataset.name, e.path, e.frame, e.status, e.reason, "|".join(e.findings) or None, pseudonyms.of(e.patient),
            e.split or None, e.weight, e.unlisted, e.conflict, json.dumps(e.attributes), e.masks,
        )
        for e in reading.entries
    ]  # fmt: skip
    answers = [pl.Series(t.column, [_answer(entry, t) for entry in reading.entries], pl.Int8) for t in targets]
    return pl.DataFrame(rows, _SCHEMA, orient="row").with_columns(answers)


def survey(
    datasets: Sequence[Dataset], source_of: Callable[[Dataset], Source], pseudonyms: Pseudonyms
) -> tuple[pl.DataFrame, Labelling, list[str]]:
    """The listing, how its labels were read, and the columns that were withheld."""
    readings = [read_dataset(dataset, source_of(dataset)) for dataset in datasets]
    _check_options_were_used(datasets, readings)
    if not _name_splits_after_datasets(datasets, readings):
        _name_classes_after_datasets(datasets, readings)
    targets, multi_label = resolve_classes(readings, [dataset.options for dataset in datasets])
    pairs = list(zip(datasets, readings, strict=True))
    prefixes = {dataset.name: f"{dataset.name}: " if len(datasets) > 1 else "" for dataset in datasets}
    labelling = Labelling(
        targets=targets,
        multi_label=multi_label,
        understanding=tuple(prefixes[d.name] + line for d, reading in pairs for line in reading.understanding),
        warnings=tuple(prefixes[d.name] + line for d, reading in pairs for line in reading.warnings),
    )
    withheld = sorted({column for reading in readings for column in reading.withheld})
    listing = pl.concat(_listing(dataset, reading, targets, pseudonyms) for dataset, reading in pairs)
    return listing, labelling, withheld


def list_images(
    datasets: Sequence[Dataset], source_of: Callable[[Dataset], Source], pseudonyms: Pseudonyms
) -> tuple[pl.DataFrame, Labelling, list[str]]:
    """A survey for work that needs no labels, and so must not stumble over them."""
    listings = []
    for dataset in datasets:
        if dataset.files:
            entries = list(map(Entry, dataset.files))
        elif is_table(dataset.location) or dataset.options.labels or dataset.options.where:
            entries = read_dataset(dataset, source_of(dataset)).entries
        else:
            inventory = take_inventory(source_of(dataset))
            entries = [Entry(path) for path in inventory.images] + [
                Entry(p, *why) for p, why in inventory.others.items()
            ]
        if not any(entry.status == "usable" for entry in entries):
            raise InputError(f"no images were found in {dataset.location}")
        listings.append(_listing(dataset, Reading([replace(entry, findings=()) for entry in entries]), (), pseudonyms))
    return pl.concat(listings), Labelling(), []
