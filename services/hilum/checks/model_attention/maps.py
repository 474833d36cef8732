"""Scores one model's heatmaps against the lungs, and against each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import scipy

from hilum.checks.context import Context
from hilum.checks.shared.false_discovery import false_discovery_rates
from hilum.checks.shared.held_out import ModelStudy
from hilum.domain.arrays import Array
from hilum.domain.heatmaps import METHODS, MIN_MAPS, Method
from hilum.imaging.filters import shrink
from hilum.imaging.framing import frame_masks
from hilum.stats.performance import Interval, p_above_zero, share

_FAITHFUL_BELOW = 0.01
_COMPARED_SIDE = 14


@dataclass(frozen=True)
class Maps:
    """One method's valid maps."""

    method: Method
    rows: pl.DataFrame
    support: Array
    lungs: Array
    gains: Array
    invalid: int
    threshold: float

    @property
    def groups(self) -> Array:
        return self.rows["group"].to_numpy()

    @cached_property
    def rates(self) -> Array:
        return false_discovery_rates(self.support, self.lungs, self.threshold)

    @cached_property
    def fdr(self) -> Interval:
        return share(self.rates, self.groups)

    @cached_property
    def outside_shares(self) -> Array:
        return (self.support * ~self.lungs).sum((1, 2)) / self.support.sum((1, 2))

    @property
    def chance(self) -> float:
        """Padding is no part of the image."""
        return float(1 - (self.lungs.mean((1, 2)) / self.rows["unpadded"].to_numpy()).mean())

    @cached_property
    def p_unfaithful(self) -> float:
        return p_above_zero(self.gains, self.groups)

    @property
    def faithful(self) -> bool | None:
        """None when the maps are too few for a failure to mean anything."""
        return self.p_unfaithful < _FAITHFUL_BELOW or (False if len(self.gains) >= MIN_MAPS else None)


def open_maps(context: Context, study: ModelStudy) -> tuple[list[Maps], list[Method]]:
    """And the methods whose maps were all empty."""
    if study.explained is None or not study.maps:
        return [], []
    workspace = context.workspace
    rows = context.rows_of(study.explained)
    lungs = frame_masks(workspace.masks(rows["mask"]), rows.select("width", "height").rows(), study.model.framing)
    frames = frame_masks([np.ones((8, 8))] * rows.height, rows.select("width", "height").rows(), study.model.framing)
    rows = rows.with_columns(unpadded=frames.mean((1, 2)))
    opened = []
    empty = []
    for name, method in METHODS.items():
        if name in study.maps:
            drawn = workspace.stacked(study.maps[name])
            support = method.support(drawn["maps"])
            valid = np.flatnonzero(support.any((1, 2)))
            if len(valid):
                parts = rows[valid], support[valid], lungs[valid], drawn["gains"][valid]
                opened.append(Maps(method, *parts, len(support) - len(valid), context.options.fdr_threshold))
            else:
                empty.append(method)
    return opened, empty


def agreement(first: Maps, second: Maps) -> tuple[float, int] | None:
    """The mean rank correlation of two methods' maps on a coarse grid, and the number of images that both drew."""
    _, *places = np.intersect1d(first.rows["position"], second.rows["position"], return_indices=True)
    coarse = [
        [shrink(m, _COMPARED_SIDE).ravel() for m in maps.support[at]]
        for maps, at in zip((first, second), places, strict=True)
    ]
    found = [
        scipy.stats.spearmanr(one, other)[0]
        for one, other in zip(*coarse, strict=True)
        if np.ptp(one) and np.ptp(other)
    ]
    return (float(np.mean(found)), len(found)) if found else None
