"""Which attributes predict the label, and which of those show in the pixels."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import numpy as np
import scipy

from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Attribute
from hilum.domain.values import Value
from hilum.stats.against import case_excess, held_out_excess
from hilum.stats.auc import REFIT_INFLATION, auc_within
from hilum.stats.balance import overlap_weights
from hilum.stats.design import Design, centre_within
from hilum.stats.probe import Detector, Probe

Role = Literal[
    "inseparable",
    "likely cause",
    "accepted",
    "repeats a record",
    "follows the label",
    "unrelated",
    "restates the label",
]
_SOURCES = ("origin", "table", "header", "file", "pixels")

_COINCIDES = 0.9
_AGREES = 0.95
_MIN_LABEL_AUC = 0.55
_MIN_PIXEL_AUC = 0.6
_MIN_PIXEL_Z = 3
_MIN_GROUPS_IN_CELL = 5
_MIN_SURROUNDINGS_Z = 2
_SURROUNDINGS_TELL = 0.8
_INFERRED_DISCOUNT = 0.8
"""What was read from the pixels is bound to show in them, so a record that is as good ranks first."""


class Cause(Value):
    attribute: Attribute
    role: Role
    label_auc: float
    pixel_auc: float | None
    auc_within: float | None
    """What the outside probe scores when cases are compared only with controls of the same level."""

    @property
    def strength(self) -> float:
        strength = max(self.label_auc - 0.5, 0) * max((self.pixel_auc or 0.5) - 0.5, 0)
        return strength * _INFERRED_DISCOUNT if self.attribute.is_inferred else strength

    @property
    def is_likely(self) -> bool:
        return self.role in {"inseparable", "likely cause"}

    @property
    def is_undecided(self) -> bool:
        """It predicts the label, and the images are too few to tell whether it shows in them."""
        if self.role != "follows the label" or self.attribute.diagnostic or self.attribute.is_inferred:
            return False
        return self.pixel_auc is None or self.pixel_auc >= _MIN_PIXEL_AUC


def _label_auc(codes: Array, design: Design) -> float:
    return auc_within(held_out_excess(codes, design), design.positive, design.weights, design.folds) or 0.5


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
        sizes = [design.patients(side & level) for level in (contrast, ~contrast)]
        if min(sizes) >= _MIN_GROUPS_IN_CELL:
            information += 12 / (1 / sizes[0] + 1 / sizes[1])
            measurable |= side
    value = auc_within(scores, contrast, design.weights * measurable, design.positive)
    beyond = (
        value is not None
        and value >= _MIN_PIXEL_AUC
        and (value - 0.5) * information**0.5 > _MIN_PIXEL_Z * REFIT_INFLATION
    )
    return value, beyond


def _shows_without_disease(revealed: Array, design: Design) -> bool:
    """Whether an attribute still follows the label when it is read from the surroundings alone.

    Dense lungs can make a film look AP. Such a reading follows the label, and causes nothing.
    """
    estimate = design.rough_estimate(revealed)
    return estimate.auc - 0.5 > _MIN_SURROUNDINGS_Z * estimate.error


def _role_when_coinciding(attribute: Attribute, design: Design, outside_scores: Array | None) -> Role:
    if not attribute.is_inferred:
        return "inseparable" if attribute.acquisition else "restates the label"
    is_outside = outside_scores is not None and design.auc(outside_scores)[0] >= _SURROUNDINGS_TELL
    return "inseparable" if is_outside else "follows the label"


def rank_causes(
    levels: Mapping[Attribute, Array],
    design: Design,
    detectors: Mapping[str, Detector],
    outside_scores: Array | None,
    *,
    significance: float,
    accepted: Sequence[str],
) -> tuple[list[Cause], dict[Attribute, Array]]:
    """The likeliest cause first; and what the detectors read of each attribute, out of fold."""
    coded = {attribute: np.unique(values, return_inverse=True)[1] for attribute, values in levels.items()}
    coded = {attribute: codes for attribute, codes in coded.items() if codes.any()}
    if not coded:
        return [], {}
    # The pixels are asked the one question that matters: is this a level that takes more than its share of cases?
    contrasts = np.column_stack(
        [case_excess(codes, design, np.ones(len(codes)))[codes] > 0 for codes in coded.values()]
    )
    weights = np.broadcast_to(design.weights[:, None], contrasts.shape)
    within_class = centre_within(contrasts, weights, 2 * design.folds + design.positive)
    scores: Array = Probe(detectors, within_class, design.folds).scores
    revealed = dict(zip(coded, scores.T, strict=True))
    targets = design.targets()
    recorded = contrasts[:, [not (each.is_inferred or each.diagnostic) for each in coded]]

    causes = []
    for (attribute, codes), contrast in zip(coded.items(), contrasts.T, strict=True):
        label_auc = _label_auc(codes, design)
        pixel_auc, shows = _pixel_evidence(revealed[attribute], contrast, design)
        if attribute.is_inferred:
            shows = shows and _shows_without_disease(revealed[attribute], design)
        comparable = balanced_within(codes, design).smaller_class >= MIN_GROUPS
        role: Role
        if attribute.column in accepted:
            role = "accepted"
        elif label_auc < _MIN_LABEL_AUC or _label_p_value(codes, targets) >= significance / len(coded):
            role = "unrelated"
        elif label_auc >= _COINCIDES and not comparable:
            role = _role_when_coinciding(attribute, design, outside_scores)
            pixel_auc = None
        elif attribute.diagnostic:
            role = "restates the label" if label_auc >= _COINCIDES else "follows the label"
        else:
            role = "likely cause" if shows else "follows the label"
        if (
            role == "likely cause"
            and attribute.is_inferred
            and (contrast == recorded.T).mean(1).max(initial=0) > _AGREES
        ):
            role = "repeats a record"
        within = design.auc_within(outside_scores, codes) if comparable and outside_scores is not None else None
        causes.append(
            Cause(attribute=attribute, role=role, label_auc=label_auc, pixel_auc=pixel_auc, auc_within=within)
        )
    causes.sort(
        key=lambda c: (get_args(Role).index(c.role), -c.strength, _SOURCES.index(c.attribute.source), -c.label_auc)
    )
    return causes, revealed


def balanced_within(levels: Array, design: Design) -> Design:
    """The design in which cases meet only controls of their own level."""
    return design.weighted(overlap_weights(levels, design.positive, design.weights))
