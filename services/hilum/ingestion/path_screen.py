"""Judges a dataset's paths while it is listed, since the terminal prints some of them before any image is read."""

from collections.abc import Sequence

import polars as pl

from hilum.domain.identities.paths import judge_paths, may_name_a_patient
from hilum.domain.identities.signs import joined
from hilum.domain.safe_words import is_known_safe
from hilum.ingestion.entries import Entry
from hilum.ingestion.file_screen import screen_file
from hilum.ingestion.source import Source

_MOST_CLASSES = 30


def identifying_names(dataset: str, entries: Sequence[Entry], source: Source) -> pl.Series:
    """For each entry, what its path gives away. The first file of a class or dataset shows if that is its patient."""
    paths = f"{dataset}/" + pl.Series([entry.path for entry in entries], dtype=pl.String)
    usable = sorted((entry for entry in entries if entry.status == "usable"), key=lambda entry: entry.path)
    examples = {label: entry.path for entry in reversed(usable) for label in entry.findings}
    signs = judge_paths(paths, examples)
    folders = [label for label, path in examples.items() if label in path.split("/") and not is_known_safe(label)]
    for label in sorted(folders)[:_MOST_CLASSES]:
        if repeated := joined(screen_file(source, examples[label]).known.repeated_in(label)):
            signs = signs.set(paths.str.contains(f"/{label}/", literal=True), repeated)
    if usable and may_name_a_patient(dataset):
        repeated = joined(screen_file(source, usable[0].path).known.repeated_in(dataset))
        signs = signs.fill_null(repeated) if repeated else signs
    return signs
