"""Writes `images.csv` and `flags.csv`."""

from collections.abc import Sequence

import polars as pl

from hilum.domain.catalogue import Catalogue
from hilum.domain.flags import is_kept
from hilum.domain.images_csv import (
    COLUMNS,
    FLAG_SEPARATOR,
    FOR_EXPORT,
    IN_PIXELS,
    REMEDY,
    REMEDY_SEPARATOR,
    WEIGHTS_FROM,
    guard,
)
from hilum.domain.remedy import EarlierRemedy

_FLAG_COLUMNS = ("path", "frame", "flag", "check", "score", "detail", "action", "dataset")


def as_csv(table: pl.DataFrame) -> str:
    return table.with_columns(pl.col(pl.String).map_elements(guard, pl.String)).write_csv()


def flag_names(flags: pl.DataFrame, column: str) -> pl.DataFrame:
    """`row`, and in that column the names of its flags."""
    return flags.group_by("row").agg(pl.col("flag").unique().sort().str.join(FLAG_SEPARATOR).alias(column))


def remedy_columns(remedy: EarlierRemedy) -> dict[str, pl.Expr]:
    columns: dict[str, Sequence[str]] = {REMEDY: remedy.kinds, WEIGHTS_FROM: remedy.weights_from}
    if remedy.in_pixels:
        columns[IN_PIXELS] = remedy.in_pixels
    return {name: pl.lit(REMEDY_SEPARATOR.join(parts) or None, pl.String) for name, parts in columns.items()}


def _recommended(rows: pl.DataFrame) -> EarlierRemedy:
    """The remedy that a check of this audit gave, in columns that have one value."""
    fields = {}
    for field, column in (("kinds", REMEDY), ("weights_from", WEIGHTS_FROM)):
        if column in rows.columns and rows[column].count():
            fields[field] = rows[column].drop_nulls()[0].split(REMEDY_SEPARATOR)
    return EarlierRemedy.model_validate(fields)


def images_csv(
    rows: pl.DataFrame, catalogue: Catalogue, from_checks: Sequence[pl.DataFrame], flags: pl.DataFrame
) -> str:
    names = list(COLUMNS)
    for columns in from_checks:
        changed = [name for name in columns.columns if name != "row"]
        names += [name for name in changed if name not in names]
        rows = rows.drop(changed, strict=False).join(columns, on="row", how="left")
    of_remedy = remedy_columns(catalogue.labelling.remedy.joined(_recommended(rows)))
    rows = rows.with_columns(**of_remedy)
    names = [*(name for name in names if name not in of_remedy), *of_remedy]
    if catalogue.labelling.multi_label:
        names += [target.column for target in catalogue.labelling.targets]
    names += [*FOR_EXPORT, *(attribute.column for attribute in catalogue.attributes)]
    if "elsewhere_id" in rows.columns and rows["elsewhere_id"].count():
        names.append("elsewhere_id")
    first_slice = pl.when(pl.col("is_ct") & pl.col("series").is_not_null()).then(pl.col("row").min().over("series"))
    rows = rows.with_columns(series=first_slice.rank("dense"))
    rows = rows.join(flag_names(flags.filter(action="drop"), "dropped_by"), on="row", how="left")
    rows = rows.with_columns(pl.lit(None).alias(name) for name in names if name not in rows.columns)
    rows = rows.with_columns(keep=is_kept(flags), weight=pl.when(is_kept(flags)).then("weight").otherwise(0.0))
    return as_csv(rows.sort("dataset", "path", "frame").select(names))


def flags_csv(rows: pl.DataFrame, flags: pl.DataFrame) -> str:
    table = flags.join(rows.select("row", "dataset", "path", "frame"), on="row").with_columns(pl.col("score").round(4))
    return as_csv(table.sort("dataset", "path", "frame", "flag").select(_FLAG_COLUMNS))
