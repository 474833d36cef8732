"""Boxes around a picture's letters and other marks."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array

Box = tuple[int, int, int, int]


def boxes_around(cells: Array) -> list[Box]:
    """A box (x, y, width, height, in pixels) for each group of touching cells."""
    groups = cv2.connectedComponentsWithStats(cells.astype(np.uint8))[2][1:, :4] * (SIDE // len(cells))
    return [(x, y, width, height) for x, y, width, height in groups.tolist()]
