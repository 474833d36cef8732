"""Tone, noise, sharpness and colour at the file's own size, measured before shrinking erases them."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.shard import CELLS, NATIVE, TRACES
from hilum.imaging.filters import shrink
from hilum.imaging.picture import Picture

COLOURED = 40
"""The chroma above which a pixel is a coloured mark, not a tint or compression noise."""

_CHECKERBOARD = np.array([1, -2, 1], np.float32)
_JPEG_BLOCK = 8


def _per_cell(values: Array) -> Array:
    """Whole-number factors take OpenCV's fast path, so trim to one first."""
    height, width = values.shape
    if min(height, width) >= 16 * CELLS:
        top, left = height % CELLS // 2, width % CELLS // 2
        values = values[top : top + height // CELLS * CELLS, left : left + width // CELLS * CELLS]
    return shrink(values.astype(np.float32, copy=False), CELLS)


def _roughness(levels: Array) -> Array:
    return cv2.convertScaleAbs(cv2.Laplacian(levels, cv2.CV_16S))


def _steps_at(levels: Array, offset: int) -> Array:
    """The mean jump between neighbours at one place in every JPEG block."""
    down, across = (
        cv2.absdiff(view[offset::_JPEG_BLOCK], view[offset - 1 : -1 : _JPEG_BLOCK]) for view in (levels, levels.T)
    )
    jumps: Array = _per_cell(down) + _per_cell(across).T
    return jumps


def measure_native(picture: Picture) -> Array:
    levels = picture.levels
    fine, half = _roughness(levels), cv2.pyrDown(levels)
    traces = {
        "grain": _per_cell(cv2.convertScaleAbs(cv2.sepFilter2D(levels, cv2.CV_16S, _CHECKERBOARD, _CHECKERBOARD))),
        "fine": _per_cell(fine),
        "medium": _per_cell(_roughness(half)),
        "coarse": _per_cell(_roughness(cv2.pyrDown(half))),
        "block_edges": _steps_at(levels, _JPEG_BLOCK),
        "block_middles": _steps_at(levels, _JPEG_BLOCK // 2),
        "flat": _per_cell(fine == 0),
        "energy": np.sqrt(_per_cell(cv2.multiply(fine, fine, dtype=cv2.CV_16U))),
    }
    if picture.chroma is not None:
        traces |= {"tint": _per_cell(picture.chroma), "coloured": _per_cell(picture.chroma > COLOURED)}
    grid = np.stack([traces.get(name, np.zeros((CELLS, CELLS), np.float32)) for name in TRACES])
    sample = cv2.resize(levels, (SIDE // 2, SIDE // 2), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.array((grid, sample), NATIVE)
