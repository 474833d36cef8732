"""Two models' figures on the same images. Their errors are shared, so the difference is surer than either figure."""

from typing import NamedTuple

import numpy as np
import scipy

from hilum.domain.arrays import Array
from hilum.stats.auc import auc_and_influences
from hilum.stats.performance import Interval, mean_and_error


class Pair(NamedTuple):
    first: float
    second: float
    difference: Interval
    """The second less the first."""


def _pair(first: float, second: float, error: float, patients: int, *, is_count: bool = True) -> Pair:
    """Where two counts never differ their error is 0. So one patient's worth is added, as Agresti and Min do."""
    error = float(np.hypot(error, 1 / patients)) if is_count else error
    reach = float(scipy.stats.t.isf(0.025, max(patients - 1, 1))) * error
    change = second - first
    return Pair(first, second, Interval(change, max(change - reach, -1), min(change + reach, 1)))


def paired_means(first: Array, second: Array, groups: Array) -> Pair:
    """Of values in 0..1, such as whether each call was right."""
    error = mean_and_error(second.astype(float) - first, groups)[1]
    return _pair(float(first.mean()), float(second.mean()), error, len(np.unique(groups)), is_count=first.dtype == bool)


def paired_aucs(first: Array, second: Array, positive: Array, groups: Array) -> Pair:
    """DeLong's test, with each patient's influences summed."""
    numbered, weights = np.unique(groups, return_inverse=True)[1], np.ones(len(groups))
    one, one_pulls = auc_and_influences(first, positive, weights, numbered)
    other, other_pulls = auc_and_influences(second, positive, weights, numbered)
    patients = min(len(np.unique(groups[side])) for side in (positive, ~positive))
    error = np.linalg.norm(other_pulls - one_pulls) * np.sqrt(patients / max(patients - 1, 1))
    return _pair(one, other, float(error), patients)
