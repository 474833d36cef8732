"""What `content` shows of the images that it flags."""

import polars as pl

from hilum.checks.context import Context
from hilum.checks.shared.figures import cells, partial
from hilum.checks.shared.pictures import one_by_one, unmarked
from hilum.domain.evidence import Evidence, Gallery, Grid

_SHOWN = 24


def _tally(flags: pl.DataFrame) -> Grid:
    reason = pl.when(flag="too_small").then(pl.lit("too few pixels")).otherwise("detail")
    tally = (
        flags.group_by("action", "flag", reason=reason).len().sort("action", -pl.col("len").cast(pl.Int64), "reason")
    )
    return Grid(
        title="Why images were flagged",
        columns=["Reason", "Flag", "Action", "Images"],
        rows=cells(tally.select("reason", "flag", "action", "len")),
    )


def _gallery(context: Context, flags: pl.DataFrame) -> Gallery | None:
    """Every reason takes its turn, so that a common one hides no rare one."""
    each = flags.sort("action", maintain_order=True).unique("row", keep="first", maintain_order=True)
    pictured = each.join(context.rows.drop_nulls("picture"), on="row").sort(-pl.col("score"), "row", nulls_last=True)
    if pictured.is_empty():
        return None
    turn = pl.int_range(pl.len()).over("flag", "action")
    shown = pictured.sort(turn, maintain_order=True).head(_SHOWN).sort("action", "flag", "detail", "row")
    tiles = [
        unmarked(context.workspace, row, f"{row['action'].capitalize()}: {row['detail']}")
        for row in shown.iter_rows(named=True)
    ]
    caption = partial(shown.height, each.height, listed_in="flags.csv")
    return Gallery(title="The flagged images", caption=caption, strips=one_by_one(tiles))


def exhibits(context: Context, flags: pl.DataFrame) -> list[Evidence]:
    if flags.is_empty():
        return []
    gallery = _gallery(context, flags)
    return [_tally(flags), gallery] if gallery else [_tally(flags)]
