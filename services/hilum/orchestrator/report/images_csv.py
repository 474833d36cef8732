"""Writes `images.csv`."""

from collections.abc import Sequence

import polars as pl

from hilum.domain.images_csv import COLUMNS, guard
from hilum.domain.manifest import USABLE, Manifest


def images_csv(rows: pl.DataFrame, manifest: Manifest, from_checks: Sequence[pl.DataFrame]) -> str:
    for columns in from_checks:
        changed = [name for name in columns.columns if name != "row"]
        rows = rows.drop(changed, strict=False).join(columns, on="row", how="left")
    if "keep" not in rows.columns:  # no check searched for copies
        rows = rows.with_columns(keep=USABLE)
    findings = [target.column for target in manifest.labelling.targets] if manifest.labelling.multi_label else []
    rows = rows.with_columns(pl.lit(None).alias(name) for name in COLUMNS if name not in rows.columns)
    rows = rows.with_columns(
        keep=pl.col("keep").fill_null(value=False), weight=pl.when("keep").then("weight").otherwise(0.0)
    )
    table = rows.sort("dataset", "path", "frame").select(*COLUMNS, *findings)
    return table.with_columns(pl.col(pl.String).map_elements(guard, pl.String)).write_csv()
