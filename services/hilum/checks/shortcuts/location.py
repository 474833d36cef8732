"""Where in the frame the label shows."""

from dataclasses import dataclass

import numpy as np
import scipy

from hilum.checks.shared.detectors import on_local_grid, shown_cells, window_maxima
from hilum.domain.arrays import Array
from hilum.domain.shard import CELLS, LOCAL_SIDE
from hilum.domain.specs import Modality
from hilum.imaging.filters import shrink
from hilum.stats.design import Design

_MIN_Z = 4.0
"""Chance passes this about once in twenty maps of a thousand measures."""
_STRONG = 0.7
_ONE_PLACE = 0.6
_MOST_FOR_A_PLACE = 0.35
_HALF_A_SPINE = 0.07
SPREAD = "all around the lungs"
SCATTERED = "in several places"
OVER_A_LUNG = "over the lung"


@dataclass(frozen=True)
class Location:
    aucs: Array
    """For each cell, the AUC of the best single measure around it; 0.5 where chance explains it."""
    place: str | None = None
    centre: tuple[float, float] | None = None
    """x and y of the one place, as shares of the frame."""
    mark: Array | None = None
    """If an artificial mark is what shows there: the cells where it lands, on the grid of `stamps`."""


def _window_excess(windows: Array, design: Design) -> Array:
    """For each column, how far its AUC lies from 0.5, or 0 where chance explains that."""
    ranks = scipy.stats.rankdata(windows.T, axis=1).T / len(windows)
    cases, controls = (
        design.weights * side / design.weights[side].sum() for side in (design.positive, ~design.positive)
    )
    by_group = scipy.sparse.csr_array((cases - controls, (design.groups, np.arange(len(windows)))))
    influence = by_group @ (ranks - ranks.mean(0))
    excess: Array = np.abs(influence.sum(0))
    excess[excess <= _MIN_Z * np.linalg.norm(influence, axis=0)] = 0
    return excess


def _excess_map(maps: Array, design: Design) -> Array:
    """For each cell, the mean over the windows that cover it of their best measure. `maps` is image by measure."""
    windows = window_maxima(maps.astype(np.float32), 2)
    varies = (windows != windows[0]).any(0)
    excess = np.zeros(varies.shape)
    excess[varies] = _window_excess(windows[:, varies], design)
    covering = np.pad(excess.max(0), 1, constant_values=np.nan)
    return np.nanmean([covering[1:, 1:], covering[:-1, 1:], covering[1:, :-1], covering[:-1, :-1]], axis=0)


def _one_patch(excess: Array, cells_searched: int) -> Array | None:
    """The cells around the peak, or None if the label shows as well elsewhere."""
    strong = excess >= _STRONG * excess.max()
    parts, _ = scipy.ndimage.label(strong, np.ones((3, 3)))
    patch: Array = parts == parts.flat[excess.argmax()]
    stands_alone = patch.sum() >= _ONE_PLACE * strong.sum()
    is_small = (excess >= excess.max() / 2).sum() <= _MOST_FOR_A_PLACE * cells_searched
    return patch if stands_alone and is_small else None


def has_mark(stamps: Array, cells: Array) -> Array:
    """For each image, whether one of those cells is marked."""
    return np.asarray(stamps[:, cells].any(1))


def _tells(stamps: Array, cells: Array, design: Design) -> float:
    """How far the AUC of a mark in those cells lies from 0.5."""
    return abs(design.auc(has_mark(stamps, cells).astype(float))[0] - 0.5)


def _landing_cells(patch: Array, stamps: Array, design: Design) -> Array:
    """The patch, with a margin for a mark that wanders, unless that takes in a mark which both classes have."""
    scale = CELLS // LOCAL_SIDE
    wider = scipy.ndimage.binary_dilation(patch, np.ones((3, 3)))
    choices: list[Array] = [cells.repeat(scale, 0).repeat(scale, 1) for cells in (wider, patch)]
    return max(choices, key=lambda cells: _tells(stamps, cells, design))


def _centre(patch: Array) -> tuple[float, float]:
    y, x = (np.argwhere(patch).mean(0) + 0.5) / LOCAL_SIDE
    return float(x), float(y)


def _place_in_frame(patch: Array) -> str:
    rows, columns = (np.argwhere(patch).T + 0.5) / LOCAL_SIDE
    vertical = ("top", "", "bottom")[int(3 * rows.mean())]
    horizontal = ("left", "", "right")[int(3 * columns.mean())]
    if np.ptp(columns) > 0.55 and vertical:
        return f"along the {vertical} edge"
    if np.ptp(rows) > 0.55 and horizontal:
        return f"along the {horizontal} edge"
    return f"at the {vertical} {horizontal}".replace("  ", " ").strip() if vertical or horizontal else "in the middle"


def _place_in_body(patch: Array, lungs: Array, modality: Modality) -> str | None:
    """None away from the lungs. Sides are the picture's, since a film may be mirrored."""
    x, y = _centre(patch)
    usual = np.argwhere(lungs >= lungs.max() / 2) / len(lungs)
    (top, left), (bottom, right) = usual.min(0), usual.max(0)
    middle = (left + right) / 2
    if not left < x < right or y < top:
        return None
    if abs(x - middle) < _HALF_A_SPINE and y < bottom:
        return "over the spine" if modality == "cxr" else "between the lungs"
    if shrink(lungs, LOCAL_SIDE)[patch].mean() >= 0.5:
        return f"{OVER_A_LUNG} on the {'left' if x < middle else 'right'} of the picture"
    if modality == "cxr" and y > top + 0.8 * (bottom - top):
        return "over the upper abdomen"
    return None


def locate(
    outside: dict[str, Array], design: Design, outside_cells: Array, lungs: Array, modality: Modality
) -> Location:
    """`lungs` is the mean of the masks. It only names the place."""
    shown = shown_cells(outside_cells)
    background = _excess_map(outside["local"], design) * shown
    marks = _excess_map(on_local_grid(outside["stamps"])[:, None], design)
    aucs = np.maximum(background, marks) + 0.5
    if marks.max() > _STRONG * background.max() and (patch := _one_patch(marks, marks.size)) is not None:
        landing = _landing_cells(patch, outside["stamps"], design)
        # Scattered marks have a densest spot too.
        if _tells(outside["stamps"], landing, design) >= _ONE_PLACE * _tells(outside["stamps"], ~outside_cells, design):
            place = _place_in_body(patch, lungs, modality) or _place_in_frame(patch)
            return Location(aucs, place, _centre(patch), landing)
    if marks.max() > background.max():
        return Location(aucs, SCATTERED)
    if not background.any():
        return Location(aucs)
    if (patch := _one_patch(background, shown.sum())) is None:
        return Location(aucs, SPREAD)
    return Location(aucs, _place_in_frame(patch), _centre(patch))
