"""Cross-validated probes. Several detectors are weighted inside each fold, never after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hilum.domain.arrays import Array
from hilum.stats.auc import Estimate
from hilum.stats.design import Design
from hilum.stats.learners import Learner, Ridge, Stumps
from hilum.stats.scorer import Scorer

_SWEEPS = 12


@dataclass(frozen=True)
class Detector:
    """A matrix of features, and the learners to try on it."""

    features: Array
    penalties: tuple[float, ...] = (1.0,)
    stumps: bool = False


def _unit_scale(scores: Array) -> Array:
    """0 for a column that does not vary, such as a rare mark's in a fold that has none."""
    spread = scores.std(0)
    varies = spread > 1e-4 * np.abs(scores).max(0) + 1e-20
    return varies / np.where(varies, spread, 1)


def _blend_weights(inner: Array, targets: Array) -> Array:
    """Non-negative least squares for each column, less what chance alone would earn a learner.

    `inner` is column by row by learner.
    """
    gram = inner.transpose(0, 2, 1) @ inner
    fit = np.einsum("crl,rc->cl", inner, targets) - np.sqrt(np.square(targets).sum(0))[:, None]
    weights = np.zeros_like(fit)
    for _ in range(_SWEEPS):
        for learner in range(fit.shape[1]):
            step = (fit[:, learner] - (gram[:, learner] * weights).sum(1)) / np.maximum(gram[:, learner, learner], 1e-9)
            weights[:, learner] = np.maximum(weights[:, learner] + step, 0)
    weights[~weights.any(1)] = 1
    shares: Array = weights / weights.sum(1, keepdims=True)
    return shares


class Probe:
    """Fits every column of `targets` at once. Everything but `scores` speaks of column 0."""

    def __init__(self, detectors: Mapping[str, Detector], targets: Array, folds: Array) -> None:
        self._rows = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        self._learners: list[tuple[str, Learner]] = []
        for name, detector in detectors.items():
            if (detector.features.astype(np.float32).std(0) > 1e-5).any():
                self._learners += [
                    (name, Ridge(detector.features, targets, folds, penalty)) for penalty in detector.penalties
                ]
                self._learners += [(name, Stumps(detector.features, targets, folds))] if detector.stumps else []
        self.scores = np.zeros(targets.shape, np.float32)
        """Out of fold, with a spread of 1."""
        self.detector_scores = {name: np.zeros(len(folds), np.float32) for name, _ in self._learners}
        """What each detector would have scored alone."""
        self._coefficients: list[list[Array]] = [[] for _ in self._rows]
        if self._learners:
            self._fit(targets)

    def _fit(self, targets: Array) -> None:
        folds = range(len(self._rows))
        shape = (targets.shape[1], len(targets), len(self._learners))
        # held_out[k] has fold k's scores from all other folds, and every other fold's from the rest but k.
        held_out = np.zeros((len(folds), *shape), np.float32)
        for index, (_, learner) in enumerate(self._learners):
            parts = [learner.features[rows] for rows in self._rows]
            for one, other in [*zip(folds, folds, strict=True), *(combinations(folds, 2) if shape[2] > 1 else ())]:
                coefficients = learner.solve({one, other})
                for outer, scored in {(one, other), (other, one)}:
                    scores = parts[scored] @ coefficients
                    held_out[outer, :, self._rows[scored], index] = scores * _unit_scale(scores)
                if one == other:
                    self._coefficients[one].append(coefficients[:, 0] * _unit_scale(scores)[0])
        for fold, rows in enumerate(self._rows):
            self._blend(fold, rows, held_out[fold], targets)

    def _blend(self, fold: int, rows: Array, held_out: Array, targets: Array) -> None:
        others = np.setdiff1d(np.arange(len(targets)), rows)
        weights = _blend_weights(held_out[:, others], targets[others])
        blended = np.einsum("crl,cl->rc", held_out[:, rows], weights)
        self.scores[rows] = blended * _unit_scale(blended)
        shares = weights[0] * _unit_scale(blended)[0]
        self._coefficients[fold] = [c * share for c, share in zip(self._coefficients[fold], shares, strict=True)]
        for name, scores in self.detector_scores.items():
            own = held_out[:1][:, :, [index for index, (owner, _) in enumerate(self._learners) if owner == name]]
            scores[rows] = own[0, rows] @ _blend_weights(own[:, others], targets[others, :1])[0]

    def scorer(self) -> Scorer:
        """For other rows."""
        terms = []
        for index, (name, learner) in enumerate(self._learners):
            coefficients = np.stack([of_fold[index] for of_fold in self._coefficients])
            terms.append((name, learner.term(coefficients).used()))
        return Scorer(terms)

    def gradients(self) -> Array:
        """For a probe of one ridge: each fold's coefficients on the raw features."""
        ((_, ridge),) = self._learners
        assert isinstance(ridge, Ridge)  # noqa: S101
        return np.stack([ridge.transform.gradient(coefficients) for (coefficients,) in self._coefficients])


def probe_auc(detectors: Mapping[str, Detector], design: Design) -> Estimate:
    """How well the detectors together tell the classes apart."""
    scores = Probe(detectors, design.targets(), design.folds).scores
    return design.estimate(scores[:, 0], design.chance(scores))
