"""Flags: one row for each thing that a check found about an image. They alone decide which images are kept."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from hilum.domain.catalogue import USABLE

Action = Literal["drop", "review", "note"]
FLAGS = pl.Schema(
    {"row": pl.UInt32(), "flag": pl.String(), "score": pl.Float64(), "detail": pl.String(), "action": pl.String()}
)


def flag(
    rows: pl.DataFrame, name: str, action: Action, *, detail: pl.Expr | None = None, score: pl.Expr | None = None
) -> pl.DataFrame:
    """One flag for each of these rows of the catalogue."""
    found = rows.with_columns(flag=pl.lit(name), score=score, detail=detail, action=pl.lit(action))
    return found.select(FLAGS.names()).cast(FLAGS)


def joined(flags: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=FLAGS), *flags])


def is_kept(flags: pl.DataFrame) -> pl.Expr:
    """The column `keep`: the image could be read, and no flag drops it."""
    return USABLE & ~pl.col("row").is_in(flags.filter(action="drop")["row"].implode())


def copy_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """For every copy but the best of its group."""
    group = pl.format("group {}", "duplicate_group")
    return flag(rows.filter(~pl.col("is_best_copy")), "copy", "drop", detail=group, score=pl.col("match_score"))


def elsewhere_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """For every image that another dataset has too."""
    shared = rows.drop_nulls("elsewhere")
    return flag(shared, "delivered_before", "drop", detail=pl.col("elsewhere"), score=pl.col("elsewhere_score"))
