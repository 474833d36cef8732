"""Which attributes predict the label, and which of those show in the pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Attribute
from hilum.stats.auc import auc_within, effective_size
from hilum.stats.balance import overlap_weights
from hilum.stats.design import Design, centre_within
from hilum.stats.probe import Detector, Probe

Role = Literal["inseparable", "likely cause", "accepted", "follows the label", "unrelated", "restates the label"]
_ORDER: tuple[Role, ...] = (
    "inseparable",
    "likely cause",
    "accepted",
    "follows the label",
    "unrelated",
    "restates the label",
)
_SOURCES = ("origin", "table", "header", "file")

_COINCIDES = 0.9
_MIN_LABEL_AUC = 0.55
_MIN_PIXEL_AUC = 0.6
_MIN_PIXEL_Z = 3
_MIN_GROUPS_IN_CELL = 5
_REFIT_INFLATION = 1.35


@dataclass(frozen=True)
class Cause:
    attribute: Attribute
    role: Role
    label_auc: float
    pixel_auc: float | None
    auc_within: float | None
    """What the outside probe scores when cases are compared only with controls of the same level."""

    @property
    def strength(self) -> float:
        return max(self.label_auc - 0.5, 0) * max((self.pixel_auc or 0.5) - 0.5, 0)


def _case_rates(codes: Array, design: Design, rows: Array) -> Array:
    """Each level's share of cases among `rows`, pulled slightly towards the overall share."""
    weights = design.weights * rows / design.weights.mean()
    overall = weights @ design.positive / weights.sum()
    excess: Array = np.bincount(codes, weights * (design.positive - overall)) / (np.bincount(codes, weights) + 1)
    return excess


def _label_auc(codes: Array, design: Design) -> float:
    scores = np.zeros(len(codes))
    for fold in np.unique(design.folds):
        held_out = design.folds == fold
        scores[held_out] = _case_rates(codes, design, ~held_out)[codes[held_out]]
    return auc_within(scores, design.positive, design.weights, design.folds) or 0.5


def _label_p_value(codes: Array, targets: Array) -> float:
    """A chi-squared statistic, read against a curve fitted to its values under permutation."""
    sums = np.zeros((codes.max() + 1, targets.shape[1]))
    np.add.at(sums, codes, targets)
    observed, *permuted = (np.square(sums) / np.bincount(codes)[:, None]).sum(0)
    mean = float(np.mean(permuted))
    if mean < 1e-12:
        return 1.0
    freedom = min(2 * mean**2 / max(float(np.var(permuted)), 1e-24), codes.max())
    return float(scipy.stats.f.sf(observed / mean, freedom, freedom * len(permuted)))


def _pixel_evidence(scores: Array, contrast: Array, design: Design) -> tuple[float | None, bool]:
    """The within-class AUC, where a class has enough on both sides, and whether it is beyond chance."""
    information, measurable = 0.0, np.zeros(len(scores), bool)
    for side in (design.positive, ~design.positive):
        sizes = [
            effective_size(np.bincount(design.groups, design.weights * (side & level)))
            for level in (contrast, ~contrast)
        ]
        if min(sizes) >= _MIN_GROUPS_IN_CELL:
            information += 12 / (1 / sizes[0] + 1 / sizes[1])
            measurable |= side
    value = auc_within(scores, contrast, design.weights * measurable, design.positive)
    beyond = (
        value is not None
        and value >= _MIN_PIXEL_AUC
        and (value - 0.5) * information**0.5 > _MIN_PIXEL_Z * _REFIT_INFLATION
    )
    return value, beyond


def rank_causes(
    levels: Mapping[Attribute, Array],
    design: Design,
    detectors: Mapping[str, Detector],
    outside_scores: Array,
    *,
    significance: float,
    accepted: Sequence[str],
) -> list[Cause]:
    """The likeliest cause first."""
    coded = {attribute: np.unique(values, return_inverse=True)[1] for attribute, values in levels.items()}
    coded = {attribute: codes for attribute, codes in coded.items() if codes.any()}
    if not coded:
        return []
    # The pixels are asked the one question that matters: is this a level that takes more than its share of cases?
    contrasts = np.column_stack(
        [_case_rates(codes, design, np.ones(len(codes)))[codes] > 0 for codes in coded.values()]
    )
    weights = np.broadcast_to(design.weights[:, None], contrasts.shape)
    revealed: Array = Probe(
        detectors, centre_within(contrasts, weights, 2 * design.folds + design.positive), design.folds
    ).scores
    targets = design.targets()

    causes = []
    for (attribute, codes), contrast, scores in zip(coded.items(), contrasts.T, revealed.T, strict=True):
        label_auc = _label_auc(codes, design)
        pixel_auc, shows = _pixel_evidence(scores, contrast, design)
        comparable = (
            design.weighted(overlap_weights(codes, design.positive, design.weights)).smaller_class >= MIN_GROUPS
        )
        role: Role
        if attribute.column in accepted:
            role = "accepted"
        elif label_auc < _MIN_LABEL_AUC or _label_p_value(codes, targets) >= significance / len(coded):
            role = "unrelated"
        elif label_auc >= _COINCIDES and not comparable:
            role = "inseparable" if attribute.acquisition else "restates the label"
            pixel_auc = None
        elif attribute.diagnostic:
            role = "restates the label" if label_auc >= _COINCIDES else "follows the label"
        else:
            role = "likely cause" if shows else "follows the label"
        causes.append(
            Cause(
                attribute, role, label_auc, pixel_auc, design.auc_within(outside_scores, codes) if comparable else None
            )
        )
    return sorted(
        causes, key=lambda c: (_ORDER.index(c.role), -c.strength, _SOURCES.index(c.attribute.source), -c.label_auc)
    )
