"""Crops a picture to its lungs, and equalises its tone. An export, training and prediction all do it here."""

from collections.abc import Sequence

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.remedy import PixelRemedy
from hilum.imaging.picture import Picture

WHITE_16 = 2**16 - 1


def sixteen_bits(picture: Picture) -> Array:
    levels: Array = np.rint(picture.pixels * WHITE_16).astype(np.uint16)
    return levels


def equalised(levels: Array, region: Array | None = None) -> Array:
    """Each level's rank among the region's pixels. It is OpenCV's `equalizeHist`, for 16 bits too."""
    white = np.iinfo(levels.dtype).max
    counts = np.bincount(levels.ravel() if region is None else levels[region], minlength=white + 1)
    counts[(counts > 0).argmax()] = 0  # the darkest level stays black, however much of the picture has it
    ranks = np.rint(counts.cumsum() * (white / max(counts.sum(), 1)))
    return ranks.astype(levels.dtype)[levels]


def lungs_at(lungs: Array, shape: Sequence[int]) -> Array:
    """The mask at another height and width."""
    return cv2.resize(lungs.astype(np.uint8) * 255, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR) > 127


def remedied(levels: Array, remedies: Sequence[PixelRemedy], lungs: Array | None) -> Array:
    """Of 8 or 16 bits. Cropping needs `lungs`, a mask of any size; after it, only the lungs' tone counts."""
    shown = None
    for remedy in remedies:
        if remedy == "normalising":
            levels = equalised(levels, shown)
        elif lungs is None:
            raise ValueError("cropping needs the lungs")
        else:
            shown = lungs_at(lungs, levels.shape)
            levels = levels * shown
    return levels
