"""Whether a model does worse in a group of images than in the rest. Every test counts patients."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from hilum.domain.arrays import Array
from hilum.stats.performance import calibration_error, calibration_metrics, fixed_auc

Measure = Literal["sensitivity", "specificity", "auc", "calibration_error"]


@dataclass(frozen=True)
class Calls:
    """For each image: a model's score, whether it calls it a case, whether it is one, and its patient."""

    scores: Array
    called: Array
    positive: Array
    groups: Array

    def where(self, chosen: Array) -> "Calls":
        return Calls(self.scores[chosen], self.called[chosen], self.positive[chosen], self.groups[chosen])

    def of_class(self, *, cases: bool) -> "Calls":
        return self.where(self.positive == cases)

    def patients(self, *, cases: bool) -> int:
        return len(np.unique(self.groups[self.positive == cases]))

    def per_patient(self, values: Array) -> Array:
        patient = np.unique(self.groups, return_inverse=True)[1]
        means: Array = np.bincount(patient, values) / np.bincount(patient)
        return means


@dataclass(frozen=True)
class Gap:
    measure: Measure
    value: float
    elsewhere: float
    p_value: float
    """Of the group's doing worse."""

    @property
    def size(self) -> float:
        """Above 0 where the group does worse."""
        lag = self.elsewhere - self.value
        return -lag if self.measure == "calibration_error" else lag


def _hits_and_misses(calls: Calls) -> list[int]:
    right = calls.per_patient(calls.called == calls.positive)
    hits = round(right.sum())
    return [hits, len(right) - hits]


def decision_gap(group: Calls, rest: Calls, *, cases: bool) -> Gap:
    """In sensitivity, or else in specificity.

    Fisher's test sees only the calls. The scores' ranks show a shifted threshold with far fewer patients, so either
    test counts, at half the level.
    """
    group, rest = group.of_class(cases=cases), rest.of_class(cases=cases)
    by_calls = scipy.stats.fisher_exact([_hits_and_misses(group), _hits_and_misses(rest)], "less").pvalue
    by_ranks = scipy.stats.mannwhitneyu(
        group.per_patient(group.scores), rest.per_patient(rest.scores), alternative="less" if cases else "greater"
    ).pvalue
    value, elsewhere = (float((each.called == cases).mean()) for each in (group, rest))
    p_value = min(2 * float(np.fmin(by_calls, by_ranks)), 1)
    return Gap("sensitivity" if cases else "specificity", value, elsewhere, p_value)


def auc_gap(group: Calls, rest: Calls) -> Gap | None:
    own, others = (fixed_auc(each.scores, each.positive, each.groups) for each in (group, rest))
    if own is None or others is None:
        return None
    error = max(math.hypot(own.error, others.error), 1e-9)
    return Gap("auc", own.auc, others.auc, float(scipy.stats.norm.sf((others.auc - own.auc) / error)))


def calibration_gap(group: Calls, rest: Calls, seed: int) -> Gap:
    """Both sides are weighted to the same share of cases.

    Otherwise a model that rightly ignores the scanner would be blamed wherever one scanner took most of the cases.
    """
    prevalence = (group.positive.sum() + rest.positive.sum()) / (len(group.positive) + len(rest.positive))
    weights, weights_elsewhere = (
        np.where(each.positive, prevalence / each.positive.mean(), (1 - prevalence) / (~each.positive).mean())
        for each in (group, rest)
    )
    error = calibration_error(group.scores, group.positive, weights)
    elsewhere = calibration_error(rest.scores, rest.positive, weights_elsewhere)
    if error <= elsewhere:
        return Gap("calibration_error", error, elsewhere, 1)
    interval = calibration_metrics(group.scores, group.positive, group.groups, seed, weights)["calibration_error"]
    if interval is None or interval.low <= elsewhere:  # a small group's error is mostly noise
        return Gap("calibration_error", error, elsewhere, 1)
    # At one share of cases, the errors can differ only if the scores of a class do.
    p_values = []
    for cases in (True, False):
        one, other = group.of_class(cases=cases), rest.of_class(cases=cases)
        p_values.append(scipy.stats.ks_2samp(one.per_patient(one.scores), other.per_patient(other.scores)).pvalue)
    return Gap("calibration_error", error, elsewhere, min(2 * float(min(p_values)), 1))


def gaps_of(calls: Calls, members: Array, fewest: int, *, are_probabilities: bool, seed: int) -> list[Gap]:
    """Of each measure for which the group, and the rest, have `fewest` patients in the classes that it needs."""
    group, rest = calls.where(members), calls.where(~members)
    classes = [cases for cases in (True, False) if min(each.patients(cases=cases) for each in (group, rest)) >= fewest]
    gaps: list[Gap | None] = [decision_gap(group, rest, cases=cases) for cases in classes]
    if len(classes) == 2:
        gaps.append(auc_gap(group, rest))
        if are_probabilities:
            gaps.append(calibration_gap(group, rest, seed))
    return [gap for gap in gaps if gap]
