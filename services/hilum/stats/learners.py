"""Linear learners that fit many label columns, and any choice of folds, from sums made once."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hilum.domain.arrays import Array

_CLIP = 4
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
            -_CLIP, _CLIP
        ) - self._offset
        return scaled

    def gradient(self, coefficients: Array) -> Array:
        """Coefficients of the scaled features as coefficients of the raw ones."""
        raw = np.zeros(len(self._varies), np.float32)
        raw[self._varies] = coefficients / self.spread
        return raw


class Learner(Protocol):
    def transform(self, raw: Array) -> Array: ...

    def solve(self, training_folds: Sequence[int], covariances: Array) -> Array:
        """Coefficients, from each feature's products with each label column, summed over those folds."""
        ...


class Ridge:
    """For a signal spread over many features. `penalty` is per feature."""

    def __init__(self, raw: Array, folds: Array, penalty: float) -> None:
        self.transform = Standardiser(raw)
        features = self.transform(raw)
        self._grams = [(part := features[folds == fold]).T @ part for fold in range(folds.max() + 1)]
        self._penalty = penalty * features.shape[1]

    def solve(self, training_folds: Sequence[int], covariances: Array) -> Array:
        gram = sum(self._grams[fold] for fold in training_folds) + self._penalty * np.eye(
            len(covariances), dtype=np.float32
        )
        coefficients: Array = cho_solve(cho_factor(gram, check_finite=False), covariances, check_finite=False)
        return coefficients


class Stumps:
    """For a signal in a few features: a vote of the thresholds that best divide the classes."""

    def __init__(self, raw: Array) -> None:
        self._cuts = np.quantile(raw.astype(np.float32), _CUTS, axis=0)
        self._scale = Standardiser(self._above(raw))

    def _above(self, raw: Array) -> Array:
        above: Array = (raw[:, None] > self._cuts).reshape(len(raw), -1)
        return above

    def transform(self, raw: Array) -> Array:
        return self._scale(self._above(raw))

    def solve(self, training_folds: Sequence[int], covariances: Array) -> Array:  # noqa: ARG002
        strength = np.abs(covariances)
        coefficients: Array = np.sign(covariances) * np.maximum(strength - 0.75 * strength.max(0), 0)
        return coefficients
