"""Which part of a picture a probe may see."""

from functools import cached_property

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.shard import CELLS
from hilum.imaging.filters import shrink

WHOLE = "whole"
THUMBNAIL = "glance"
"""The whole picture, shown to the backbone at a smaller size."""
LUNGS_ONLY = "expand:0"
LUNGS_REMOVED = "exclude:0"
MASK_ONLY = "mask"
BOX_REMOVED = "box"
CLAHE_LUNGS_REMOVED = "clahe"
EQUALISED = "equalised"
EXPANSIONS = {margin: f"expand:{margin}" for margin in (0, 10, 30, 50, 80, 120, 140)}
EXCLUSIONS = {margin: f"exclude:{margin}" for margin in (0, 10, 20, 30, 40, 100)}

CURVES = (*EXPANSIONS.values(), *EXCLUSIONS.values())
OCCLUSIONS = (WHOLE, *CURVES, BOX_REMOVED, CLAHE_LUNGS_REMOVED)

EVER_LUNG = 0.01
_STEADY_COUNT = 50


class Views:
    """One picture's views. One distance transform serves every margin."""

    def __init__(self, picture: Array, lungs: Array) -> None:
        self._picture, self._lungs = picture, lungs

    @cached_property
    def _distance_to_lung(self) -> Array:
        return cv2.distanceTransform((~self._lungs).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    @cached_property
    def _depth_in_lung(self) -> Array:
        return cv2.distanceTransform(self._lungs.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    def render(self, view: str) -> Array:
        kind, _, margin = view.partition(":")
        picture = self._picture
        if kind in {WHOLE, THUMBNAIL}:
            return picture
        if kind == EQUALISED:
            return cv2.equalizeHist(picture)
        if kind == MASK_ONLY:
            return self._lungs.astype(np.uint8) * 255
        if kind == "expand":
            shown = self._distance_to_lung <= int(margin)
        elif kind == "exclude":
            shown = self._depth_in_lung <= int(margin)
        elif kind == BOX_REMOVED:
            shown = ~_bounding_boxes(self._lungs)
        elif kind == CLAHE_LUNGS_REMOVED:
            picture, shown = cv2.createCLAHE(2, (8, 8)).apply(picture), ~self._lungs
        else:
            raise ValueError(f"unknown view {view}")
        return picture * shown


def _bounding_boxes(lungs: Array) -> Array:
    boxes = np.zeros_like(lungs)
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(lungs.astype(np.uint8))[2][1:]:
        boxes[top : top + height, left : left + width] = True
    return boxes


def never_lung(masks: Array, *, steady: bool = False) -> Array:
    """The cells that are lung in at most 1% of the pictures: one region for all, so no outline shows.

    If `steady`, the 1% is of their number rounded down to fifty. One more picture then moves only a cell that its own
    lungs reach.
    """
    counted = len(masks) // _STEADY_COUNT * _STEADY_COUNT if steady else 0
    shares = masks.sum(0, dtype=np.float32) / (counted or len(masks))
    outside: Array = shrink(shares, CELLS) <= EVER_LUNG
    return outside


def cells_to_pixels(cells: Array) -> Array:
    return cells.repeat(SIDE // len(cells), 0).repeat(SIDE // len(cells), 1)


def equalise_within(picture: Array, region: Array) -> Array:
    """Histogram equalisation by the region's own pixels, which undoes any tone curve."""
    counts = np.bincount(picture[region], minlength=256)
    ranks: Array = ((counts.cumsum() - counts / 2) * 255 / counts.sum()).astype(np.uint8)[picture]
    return ranks
