"""What the names of several datasets say about them: which are splits of one source, and which are classes."""

from collections.abc import Sequence
from functools import reduce
from pathlib import PurePosixPath

from hilum.domain.errors import InputError
from hilum.domain.remedy import EarlierRemedy
from hilum.domain.specs import Dataset
from hilum.domain.wording import listing
from hilum.ingestion.classes import names_in
from hilum.ingestion.entries import Reading
from hilum.ingestion.vocabulary import split_and_rest


def sources_of(datasets: Sequence[Dataset]) -> list[str]:
    """A patient identifier means one person within a source. Datasets named alike but for their split share one."""
    sources = []
    for dataset in datasets:
        split, rest = split_and_rest(dataset.name)
        sources.append(f"splits of {rest}" if split else f"all of {dataset.name}")
    return sources


def describe_sources(datasets: Sequence[Dataset]) -> list[str]:
    sources, lines = sources_of(datasets), []
    for source in dict.fromkeys(sources):
        names = [dataset.name for dataset, own in zip(datasets, sources, strict=True) if own == source]
        if len(names) > 1:
            lines.append(
                f"{listing(names)} are taken as splits of one source, so a patient identifier means the same person "
                "in each. If they are not, name them apart, as in north-train and south-test."
            )
    return lines


def remedy_of(readings: Sequence[Reading]) -> EarlierRemedy:
    """One for all the datasets, since pictures that were prepared in two ways are a shortcut."""
    if len({reading.remedy.in_pixels for reading in readings}) > 1:
        raise InputError.naming_nobody(
            "one of the datasets was cropped or equalised when it was exported, and another was not, or in another "
            "way; a model would tell them apart by that, so give their originals"
        )
    return reduce(EarlierRemedy.joined, (reading.remedy for reading in readings))


def _innermost_split(name: str) -> str | None:
    """A dataset's name has as many folders as tell it from the others, as in 'train/images'."""
    splits = (split_and_rest(folder)[0] for folder in reversed(PurePosixPath(name).parts))
    return next(filter(None, splits), None)


def name_splits_after_datasets(datasets: Sequence[Dataset], readings: Sequence[Reading]) -> bool:
    """`hilum audit train/ test/` merges two splits."""
    splits = [_innermost_split(dataset.name) for dataset in datasets]
    if not all(splits) or len(set(splits)) < 2:
        return False
    for reading, split in zip(readings, splits, strict=True):
        for entry in reading.entries:
            entry.split = entry.split or (split if entry.status == "usable" else None)
    return True


def name_classes_after_datasets(datasets: Sequence[Dataset], readings: Sequence[Reading]) -> None:
    """`hilum audit normal/ covid/` merges two classes."""
    reduced = any(dataset.options.positive for dataset in datasets)
    if len(datasets) < 2 or (len(names_in(readings)) >= 2 and not reduced):
        return
    for dataset, reading in zip(datasets, readings, strict=True):
        if reading.has_table or names_in([reading]):
            continue
        reading.understanding = [f"It has no labels, so its name is its class: '{dataset.name}'."]
        reading.labels_are_declared = True
        for entry in reading.entries:
            entry.findings = (dataset.name,) if entry.status == "usable" else ()
