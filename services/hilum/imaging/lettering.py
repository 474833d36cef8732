"""Finds letters stamped around the lungs."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array

_STROKE = np.ones((7, 7), np.uint8)
_MIN_CONTRAST = 70
_HEIGHTS = range(5, 36)
_FRAME = SIDE // 5
_MAX_SURROUND_SPREAD = 12

Box = tuple[int, int, int, int]


def find_lettering(picture: Array, lungs: Array) -> list[Box]:
    """Boxes (x, y, width, height) of thin, stark, letter-sized marks on a plain ground near the picture's edge."""
    near_lung = cv2.dilate(lungs.astype(np.uint8), np.ones((15, 15), np.uint8)) > 0
    boxes = []
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):
        ground = cv2.morphologyEx(picture, operation, _STROKE)
        strokes = (cv2.absdiff(picture, ground) > _MIN_CONTRAST).astype(np.uint8)
        for x, y, width, height, area in cv2.connectedComponentsWithStats(strokes)[2][1:].tolist():
            around = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
            letter_sized = height in _HEIGHTS and 0.4 * height <= width <= 5 * height and area >= 0.25 * width * height
            at_edge = min(x, y, SIDE - x - width, SIDE - y - height) < _FRAME
            whole = min(x, y) > 0 and max(x + width, y + height) < SIDE
            if (
                letter_sized
                and at_edge
                and whole
                and not near_lung[around].any()
                and ground[around].std() < _MAX_SURROUND_SPREAD
            ):
                boxes.append((x, y, width, height))
    return boxes
