"""Small picture operations that several services need."""

from itertools import pairwise

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array

LARGE = 3 * SIDE // 2
"""The side from which a picture is too large to treat pixel by pixel."""

_PLAIN_RANGE = 10
_BLURS = (0.6, 1.0, 1.6, 2.6)


def blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image.astype(np.float32, copy=False), (0, 0), sigma)


def halved(image: Array) -> Array:
    even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2]
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def shrink(image: Array, side: int) -> Array:
    """Area-resize to a square, never padding.

    Only whole ratios are fast. So a large picture is halved and then interpolated to one, which skips no pixel.
    """
    if min(image.shape[:2]) >= LARGE and side <= SIDE:
        while min(image.shape[:2]) >= (2 * SIDE if max(image.shape[:2]) > 4 * SIDE else 2 * LARGE):
            image = halved(image)
        if max(image.shape[:2]) <= 4 * SIDE:
            image = cv2.resize(image, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_LINEAR)
    elif min(image.shape[:2]) < side < max(image.shape[:2]):  # OpenCV skips pixels if it also has to enlarge
        image = cv2.resize(image, [min(side, size) for size in image.shape[1::-1]], interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def detail_bands(picture: Array) -> list[Array]:
    """How much each of four growing blurs removes."""
    sharpest = picture.astype(np.float32)
    return [cv2.absdiff(*pair) for pair in pairwise([sharpest, *(blur(sharpest, sigma) for sigma in _BLURS)])]


def histogram(picture: Array, region: Array) -> Array:
    """The share of each of the 256 levels within the region."""
    counts = cv2.calcHist([picture], [0], region.astype(np.uint8), [256], [0, 256]).ravel().astype(np.float64)
    return counts / max(counts.sum(), 1)


def local_contrast(image: Array, fine: float, coarse: float) -> Array:
    """The detail between two blurs at even strength everywhere, so that tone curves drop out."""
    band = (blur(image, fine) if fine else image.astype(np.float32)) - blur(image, coarse)
    reach = 2 * round(2 * coarse) + 1
    strength = cv2.blur(np.abs(band), (reach, reach))
    even: Array = band / (strength + 0.15 * float(strength.mean()) + 0.02)
    return even


def orientations(image: Array) -> list[Array]:
    """Four quarter turns, then the same four of the mirror image."""
    return [
        turn for side in (image, image[:, ::-1]) for turn in (side, side.T[::-1], side[::-1, ::-1], side.T[:, ::-1])
    ]


def content_box(picture: Array) -> tuple[slice, slice]:
    """The rows and columns inside any plain margins, also where one frame lies within another."""
    box = [slice(0, size) for size in picture.shape]
    edges = picture[0, 1:-1], picture[-1, 1:-1], picture[1:-1, 0], picture[1:-1, -1]
    if all(edge.max() - edge.min() > _PLAIN_RANGE for edge in edges):  # most pictures have no margin
        return box[0], box[1]
    for axis in (0, 1, 0, 1, 0):
        inside = picture[box[0], box[1]]
        lines = inside[1:-1] if axis else inside[:, 1:-1]
        varied = np.flatnonzero(lines.max(1 - axis) - lines.min(1 - axis) > _PLAIN_RANGE)
        if len(varied) and varied[-1] - varied[0] >= picture.shape[axis] // 4:
            box[axis] = slice(box[axis].start + varied[0], box[axis].start + varied[-1] + 1)
    return box[0], box[1]
