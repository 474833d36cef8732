"""What the names of tables and folders say about splits."""

import re
from collections.abc import Sequence

from hilum.domain.splits import role_of
from hilum.ingestion.files import without_suffix
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.keys import is_short_number
from hilum.ingestion.vocabulary import fold, split_as_called

_MOST_MISPLACED = 0.15
"""A table with more rows in another split's folder divides the images anew."""


def split_of_table(name: str) -> str | None:
    """From the words of its own name, or else of the nearest folder that names one."""
    for part in reversed(name.split("/")):
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", part))
        splits = set(filter(None, map(split_as_called, words)))
        if len(splits) == 1:
            return splits.pop()
        if splits == {"train", "val"}:
            return "train"
    return "external" if fold(name.rpartition("/")[2]).startswith("external") else None


def without_other_splits(sheet: Sheet, cells: Sequence[str], files: list[str | None]) -> list[str | None]:
    """Each split may number its images anew, so a training row's `6.png` is not test/6.png."""
    column = next(iter(columns.named(columns.SPLIT, sheet.columns)), None)
    stated = sheet.values(column) if column else [split_of_table(sheet.name.rpartition("/")[2]) or ""] * sheet.height
    roles = {value: role_of(fold(value)) for value in set(stated)}
    if not any(roles.values()):
        return files
    folders = {file.rpartition("/")[0] for file in files if file}
    role_in = {folder: role_of(split_of_table(folder) or "") for folder in folders}
    # Validation images are often set aside from the training ones.
    harmless = {"train", "val"} if "train" in role_in.values() else set()
    misplaced = set()
    for row, (cell, file, value) in enumerate(zip(cells, files, stated, strict=True)):
        both = {roles[value], role_in[file.rpartition("/")[0]] if file else None}
        if len(both - {None}) == 2 and both != harmless and is_short_number(without_suffix(cell)):
            misplaced.add(row)
    if column and len(misplaced) > _MOST_MISPLACED * len(files):
        return files
    return [None if row in misplaced else file for row, file in enumerate(files)]
