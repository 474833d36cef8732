"""The remedies that could be tried, and how much of the shortcut each leaves in the pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hilum.checks.confounders.balancing import balancing_factors
from hilum.checks.confounders.diagnosis import deciding, diagnoses, worst_of
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import COUNTED, HAS_LUNGS, MIN_GROUPS, VIEW_SAMPLE, lungs
from hilum.checks.shared.detectors import all_detectors, inside_detectors, outside_detectors
from hilum.checks.shared.outside import TRACE_SHOWS, OutsideFit, trace_in_lungs
from hilum.checks.shared.samples import Sample, has_targets
from hilum.classifier.measures import OutsideLungs, ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Target
from hilum.domain.policy import lies_in_lungs
from hilum.domain.remedy import RemedyKind
from hilum.domain.values import Table, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.regions import EQUALISED, LUNGS_ONLY, WHOLE
from hilum.stats.auc import Estimate, effective_size
from hilum.stats.design import Design
from hilum.stats.probe import Detector, Probe

EQUALISED_VIEW = ViewFeatures(views=(EQUALISED,))
_VIEWS: dict[RemedyKind | None, str] = {"cropping": LUNGS_ONLY, "normalising": EQUALISED}
_ERASED = 0.6
"""The most that may be left by a remedy which claims to erase the trace."""
_STILL_TELLS = 0.8
_SHARED_WEIGHTS_KEEP = 0.5


class Leftover(Value):
    """What a remedy leaves in the pictures."""

    shortcut: Estimate
    everything: Estimate
    """What all detectors find in all that is left; real disease counts here too."""
    objection: str | None = None
    """Why it is not tried on a classifier."""


@dataclass(frozen=True)
class Remedy:
    kind: RemedyKind | None
    """None is to do nothing."""
    balances: tuple[str, ...]
    """The titles of the attributes."""
    factors: Array
    """For the weight of each row of the catalogue."""
    leftover: Leftover
    images: int
    effective_images: int
    levels: Array | None = None
    """What it balances, for each row of the catalogue."""

    @property
    def view(self) -> str:
        """What a classifier is then shown."""
        return _VIEWS.get(self.kind, WHOLE)


class PixelRemedies(Value):
    cropping: Leftover
    normalising: Leftover


def shortcut_fit(context: CauseContext, target: Target) -> OutsideFit:
    """A question with no probe of its own is given the worst finding's, if possible a common one of the same cause."""
    if own := context.fit_of(target):
        return own
    found = {each.target: each for each in context.require(diagnoses)}

    def unlikeness(fit: OutsideFit) -> tuple[bool, bool]:
        other = found[fit.target]
        return other.together[:1] != found[target].together[:1], not other.is_common

    return min(context.fits, key=unlikeness)


def _refit(detectors: Mapping[str, Detector], fit: OutsideFit, *designs: Design) -> list[Estimate]:
    targets = np.hstack([design.targets(permuted=False) for design in designs])
    scores: Array = Probe(detectors, targets, designs[0].folds).scores.T
    return [design.estimate(column, fit.chance) for design, column in zip(designs, scores, strict=True)]


def _cropping(context: CauseContext, sample: Sample, fit: OutsideFit) -> Leftover:
    trace, correlation = trace_in_lungs(context, sample, fit)
    shortcut = sample.design.estimate(trace, fit.chance)
    objection = None
    if correlation > TRACE_SHOWS or shortcut.auc > _ERASED:
        objection = "the trace is in the lungs too"
    elif not all(lies_in_lungs(context.policy, target.positive) for target in context.targets):
        objection = "some findings lie outside the lungs"
    (everything,) = _refit(inside_detectors(sample), fit, sample.design)
    return Leftover(shortcut=shortcut, everything=everything, objection=objection)


def objection_to_normalising(design: Design, before: Array, after: Array) -> str | None:
    """From the outside probe's scores. A weak shortcut is under the limit even if nothing has happened to it."""
    if design.auc(after)[0] > _ERASED:
        return "the trace survives it"
    if design.change(before, after).high >= 0:
        return "it was not shown to remove the trace"
    return None


def _normalising(context: CauseContext, sample: Sample, fit: OutsideFit, equalised: Table) -> Leftover:
    measures = sample.read(OutsideLungs(region=context.cohort.outside, equalised=True), equalised)
    outside = outside_detectors(measures, context.outside_cells)
    whole = outside | {
        "whole": Detector(sample.read(EQUALISED_VIEW, equalised)[EQUALISED]),
        "lung texture": inside_detectors(sample)["lung texture"],
    }
    design, unchanged = sample.design, outside_detectors(sample.outside, context.outside_cells)
    before = Probe(unchanged, design.targets(permuted=False), design.folds).scores[:, 0]
    after = Probe(outside, design.targets(permuted=False), design.folds).scores[:, 0]
    (everything,) = _refit(whole, fit, design)
    objection = objection_to_normalising(design, before, after)
    return Leftover(shortcut=design.estimate(after, fit.chance), everything=everything, objection=objection)


def _fit_to_remedy(context: CauseContext) -> OutsideFit:
    """That of the question on which the remedies are tried. Another's trace may lie elsewhere."""
    found = context.require(diagnoses)
    return shortcut_fit(context, (deciding(context, found) or worst_of(context, found)).target)


@step("orchestrator", "Trying remedies")
def choose_equalised(workspace: Workspace, audit: Audit) -> Table:
    context = CauseContext(workspace, audit)
    return workspace.put_table(context.viewed(_fit_to_remedy(context).target).rows.select(MEASURABLE))


@step("orchestrator", "Trying remedies")
def screen_pixel_remedies(workspace: Workspace, audit: Audit, equalised: Table) -> PixelRemedies:
    context = CauseContext(workspace, audit)
    fit = _fit_to_remedy(context)
    sample = context.viewed(fit.target)
    cropping = _cropping(context, sample, fit)
    normalising = _normalising(context, sample, fit, equalised)
    if context.status_of(fit) not in {"warn", "fail"}:
        objection = {"objection": "no trace was found for it to remove"}
        cropping = cropping.model_copy(update=objection)
        normalising = normalising.model_copy(update=objection)
    return PixelRemedies(cropping=cropping, normalising=normalising)


@need(diagnoses, when=has_targets, seconds=lambda images, _: 0.005 * min(images, VIEW_SAMPLE))
async def pixel_remedies(plan: Plan) -> PixelRemedies | None:
    """Only if there is something to remedy."""
    if not any(each.likeliest or each.has_shortcut for each in plan[diagnoses]):
        return None
    audit = plan.audit(diagnoses)
    table = await plan.steps.run(choose_equalised(audit))
    table = await plan.measured(table, EQUALISED_VIEW)
    table = await plan.measured(table, OutsideLungs(region=plan[lungs].outside, equalised=True))
    return await plan.steps.run(screen_pixel_remedies(audit, table))


def _remedy(
    context: CauseContext, kind: RemedyKind | None, balances: tuple[str, ...], factors: Array, leftover: Leftover
) -> Remedy:
    labelled = context.rows.with_columns(factor=factors).filter(COUNTED, pl.col("label").is_not_null())
    weights = (labelled["weight"] * labelled["factor"]).to_numpy()
    return Remedy(kind, balances, factors, leftover, int((weights > 0).sum()), round(effective_size(weights)))


def _objection_to_weights(context: CauseContext, remedy: Remedy, untouched: Remedy) -> str | None:
    if remedy.leftover.shortcut.auc > _STILL_TELLS:
        return "the surroundings would still give the label away"
    if len(context.targets) > 1 and remedy.effective_images < _SHARED_WEIGHTS_KEEP * untouched.effective_images:
        return "every finding would lose over half of its images"
    return None


def list_remedies(context: CauseContext, target: Target, levels: Mapping[tuple[str, ...], Array]) -> list[Remedy]:
    """Doing nothing, and then the others, the gentlest first.

    `levels` has, for each set of attributes to balance, a level for each row of the catalogue.
    """
    fit = shortcut_fit(context, target)
    sample = context.viewed(fit.target)
    unchanged = np.ones(context.rows.height)
    trials: list[tuple[RemedyKind | None, tuple[str, ...], Array]] = [(None, (), unchanged)]
    designs = [sample.design]
    for balances, of_rows in levels.items():
        for kind, factors in balancing_factors(context, target, of_rows).items():
            design = sample.unwaived_design.weighted(factors[sample.rows["row"]])
            if design.smaller_class >= MIN_GROUPS:
                trials.append((kind, balances, factors))
                designs.append(design)
    shortcuts = _refit(outside_detectors(sample.outside, context.outside_cells), fit, *designs)
    everything = _refit(all_detectors(sample, context.outside_cells), fit, *designs)
    untouched, *balancing = (
        _remedy(context, *trial, Leftover(shortcut=shortcut, everything=whole))
        for trial, shortcut, whole in zip(trials, shortcuts, everything, strict=True)
    )
    balancing = [replace(each, levels=levels[each.balances]) for each in balancing]
    balancing = [_objecting(each, _objection_to_weights(context, each, untouched)) for each in balancing]
    leftovers = context.require(pixel_remedies)
    with_lungs = context.rows.select(HAS_LUNGS.fill_null(value=False)).to_series().to_numpy().astype(float)
    return [
        untouched,
        *balancing,
        _remedy(context, "cropping", (), with_lungs, leftovers.cropping),
        _remedy(context, "normalising", (), unchanged, leftovers.normalising),
    ]


def _objecting(remedy: Remedy, objection: str | None) -> Remedy:
    return replace(remedy, leftover=remedy.leftover.model_copy(update={"objection": objection}))
