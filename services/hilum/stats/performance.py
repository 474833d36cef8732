"""How good given scores are. Nothing is fitted, and every interval keeps a patient's images together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from hilum.domain.arrays import Array
from hilum.stats.auc import Chance, Estimate, auc_and_error, effective_size, wilson

CALIBRATION_BINS = 10
_RESAMPLES = 400


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def _numbered(groups: Array) -> Array:
    return np.unique(groups, return_inverse=True)[1]


def mean_and_error(values: Array, groups: Array) -> tuple[float, float]:
    sums = np.bincount(_numbered(groups), values - values.mean())
    return float(values.mean()), float(np.linalg.norm(sums) / len(values) * np.sqrt(len(sums) / max(len(sums) - 1, 1)))


def p_above_zero(values: Array, groups: Array) -> float:
    """Student's one-sided test of the mean."""
    (mean, error), freedom = mean_and_error(values, groups), len(np.unique(groups)) - 1
    return float(scipy.stats.t.sf(mean / max(error, 1e-12), freedom)) if freedom else 1.0


def share(values: Array, groups: Array) -> Interval:
    """The mean of values in 0..1, with Wilson's interval at the number of independent trials that they are worth."""
    mean, error = mean_and_error(values.astype(float), groups)
    independent = effective_size(np.bincount(_numbered(groups)))
    trials = mean * (1 - mean) / error**2 if error > 1e-9 else independent
    # Few groups estimate their own spread badly.
    caution = (scipy.stats.norm.isf(0.025) / scipy.stats.t.isf(0.025, max(independent - 1, 1))) ** 2
    return Interval(mean, *wilson(mean, min(trials, len(values) if values.dtype == bool else np.inf) * caution))


def mean_of(parts: Sequence[Interval]) -> Interval:
    """Of independent estimates, each side of the interval from the same side of theirs."""
    values, lows, highs = np.array(parts).T
    below, above = (float(np.linalg.norm(values - ends)) / len(parts) for ends in (lows, highs))
    return Interval(float(values.mean()), float(values.mean()) - below, float(values.mean()) + above)


def difference(first: Interval, second: Interval) -> Interval:
    """Of independent estimates."""
    return Interval(*(2 * end for end in mean_of([first, Interval(-second.value, -second.high, -second.low)])))


def fixed_auc(scores: Array, positive: Array, groups: Array, weights: Array | None = None) -> Estimate | None:
    """The AUC of scores that were not fitted on these labels."""
    if positive.all() or not positive.any():
        return None
    groups, weights = _numbered(groups), np.ones(len(scores)) if weights is None else weights
    value, error = auc_and_error(scores, positive, weights, groups)
    sizes = [effective_size(np.bincount(groups[side], weights[side])) for side in (positive, ~positive)]
    # With few patients their own spread is unreliable, so the null takes each one's images for a single image.
    unpaired = np.sqrt((sum(sizes) + 1) / (12 * max(sizes[0] * sizes[1], 1e-9)))
    chance = Chance(0.5, max(float(unpaired), error), 1, max(round(sum(sizes)), 2))
    return chance.estimate(value, error, min(sizes))


def decision_metrics(called: Array, positive: Array, groups: Array) -> dict[str, Interval | None]:
    right = called == positive
    sensitivity, specificity = (
        share(right[side], groups[side]) if side.any() else None for side in (positive, ~positive)
    )
    ppv, npv = (share(right[side], groups[side]) if side.any() else None for side in (called, ~called))
    # F1 is a rising function of one plain share: hits among all that are cases or called so.
    either = called | positive
    overlap = share(right[either], groups[either]) if either.any() else None
    return {
        "accuracy": share(right, groups),
        "balanced_accuracy": mean_of([sensitivity, specificity]) if sensitivity and specificity else None,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ppv,
        "npv": npv,
        "f1": overlap and Interval(*(2 * part / (1 + part) for part in overlap)),
    }


def calibration_bins(probabilities: Array) -> Array:
    return np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def calibration_error(probabilities: Array, positive: Array, weights: Array) -> float:
    """The figure of `calibration_metrics` without its interval, which takes nearly all of the time."""
    gaps = np.bincount(calibration_bins(probabilities), weights * (probabilities - positive))
    return float(np.abs(gaps).sum() / weights.sum())


def calibration_metrics(
    probabilities: Array, positive: Array, groups: Array, seed: int, weights: Array | None = None
) -> dict[str, Interval | None]:
    """Brier's score, and the mean gap between claimed and observed risk in ten bins. Only that gap is weighted."""
    groups, weights = _numbered(groups), np.ones(len(groups)) if weights is None else weights
    gaps = np.zeros((groups.max() + 1, CALIBRATION_BINS))
    np.add.at(gaps, (groups, calibration_bins(probabilities)), weights * (probabilities - positive))
    sizes, rng = np.bincount(groups, weights), np.random.default_rng(seed)
    observed = gaps.sum(0) / sizes.sum()
    draws = (rng.exponential(size=len(sizes)) for _ in range(_RESAMPLES))
    # Noise only ever adds to a sum of absolute gaps, so the interval is the most that noise could have moved it.
    reach = float(np.quantile([np.abs(draw @ gaps / (draw @ sizes) - observed).sum() for draw in draws], 0.95))
    error = float(np.abs(observed).sum())
    return {
        "brier": share(np.square(probabilities - positive), groups),
        "calibration_error": Interval(error, max(error - reach, 0), min(error + reach, 1)),
    }
