"""Which pixels a film takes from another, when a model is tested by intervention."""

from collections.abc import Sequence

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.imaging.filters import blur
from hilum.imaging.regions import cells_to_pixels

_LUNG_MARGIN = 5
_MARK_MARGIN = 6
"""In pixels of 256. The mark finder's cells often miss the edge of a mark."""
_SEAM = 1.5 / SIDE


def _widened(region: Array, margin: int) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1,) * 2)
    return cv2.dilate(region.astype(np.uint8), disc).astype(bool)


def lung_fields(lungs: Array) -> Array:
    """Each lung's convex hull and a margin, since disease also hides behind the heart and at a mask's edge."""
    fields = np.zeros(lungs.shape, np.uint8)
    for outline in cv2.findContours(lungs.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(fields, cv2.convexHull(outline), 1)
    return _widened(fields, _LUNG_MARGIN)


def mark_pixels(cells: Array) -> Array:
    return _widened(cells_to_pixels(cells), _MARK_MARGIN)


def surroundings(fields: Sequence[Array], lungs: Sequence[Array], marks: Sequence[Array]) -> Array:
    """What lies outside the lung fields of all these films, and their marks wherever none of them has lung."""
    return np.asarray(~np.any(fields, 0) | (np.any(marks, 0) & ~np.any(lungs, 0)))


def pasted(pixels: Array, donor: Array, region: Array) -> Array:
    """The donor's pixels in that region. They fade out inside it, so that nothing outside it changes."""
    share = (2 * blur(region, _SEAM * len(region)) - 1).clip(0, 1) * region
    return np.asarray(pixels + share * (donor - pixels), np.float32)
