"""How far a model's score follows something other than the lungs, as a share of the gap between the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from hilum.domain.arrays import Array
from hilum.stats.performance import Interval, mean_and_error

_SUREST = 1e-4
"""Beyond this, and its complement, a probability says nothing more."""


@dataclass(frozen=True)
class Mean:
    value: float
    error: float
    freedom: int


@dataclass(frozen=True)
class Reliance:
    """With its 95% interval, and how often chance would give as much, of either sign, to a model that has none."""

    value: float
    low: float
    high: float
    p_value: float

    @property
    def interval(self) -> Interval:
        return Interval(self.value, self.low, self.high)


def log_odds(probabilities: Array) -> Array:
    """On this scale a network adds up its evidence, and a clue counts even where the call is already sure."""
    return np.asarray(scipy.special.logit(probabilities.clip(_SUREST, 1 - _SUREST)))


def _shared_mean(values: Array, patients: Sequence[Array]) -> Mean:
    """Of values that each involve several patients. The error is Cameron, Gelbach and Miller's."""
    parts = [mean_and_error(values, groups)[1] ** 2 for groups in patients]
    variance = max(sum(parts) - (len(parts) - 1) * values.var() / len(values), *parts)
    return Mean(float(values.mean()), float(np.sqrt(variance)), min(len(np.unique(groups)) for groups in patients) - 1)


def _contrast(scores: Array, groups: Array, sides: Sequence[tuple[Array, Array]]) -> Mean:
    """The difference between the mean scores of two sides, pooled over several such pairs by their precision."""
    precisions = np.array([1 / (1 / one.sum() + 1 / other.sum()) for one, other in sides])
    value, influence = 0.0, np.zeros(len(scores))
    for (one, other), weight in zip(sides, precisions / precisions.sum(), strict=True):
        for side, sign in ((one, weight), (other, -weight)):
            patients = len(np.unique(groups[side]))
            value += sign * scores[side].mean()
            caution = np.sqrt(patients / max(patients - 1, 1))
            influence[side] += sign * caution * (scores[side] - scores[side].mean()) / side.sum()
    error = np.linalg.norm(np.bincount(np.unique(groups, return_inverse=True)[1], influence))
    smaller = sum(min(len(np.unique(groups[side])) for side in pair) - 1 for pair in sides)
    return Mean(float(value), float(error), smaller)


def class_gap(scores: Array, positive: Array, groups: Array) -> Mean:
    return _contrast(scores, groups, [(positive, ~positive)])


def _reliance(effect: Mean, gap: float, error: float) -> Reliance:
    freedom = max(effect.freedom, 1)
    value, reach = effect.value / gap, float(scipy.stats.t.isf(0.025, freedom)) * error / gap
    p_value = 2 * float(scipy.stats.t.sf(abs(effect.value) / max(effect.error, 1e-9), freedom))
    return Reliance(value, value - reach, value + reach, p_value)


def _share_of(effect: Mean, gap: Mean) -> Reliance:
    return _reliance(effect, gap.value, float(np.hypot(effect.error, gap.error * effect.value / gap.value)))


def share_that_follows(moved: Array, apart: Array, patients: Sequence[Array]) -> Reliance | None:
    """For each swap: how far the host's score `moved`, and how far `apart` its donors' scores are.

    None unless the first donors score higher than the second.
    """
    if apart.mean() <= 0:
        return None
    unexplained = moved - apart * moved.mean() / apart.mean()
    return _reliance(_shared_mean(moved, patients), float(apart.mean()), _shared_mean(unexplained, patients).error)


def share_moved(moved: Array, patients: Sequence[Array], gap: Mean) -> Reliance:
    return _share_of(_shared_mean(moved, patients), gap)


def share_within_classes(
    scores: Array, positive: Array, leans_to_cases: Array, groups: Array, gap: Mean, fewest: int
) -> Reliance | None:
    """How much higher images score on the cases' side of a cause than others of their own class.

    None unless some class has `fewest` patients on each side.
    """
    sides = [(of_class & leans_to_cases, of_class & ~leans_to_cases) for of_class in (positive, ~positive)]
    sides = [pair for pair in sides if min(len(np.unique(groups[side])) for side in pair) >= fewest]
    return _share_of(_contrast(scores, groups, sides), gap) if sides else None
