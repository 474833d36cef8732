"""The weights of the two remedies that balance the classes within each value of a cause."""

import numpy as np
import polars as pl

from hilum.checks.confounders.questions import CauseContext
from hilum.checks.shared.cohort import COUNTED, accepted_columns, levels_of
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.remedy import RemedyKind
from hilum.stats.balance import independence_weights, matched

_RARE_CLASS = 0.1


def _classes(context: CauseContext, target: Target) -> pl.DataFrame:
    """The rows to balance, with their `class`. A rare class among several keeps its weights, and sets nobody's."""
    rows = context.rows.filter(COUNTED, pl.col(target.column).is_not_null())
    if len(context.targets) > 1 and not context.multi_label:
        common = rows.filter(pl.len().over("label") >= _RARE_CLASS * pl.len())
        if common["label"].n_unique() > 1:
            return common.with_columns(pl.col("label").alias("class"))
    return rows.with_columns(pl.col(target.column).cast(pl.String).alias("class"))


def balancing_factors(context: CauseContext, target: Target, levels: Array) -> dict[RemedyKind, Array]:
    """What each row of the catalogue's weight is multiplied by. An image whose level is '' is left out."""
    rows = _classes(context, target)
    own = levels[rows["row"]]
    accepted = accepted_columns(context.catalogue, context.options)
    rows = rows.with_columns(stratum=np.char.add(own, levels_of(rows, accepted)) if accepted else own)
    # In CT it is patients that are scored, so it is they that are balanced.
    unit = pl.struct("group", "class", "stratum").rank("dense") if context.catalogue.modality == "ct" else pl.col("row")
    _, first, unit_of, sizes = np.unique(
        rows.select(unit).to_series().to_numpy(), return_index=True, return_inverse=True, return_counts=True
    )
    strata, classes = (rows[column].to_numpy().astype(str) for column in ("stratum", "class"))
    weights = rows["weight"].to_numpy()
    # Samples are drawn in order of `rank`. Matched in that order too, a sample would lose less than its share.
    order = rows["rank"].to_numpy().byteswap()
    of_rows: dict[RemedyKind, Array] = {
        "weighting": independence_weights(strata, classes, weights / sizes[unit_of]),
        "matching": matched(strata[first], classes[first], order[first])[unit_of],
    }
    everyone: dict[RemedyKind, Array] = {}
    for kind, factors in of_rows.items():
        kept = factors * (own != "")
        everyone[kind] = np.ones(context.rows.height)
        everyone[kind][rows["row"]] = kept / (weights * kept)[kept > 0].mean() if kept.any() else 0
    return everyone
