"""The catalogue's column `geometry`: where a CT slice lies, and how it was made. Lengths are in millimetres."""

import polars as pl

from hilum.domain.catalogue import USABLE

Geometry = dict[str, str | float]

_NUMBER = pl.Float64()
GEOMETRY = pl.Struct(
    {
        # The middle of the slice: towards the patient's left, the back, and, if `z_is_up`, the head.
        "x": _NUMBER, "y": _NUMBER, "z": _NUMBER, "z_is_up": _NUMBER,
        "field_width": _NUMBER, "field_depth": _NUMBER,
        # The reconstruction. `kernel` is a digest.
        "thickness": _NUMBER, "kernel": pl.String(), "series_number": _NUMBER, "instance": _NUMBER,
        # The acquisition: its number, its time of day, and whether a contrast agent is named.
        "acquisition": _NUMBER, "seconds": _NUMBER, "contrast": _NUMBER,
    }
)  # fmt: skip
FIELDS = tuple(field.name for field in GEOMETRY.fields)

SAME_PLACE = 0.1
"""Positions closer than this differ only by rounding."""

IS_RECONSTRUCTED = pl.col("scan").is_not_null() & (pl.col("reconstruction").n_unique().over("scan") > 1)
"""Whether the slice's scan is there in several reconstructions."""


def with_geometry(rows: pl.DataFrame) -> pl.DataFrame:
    """With a column for each field."""
    return rows.with_columns(pl.col("geometry").str.json_decode(GEOMETRY).struct.unnest())


def placed_slices(rows: pl.DataFrame) -> pl.DataFrame:
    """The CT slices that have a place in a series, in order of `z`, with their geometry and a number for each `stack`.

    A stack is a series, unless an anonymiser gave its identifier to several patients or reconstructions.
    """
    slices = with_geometry(rows.filter(USABLE).drop_nulls(["series", "geometry"]))
    slices = slices.with_columns(stack=pl.col("row").min().over("dataset", "patient", "series", "kernel"))
    return slices.filter(pl.col("is_ct").mean().over("stack") > 0.5).sort("stack", "z", "row")


def one_at_each_place(stack: pl.DataFrame) -> pl.DataFrame:
    """A series that was exported twice has two slices at each."""
    return stack.filter(pl.col("z").diff().fill_null(SAME_PLACE) >= SAME_PLACE)
