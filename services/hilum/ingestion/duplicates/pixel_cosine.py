"""Silva's pixel method: the cosine of every pair of 256 px pictures.

The result is that of comparing all pairs in full. A cosine is at most that of the block means plus
the product of what the means leave out, so few pairs need the full product.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.imaging.filters import shrink
from hilum.stats.valley import EDGES, bin_of, valley_threshold

_COARSE_SIDE = 64
_BLOCK_ROWS = 256
_SLACK = 2e-5
"""Covers float32 rounding in the bound."""

Loader = Callable[[Sequence[int]], Array]


def _units(pictures: Array) -> Array:
    flat = pictures.reshape(len(pictures), -1).astype(np.float32)
    units: Array = (
        flat
        / np.maximum(np.sqrt(np.einsum("ij,ij->i", flat, flat, dtype=np.float64)), 1e-9).astype(np.float32)[:, None]
    )
    return units


class PixelCosine:
    def __init__(self, size: int, load: Loader) -> None:
        self._size, self._load = size, load
        self._coarse = np.empty((size, _COARSE_SIDE**2 + 1), np.float32)
        for start in range(0, size, _BLOCK_ROWS):
            for row, unit in enumerate(_units(load(range(start, min(start + _BLOCK_ROWS, size)))), start):
                means = shrink(unit.reshape(SIDE, SIDE), _COARSE_SIDE).ravel() * (SIDE / _COARSE_SIDE)
                self._coarse[row] = np.r_[means, np.sqrt(max(1 - np.square(means, dtype=np.float64).sum(), 0))]

    def _cosines(self, row: int, others: Array) -> Array:
        units = _units(self._load([row, *others]))
        cosines: Array = units[1:] @ units[0]
        return cosines

    def _bounds(self, rows: Array) -> Array:
        bounds: Array = self._coarse[rows] @ self._coarse.T + _SLACK
        bounds[np.arange(len(rows)), rows] = -1
        return bounds

    def _highest(self, row: int, bounds: Array) -> float:
        """A cosine in the same bin as the row's highest."""
        best, batch = -1.0, 1
        while bin_of(best) < len(EDGES) - 2:
            hopeful = np.flatnonzero(bounds >= EDGES[bin_of(best) + 1])
            if not len(hopeful):
                break
            tried = hopeful[np.argsort(-bounds[hopeful])[:batch]]
            best, batch = max(best, float(self._cosines(row, tried).max())), min(2 * batch, 32)
            bounds[tried] = -1
        return best

    def _blocks(self, rows: Array) -> list[Array]:
        return [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]

    def search(self, repeats: Array) -> tuple[Array, float, Array]:
        """The histogram of highest cosines, its threshold, and each picture's group above it.

        `repeats` counts the images that have each picture's pixels.
        """
        everyone = np.arange(self._size)
        highest = np.array(
            [
                self._highest(row, bounds)
                for rows in self._blocks(everyone)
                for row, bounds in zip(rows, self._bounds(rows), strict=True)
            ]
        )
        histogram = np.histogram(np.where(repeats > 1, 1, highest.clip(max=1)), EDGES, weights=repeats)[0]
        threshold = valley_threshold(histogram)
        groups = everyone.copy()
        for rows in self._blocks(everyone[highest >= threshold]):
            for row, bounds in zip(rows, self._bounds(rows), strict=True):
                hopeful = np.flatnonzero((bounds >= threshold) & (highest >= threshold))
                while len(hopeful := hopeful[groups[hopeful] != groups[row]]):
                    tried, hopeful = hopeful[:32], hopeful[32:]
                    joined = groups[[row, *tried[self._cosines(row, tried) >= threshold]]]
                    groups[np.isin(groups, joined)] = joined.min()
        return histogram, threshold, groups
