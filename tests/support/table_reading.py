"""Reads a dataset's labels without decoding its images, so that empty files can stand in for them."""

from contextlib import closing

from hilum.domain.specs import Dataset, DatasetOptions
from hilum.ingestion.classes import resolve_classes
from hilum.ingestion.reading import read_dataset, root_of
from hilum.ingestion.source import Source


def read(location, *, labels=(), **options):
    """`labels` are relative to the dataset."""
    options = DatasetOptions(labels=[str(location / name) for name in labels], **options)
    dataset = Dataset(name=location.name, location=str(location), options=options)
    with closing(Source(root_of(dataset.location))) as source:
        reading = read_dataset(dataset, source)
    resolve_classes([reading], [options])
    return reading


def by_path(reading, field="findings"):
    values = {entry.path: getattr(entry, field) for entry in reading.entries if entry.status == "usable"}
    return {path: "|".join(value) for path, value in values.items()} if field == "findings" else values


def paths_of(reading, status):
    return sorted(entry.path for entry in reading.entries if entry.status == status)
