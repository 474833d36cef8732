"""Tone, noise, sharpness and colour at the file's own size, measured before shrinking erases them."""

from functools import lru_cache

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.shard import CELLS, NATIVE, TRACES
from hilum.imaging.filters import LARGE, halved, shrink
from hilum.imaging.picture import Picture

COLOURED = 40
"""The chroma above which a pixel is a coloured mark, not a tint or compression noise."""

_JPEG_BLOCK = 8
_PATCH = _JPEG_BLOCK + 2
"""A block, and the pixel on each side that a filter needs."""

_WITHIN_BLOCKS = np.kron(np.eye(CELLS), np.pad(np.full(_JPEG_BLOCK, _JPEG_BLOCK**-2), 1)).T.astype(np.float32)
"""Takes the column sums of a row of patches to the mean of each one's block."""


def _per_cell(values: Array) -> Array:
    return cv2.resize(values.astype(np.float32, copy=False), (CELLS, CELLS), interpolation=cv2.INTER_AREA)


def _roughness(levels: Array) -> Array:
    return cv2.convertScaleAbs(cv2.Laplacian(levels, cv2.CV_16S))


def _energy(levels: Array, fine: Array, half: Array) -> Array:
    """Every pixel counts here, since one thin stroke anywhere can be a marker."""
    if min(levels.shape) < LARGE:
        return np.sqrt(_per_cell(np.square(fine, dtype=np.float32)))
    return np.sqrt(_per_cell(shrink(np.square(_roughness(half), dtype=np.float32), SIDE)))


@lru_cache(4096)
def _patch_lines(length: int) -> Array:
    """The lines of the JPEG block nearest each cell's middle."""
    blocks = ((np.arange(CELLS) + 0.5) * length / CELLS // _JPEG_BLOCK).astype(int)
    return (blocks[:, None] * _JPEG_BLOCK + np.arange(-1, _PATCH - 1)).ravel().clip(0, length - 1)


class _Detail:
    """The pixels whose texture is measured: all of a small picture, and one block from each cell of a large one.

    Texture is averaged over hundreds of cells, so more pixels would cost time and tell nothing. Marks are in `_energy`.
    """

    def __init__(self, levels: Array) -> None:
        self._sampled = min(levels.shape) >= LARGE
        rows, columns = levels.shape
        self._pixels = levels[_patch_lines(rows)].take(_patch_lines(columns), 1) if self._sampled else levels

    def per_cell(self, values: Array) -> Array:
        if not self._sampled:
            return _per_cell(values)
        sums = values.reshape(CELLS, _PATCH, -1)[:, 1:-1].sum(1, np.uint16 if values.itemsize == 1 else None)
        return sums.astype(np.float32) @ _WITHIN_BLOCKS

    def grain(self) -> Array:
        return cv2.convertScaleAbs(cv2.Sobel(self._pixels, cv2.CV_16S, 2, 2))

    def roughness(self) -> Array:
        return _roughness(self._pixels)

    def steps_at(self, offset: int) -> Array:
        """Each cell's mean jump between neighbours at one place in every JPEG block."""
        pixels = self._pixels
        first, period = (offset + 1, _PATCH) if self._sampled else (offset or _JPEG_BLOCK, _JPEG_BLOCK)
        after, before = np.s_[first::period], np.s_[first - 1 : -1 : period]
        down, across = cv2.absdiff(pixels[after], pixels[before]), cv2.absdiff(pixels[:, after], pixels[:, before])
        return _per_cell(down) + _per_cell(cv2.transpose(across)).T


def _roughness_per_cell(levels: Array) -> Array:
    detail = _Detail(levels)
    return detail.per_cell(detail.roughness())


def measure_native(picture: Picture) -> Array:
    levels = picture.levels
    detail, half = _Detail(levels), halved(levels)
    fine = detail.roughness()
    traces = {
        "grain": detail.per_cell(detail.grain()),
        "fine": detail.per_cell(fine),
        "medium": _roughness_per_cell(half),
        "coarse": _roughness_per_cell(halved(half)),
        "block_edges": detail.steps_at(0),
        "block_middles": detail.steps_at(_JPEG_BLOCK // 2),
        "flat": detail.per_cell(fine == 0),
        "energy": _energy(levels, fine, half),
    }
    if (chroma := picture.chroma) is not None:
        traces |= {
            name: _per_cell(shrink(values.astype(np.float32), SIDE))
            for name, values in (("tint", chroma), ("coloured", chroma > COLOURED))
        }
    grid = np.stack([traces.get(name, np.zeros((CELLS, CELLS), np.float32)) for name in TRACES])
    sample = cv2.resize(levels, (SIDE // 2, SIDE // 2), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.array((grid, sample), NATIVE)
