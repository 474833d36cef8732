"""The manifest: a row for every input image or file, and what describes its columns."""

from typing import Literal

import polars as pl

from hilum.domain.options import Modality
from hilum.domain.steps import Table, Value
from hilum.domain.wording import count, listing

USABLE = pl.col("status") == "usable"

SPLIT_SEPARATOR = "|"
"""Joins the splits of a file that a table lists in more than one."""

COLOURED_MARKS = "coloured marks"
RARE = "other (rare values)"
MIN_PATIENTS_TO_PRINT = 5


class Target(Value):
    """One yes-or-no question that the labels answer. Its column holds 1, 0 or null."""

    positive: str
    negative: str

    @property
    def column(self) -> str:
        return f"finding:{self.positive}"


class Attribute(Value):
    """Something known about each image besides its label. Its column holds a few printable levels."""

    name: str
    source: Literal["origin", "table", "header", "file"]
    acquisition: bool
    """Says where or how the picture was made, not who is in it."""
    diagnostic: bool = False
    """Is named as a label or a finding is."""

    @property
    def column(self) -> str:
        return f"attribute:{self.name}"


class Labelling(Value):
    """How labels were read."""

    targets: tuple[Target, ...] = ()
    multi_label: bool = False
    understanding: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    stand_ins: dict[str, str] = {}
    """What an anonymous report prints for each label or other text of the dataset that could name a person."""


class Manifest(Value):
    """Rows are ordered by content hash, so nothing that follows depends on the order of the files."""

    table: Table
    names: tuple[str, ...]
    modality: Modality
    labelling: Labelling
    attributes: tuple[Attribute, ...]
    withheld: tuple[str, ...]
    """Columns that identify a row or a person, and so are not attributes."""


def is_among(recorded: list[str]) -> pl.Expr:
    """Whether a model's record names the row: by its file, or by its pixels, now or as release 1 read them."""
    return pl.any_horizontal(pl.col("pixel_digest", "uncorrected_digest", "image_id").is_in(recorded).fill_null(False))


def class_sizes(rows: pl.DataFrame, *, multi_label: bool) -> dict[str, int]:
    labels = rows["label"].drop_nulls()
    if multi_label:
        labels = labels.str.split("|").explode()
    return dict(sorted(labels.value_counts().rows(), key=lambda size: (-size[1], size[0])))


def describe_classes(rows: pl.DataFrame, labelling: Labelling) -> str:
    sizes = class_sizes(rows, multi_label=labelling.multi_label)
    if not sizes:
        return "No image has a label."
    named = listing((f"'{name}' ({size:,})" for name, size in sizes.items()), most=20)
    unlabelled = f"; {count(missing, 'has', 'have')} no label" if (missing := rows["label"].null_count()) else ""
    if labelling.multi_label:
        return f"Findings, each assessed against the rest: {named}{unlabelled}. --positive or --label-column picks one."
    return f"Classes: {named}{unlabelled}."
