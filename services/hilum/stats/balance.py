"""Weights and subsets under which a stratum no longer predicts the class."""

import numpy as np

from hilum.domain.arrays import Array


def _crosstab(strata: Array, classes: Array, weights: Array) -> tuple[Array, Array, Array]:
    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (strata, classes))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), weights)
    return table, rows, columns


def overlap_weights(strata: Array, classes: Array, weights: Array) -> Array:
    """Factors that make all classes weigh the same in every stratum; 0 where a stratum lacks a class.

    With two classes, an item counts by the share of the other class in its stratum. Such overlap
    weights are bounded, and cost fewer effective images than inverse probabilities do.
    """
    table, rows, columns = _crosstab(strata, classes, weights)
    inverse = 1 / np.maximum(table, 1e-12)
    factors: Array = (inverse / inverse.sum(1, keepdims=True) * table.all(1, keepdims=True))[rows, columns]
    return factors


def independence_weights(strata: Array, classes: Array, weights: Array) -> Array:
    """Overlap weights that leave each class its share of the whole, so that a rare class costs the others little."""
    factors = overlap_weights(strata, classes, weights)
    columns = np.unique(classes, return_inverse=True)[1]
    kept = np.bincount(columns, weights * factors) / np.bincount(columns, weights)
    return factors / np.maximum(kept, 1e-12)[columns]


def matched(strata: Array, classes: Array, ranks: Array) -> Array:
    """The largest subset in which every stratum has the classes in the shares of the whole, to the nearest item."""
    table, rows, columns = _crosstab(strata, classes, np.ones(len(strata)))
    shares = table.sum(0) / table.sum()
    sizes = np.rint((table / shares).min(1, keepdims=True) * shares)
    cells = rows * table.shape[1] + columns
    order = np.lexsort((ranks, cells))
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    kept: Array = place < sizes[rows, columns]
    return kept
