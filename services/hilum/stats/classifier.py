"""A stand-in for the classifier that a user would train: ridge regression with a weight for each image.

It is penalised so lightly that it fits its training set, as a network does. Such a classifier heeds weights less than
a probe does, so a remedy that passes here does not rest on heavy regularisation.
"""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.linalg import solve

from hilum.domain.arrays import Array
from hilum.stats.design import FOLDS, Design
from hilum.stats.learners import Standardiser

_PENALTY = 0.3
_TRACE_SCALE = 0.3


def classifier_inputs(features: Array, trace: Array | None = None) -> Array:
    """`trace` is what the detectors read of a cause. A network learns to see a small stamp; frozen features do not."""
    scaled = Standardiser(features)(features)
    columns = [scaled / max(scaled.shape[1], 1) ** 0.5, np.ones((len(scaled), 1))]
    if trace is not None:
        columns.append(_TRACE_SCALE * trace[:, None])
    inputs = np.hstack(columns).astype(np.float32)
    # With fewer rows than columns, these have the same products with each other, and so give the same scores.
    return np.linalg.qr(inputs.T).R.T if len(inputs) < inputs.shape[1] else inputs


class Classifier:
    """Fitted with the design's weights, and with both classes counting alike."""

    def __init__(self, inputs: Array, design: Design) -> None:
        positive, weights = design.positive, design.weights
        balanced = weights / np.where(positive, weights[positive].sum(), weights[~positive].sum())
        roots = np.sqrt(balanced / balanced[balanced > 0].mean()).astype(np.float32)
        weighted = inputs * roots[:, None]
        targets = (positive - 0.5).astype(np.float32) * roots
        self._inputs = inputs
        self._rows = [np.flatnonzero(design.folds == fold) for fold in range(FOLDS)]
        parts = [weighted[rows] for rows in self._rows]
        self._grams = [part.T @ part for part in parts]
        self._covariances = [part.T @ targets[rows] for part, rows in zip(parts, self._rows, strict=True)]

    def _coefficients(self, *left_out: int) -> Array:
        training = [fold for fold in range(FOLDS) if fold not in left_out]
        gram = _PENALTY * np.eye(self._inputs.shape[1], dtype=np.float32)
        for fold in training:
            gram += self._grams[fold]
        covariances = sum(self._covariances[fold] for fold in training)
        return solve(gram, covariances, assume_a="pos", check_finite=False)

    @cached_property
    def scores(self) -> Array:
        """Out of fold."""
        scores = np.zeros(len(self._inputs), np.float32)
        for fold, rows in enumerate(self._rows):
            scores[rows] = self._inputs[rows] @ self._coefficients(fold)
        return scores

    def inner_scores(self) -> Array:
        """For each fold, the other folds' out-of-fold scores from fits that never saw it. Its own are 0."""
        scores = np.zeros((FOLDS, len(self._inputs)), np.float32)
        for one, other in combinations(range(FOLDS), 2):
            coefficients = self._coefficients(one, other)
            for outer, inner in ((one, other), (other, one)):
                scores[outer, self._rows[inner]] = self._inputs[self._rows[inner]] @ coefficients
        return scores
