"""Doubts yes-or-no labels, without taking an image that goes against a shortcut for a mislabelled one.

`surroundings` has a row for each image, and columns that say which class its surroundings point to.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.special import expit, logit

from hilum.domain.arrays import Array
from hilum.stats.learners import Standardiser
from hilum.stats.scorer import Scorer

SUSPECT_ODDS = 20
"""How much likelier than its own class the other must be, for a label to be suspect."""

_PENALTY = 1.2
_ROUNDS = 20
_WRONG_SHARES = (0.005, 0.25)
_SPREAD_OF_DEVIATION = np.sqrt(np.pi / 2)
_LEAST_SPREAD = 1e-3


def _log_odds_from(surroundings: Array, positive: Array) -> Array:
    """The log-odds of being labelled a case, from the surroundings alone."""
    from sklearn.linear_model import LogisticRegression

    log_odds: Array = LogisticRegression().fit(surroundings, positive).decision_function(surroundings)
    return log_odds


def against_weights(surroundings: Array, positive: Array) -> Array:
    """Overlap weights: under them the classes are of one size, and have like surroundings."""
    return np.abs(positive - expit(_log_odds_from(surroundings, positive)))


class WeightedProbe:
    """A ridge regression for each fold that is left out. Each class, and each kind of feature, has the same say."""

    def __init__(self, features: Mapping[str, Array], positive: Array, weights: Array, folds: Array) -> None:
        self._scales = {kind: Standardiser(values) for kind, values in features.items()}
        balanced = weights / np.where(positive, weights[positive].sum(), weights[~positive].sum())
        roots = np.sqrt(balanced / balanced.mean()).astype(np.float32)
        rows = self._scaled(features) * roots[:, None]
        targets = (positive - 0.5).astype(np.float32) * roots
        gram = rows.T @ rows + _PENALTY * np.eye(rows.shape[1], dtype=np.float32)
        coefficients = []
        for fold in range(folds.max() + 1):
            left_out = folds == fold
            own = rows[left_out]
            covariances = rows[~left_out].T @ targets[~left_out]
            coefficients.append(solve(gram - own.T @ own, covariances, assume_a="pos", check_finite=False))
        self._coefficients = np.stack(coefficients)

    def _scaled(self, features: Mapping[str, Array]) -> Array:
        parts = [scale(features[kind]) for kind, scale in self._scales.items()]
        evened = [part / max(len(parts) * part.shape[1], 1) ** 0.5 for part in parts]
        return np.hstack([*evened, np.ones((len(parts[0]), 1), np.float32)])

    def scorer(self) -> Scorer:
        """Cases score higher."""
        terms, start = [], 0
        for kind, scale in self._scales.items():
            width = len(scale.spread)
            evened = self._coefficients[:, start : start + width] / max(len(self._scales) * width, 1) ** 0.5
            terms.append((kind, scale.term(evened)))
            start += width
        kind, last = terms.pop()
        return Scorer([*terms, (kind, last._replace(constants=last.constants + self._coefficients[:, -1]))])


@dataclass(frozen=True)
class _ClassScores:
    """What the images of one class score, as straight lines over their surroundings."""

    centre: Array
    spread: Array
    usual_spread: float

    @classmethod
    def fit(cls, scores: Array, covariates: Array, weights: Array) -> "_ClassScores":
        roots = np.sqrt(weights)

        def line(values: Array) -> Array:
            slopes: Array = np.linalg.lstsq(covariates * roots[:, None], values * roots)[0]
            return slopes

        centre = line(scores)
        deviations = _SPREAD_OF_DEVIATION * np.abs(scores - covariates @ centre)
        usual_spread = max(float(np.average(deviations, weights=weights)), _LEAST_SPREAD)
        return cls(centre, line(deviations), usual_spread)

    def spreads(self, covariates: Array) -> Array:
        return np.maximum(covariates @ self.spread, self.usual_spread / 2)

    def log_density(self, scores: Array, covariates: Array) -> Array:
        spreads = self.spreads(covariates)
        return -np.square((scores - covariates @ self.centre) / spreads) / 2 - np.log(spreads)


def _covariates(surroundings: Array) -> Array:
    return np.column_stack([np.ones(len(surroundings)), surroundings])


class Doubt:
    """Compares an image's out-of-fold score with those of images that have its label and like surroundings."""

    def __init__(self, scores: Array, positive: Array, surroundings: Array) -> None:
        """Wrong labels would blur the classes, so each round counts an image by the chance that its label is right.

        The first round trusts every label. So what the surroundings can explain is put down to them.
        """
        covariates = _covariates(surroundings)
        prior = _log_odds_from(surroundings, positive)
        trust = np.ones(len(scores))
        for _ in range(_ROUNDS):
            controls = _ClassScores.fit(scores, covariates, trust * ~positive)
            cases = _ClassScores.fit(scores, covariates, trust * positive)
            for_case = prior + cases.log_density(scores, covariates) - controls.log_density(scores, covariates)
            wrong_share = np.clip(1 - trust.mean(), *_WRONG_SHARES)
            trust = expit(np.where(positive, for_case, -for_case) - logit(wrong_share)) + 1e-9
        self._controls = controls
        self._cases = cases
        self._gap = max(float((covariates @ (cases.centre - controls.centre)).mean()), 0)
        self._variance = (cases.usual_spread**2 + controls.usual_spread**2) / 2
        self._cases_per_control = positive.sum() / (~positive).sum()

    def log_odds(self, scores: Array, positive: Array, surroundings: Array, *, strict: bool = True) -> Array:
        """For the other class, against the given one.

        Images that go against a shortcut also vary more. With `strict` they must stray further for the same odds.
        """
        covariates = _covariates(surroundings)
        below_cases = covariates @ self._cases.centre - scores
        above_controls = scores - covariates @ self._controls.centre
        strays = np.where(positive, below_cases, above_controls)
        if strict:
            widths = [each.spreads(covariates) / each.usual_spread for each in (self._cases, self._controls)]
            strays /= np.where(positive, *widths)
        # Few of a large class can belong to a rare one. The reverse is not held against a rare class.
        others_per_own = np.where(positive, 1 / self._cases_per_control, self._cases_per_control)
        return self._gap * (strays - self._gap / 2) / self._variance + np.log(np.minimum(others_per_own, 1))

    def is_suspect(self, scores: Array, positive: Array, surroundings: Array) -> Array:
        """Its lungs must also look like the other class, and not merely be mild for such surroundings."""
        looks_other: Array = (scores > 0) != positive
        return looks_other & (self.log_odds(scores, positive, surroundings) > np.log(SUSPECT_ODDS))
