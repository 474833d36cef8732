"""Silva's pixel method: the cosine of every pair of 256 px pictures.

The result is that of comparing all pairs in full. A cosine is at most that of the block means plus
the product of what the means leave out, so few pairs need the full product.
"""

from collections.abc import Callable, Iterator, Sequence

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

Loader = Callable[[Sequence[int]], Sequence[Array]]
NO_PARTNER = -1


def summarise(pictures: Array) -> tuple[Array, Array]:
    """Each picture's block means at unit length, with the length of what they leave out; and its sum of squares."""
    coarse, squares = np.empty((len(pictures), _COARSE_SIDE**2 + 1), np.float32), np.empty(len(pictures))
    for row, picture in enumerate(pictures):
        squares[row] = max(cv2.norm(picture, cv2.NORM_L2SQR), 1)
        coarse[row, :-1] = shrink(picture.astype(np.float32), _COARSE_SIDE).ravel()
    means = coarse[:, :-1]
    means *= (SIDE / _COARSE_SIDE / np.sqrt(squares))[:, None]
    coarse[:, -1] = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", means, means, dtype=np.float64), 0))
    return coarse, squares


class PixelCosine:
    """Among the pictures that `summarise` has described."""

    def __init__(self, coarse: Array, squares: Array, load: Loader) -> None:
        self._coarse, self._squares, self._load = coarse, squares, load

    def _cosines(self, row: int, others: Array) -> Array:
        """By the law of cosines, since distances between 8-bit pictures are exact and fast."""
        picture, *rest = self._load([row, *others])
        apart = [cv2.norm(picture, other, cv2.NORM_L2SQR) for other in rest]
        ours, theirs = self._squares[row], self._squares[others]
        return (ours + theirs - apart) / (2 * np.sqrt(ours * theirs))

    def _bounds(self, rows: Array, others: Array, coarse: Array) -> Iterator[Array]:
        """For each row, the most that its cosine with each of the others can be. `coarse` is theirs."""
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = rows[start : start + _BLOCK_ROWS]
            bounds = self._coarse[block] @ coarse.T + _SLACK
            bounds[block[:, None] == others] = -1
            yield from bounds

    def _highest(self, row: int, others: Array, bounds: Array, best: float, partner: int) -> tuple[float, int]:
        while (next_bin := bin_of(best) + 1) < len(EDGES) - 1:
            hopeful = np.flatnonzero(bounds >= EDGES[next_bin])
            if not len(hopeful):
                break
            likely = bounds[hopeful] - self._coarse[row, -1] * self._coarse[others[hopeful], -1]
            tried = hopeful[[likely.argmax()] if best < 0 else np.argsort(-likely)[:_AT_ONCE]]
            cosines = self._cosines(row, others[tried])
            if cosines.max() > best:
                best, partner = float(cosines.max()), int(others[tried[cosines.argmax()]])
            bounds[tried] = -1
        return best, partner

    def highest(self, rows: Array, since: int, best: Array, partners: Array) -> tuple[Array, Array]:
        """For each row, a cosine in the same bin as its highest, and the picture that it is with.

        `best` and `partners` are those among the pictures before `since`, which are not compared again.
        """
        others = np.arange(since, len(self._squares))
        best, partners = best.copy(), partners.copy()
        for at, bounds in enumerate(self._bounds(rows, others, self._coarse[since:])):
            best[at], partners[at] = self._highest(rows[at], others, bounds, best[at], partners[at])
        return best, partners

    def search(self, highest: Array, repeats: Array) -> tuple[Array, float, Array]:
        """The histogram of highest cosines, its threshold, and each picture's group above it.

        `repeats` counts the images that have each picture's pixels.
        """
        histogram = np.histogram(np.where(repeats > 1, 1, highest.clip(max=1)), EDGES, weights=repeats)[0]
        threshold = valley_threshold(histogram)
        groups = np.arange(len(highest))
        close = np.flatnonzero(highest >= threshold)
        for row, bounds in zip(close.tolist(), self._bounds(close, close, self._coarse[close]), strict=True):
            hopeful = close[bounds >= threshold]
            while len(hopeful := hopeful[groups[hopeful] != groups[row]]):
                tried, hopeful = hopeful[:_AT_ONCE], hopeful[_AT_ONCE:]
                joined = groups[[row, *tried[self._cosines(row, tried) >= threshold]]]
                groups[np.isin(groups, joined)] = joined.min()
        return histogram, threshold, groups
