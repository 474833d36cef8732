"""The tables of an export: for Hugging Face, for MONAI, and for Hilum itself."""

import json
from typing import Any

import polars as pl

from hilum.domain.export import DATALIST, FORMAT_VERSION, METADATA, OWN_TABLE
from hilum.domain.hiding import stand_ins
from hilum.domain.images_csv import ATTRIBUTE_PREFIX, COLUMNS, FINDING_PREFIX, MARKS_EXPORT, guard
from hilum.domain.remedy import EarlierRemedy
from hilum.ingestion.tables.columns import is_heading
from hilum.ingestion.vocabulary import is_control, is_placeholder
from hilum.report.export.edited_tables import finding_columns
from hilum.report.tables import as_csv, remedy_columns

UNKNOWN_FINDING = -1
_MONAI_NAMES = {"train": "training", "val": "validation", "test": "test"}
_FROM_PATHS = ("origin", "folder")
_ROWS_TYPED_TOGETHER = 10_000


def _attribute_columns(rows: pl.DataFrame) -> list[str]:
    return [column for column in rows.columns if column.startswith(ATTRIBUTE_PREFIX)]


def _further_columns(rows: pl.DataFrame) -> list[str]:
    """Those that only some datasets have."""
    return [*finding_columns(rows), "series"] if rows["series"].count() else finding_columns(rows)


def _without_paths(rows: pl.DataFrame) -> pl.DataFrame:
    """Two attributes are folders' names, which may be patients'."""
    for name in _FROM_PATHS:
        if (column := ATTRIBUTE_PREFIX + name) in rows.columns:
            rows = rows.with_columns(rows[column].replace(stand_ins(name, rows[column].drop_nulls().unique().sort())))
    return rows


def _heading(column: str) -> str:
    """An attribute's own name, unless a reader would take that for something else, or run it."""
    name = column.removeprefix(ATTRIBUTE_PREFIX)
    is_taken = is_heading(name) or name.casefold() in {"weight", "series"} or name.startswith(FINDING_PREFIX)
    return column if is_taken or guard(name) != name else name


def _of_one_type(values: pl.Series, parts: pl.Series) -> pl.Series:
    """The text, spelt so that pandas infers the same type in every part. Otherwise imagefolder refuses the export."""
    gaps = {value: None for value in values.drop_nulls().unique() if is_placeholder(value)}
    values = values.replace(gaps | {"None": "none"})  # pandas takes 'None' for a gap
    numbers = values.cast(pl.Float64, strict=False)
    is_truth = values.str.to_lowercase().is_in(["true", "false"]).fill_null(False)
    if numbers.count() == values.count() and numbers.n_unique() == values.n_unique():  # 1.1 and 1.10 may be codes
        is_whole = not values.null_count() and values.cast(pl.Int64, strict=False).count() == len(values)
        return values if is_whole else numbers
    is_text = values.is_not_null() & numbers.is_null() & ~is_truth
    by_part = pl.DataFrame({"part": parts, "is_text": is_text}).group_by("part").agg(pl.col("is_text").any())
    if by_part["is_text"].all() or is_truth.all():
        return values
    return values.zip_with(is_text, f"{values.name} " + values).fill_null("unknown")


def _metadata(rows: pl.DataFrame) -> dict[str, str]:
    place = pl.int_range(pl.len()).over("suggested_split") // _ROWS_TYPED_TOGETHER
    parts = rows.select(pl.format("{} {}", "suggested_split", place)).to_series()
    attributes = [rows[column].alias(_heading(column)) for column in _attribute_columns(rows)]
    table = rows.select(
        "file_name",
        _of_one_type(rows["label"], parts),
        _of_one_type(rows["patient"].cast(pl.String), parts),
        "weight",
        *(_of_one_type(rows[column].cast(pl.String), parts) for column in _further_columns(rows)),
        *(_of_one_type(values, parts) for values in attributes),
    )
    splits = rows["suggested_split"]
    return {f"{split}/{METADATA}": as_csv(table.filter(splits == split)) for split in splits.unique().sort()}


def _datalist(rows: pl.DataFrame) -> str:
    """All entries of a list have the same keys and no null, or MONAI could not batch them."""
    if findings := finding_columns(rows):
        names = [column.removeprefix(FINDING_PREFIX) for column in findings]
        label = pl.concat_list(pl.col(column).fill_null(UNKNOWN_FINDING) for column in findings)
    else:
        names = sorted(rows["label"].drop_nulls().unique(), key=lambda name: (not is_control(name), name))
        label = pl.col("label").replace_strict(names, range(len(names)), default=None, return_dtype=pl.Int64)
    fields = [pl.col("file").alias("image"), pl.col("patient").fill_null(0), pl.col("weight")]
    listed = rows
    datalist: dict[str, Any] = {"format_version": FORMAT_VERSION, "labels": dict(enumerate(names))}
    if rows["label"].count():
        listed = rows.drop_nulls("label")
        unlabelled = rows.filter(pl.col("label").is_null())
        datalist["unlabelled"] = unlabelled.select(*fields, split="suggested_split").to_dicts()
        fields.insert(1, label.alias("label"))
    for split, name in _MONAI_NAMES.items():
        datalist[name] = listed.filter(suggested_split=split).select(fields).to_dicts()
    return json.dumps(datalist, indent=1)


def _own_table(rows: pl.DataFrame, remedy: EarlierRemedy) -> str:
    """As an audit would write it of the export. No other kind of table gives an audit its weights."""
    exported = remedy.model_copy(update={"in_pixels": remedy.of_pixels})
    table = rows.select(
        "label",
        "patient",
        "weight",
        "suggested_split",
        *(value.alias(name) for name, value in remedy_columns(exported).items()),
        *_further_columns(rows),
        *_attribute_columns(rows),
        pl.lit(FORMAT_VERSION).alias(MARKS_EXPORT),
        path="file",
        frame=0,
        status=pl.lit("usable"),
        reason=None,
        split="suggested_split",
        duplicate_group=None,
        keep=True,
    )
    first = [column for column in COLUMNS if column in table.columns]
    return as_csv(table.select(*first, pl.exclude(first)))


def export_tables(exported: pl.DataFrame, remedy: EarlierRemedy) -> dict[str, str]:
    """By their paths. The rows go by the new names, since the originals' order may follow the patients' names."""
    rows = _without_paths(exported.sort("file"))
    return _metadata(rows) | {OWN_TABLE: _own_table(rows, remedy), DATALIST: _datalist(rows)}
