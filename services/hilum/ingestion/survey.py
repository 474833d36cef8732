"""Reads all datasets of an audit into one listing."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

import polars as pl

from hilum.domain.catalogue import LISTED, SPLIT_SEPARATOR, Labelling, Target
from hilum.domain.errors import InputError
from hilum.domain.export import CLAIM, OWN_TABLE
from hilum.domain.hiding import stand_ins
from hilum.domain.remedy import EarlierRemedy, PixelRemedy
from hilum.domain.safe_words import look_like_people
from hilum.domain.specs import Dataset
from hilum.domain.splits import ROLES, usual_names
from hilum.engine.memory import release_memory_of
from hilum.engine.places import locate
from hilum.ingestion.classes import names_in, resolve_classes
from hilum.ingestion.entries import Entry, Reading
from hilum.ingestion.files import take_inventory
from hilum.ingestion.heads import Heads
from hilum.ingestion.merging import (
    describe_sources,
    name_classes_after_datasets,
    name_splits_after_datasets,
    remedy_of,
    sources_of,
)
from hilum.ingestion.path_screen import identifying_names
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.reading import is_table, read_dataset
from hilum.ingestion.tables.columns import squash
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import open_table
from hilum.ingestion.tables.remedy import read_remedy

_BETWEEN_PATHS = "\0"


def _check_options_were_used(datasets: Sequence[Dataset], readings: Sequence[Reading]) -> None:
    filtered_by = {column for reading in readings for column in reading.filtered_by}
    for dataset in datasets:
        for condition in dataset.options.where:
            if squash(name := condition.partition("=")[0]) not in filtered_by:
                raise InputError(
                    f"--where: there is no column '{name}'; 'hilum inspect' lists the columns",
                    anonymous="--where names a column that the table lacks",
                )
        for option in ("path_column", "label_column", "split_column", "patient_column"):
            if getattr(dataset.options, option) and not any(reading.has_table for reading in readings):
                raise InputError.naming_nobody(
                    f"--{option.replace('_', '-')} needs a label table; give one with --labels"
                )
    for dataset, reading in zip(datasets, readings, strict=True):
        if not any(entry.status == "usable" for entry in reading.entries):
            problem = f"{'--where' if dataset.options.where else 'the table'} leaves no image"
            raise InputError(f"{problem} of {dataset.name}", anonymous=problem)


def _rename_splits(readings: Sequence[Reading]) -> None:
    """A table may write 'tr', 'dev' and 'te'."""
    entries = [entry for reading in readings for entry in reading.entries]
    parts = {split: split.split(SPLIT_SEPARATOR) for split in {entry.split for entry in entries} if split}
    usual = usual_names({name for names in parts.values() for name in names})
    renamed = {split: SPLIT_SEPARATOR.join(sorted({usual[name] for name in names})) for split, names in parts.items()}
    for entry in entries:
        if entry.split:
            entry.split = renamed[entry.split]


def _guessed_labels(readings: Sequence[Reading]) -> set[str]:
    return set(names_in([reading for reading in readings if not reading.labels_are_declared]))


def _stand_ins(datasets: Sequence[Dataset], readings: Sequence[Reading], guessed_labels: set[str]) -> dict[str, str]:
    """A label that Hilum took from a folder's name, or from a column that it chose, could be a patient's name."""
    chosen = {new for dataset in datasets for new in dataset.options.class_map.values()}
    names = [dataset.name for dataset in datasets]
    # A merge of patients' folders is one wildcard away.
    people = names if len(names) > 1 and look_like_people(names, fewest_surnames=3) else []
    return (
        stand_ins("name", sorted(text for reading in readings for text in reading.quoted))
        | stand_ins("class", sorted(guessed_labels - chosen))
        | stand_ins("dataset", people)
    )


def _answers(entries: Sequence[Entry], targets: Sequence[Target]) -> list[pl.Series]:
    """For each target 1, 0 or null. Each different set of findings is looked at once."""

    def mention(labels: list[tuple[str, ...]]) -> list[pl.Series]:
        numbers: dict[tuple[str, ...], int] = {}
        places = pl.Series([numbers.setdefault(names, len(numbers)) for names in labels], dtype=pl.UInt32)
        return [pl.Series([t.positive in names for names in numbers], dtype=pl.Boolean)[places] for t in targets]

    is_labelled = pl.Series([bool(entry.findings) for entry in entries], dtype=pl.Boolean)
    present = mention([entry.findings for entry in entries])
    unknown = mention([entry.unknown for entry in entries])
    return [
        is_present.cast(pl.Int8).set(is_unknown | ~is_labelled, None).alias(target.column)
        for target, is_present, is_unknown in zip(targets, present, unknown, strict=True)
    ]


def _table_values(entries: Sequence[Entry]) -> list[str]:
    """Entries that are alike share one mapping."""
    distinct = {id(entry.attributes): entry.attributes for entry in entries}
    texts = {key: json.dumps(dict(attributes)) for key, attributes in distinct.items()}
    return [texts[id(entry.attributes)] for entry in entries]


def _masks(entries: Sequence[Entry]) -> pl.Series:
    """Polars makes a series of each Python list, which takes kilobytes, so the paths are joined and split again."""
    joined = pl.Series([_BETWEEN_PATHS.join(entry.masks) or None for entry in entries], dtype=pl.String)
    return joined.str.split(_BETWEEN_PATHS).fill_null([])


def _listing(
    dataset: Dataset, source: str, reading: Reading, targets: Sequence[Target], pseudonyms: Pseudonyms
) -> pl.DataFrame:
    entries = reading.entries

    def column(name: str, values: Iterable[object]) -> pl.Series:
        return pl.Series(name, list(values), LISTED[name])

    def field(name: str) -> Iterator[Any]:
        return map(attrgetter(name), entries)

    listing = pl.DataFrame(
        [
            *(
                column(name, field(name))
                for name in ("path", "frame", "status", "reason", "weight", "unlisted", "conflict")
            ),
            column("label", map(cache(lambda findings: "|".join(findings) or None), field("findings"))),
            column("patient", map(cache(pseudonyms.of), field("patient"))),
            column("split", (split or None for split in field("split"))),
            column("earlier_split", field("split" if dataset.options.cleaned else "earlier_split")),
            column("table_values", _table_values(entries)),
            _masks(entries).alias("masks"),
        ]
    )
    listing = listing.with_columns(dataset=pl.lit(dataset.name), source=pl.lit(source), identifying_name=None)
    series = pl.Series("listed_series", list(field("series")), pl.String)
    return listing.select(LISTED.names()).cast(LISTED).with_columns(*_answers(entries, targets), series)


def _read(dataset: Dataset, heads: Heads) -> Reading:
    return read_dataset(dataset, heads.source, heads)


def list_with_labels(
    datasets: Sequence[Dataset], heads_of: Callable[[Dataset], Heads], pseudonyms: Pseudonyms
) -> tuple[pl.DataFrame, Labelling, list[str]]:
    """The listing, how its labels were read, and the columns that were withheld."""
    readings = [_read(dataset, heads_of(dataset)) for dataset in datasets]
    _check_options_were_used(datasets, readings)
    if not name_splits_after_datasets(datasets, readings):
        name_classes_after_datasets(datasets, readings)
    _rename_splits(readings)
    labels_as_read = _guessed_labels(readings)
    targets, multi_label = resolve_classes(readings, [dataset.options for dataset in datasets])
    # 'not X' is hidden with X.
    labels_as_used = {label for label in _guessed_labels(readings) if label.removeprefix("not ") not in labels_as_read}
    release_memory_of(sum(len(reading.entries) for reading in readings))

    understanding, warnings, listings = describe_sources(datasets), list[str](), []
    for dataset, source, reading in zip(datasets, sources_of(datasets), readings, strict=True):
        prefix = f"{dataset.name}: " if len(datasets) > 1 else ""
        understanding += [prefix + line for line in reading.understanding]
        warnings += [prefix + line for line in reading.warnings]
        names = identifying_names(dataset.name, reading.entries, heads_of(dataset).source)
        listings.append(_listing(dataset, source, reading, targets, pseudonyms).with_columns(identifying_name=names))
    labelling = Labelling(
        targets=targets,
        multi_label=multi_label,
        understanding=tuple(understanding),
        warnings=tuple(warnings),
        stand_ins=_stand_ins(datasets, readings, labels_as_read | labels_as_used),
        remedy=remedy_of(readings),
    )
    withheld = sorted({column for reading in readings for column in reading.withheld})
    return pl.concat(listings), labelling, withheld


def _done_by_export(dataset: Dataset) -> tuple[PixelRemedy, ...]:
    """To pictures that are named one by one, or by their split's folder, and so without the export's table."""
    place = locate(dataset.location)
    folder = place.parent if place.name in ROLES else place
    if dataset.confined or not ((folder / CLAIM).is_file() and (folder / OWN_TABLE).is_file()):
        return ()
    return read_remedy(open_table(str(folder / OWN_TABLE), FileIndex([]))).in_pixels


def list_images(
    datasets: Sequence[Dataset], heads_of: Callable[[Dataset], Heads], pseudonyms: Pseudonyms
) -> tuple[pl.DataFrame, Labelling, list[str]]:
    """A survey for work that needs no labels, and so must not stumble over them."""
    listings = []
    for dataset in datasets:
        heads = heads_of(dataset)
        if dataset.files:
            entries = list(map(Entry, dataset.files))
        elif is_table(dataset.location) or dataset.options.labels or dataset.options.where:
            entries = _read(dataset, heads).entries
        else:
            inventory = take_inventory(heads.source, heads)
            entries = [Entry(path) for path in inventory.images] + [
                Entry(p, *why) for p, why in inventory.others.items()
            ]
        if not any(entry.status == "usable" for entry in entries):
            raise InputError(f"no images were found in {dataset.location}", anonymous="no images were found")
        unlabelled = Reading([replace(entry, findings=()) for entry in entries])
        listings.append(_listing(dataset, dataset.name, unlabelled, (), pseudonyms))
    in_pixels = set(map(_done_by_export, datasets))
    remedy = EarlierRemedy(in_pixels=in_pixels.pop() if len(in_pixels) == 1 else ())
    return pl.concat(listings), Labelling(remedy=remedy), []
