"""Finds the affine map that lays one picture over another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.imaging.filters import halved, local_contrast, shrink

_SEARCH_SIDE = 48
_PATCH = 26
_SCALE_STEP, _STEPS = 1.15, range(-3, 4)
_LEVELS = ((48, 0.77, 3e-3), (112, 0.62, 5e-4))
"""Side, the correlation below which the pair is given up, and the gain at which it has settled."""
_MOST_ITERATIONS = 10
_ALREADY_CLOSE = 0.9


@dataclass(frozen=True)
class Alignment:
    matrix: Array
    """Takes a point of the first picture to the second, at 256 px."""
    inverted: bool


class _Placement(NamedTuple):
    strength: float
    correlation: float
    size: Sequence[int]
    corner: Sequence[int]


def _rescaled(matrix: Array, factor: float) -> Array:
    """The same map on a grid `factor` times as fine; pixel centres move by half a pixel."""
    offset = (factor - 1) / 2
    shift = factor * matrix[:, 2] + offset - matrix[:, :2].sum(1) * offset
    return np.column_stack([matrix[:, :2], shift]).astype(np.float32)


def _detail(picture: Array, side: int) -> Array:
    while len(picture) >= 2 * side:
        picture = halved(picture)
    return local_contrast(shrink(picture.astype(np.float32), side), 0.6, 2.5)


def _best_placement(first: Array, second: Array) -> tuple[float, Array]:
    """Slide the middle of the first picture over the second, at many sizes. The correlation keeps its sign."""
    margin = (_SEARCH_SIDE - _PATCH) // 2
    middle = np.s_[margin : margin + _PATCH, margin : margin + _PATCH]
    in_place = float(cv2.matchTemplate(second[middle], first[middle], cv2.TM_CCOEFF_NORMED)[0, 0])
    if abs(in_place) >= _ALREADY_CLOSE:
        return in_place, np.eye(2, 3)

    def placed(steps: tuple[int, int]) -> _Placement:
        size = [round(_PATCH * _SCALE_STEP**step) for step in steps]
        low, high, at_low, at_high = cv2.minMaxLoc(
            cv2.matchTemplate(second, cv2.resize(first[middle], size), cv2.TM_CCORR_NORMED)
        )
        return _Placement(high, high, size, at_high) if high > -low else _Placement(-low, low, size, at_low)

    # Even scales first, and stretched ones only around the best of those.
    tried = {step: placed((step, step)) for step in _STEPS}
    even = max(tried, key=tried.__getitem__)
    best = max(tried[even], placed((even - 1, even + 1)), placed((even + 1, even - 1)))
    if abs(in_place) >= best.strength:
        return in_place, np.eye(2, 3)
    scales = np.array(best.size) / _PATCH
    return best.correlation, np.column_stack([np.diag(scales), np.array(best.corner) - 0.5 - scales * (margin - 0.5)])


def align(first: Array, second: Array) -> Alignment | None:
    """None when the pictures cannot be brought to agree even roughly."""
    coarse = _detail(first, _SEARCH_SIDE), _detail(second, _SEARCH_SIDE)
    correlation, matrix = _best_placement(*coarse)
    inverted, previous_side = correlation < 0, _SEARCH_SIDE
    for side, enough, settled in _LEVELS:
        ours, theirs = coarse if side == _SEARCH_SIDE else (_detail(first, side), _detail(second, side))
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _MOST_ITERATIONS, settled)
        start = _rescaled(matrix, side / previous_side)
        try:
            correlation, matrix = cv2.findTransformECC(
                ours, -theirs if inverted else theirs, start, cv2.MOTION_AFFINE, until, None, 1
            )  # type: ignore[call-overload]
        except cv2.error:  # how OpenCV says that it did not converge
            return None
        if correlation < enough:
            return None
        previous_side = side
    return Alignment(_rescaled(matrix, SIDE / previous_side), inverted)
