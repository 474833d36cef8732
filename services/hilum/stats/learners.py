"""Linear learners that fit many label columns at once, on any choice of folds."""

from collections.abc import Set
from functools import reduce
from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hilum.domain.arrays import Array
from hilum.stats.scorer import CLIP, Term

_CUTS = (0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9)


class Standardiser:
    """Sees no labels, so it may see every fold."""

    def __init__(self, raw: Array) -> None:
        raw = raw.astype(np.float32)
        spread = raw.std(0)
        self._varies = spread > 1e-5
        self._mean, self.spread = raw.mean(0)[self._varies], spread[self._varies]
        self._offset = 0.0
        self._offset = self(raw).mean(0)

    def __call__(self, raw: Array) -> Array:
        scaled: Array = ((raw[:, self._varies].astype(np.float32) - self._mean) / self.spread).clip(
            -CLIP, CLIP
        ) - self._offset
        return scaled

    def term(self, coefficients: Array) -> Term:
        """For coefficients of the scaled features, with a row for each fold."""
        constants = -(coefficients * self._offset).sum(1)
        return Term(np.flatnonzero(self._varies), self._mean, self.spread, coefficients, constants)

    def gradient(self, coefficients: Array) -> Array:
        """Coefficients of the scaled features as coefficients of the raw ones."""
        raw = np.zeros(len(self._varies), np.float32)
        raw[self._varies] = coefficients / self.spread
        return raw


class Learner(Protocol):
    features: Array
    """The transformed rows that it was built on."""

    def term(self, coefficients: Array) -> Term:
        """What scores other rows. `coefficients` has a row for each fold."""
        ...

    def solve(self, left_out: Set[int]) -> Array:
        """Coefficients for each column of targets, from all folds but those."""
        ...


def _sums_by_fold(left: Array, right: Array, folds: Array) -> list[Array]:
    sums = []
    for fold in range(folds.max() + 1):
        part = left[folds == fold]
        # NumPy halves the work if it sees that a matrix is multiplied by itself.
        sums.append(part.T @ (part if right is left else right[folds == fold]))
    return sums


def _total_without(sums: list[Array], left_out: Set[int]) -> Array:
    return reduce(np.add, (part for fold, part in enumerate(sums) if fold not in left_out))


class Ridge:
    """For a signal spread over many features. `penalty` is per feature."""

    def __init__(self, raw: Array, targets: Array, folds: Array, penalty: float) -> None:
        self.transform = Standardiser(raw)
        self.features = features = self.transform(raw)
        self._targets, self._folds, self._penalty = targets, folds, penalty * features.shape[1]
        self._by_rows = 0.8 * len(features) < features.shape[1]  # the same answer from the smaller system
        self._grams = [features @ features.T] if self._by_rows else _sums_by_fold(features, features, folds)
        self._covariances = [] if self._by_rows else _sums_by_fold(features, targets, folds)

    def term(self, coefficients: Array) -> Term:
        return self.transform.term(coefficients)

    def _divide(self, gram: Array, values: Array) -> Array:
        penalised = gram + np.diag(np.full(len(gram), self._penalty, np.float32))
        return cho_solve(cho_factor(penalised.T, overwrite_a=True, check_finite=False), values, check_finite=False)

    def solve(self, left_out: Set[int]) -> Array:
        if not self._by_rows:
            return self._divide(_total_without(self._grams, left_out), _total_without(self._covariances, left_out))
        training = ~np.isin(self._folds, list(left_out))
        return self.features[training].T @ self._divide(self._grams[0][training][:, training], self._targets[training])


class Stumps:
    """For a signal in a few features: a vote of the thresholds that best divide the classes."""

    def __init__(self, raw: Array, targets: Array, folds: Array) -> None:
        raw = raw.astype(np.float32)  # NumPy is slow on half precision
        self._cuts = np.sort(raw, axis=0)[(np.array(_CUTS) * (len(raw) - 1)).astype(int)]
        is_above = raw[:, None] > self._cuts
        shares = is_above.mean(0)
        # Tied values give the same cut twice.
        self._distinct = (np.diff(shares, axis=0, prepend=1) < 0) & (shares > 0)
        self._shares = shares[self._distinct].astype(np.float32)
        self._spreads = np.sqrt(np.maximum(self._shares * (1 - self._shares), 1 / CLIP**2))
        self.features = is_above.reshape(len(raw), -1).compress(self._distinct.ravel(), 1) - self._shares
        self.features /= self._spreads
        self._covariances = _sums_by_fold(self.features, targets, folds)

    def term(self, coefficients: Array) -> Term:
        votes = coefficients / self._spreads
        columns = np.nonzero(self._distinct)[1]
        return Term(columns, self._cuts[self._distinct].astype(np.float32), np.empty(0), votes, -votes @ self._shares)

    def solve(self, left_out: Set[int]) -> Array:
        covariances = _total_without(self._covariances, left_out)
        floor = 0.75 * np.abs(covariances).max(0, initial=0)
        return covariances - covariances.clip(-floor, floor)
