"""Silva's automatic threshold: the valley between copies and strangers."""

import numpy as np

from hilum.domain.arrays import Array

EDGES = np.linspace(0.95, 1, 51)
_CLOSE_TO_LOWEST = 0.2
"""Silva's epsilon, as a share of the tallest bin left of the last."""


def bin_of(similarity: float) -> int:
    """-1 below the histogram."""
    return min(int(np.searchsorted(EDGES, similarity, side="right")) - 1, len(EDGES) - 2)


def valley_threshold(histogram: Array) -> float:
    """The left edge of the first bin from the right that is lower than its left neighbour and close to the lowest.

    With no such bin, everything or nothing is a copy, and only the last bin counts.
    """
    close = histogram.min() + _CLOSE_TO_LOWEST * histogram[:-1].max()
    for index in range(len(histogram) - 1, 0, -1):
        if histogram[index] < histogram[index - 1] and histogram[index] <= close:
            return round(float(EDGES[index]), 3)
    return round(float(EDGES[-2]), 3)
