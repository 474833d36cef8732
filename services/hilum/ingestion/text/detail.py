"""What the network that finds text is given, in training and in use."""

import cv2
import numpy as np

from hilum.domain.arrays import Array

STRIDE = 2
"""Pixels of the picture for each of the network's answers, along a side."""
USUAL_HEIGHT = 10
"""The network gives the logarithm of a line's height in units of this many pixels."""

_GROUND = (11, 11)
_COMPRESSED = np.arcsinh((np.arange(256) - 128) / 4).astype(np.float32) / 2


def fine_detail(levels: Array) -> Array:
    """Each pixel less its surroundings, compressed so that grey type looks much like white type."""
    difference = cv2.addWeighted(levels, 1, cv2.blur(levels, _GROUND), -1, 128)
    return cv2.LUT(difference, _COMPRESSED)
