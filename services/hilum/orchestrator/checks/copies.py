"""Evidence that the checks about copies share."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.copies import describe
from hilum.domain.evidence import Chart, Series, Strip
from hilum.domain.wording import count
from hilum.orchestrator import pictures
from hilum.orchestrator.context import Context
from hilum.stats.valley import EDGES

_SIDE_BY_SIDE = 4


def group_strip(context: Context, group: int, remark: str = "") -> Strip:
    members = context.usable.filter(duplicate_group=group).sort("keep", descending=True, maintain_order=True)
    # One of each label and split first, so that the picture shows the trouble.
    shown = members.sort(pl.int_range(pl.len()).over("label", "split"), maintain_order=True).head(_SIDE_BY_SIDE)
    tiles = []
    for row in shown.iter_rows(named=True):
        label = " · ".join(filter(None, [row["label"], row["split"], "kept" if row["keep"] else None]))
        tiles.append(pictures.tile(context.workspace, pictures.original(context.workspace, row), label, row))
    differences = describe(members["differences"][0])
    return Strip(tiles=tiles, caption=f"Group {group}, {count(members.height, 'image')}: {differences}{remark}.")


def similarity_chart(title: str, histogram: Sequence[int], threshold: float) -> Chart:
    middles, sizes = (EDGES[1:] + EDGES[:-1]) / 2, np.array(histogram)

    def bars(name: str, chosen: Array, tone: str) -> Series:
        return Series.model_validate(
            {
                "name": name,
                "style": "bars",
                "tone": tone,
                "x": middles[chosen].round(4).tolist(),
                "y": sizes[chosen].tolist(),
            }
        )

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
