"""Finds the chest in a series, from how much lung each slice shows. Lengths are in millimetres."""

from dataclasses import dataclass

import numpy as np

from hilum.domain.arrays import Array

MARGIN = 10
_SPECK = 0.01
"""Of the largest area of lung. Less is the last tip of a lung, or noise."""
_MAIN_PART = 0.25
"""A separate run of slices that never reaches this much of the largest area is gas in the bowel, or a sinus."""
_NEAR = 30
_LEAST_OF_BODY = 0.1
"""Sound lungs fill a quarter to a half of the body at their largest, and the sinuses a few hundredths of the head."""
_SHORT = 80
_USUAL_HEIGHT, _LOW_HEIGHT, _FULL_HEIGHT = 0.9, 0.65, 1.1
"""Of the lungs, against their width."""
_ABRUPT, _HIDDEN = 0.25, 50


@dataclass(frozen=True)
class Chest:
    low: float
    high: float
    """The places between which slices count. They may lie past the series' ends."""
    length: float
    """Of the lungs that are in view."""
    at_ends: tuple[float, float]
    """The lung in the series' lowest and highest slice, as shares of the largest area."""


def _lung_slices(z: Array, area: Array) -> tuple[int, int]:
    """The lowest and the highest. All between them count, however dense."""
    shown = np.flatnonzero(area > _SPECK * area.max())
    apart = (np.diff(shown) > 1) & (np.diff(z[shown]) > _NEAR)
    runs = [run for run in np.split(shown, np.flatnonzero(apart) + 1) if area[run].max() >= _MAIN_PART * area.max()]
    return int(runs[0][0]), int(runs[-1][-1])


def _reach(length: float, width: float, last_area: float, *, may_be_base: bool) -> float:
    """How far the chest goes on past the last lung that shows.

    The segmenter misses lung that is airless. That leaves lungs that end abruptly, or are low for their width; and
    fluid and collapse are mostly at the base.
    """
    if last_area > _ABRUPT:
        return max(_HIDDEN, _FULL_HEIGHT * width - length)
    if may_be_base or length < _LOW_HEIGHT * width:
        return max(MARGIN, _USUAL_HEIGHT * width - length)
    return MARGIN


def find_chest(z: Array, area: Array, share: Array, width: float, *, z_is_up: bool) -> Chest | None:
    """None if there are no lungs. For each place, `share` is the lungs' share of the body; `width` is their widest."""
    if not area.any():
        return None
    relative = area / area.max()
    first, last = _lung_slices(z, area)
    length = float(z[last] - z[first])
    if share.max() < _LEAST_OF_BODY and length < _SHORT:
        return None
    return Chest(
        low=z[first] - _reach(length, width, relative[first], may_be_base=True),
        high=z[last] + _reach(length, width, relative[last], may_be_base=not z_is_up),
        length=length,
        at_ends=(float(relative[0]), float(relative[-1])),
    )


def is_incidental(chest: Chest, z: Array) -> bool:
    """A scan of the abdomen begins in the lungs' bases, and one of the neck ends in their tips."""
    return max(chest.at_ends) > 0.5 and chest.length < min(_SHORT, float(np.ptp(z)) / 2)
