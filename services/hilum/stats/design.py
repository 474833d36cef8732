"""One yes-or-no question put to a sample: labels, weights, groups and folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hilum.domain.arrays import Array
from hilum.stats.auc import (
    REFIT_INFLATION,
    Chance,
    Change,
    Estimate,
    auc_and_error,
    auc_and_influences,
    auc_within,
    effective_size,
)
from hilum.stats.grouping import partition

FOLDS = 5
PERMUTATIONS = 100


@dataclass(frozen=True)
class Design:
    positive: Array
    weights: Array
    groups: Array
    """Numbered from 0. A patient and all copies of their images are one group."""
    folds: Array
    seed: int
    per_patient: bool = False
    """Scores are averaged within a group and class before they are compared."""

    @classmethod
    def build(
        cls, positive: Array, weights: Array, groups: Array, ranks: Array, seed: int, *, per_patient: bool
    ) -> "Design":
        groups = np.unique(groups, return_inverse=True)[1]
        if per_patient:
            units = 2 * groups + positive
            weights = weights / np.bincount(units)[units]
        folds = partition(groups, np.column_stack([positive, ~positive]), ranks, [1 / FOLDS] * FOLDS)
        return cls(positive, weights, groups, folds, seed, per_patient)

    def weighted(self, factors: Array) -> "Design":
        return replace(self, weights=self.weights * factors)

    def subset(self, chosen: Array) -> "Design":
        """Of some of the rows, each still in its fold."""
        groups = np.unique(self.groups[chosen], return_inverse=True)[1]
        return replace(
            self, positive=self.positive[chosen], weights=self.weights[chosen], groups=groups, folds=self.folds[chosen]
        )

    def patients(self, among: Array) -> float:
        """The effective number of groups among some of the rows."""
        return effective_size(np.bincount(self.groups, self.weights * among))

    @cached_property
    def smaller_class(self) -> float:
        """The effective number of groups in the class that has fewer."""
        return min(self.patients(self.positive), self.patients(~self.positive))

    @cached_property
    def _donors(self) -> Array:
        """For each column, whose label each row takes: its own, then under each permutation.

        Groups swap labels within a fold, so that folds stay balanced and a patient's images stay alike.
        """
        rng = np.random.default_rng(self.seed)
        order = np.argsort(self.groups, kind="stable")
        sizes = np.bincount(self.groups)
        starts = sizes.cumsum() - sizes
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - starts[self.groups[order]]
        fold_of_group = self.folds[order[starts]]
        by_fold = np.argsort(fold_of_group, kind="stable")
        columns = [np.arange(len(order))]
        for _ in range(PERMUTATIONS):
            partner = np.empty_like(by_fold)
            partner[by_fold] = np.lexsort((rng.random(len(sizes)), fold_of_group))
            theirs = partner[self.groups]
            columns.append(order[starts[theirs] + place % sizes[theirs]])
        return np.column_stack(columns)

    def _weights_of(self, donors: Array) -> Array:
        """Weights travel with their labels; a patient's slices still share one patient's weight."""
        sizes = np.bincount(self.groups)[self.groups] if self.per_patient else np.ones(len(self.groups))
        weights: Array = ((self.weights * sizes)[donors].T / sizes).T
        return weights

    def targets(self, *, permuted: bool = True) -> Array:
        """What learners fit: weighted labels that sum to zero in every fold. Column 0 has the true ones."""
        donors = self._donors if permuted else np.arange(len(self.positive))[:, None]
        return centre_within(self.positive[donors], self._weights_of(donors), self.folds)

    def _compared(self, scores: Array, positive: Array) -> Array:
        if not self.per_patient:
            return scores
        units = 2 * self.groups + positive
        means: Array = np.bincount(units, scores)[units] / np.bincount(units)[units]
        return means

    def auc(self, scores: Array, column: int = 0) -> tuple[float, float]:
        """The AUC and its uncalibrated error."""
        donors = self._donors[:, column] if column else np.arange(len(scores))
        positive = self.positive[donors]
        return auc_and_error(self._compared(scores, positive), positive, self._weights_of(donors), self.groups)

    def auc_within(self, scores: Array, strata: Array) -> float | None:
        return auc_within(self._compared(scores, self.positive), self.positive, self.weights, strata)

    def chance(self, scores: Array) -> Chance:
        """`scores` has an out-of-fold column for each column of `targets()`."""
        return Chance.of(*np.array([self.auc(scores[:, column], column) for column in range(1, scores.shape[1])]).T)

    def estimate(self, scores: Array, chance: Chance) -> Estimate:
        return chance.estimate(*self.auc(scores), self.smaller_class)

    def rough_estimate(self, scores: Array) -> Estimate:
        """Of out-of-fold scores that were not refitted on permuted labels. The error is widened as such refits do."""
        value, error = self.auc(scores)
        spread = max(error * REFIT_INFLATION, 1e-9)
        return Chance(0.5, spread, REFIT_INFLATION, PERMUTATIONS).estimate(value, error, self.smaller_class)

    def change(self, before: Array, after: Array) -> Change:
        """From one set of out-of-fold scores to another. Both classes must have some weight."""
        (old, old_pulls), (new, new_pulls) = (
            auc_and_influences(self._compared(scores, self.positive), self.positive, self.weights, self.groups)
            for scores in (before, after)
        )
        return Change(new - old, REFIT_INFLATION * float(np.linalg.norm(new_pulls - old_pulls)))


def centre_within(values: Array, weights: Array, strata: Array) -> Array:
    """Weighted deviations of each column from its weighted mean in the row's stratum."""
    centred = np.zeros(values.shape, np.float32)
    for stratum in np.unique(strata):
        here = strata == stratum
        mean = (values[here] * weights[here]).sum(0) / np.maximum(weights[here].sum(0), 1e-12)
        centred[here] = weights[here] * (values[here] - mean)
    return centred
