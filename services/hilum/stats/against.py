"""The cases and controls that go against a cause, on which a classifier that reads the cause fails."""

from dataclasses import dataclass

import numpy as np

from hilum.domain.arrays import Array
from hilum.stats.auc import auc_within
from hilum.stats.design import FOLDS, Design


def case_excess(codes: Array, design: Design, rows: Array) -> Array:
    """How far each level's share of cases among `rows` exceeds the overall share, pulled slightly towards 0."""
    weights = design.weights * rows / design.weights.mean()
    overall = weights @ design.positive / weights.sum()
    excess: Array = np.bincount(codes, weights * (design.positive - overall)) / (np.bincount(codes, weights) + 1)
    return excess


def held_out_excess(codes: Array, design: Design) -> Array:
    """For each row, that of its level in the other folds: what a classifier trained on them could have learnt."""
    excess = np.zeros(len(codes))
    for fold in range(FOLDS):
        held_out = design.folds == fold
        excess[held_out] = case_excess(codes, design, ~held_out)[codes[held_out]]
    return excess


@dataclass(frozen=True)
class Against:
    design: Design
    """It weighs only the rows that go against the cause; or a whole class, if too few of that class do."""
    leans_to_cases: Array
    has_cases: bool
    has_controls: bool

    @classmethod
    def of(cls, levels: Array, design: Design, fewest: int) -> "Against | None":
        """None unless `fewest` patients of at least one class go against the cause."""
        leans_to_cases = held_out_excess(np.unique(levels, return_inverse=True)[1], design) > 0
        cases = design.positive & ~leans_to_cases
        controls = ~design.positive & leans_to_cases
        has_cases = design.patients(cases) >= fewest
        has_controls = design.patients(controls) >= fewest
        if not has_cases and not has_controls:
            return None
        compared = (cases if has_cases else design.positive) | (controls if has_controls else ~design.positive)
        return cls(design.weighted(compared), leans_to_cases, has_cases, has_controls)

    def dependence(self, scores: Array, weights: Array) -> float:
        """How well the scores tell the cause's two sides apart within each class. 0.5 if they ignore it."""
        return auc_within(scores, self.leans_to_cases, weights, self.design.positive) or 0.5
