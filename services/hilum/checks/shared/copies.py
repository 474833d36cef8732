"""The search for copies as a need, and the evidence that the checks about copies share."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.needs import Plan, need
from hilum.checks.shared import pictures
from hilum.domain.arrays import Array
from hilum.domain.copies import describe
from hilum.domain.evidence import Chart, Series, Strip, Tone
from hilum.domain.wording import count
from hilum.ingestion.copies import find_copies
from hilum.ingestion.pixel_cosines import PixelCosines, compare_pixels
from hilum.stats.valley import EDGES

MOST_FOR_ALL_PAIRS = 10_000
"""Silva's methods compare all pairs, so larger datasets go without them."""
_SIDE_BY_SIDE = 4


@need(seconds=lambda images, _: 0.001 * images)
async def copies(plan: Plan) -> bool:
    plan.catalogue = await find_copies(plan.steps, plan.catalogue, plan.job)
    return True


@need()
async def pixel_cosines(plan: Plan) -> PixelCosines | None:
    if plan.catalogue.usable > MOST_FOR_ALL_PAIRS:
        return None
    return await compare_pixels(plan.steps, plan.catalogue.usable_rows)


def group_strip(context: Context, group: int, remark: str = "") -> Strip:
    members = context.usable.filter(duplicate_group=group).sort("keep", descending=True, maintain_order=True)
    # One of each label and split first, so that the picture shows the trouble.
    shown = members.sort(pl.int_range(pl.len()).over("label", "split"), maintain_order=True).head(_SIDE_BY_SIDE)
    tiles = []
    for row in shown.iter_rows(named=True):
        is_used = row["keep"] and not row["label_conflict"]
        label = " · ".join(filter(None, [row["label"], row["split"], "kept" if is_used else None]))
        tiles.append(pictures.unmarked(context.workspace, row, label))
    differences = describe(members["differences"][0])
    size = count(members.height, "image")
    if members.height > len(tiles):
        size = f"{len(tiles)} of its {size}"
    return Strip(tiles=tiles, caption=f"Group {group}, {size}: {differences}{remark}.")


def similarity_chart(title: str, histogram: Sequence[int], threshold: float) -> Chart:
    middles, sizes = (EDGES[1:] + EDGES[:-1]) / 2, np.array(histogram)

    def bars(name: str, chosen: Array, tone: Tone) -> Series:
        x = middles[chosen].round(4).tolist()
        return Series(name=name, style="bars", tone=tone, x=x, y=sizes[chosen].tolist())

    return Chart(
        title=title,
        x_label="Cosine with the most similar other image",
        y_label="Images",
        series=[
            bars("Different images", middles < threshold, "muted"),
            bars("Copies", middles > threshold, "bad"),
            Series(name=f"Threshold {threshold:.3f}", style="guide", x=[threshold] * 2, y=[0, max(*histogram, 1)]),
        ],
    )


def is_removable(column: str) -> pl.Expr:
    """Every image of a group but its first."""
    return pl.col(column).is_not_null() & ~pl.col(column).is_first_distinct()
