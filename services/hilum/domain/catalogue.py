"""The catalogue: a table with a row for every input image or file. These are all its columns."""

from typing import Literal

import polars as pl

from hilum.domain.remedy import EarlierRemedy
from hilum.domain.specs import Modality
from hilum.domain.values import Table, Value
from hilum.domain.wording import count, listing

_TEXT, _WHOLE, _FLAG = pl.String(), pl.Int64(), pl.Boolean()
LISTED = pl.Schema(
    {
        "dataset": _TEXT, "source": _TEXT, "path": _TEXT, "frame": _WHOLE, "status": _TEXT, "reason": _TEXT,
        "label": _TEXT, "patient": _TEXT, "split": _TEXT, "earlier_split": _TEXT, "weight": pl.Float64(),
        "unlisted": _FLAG, "conflict": _FLAG, "table_values": _TEXT, "masks": pl.List(_TEXT),
        "identifying_name": _TEXT,
    }
)  # fmt: skip
"""What tables and folders say of a file."""

DECODED = pl.Schema(
    {
        "dataset": _TEXT, "path": _TEXT, "frame": _WHOLE, "status": _TEXT, "reason": _TEXT, "notes": _TEXT,
        "image_id": _TEXT, "key": _TEXT, "pixel_digest": _TEXT, "uncorrected_digest": _TEXT,
        "picture": _TEXT, "preview": _TEXT, "given_mask": _TEXT, "mask_problem": _TEXT,
        "header_patient": _TEXT, "study": _TEXT, "series": _TEXT, "slice_place": _TEXT, "header_values": _TEXT,
        "width": _WHOLE, "height": _WHOLE, "bytes": _WHOLE, "bits": _WHOLE, "turn": _WHOLE, "format": _TEXT,
        "colour": _TEXT, "is_ct": _FLAG, "identifying_fields": _TEXT, "geometry": _TEXT,
    }
)  # fmt: skip
"""What decoding finds in a frame."""

_ASSEMBLED = {
    "row": pl.UInt32(), "may_be_patient": _WHOLE, "patient_problem": _TEXT, "screened_out": _TEXT, "age_band": _TEXT,
}  # fmt: skip
_COPIES = {
    "scan": _WHOLE, "reconstruction": _WHOLE,
    "duplicate_group": _WHOLE, "differences": pl.Int32(), "match_score": pl.Float32(), "label_conflict": _FLAG,
    "is_best_copy": _FLAG, "searched_elsewhere": _FLAG, "elsewhere": _TEXT, "elsewhere_path": _TEXT,
    "elsewhere_key": _TEXT, "elsewhere_id": _TEXT, "elsewhere_picture": _TEXT, "elsewhere_score": pl.Float32(),
    "keep": _FLAG, "group": _WHOLE, "rank": pl.UInt64(), "suggested_split": _TEXT,
}  # fmt: skip
_MASKS = {
    "mask": _TEXT, "mask_given": _FLAG, "mask_fault": _TEXT, "mask_confirmed": _FLAG,
    "own_mask": _TEXT, "own_problem": _TEXT, "given_problem": _TEXT, "given_fault": _TEXT,
}  # fmt: skip
SCHEMA = pl.Schema({**LISTED, **DECODED, **_ASSEMBLED, **_COPIES, **_MASKS})

MEASURE_PREFIX = "measure:"
_OPEN_COLUMNS = {"finding:": pl.Int8(), "attribute:": _TEXT, "inferred:": _TEXT, MEASURE_PREFIX: _TEXT}
PICTURE, MASK = "picture", "mask"
MEASURABLE = ("row", "dataset", "path", "key", f"^({PICTURE}|{MASK}|{MEASURE_PREFIX}.*)$")
"""The columns that a selection of rows must keep, to be measured."""

USABLE = pl.col("status") == "usable"

SPLIT_SEPARATOR = "|"
"""Joins the splits of a file that a table lists in more than one."""

ANOTHER_SOURCE = "another source"
"""All that a site is told of where else one of its images is."""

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
    source: Literal["origin", "table", "header", "file", "pixels"]
    acquisition: bool
    """Says where or how the picture was made, not who is in it."""
    diagnostic: bool = False
    """Is named as a label or a finding is."""

    @property
    def is_inferred(self) -> bool:
        return self.source == "pixels"

    @property
    def column(self) -> str:
        return f"inferred:{self.name}" if self.is_inferred else f"attribute:{self.name}"

    @property
    def word(self) -> str:
        """Its name in a sentence."""
        return self.name.removesuffix(" (pixels)") if self.is_inferred else self.name

    @property
    def title(self) -> str:
        """For a report, where a reading of the pictures must not pass for a record."""
        return f"{self.word} (inferred)" if self.is_inferred else self.name


class Labelling(Value):
    """How labels were read."""

    targets: tuple[Target, ...] = ()
    multi_label: bool = False
    understanding: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    stand_ins: dict[str, str] = {}
    """What an anonymous report prints for each label or other text of the dataset that could name a person."""
    remedy: EarlierRemedy = EarlierRemedy()


class Catalogue(Value):
    """The table, and what describes it. Rows are ordered by identity, so nothing depends on the files' order."""

    table: Table
    usable: int
    """How many rows are. They come first."""
    names: tuple[str, ...]
    modality: Modality
    labelling: Labelling
    attributes: tuple[Attribute, ...]
    withheld: tuple[str, ...]
    """Columns that identify a row or a person, and so are not attributes."""
    inferred: tuple[Attribute, ...] = ()
    """Those that were read from the pictures, once the need `inferred_attributes` is prepared."""

    @property
    def usable_rows(self) -> Table:
        return self.table.run(0, self.usable)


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


def conforming(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with the catalogue's types. Raises for an undeclared column, or a value that does not fit."""
    types = {}
    for name in rows.columns:
        kind = SCHEMA.get(name) or _OPEN_COLUMNS.get(name[: name.find(":") + 1])
        if kind is None:
            raise TypeError(f"the catalogue has no column '{name}'")
        types[name] = kind
    return rows.cast(pl.Schema(types))
