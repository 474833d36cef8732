"""Fits the probe that sees no lung tissue, scores the cohort with it, and judges what it finds."""

from functools import cached_property, partial

import numpy as np

from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import FIT_SAMPLE, lungs
from hilum.checks.shared.detectors import inside_detectors, outside_detectors
from hilum.checks.shared.samples import LungContext, Sample, has_targets, probe_inputs
from hilum.checks.shared.scoring import TITLE, keep_probe, score_part, scored_by_all
from hilum.classifier.measures import OutsideLungs
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.policy import SEVERITY, Auc, Status, Thresholds
from hilum.domain.values import Blob, Table, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.stats.auc import Chance, Estimate
from hilum.stats.design import centre_within
from hilum.stats.probe import Probe, probe_auc

FALSE_ALARM_SHARE = 0.5
TRACE_SHOWS = 0.3
"""The within-class correlation above which the lungs are said to carry the outside trace."""


class ShortcutLimits(Thresholds):
    shortcut_fail: Auc = 0.6
    shortcut_pass: Auc = 0.65


class OutsideProbe(Value):
    """The probe of the background and of artificial marks anywhere, for one target."""

    target: Target
    estimate: Estimate
    chance: Chance
    unadjusted: Estimate | None
    """Before accepted confounders were balanced out."""
    detectors: dict[str, Estimate]
    images: int
    probe: Blob


class OutsideFit(OutsideProbe):
    scores: Blob
    """`scores`: one for each row of the cohort's `scored`."""


def judge_shortcut(limits: ShortcutLimits, outside: Estimate, significance: float) -> Status:
    if outside.p_value < significance:
        return "fail" if outside.low > limits.shortcut_fail else "warn"
    # An AUC under 0.5 is luck, and must not make up for an interval that is too wide.
    upper_bound = outside.high + max(0.5 - outside.auc, 0)
    return "pass" if upper_bound < limits.shortcut_pass else "not_assessed"


@step("orchestrator", "Fitting probes")
def fit_outside(workspace: Workspace, audit: Audit, target: Target) -> OutsideProbe:
    context = LungContext(workspace, audit)
    sample = context.fitted(target)
    design = sample.design
    detectors = outside_detectors(sample.outside, context.outside_cells)
    probe = Probe(detectors, design.targets(), design.folds)
    chance = design.chance(probe.scores)
    waived = bool(context.policy.accepted_confounders)
    return OutsideProbe(
        target=target,
        estimate=design.estimate(probe.scores[:, 0], chance),
        chance=chance,
        unadjusted=probe_auc(detectors, sample.unwaived_design) if waived else None,
        detectors={name: design.estimate(scores, chance) for name, scores in probe.detector_scores.items()},
        images=sample.rows.height,
        probe=keep_probe(workspace, probe.scorer(), sample),
    )


@step("orchestrator", TITLE)
def score_outside(workspace: Workspace, part: Table, probes: list[Blob], region: Blob) -> Blob:
    cells = workspace.arrays(region)["cells"]

    def features_of(measures: dict[str, Array]) -> dict[str, Array]:
        return {name: detector.features for name, detector in outside_detectors(measures, cells).items()}

    return score_part(workspace, part, probes, OutsideLungs(region=region), features_of)


@need(probe_inputs, when=has_targets, seconds=lambda images, targets: 1.5 + 0.0005 * min(images, FIT_SAMPLE) * targets)
async def outside_fits(plan: Plan) -> list[OutsideFit]:
    audit, region = plan.audit(probe_inputs), plan[lungs].outside
    fitted = await plan.steps.map([fit_outside(audit, target) for target in plan[lungs].targets])
    if not fitted:
        return []
    task_for = partial(score_outside, probes=[each.probe for each in fitted], region=region)
    scores = await scored_by_all(plan, plan[probe_inputs].scored, OutsideLungs(region=region), task_for)
    return [OutsideFit(**dict(each), scores=its) for each, its in zip(fitted, scores, strict=True)]


class ProbeContext(LungContext):
    """For checks that build on the outside probe."""

    @property
    def shortcut_significance(self) -> float:
        return self.policy.significance(FALSE_ALARM_SHARE, len(self.cohort.targets))

    def status_of(self, fit: OutsideFit) -> Status:
        return judge_shortcut(self.thresholds(ShortcutLimits), fit.estimate, self.shortcut_significance)

    @cached_property
    def fits(self) -> list[OutsideFit]:
        """One for each of the cohort's targets, the worst first."""
        fits = self.require(outside_fits) if self.cohort.targets else []
        return sorted(fits, key=lambda fit: (SEVERITY.index(self.status_of(fit)), -fit.estimate.low))

    def scores(self, sample: Sample, fit: OutsideFit) -> Array:
        """The outside probe's out-of-fold scores."""
        return self.workspace.arrays(fit.scores)["scores"][sample.in_scored]


def trace_in_lungs(context: ProbeContext, sample: Sample, fit: OutsideFit) -> tuple[Array, float]:
    """The outside score as the lungs alone reveal it, and how closely.

    It is learnt within each class, so that disease cannot stand in for it.
    """
    design = sample.design
    strata = 2 * design.folds + design.positive
    weights = design.weights[:, None]
    wanted = centre_within(context.scores(sample, fit)[:, None], weights, strata)
    revealed = Probe(inside_detectors(sample), wanted, design.folds).scores
    within = centre_within(revealed, weights, strata)
    norm = float(np.linalg.norm(wanted) * np.linalg.norm(within))
    return revealed[:, 0], float((wanted * within).sum() / norm) if norm else 0.0
