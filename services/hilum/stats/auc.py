"""Weighted AUC, with errors that respect groups."""

from dataclasses import dataclass

import numpy as np
import scipy

from hilum.domain.arrays import Array

_Z = 1.96
REFIT_INFLATION = 1.35
"""How much the formula usually understates the error of out-of-fold scores, which share their training data."""


def _placements(scores: Array, weights: Array, positive: Array) -> Array:
    """For each item, the weighted share of the other class that it is correctly ordered against."""
    _, rank = np.unique(scores, return_inverse=True)
    cases, controls = np.bincount(rank, weights * positive), np.bincount(rank, weights * ~positive)
    controls_below = (controls.cumsum() - controls / 2) / controls.sum()
    cases_above = 1 - (cases.cumsum() - cases / 2) / cases.sum()
    return np.where(positive, controls_below[rank], cases_above[rank])


def auc_and_influences(scores: Array, positive: Array, weights: Array, groups: Array) -> tuple[float, Array]:
    """DeLong's estimate, and how far each group pulls it. Both classes must have some weight."""
    case_weight, control_weight = weights[positive].sum(), weights[~positive].sum()
    placements = _placements(scores, weights, positive)
    value = float(placements[positive] @ weights[positive] / case_weight)
    return value, np.bincount(groups, (placements - value) * weights / np.where(positive, case_weight, control_weight))


def auc_and_error(scores: Array, positive: Array, weights: Array, groups: Array) -> tuple[float, float]:
    """DeLong's estimate, with each group's influences summed before they are squared."""
    if not weights[positive].any() or not weights[~positive].any():
        return 0.5, 0.5
    value, influence = auc_and_influences(scores, positive, weights, groups)
    count = np.count_nonzero(np.bincount(groups))
    return value, float(np.sqrt(influence @ influence * count / max(count - 1, 1)))


def auc_within(scores: Array, positive: Array, weights: Array, strata: Array) -> float | None:
    """Compares cases only with controls of their own stratum. None when no stratum has both."""
    total = pairs = 0.0
    for stratum in np.unique(strata):
        here = strata == stratum
        cases, controls = weights[here & positive].sum(), weights[here & ~positive].sum()
        if cases and controls:
            share = cases * controls / (cases + controls)
            total += share * auc_and_error(scores[here], positive[here], weights[here], np.arange(here.sum()))[0]
            pairs += share
    return float(total / pairs) if pairs else None


def effective_size(weights: Array) -> float:
    """Kish's: how many equally weighted items would be as informative."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def wilson(value: float, trials: float) -> tuple[float, float]:
    """The 95% interval of a share."""
    pull = _Z**2 / max(trials, 1e-9)
    centre = (value + pull / 2) / (1 + pull)
    half = np.sqrt(pull * max(value * (1 - value), 0) + pull**2 / 4) / (1 + pull)
    return float(max(centre - half, 0)), float(min(centre + half, 1))


@dataclass(frozen=True)
class Estimate:
    """An AUC, its 95% interval, and how often chance would do as well."""

    auc: float
    low: float
    high: float
    error: float
    p_value: float


@dataclass(frozen=True)
class Change:
    """How much higher an AUC is with other scores for the same images."""

    value: float
    error: float

    @property
    def low(self) -> float:
        return self.value - _Z * self.error

    @property
    def high(self) -> float:
        return self.value + _Z * self.error


@dataclass(frozen=True)
class Chance:
    """How a probe's AUC behaves when it is refitted on permuted labels."""

    centre: float
    spread: float
    inflation: float
    """How much the formula understates that spread. Out-of-fold scores share training data, which it cannot see."""
    refits: int

    @classmethod
    def of(cls, values: Array, errors: Array) -> "Chance":
        formula = max(float(errors.mean()), 1e-9)
        spread = max(float(values.std(ddof=1)), formula)
        return cls(max(0.5, float(values.mean())), spread, spread / formula, len(values))

    def estimate(self, value: float, error: float, smaller_class: float) -> Estimate:
        error *= self.inflation
        p_value = float(scipy.stats.t.sf((value - self.centre) / self.spread, self.refits - 1))
        # Wilson's interval, which stays honest when the AUC is near 1 and the error near 0.
        trials = min(value * (1 - value) / error**2 if error > 1e-9 else np.inf, 3 * smaller_class)
        return Estimate(value, *wilson(value, trials), error, p_value)
