"""Silva's pixel method: the cosine of every pair of 256 px pictures.

The result is that of comparing all pairs in full. A cosine is at most that of the block means plus
the product of what the means leave out, so few pairs need the full product.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.imaging.filters import shrink
from hilum.stats.valley import EDGES, bin_of, valley_threshold

_COARSE_SIDE = 32
_BLOCK_ROWS = 256
_AT_ONCE = 32
_SLACK = 2e-5
"""Covers float32 rounding in the bound."""

Loader = Callable[[Sequence[int]], Array]


class PixelCosine:
    def __init__(self, size: int, load: Loader) -> None:
        self._size, self._load = size, load
        self._coarse, self._squares = np.empty((size, _COARSE_SIDE**2 + 1), np.float32), np.empty(size)
        for rows in self._blocks(np.arange(size)):
            for row, picture in zip(rows, load(rows.tolist()), strict=True):
                self._squares[row] = max(cv2.norm(picture, cv2.NORM_L2SQR), 1)
                self._coarse[row, :-1] = shrink(picture.astype(np.float32), _COARSE_SIDE).ravel()
        means = self._coarse[:, :-1]
        means *= (SIDE / _COARSE_SIDE / np.sqrt(self._squares))[:, None]
        self._coarse[:, -1] = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", means, means, dtype=np.float64), 0))

    def _cosines(self, row: int, others: Array) -> Array:
        """By the law of cosines, since distances between 8-bit pictures are exact and fast."""
        picture, *rest = self._load([row, *others])
        apart = [cv2.norm(picture, other, cv2.NORM_L2SQR) for other in rest]
        ours, theirs = self._squares[row], self._squares[others]
        return (ours + theirs - apart) / (2 * np.sqrt(ours * theirs))

    def _bounds(self, rows: Array) -> Array:
        bounds: Array = self._coarse[rows] @ self._coarse.T + _SLACK
        bounds[np.arange(len(rows)), rows] = -1
        return bounds

    def _highest(self, row: int, bounds: Array) -> float:
        """A cosine in the same bin as the row's highest."""
        best = -1.0
        while bin_of(best) < len(EDGES) - 2:
            hopeful = np.flatnonzero(bounds >= EDGES[bin_of(best) + 1])
            if not len(hopeful):
                break
            likely = bounds[hopeful] - self._coarse[row, -1] * self._coarse[hopeful, -1]
            tried = hopeful[[likely.argmax()] if best < 0 else np.argsort(-likely)[:_AT_ONCE]]
            best = max(best, float(self._cosines(row, tried).max()))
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
                    tried, hopeful = hopeful[:_AT_ONCE], hopeful[_AT_ONCE:]
                    joined = groups[[row, *tried[self._cosines(row, tried) >= threshold]]]
                    groups[np.isin(groups, joined)] = joined.min()
        return histogram, threshold, groups
