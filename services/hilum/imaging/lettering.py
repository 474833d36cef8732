"""Finds letters stamped in a picture's corners."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array

_STROKE = np.ones((7, 7), np.uint8)
_MIN_CONTRAST = 70
_HEIGHTS = range(6, 36)
_CORNER = SIDE // 4
_MAX_SURROUND_SPREAD = 12

Box = tuple[int, int, int, int]


def _is_letter_shaped(stroke: Array) -> bool:
    """A letter spans its box but does not fill it. A table's edge does not span it, and a lead fills it."""
    height, width = stroke.shape
    hull = cv2.convexHull(np.argwhere(stroke)[:, ::-1].astype(np.int32))
    spanned = np.count_nonzero(cv2.fillConvexPoly(np.zeros(stroke.shape, np.uint8), hull, 1))
    spans_box = 0.4 * height <= width <= 5 * height and spanned >= 0.62 * stroke.size
    return bool(spans_box and 0.3 <= stroke.sum() / spanned <= 0.8)


def find_lettering(picture: Array, lungs: Array) -> list[Box]:
    """Boxes (x, y, width, height) of thin, stark, letter-shaped marks on a plain ground."""
    near_lung = cv2.dilate(lungs.astype(np.uint8), _STROKE) > 0
    boxes = []
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):
        ground = cv2.morphologyEx(picture, operation, _STROKE)
        _, parts, sizes, _ = cv2.connectedComponentsWithStats(
            (cv2.absdiff(picture, ground) > _MIN_CONTRAST).astype(np.uint8)
        )
        for part, (x, y, width, height, _) in enumerate(sizes[1:].tolist(), 1):
            margins = min(x, SIDE - x - width), min(y, SIDE - y - height)
            if height not in _HEIGHTS or min(margins) == 0 or max(margins) > _CORNER:
                continue
            around = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
            on_plain_ground = not near_lung[around].any() and ground[around].std() < _MAX_SURROUND_SPREAD
            if on_plain_ground and _is_letter_shaped(parts[y : y + height, x : x + width] == part):
                boxes.append((x, y, width, height))
    return boxes
