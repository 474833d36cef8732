"""Catalá's curves: accuracy as background is added and as the lungs are taken away, with two controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Check
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import CURVE_SAMPLE, draw, lungs
from hilum.checks.shared.figures import bar, too_few, with_interval
from hilum.checks.shared.outside import ProbeContext, ShortcutLimits, outside_fits
from hilum.checks.shared.samples import LUNG_VIEWS, Sample, in_sample, probe_inputs
from hilum.checks.shared.training_sets import as_training_set, fit_request
from hilum.classifier.measures import ViewFeatures
from hilum.classifier.training.steps import Fitted, check_recipe, fit_network, forecast
from hilum.domain.catalogue import Labelling
from hilum.domain.evidence import Bars, Chart, Charts, Gallery, Series, Tone
from hilum.domain.policy import Status
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.domain.training import TrainingSet
from hilum.domain.values import Table
from hilum.domain.wording import count
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging import regions
from hilum.stats.auc import Estimate
from hilum.stats.performance import fixed_auc
from hilum.stats.probe import Detector, probe_auc

_CONTROLS = {
    regions.LUNGS_REMOVED: "Lungs removed",
    regions.BOX_REMOVED: "Their rectangles removed",
    regions.CLAHE_LUNGS_REMOVED: "CLAHE, then lungs removed",
}
_CONTROL_VIEWS = ViewFeatures(views=tuple(view for view in _CONTROLS if view not in LUNG_VIEWS.views))
_CURVE_VIEWS = ViewFeatures(views=tuple(view for view in regions.CURVES if view not in LUNG_VIEWS.views))
_TEST_FOLD, _VALIDATION_FOLD = 0, 1
_PICTURED = {
    regions.LUNGS_ONLY: "Lungs only",
    regions.EXPANSIONS[30]: "30 px of background",
    regions.EXCLUSIONS[20]: "Removed but for 20 px",
    **_CONTROLS,
}


def _with_probes(options: AuditSpec, labelling: Labelling) -> bool:
    return options.profile == "standard" and bool(labelling.targets)


def _with_networks(options: AuditSpec, labelling: Labelling) -> bool:
    return options.profile == "paper" and bool(labelling.targets)


@need(
    probe_inputs,
    when=_with_probes,
    seconds=lambda n, targets: in_sample(0.004)(n, targets) + in_sample(0.02, CURVE_SAMPLE)(n, targets),
)
async def occluded_views(plan: Plan) -> tuple[Table, Table]:
    cohort = plan[lungs]
    return await plan.measured(cohort.sample, _CONTROL_VIEWS), await plan.measured(cohort.curve_sample, _CURVE_VIEWS)


@need(early=True, when=_with_networks)
async def catala_recipe(plan: Plan) -> None:
    await plan.steps.run(check_recipe(plan.options.recipe("catala")))


@step("orchestrator", "Splitting the images")
def split_for_occlusion(workspace: Workspace, audit: Audit) -> TrainingSet:
    context = ProbeContext(workspace, audit)
    sample = context.fitted(context.fits[0].target)
    design, target = sample.design, sample.target
    roles = np.select([design.folds == _TEST_FOLD, design.folds == _VALIDATION_FOLD], ["test", "val"], "train")
    rows = sample.rows.with_columns(role=roles, weight=design.weights)
    return as_training_set(
        workspace, rows, np.c_[~design.positive, design.positive], (target.negative, target.positive)
    )


@need(catala_recipe, outside_fits, when=_with_networks)
async def occluded_networks(plan: Plan) -> list[Fitted] | None:
    """A network for each of `OCCLUSIONS`."""
    if not plan[outside_fits]:
        return None
    split = await plan.steps.run(split_for_occlusion(plan.audit(outside_fits)))
    runs = [fit_request(plan, "catala", split.model_copy(update={"view": view})) for view in regions.OCCLUSIONS]
    await plan.steps.run(forecast(runs))
    return await plan.steps.map([fit_network(run) for run in runs])


def _curve(
    title: str,
    x_label: str,
    margins: Sequence[int],
    aucs: Sequence[Estimate],
    unbiased: tuple[float, float],
    tone: Tone,
) -> Chart:
    places = list(map(float, range(len(margins))))
    measured = Series(
        name="This dataset",
        style="line",
        x=places,
        y=[e.auc for e in aucs],
        low=[e.low for e in aucs],
        high=[e.high for e in aucs],
    )
    guide = Series(name="An unbiased dataset", style="guide", tone=tone, x=[0, places[-1]], y=list(unbiased))
    floor = min(0.45, *(estimate.low for estimate in aucs))
    return Chart(
        title=title,
        x_label=x_label,
        y_label="AUC",
        y_range=(floor, 1.01),
        x_ticks=list(map(str, margins)),
        series=[measured, guide],
    )


def _what_the_probe_saw(context: ProbeContext, sample: Sample) -> Gallery:
    row = sample.rows.row(int(np.argmin(sample.rows["rank"])), named=True)
    # Covered first, since a view may cut a name short, or sharpen it.
    picture = pictures.covered_grey(context.workspace, row)
    views = regions.Views(picture, context.workspace.masks([row["mask"]])[0])
    tiles = [pictures.tile(context.workspace, views.render(view), label) for view, label in _PICTURED.items()]
    return Gallery(title="What the probe saw", strips=pictures.one_by_one(tiles))


@dataclass(frozen=True)
class _Study:
    controls: dict[str, Estimate]
    curves: dict[str, Estimate]
    method: str
    scope: str
    images: int


def _by_probes(context: ProbeContext, sample: Sample) -> _Study:
    with_controls, with_curves = context.require(occluded_views)
    fewer = Sample(context, sample.target, draw(context.rows_of(with_curves), sample.target, CURVE_SAMPLE))
    controls = sample.views | sample.read(_CONTROL_VIEWS, with_controls)
    curves = fewer.views | fewer.read(_CURVE_VIEWS, with_curves)
    return _Study(
        {view: probe_auc({view: Detector(controls[view])}, sample.design) for view in (regions.WHOLE, *_CONTROLS)},
        {view: probe_auc({view: Detector(curves[view])}, fewer.design) for view in regions.CURVES},
        "Each point is a linear probe on a frozen ResNet-18, where Catalá fine-tunes a VGG16 (--profile paper). It "
        f"can miss small marks. The summary and the controls use {count(sample.rows.height, 'image')}.",
        f"{fewer.rows.height:,} images at 256 px, each scored by a probe that had not seen it",
        sample.rows.height,
    )


def _by_networks(context: ProbeContext, sample: Sample) -> _Study:
    fitted = context.fitted(sample.target)
    recipe = context.options.recipe("catala")
    tested, design = fitted.design.folds == _TEST_FOLD, fitted.design
    aucs = {}
    for view, network in zip(regions.OCCLUSIONS, context.require(occluded_networks), strict=True):
        scores = context.workspace.arrays(network.probabilities)["probabilities"][:, 1]
        if not (auc := fixed_auc(scores, design.positive[tested], design.groups[tested], design.weights[tested])):
            raise CannotAssessError("the test images are all of one class")
        aucs[view] = auc
    start = "ImageNet weights" if recipe.pretrained else "random weights"
    method = (
        f"Each point is a {recipe.arch} trained from {start} for {count(recipe.epochs, 'epoch')} at {recipe.size} px."
    )
    return _Study(aucs, aucs, method, f"{tested.sum():,} test images", int(tested.sum()))


def judge_occlusion(limits: ShortcutLimits, whole: Estimate, hidden: Estimate) -> Status:
    """`hidden` is the AUC with the lungs' rectangles removed. A pass needs it to be low, and clearly to have fallen."""
    if hidden.low > limits.shortcut_fail:
        return "warn"
    return "pass" if hidden.high < min(limits.shortcut_pass, whole.low) else "not_assessed"


def _summary(status: Status, limits: ShortcutLimits, study: _Study, sample: Sample) -> str:
    whole, hidden = study.controls[regions.WHOLE], study.controls[regions.BOX_REMOVED]
    figures = (
        f"The AUC for {sample.target.positive} is {whole.auc:.2f} on whole images, and {with_interval(hidden)} with "
        "a rectangle over each lung; 0.5 is guessing."
    )
    if status == "warn":
        return f"Much of the accuracy stays when the lungs are hidden. {figures}"
    if status == "pass":
        return f"Accuracy falls when the lungs are hidden. {figures}"
    if whole.high < limits.shortcut_pass:
        return f"A probe hardly tells the classes apart even with the lungs, so there is little to lose. {figures}"
    return f"{too_few(study.images)} whether accuracy rests on the lungs. {figures}"


def assess(given: Context) -> Finding:
    context = ProbeContext(given.workspace, given.audit)
    sample = context.viewed(context.fits[0].target)
    study = (_by_networks if context.options.profile == "paper" else _by_probes)(context, sample)
    aucs = study.curves
    controls = study.controls
    lungs = study.curves[regions.LUNGS_ONLY]
    whole, box = controls[regions.WHOLE], controls[regions.BOX_REMOVED]
    limits = context.thresholds(ShortcutLimits)
    status = judge_occlusion(limits, whole, box)
    exclusions = sorted(regions.EXCLUSIONS, reverse=True)
    charts = [
        _curve(
            "Adding background",
            "Mask dilated by (px)",
            list(regions.EXPANSIONS),
            [aucs[v] for v in regions.EXPANSIONS.values()],
            (lungs.auc, lungs.auc),
            "good",
        ),
        _curve(
            "Taking the lungs away",
            "Removed mask eroded by (px)",
            exclusions,
            [aucs[regions.EXCLUSIONS[m]] for m in exclusions],
            (whole.auc, 0.5),
            "good",
        ),
    ]
    curves: dict[str, Any] = {
        name: [
            {"margin": margin, "auc": aucs[view].auc, "low": aucs[view].low, "high": aucs[view].high}
            for margin, view in views.items()
        ]
        for name, views in (("expansion", regions.EXPANSIONS), ("exclusion", regions.EXCLUSIONS))
    }
    return Finding(
        status=status,
        summary=_summary(status, limits, study, sample),
        advice=["Find out what differs between the classes outside the lungs."] if status == "warn" else [],
        metrics={"auc_box_removed": box.auc, "auc_clahe_lungs_removed": controls[regions.CLAHE_LUNGS_REMOVED].auc},
        notes=[study.method],
        evidence=[
            Charts(title="AUC by what is shown", caption=f"{study.scope}; the bands are 95% intervals.", charts=charts),
            Bars(
                title="Two controls",
                caption="Rectangles hide the outline of the lungs, and CLAHE evens out contrast. If the AUC stays, "
                "neither was the cause.",
                bars=[bar(name, controls[view]) for view, name in _CONTROLS.items()],
            ),
            _what_the_probe_saw(context, sample),
        ],
        **curves,
    )


CHECK = Check(
    "occlusion",
    "Does accuracy fall as the lungs are hidden?",
    "accuracy stays when the lungs are hidden",
    assess,
    ("auc_box_removed", "auc_clahe_lungs_removed"),
    lists=("expansion", "exclusion"),
    builds_on=("shortcuts",),
    needs=(outside_fits, occluded_views, occluded_networks),
)
