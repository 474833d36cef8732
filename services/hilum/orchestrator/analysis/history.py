"""Draws a delivery's new images and its site's earlier ones, for the drift check."""

import polars as pl

from hilum.orchestrator.cohort import varied_first
from hilum.orchestrator.context import Context
from hilum.stats.grouping import seeded_ranks

_EACH = 300


def choose_drift_sample(context: Context) -> pl.DataFrame:
    assert context.materials.drift is not None  # noqa: S101
    earlier = context.workspace.table(context.materials.drift).unique("pixel_digest", keep="first", maintain_order=True)
    sides = []
    for recent, rows in ((False, earlier), (True, context.usable.filter("keep"))):
        ranked = rows.with_columns(rank=seeded_ranks(rows["image_id"], context.options.seed))
        # A group's number means one patient only within its own delivery.
        person = pl.format("{}/{}/{}", pl.lit(recent), "dataset" if not recent else pl.lit(""), "group")
        drawn = varied_first(ranked.with_columns(group=person)).head(_EACH)
        columns = ("key", "label", "group", "rank", "format", "bits", "width", "height")
        sides.append(drawn.select(*columns, recent=pl.lit(recent), mask_key=pl.lit(None, pl.String)))
    return pl.concat(sides).with_columns(pl.col("group").rank("dense").cast(pl.Int64))
