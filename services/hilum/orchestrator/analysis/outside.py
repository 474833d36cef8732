"""Fits the probe that sees nothing of the lungs, and scores every image with it."""

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.manifest import Target
from hilum.orchestrator.analysis.detectors import inside_detectors, outside_detectors
from hilum.orchestrator.context import Context, Sample
from hilum.orchestrator.steps import OutsideFit
from hilum.stats.design import FOLDS, centre_within
from hilum.stats.probe import Probe, probe_auc

TRACE_SHOWS = 0.3
"""The within-class correlation above which the lungs are said to carry the outside trace."""


def _score_everyone(context: Context, sample: Sample, probe: Probe) -> Array:
    """An image is scored by the fit that left out its patient and its copies."""
    fold_of = dict(zip(sample.rows["group"], sample.design.folds, strict=True))
    folds = np.array([fold_of.get(group, group % FOLDS) for group in context.scored["group"]])
    scores: list[Array] = []
    for blob in context.materials.regions["outside"]:
        measures, start = context.workspace.arrays(blob), sum(map(len, scores))
        scores.append(
            probe.score(
                outside_detectors(measures, context.outside_cells), folds[start : start + len(measures["tone"])]
            )
        )
    return np.concatenate(scores)


def fit_outside(context: Context, target: Target) -> OutsideFit:
    sample = context.fitted(target)
    design, detectors = sample.design, outside_detectors(sample.outside, context.outside_cells)
    probe = Probe(detectors, design.targets(), design.folds)
    chance = design.chance(probe.scores)
    waived = bool(context.policy.accepted_confounders)
    return OutsideFit(
        target=target,
        estimate=design.estimate(probe.scores[:, 0], chance),
        chance=chance,
        unadjusted=probe_auc(detectors, sample.unwaived_design) if waived else None,
        detectors={name: design.estimate(scores, chance) for name, scores in probe.detector_scores.items()},
        images=sample.rows.height,
        scores=context.workspace.put_arrays({"scores": _score_everyone(context, sample, probe)}),
    )


def trace_in_lungs(sample: Sample, fit: OutsideFit) -> tuple[Array, float]:
    """The outside score as the lungs alone reveal it, and how closely.

    It is learnt within each class, so that disease cannot stand in for it.
    """
    design = sample.design
    strata, weights = 2 * design.folds + design.positive, design.weights[:, None]
    wanted = centre_within(sample.scores(fit)[:, None], weights, strata)
    revealed = Probe(inside_detectors(sample), wanted, design.folds).scores
    within = centre_within(revealed, weights, strata)
    norm = float(np.linalg.norm(wanted) * np.linalg.norm(within))
    return revealed[:, 0], float((wanted * within).sum() / norm) if norm else 0.0
