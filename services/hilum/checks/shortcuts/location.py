"""Where outside the lungs the label shows."""

from dataclasses import dataclass

import numpy as np
import scipy

from hilum.checks.shared.detectors import shown_cells, window_maxima
from hilum.domain.arrays import Array
from hilum.domain.shard import LOCAL_SIDE
from hilum.stats.design import Design

_MIN_Z = 4.0
"""Chance passes this about once in twenty maps of a thousand measures."""
_STRONG = 0.7
_ONE_PLACE = 0.6
_MOST_FOR_A_PLACE = 0.35
SPREAD = "all around the lungs"


@dataclass(frozen=True)
class Location:
    aucs: Array
    """For each cell, the AUC of the best single measure around it; 0.5 where chance explains it."""
    place: str | None
    centre: tuple[float, float] | None
    """x and y of the strongest patch, as shares of the frame."""


def _window_aucs(local: Array, design: Design) -> Array:
    windows = window_maxima(local.astype(np.float32), 2)
    ranks = scipy.stats.rankdata(windows.reshape(len(local), -1), axis=0) / len(local)
    cases, controls = (
        design.weights * side / design.weights[side].sum() for side in (design.positive, ~design.positive)
    )
    influence = np.zeros((design.groups.max() + 1, ranks.shape[1]))
    np.add.at(influence, design.groups, (cases - controls)[:, None] * (ranks - ranks.mean(0)))
    excess = np.abs(influence.sum(0))
    excess[excess <= _MIN_Z * np.linalg.norm(influence, axis=0)] = 0
    best: Array = excess.reshape(windows.shape[1:]).max(0)
    return best


def _name_place(patch: Array) -> str:
    rows, columns = (np.argwhere(patch).T + 0.5) / LOCAL_SIDE
    vertical = ("top", "", "bottom")[int(3 * rows.mean())]
    horizontal = ("left", "", "right")[int(3 * columns.mean())]
    if np.ptp(columns) > 0.55 and vertical:
        return f"along the {vertical} edge"
    if np.ptp(rows) > 0.55 and horizontal:
        return f"along the {horizontal} edge"
    return f"at the {vertical} {horizontal}".replace("  ", " ").strip() if vertical or horizontal else "in the middle"


def locate(local: Array, design: Design, outside_cells: Array) -> Location:
    shown = shown_cells(outside_cells)
    covering = np.pad(_window_aucs(local, design), 1, constant_values=np.nan)
    excess = np.nanmean([covering[1:, 1:], covering[:-1, 1:], covering[1:, :-1], covering[:-1, :-1]], axis=0) * shown
    if not excess.any():
        return Location(excess + 0.5, None, None)
    strong = excess >= _STRONG * excess.max()
    parts, _ = scipy.ndimage.label(strong, np.ones((3, 3)))
    patch = parts == parts.flat[excess.argmax()]
    y, x = (np.argwhere(patch).mean(0) + 0.5) / LOCAL_SIDE
    compact = (
        patch.sum() >= _ONE_PLACE * strong.sum()
        and (excess >= excess.max() / 2).sum() <= _MOST_FOR_A_PLACE * shown.sum()
    )
    return Location(excess + 0.5, _name_place(patch) if compact else SPREAD, (float(x), float(y)))
