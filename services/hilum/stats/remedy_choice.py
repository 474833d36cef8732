"""Chooses among remedies, and measures the choice on images that had no say in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hilum.domain.arrays import Array
from hilum.stats.against import Against
from hilum.stats.auc import Change, Estimate
from hilum.stats.classifier import Classifier
from hilum.stats.design import FOLDS, Design

LEAST_GAIN = 0.05
_IGNORES_CAUSE = 0.6


@dataclass(frozen=True)
class Effect:
    """Of a remedy on a classifier, out of fold."""

    usual: Estimate
    against: Estimate
    gain: Change
    """Against the cause."""
    usual_change: Change

    @classmethod
    def of(cls, design: Design, against: Against, before: Array, after: Array) -> "Effect":
        return cls(
            design.rough_estimate(after),
            against.design.rough_estimate(after),
            against.design.change(before, after),
            design.change(before, after),
        )

    @property
    def objection(self) -> str | None:
        if self.gain.low <= 0:
            return "it gains no more than chance could"
        if self.gain.value < LEAST_GAIN:
            return "it gains too little"
        if self.gain.value <= -self.usual_change.value:
            return "it costs more than it gains"
        return None


def _choose(design: Design, against: Against, scores: Sequence[Array], choosing: Array) -> int:
    """The first remedy that frees the classifier of the cause, or else the best. Number 0 is to do nothing."""
    usual = [design.weighted(choosing).auc(each)[0] for each in scores]
    hard = [against.design.weighted(choosing).auc(each)[0] for each in scores]
    benefits = np.array(hard) - hard[0] - np.maximum(usual[0] - np.array(usual), 0)
    for number, each in enumerate(scores):
        if benefits[number] > 0 and against.dependence(each, design.weights * choosing) < _IGNORES_CAUSE:
            return number
    return int(benefits.argmax())


def choose_remedy(design: Design, against: Against, classifiers: Sequence[Classifier]) -> tuple[int, Effect]:
    """The number of the best, and its effect. Classifier 0 is trained with no remedy.

    The effect is that of choosing: each fold is scored under the remedy that the other folds chose among themselves.
    """
    scores = [classifier.scores for classifier in classifiers]
    inner = [classifier.inner_scores() for classifier in classifiers]
    after = np.zeros_like(scores[0])
    for fold in range(FOLDS):
        held_out = design.folds == fold
        chosen = _choose(design, against, [each[fold] for each in inner], ~held_out)
        after[held_out] = scores[chosen][held_out]
    best = _choose(design, against, scores, np.ones(len(after), bool))
    return best, Effect.of(design, against, scores[0], after)
