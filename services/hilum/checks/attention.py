"""Catalá's false discovery rate: how much of a classifier's attention lies outside the lungs?"""

import cv2
import numpy as np
import polars as pl

from hilum.attribution.steps import probe_maps
from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Check
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared import pictures
from hilum.checks.shared.false_discovery import (
    FALSE_ALARM_SHARE,
    AttentionLimits,
    false_discovery_rate,
    rate_by_threshold,
)
from hilum.checks.shared.figures import too_few, with_interval
from hilum.checks.shared.outside import ProbeContext, ShortcutLimits, outside_fits
from hilum.checks.shared.samples import Sample, has_targets
from hilum.domain.arrays import SIDE, Array
from hilum.domain.evidence import Gallery, Strip
from hilum.domain.heatmaps import MIN_MAPS
from hilum.domain.policy import Status
from hilum.domain.report import Finding
from hilum.domain.values import Blob, Table
from hilum.domain.wording import count, percent
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.regions import WHOLE
from hilum.models.backbone import LAST_STAGE
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval
from hilum.stats.probe import Detector, Probe

_SHOWN = 12
_EXPLAINED, _IMAGES_PER_STEP = 200, 50


def fit_last_stage(sample: Sample) -> Probe:
    """On the last stage alone, so that Grad-CAM at that stage sees all that the probe uses."""
    return Probe({WHOLE: Detector(sample.views[WHOLE][:, LAST_STAGE])}, sample.design.targets(), sample.design.folds)


@step("orchestrator", "Drawing heatmaps")
def choose_explained(workspace: Workspace, audit: Audit) -> Table:
    """Each image gets the weights of the fit that never saw it, signed for the class that it predicts."""
    context = ProbeContext(workspace, audit)
    sample = context.viewed(context.fits[0].target)
    probe = fit_last_stage(sample)
    predicted = probe.scores[:, 0] > 0
    weights = probe.gradients()[sample.design.folds] * np.where(predicted, 1, -1)[:, None]
    rows = sample.rows.with_columns(probe_weights=weights.astype(np.float32), predicted=predicted)
    chosen = rows.filter(sample.design.weights > 0).sort("rank").head(_EXPLAINED)
    return workspace.put_table(chosen.select("row", "picture", "probe_weights", "predicted"))


@need(outside_fits, when=has_targets)
async def probe_heatmaps(plan: Plan) -> tuple[Table, list[Blob]] | None:
    if not plan[outside_fits]:
        return None
    explained = await plan.steps.run(choose_explained(plan.audit(outside_fits)))
    return explained, await plan.steps.map([probe_maps(part) for part in explained.parts(_IMAGES_PER_STEP)])


def _gallery(context: ProbeContext, sample: Sample, rows: pl.DataFrame, heatmaps: Array, lungs: Array) -> Gallery:
    strips = []
    for row, heat, mask in zip(rows.head(_SHOWN).iter_rows(named=True), heatmaps, lungs, strict=False):
        drawn = pictures.outlined(pictures.heated(pictures.original(context.workspace, row), heat**3), mask)
        label = f"Called {sample.target.positive if row['predicted'] else sample.target.negative}"
        strips.append(Strip(tiles=[pictures.tile(context.workspace, drawn, label, row)]))
    return Gallery(
        title="Where the probe looks",
        caption=f"{len(strips)} of {count(rows.height, 'heatmap')}, chosen at random. Each is Grad-CAM for the "
        "predicted class, on an image that the probe had not seen.",
        strips=strips,
    )


def judge_rate(limits: AttentionLimits, rate: Interval, chance: float) -> Status:
    most = limits.fdr_of_chance_warn * chance
    if rate.value >= most:
        return "warn"
    return "pass" if rate.high < most else "not_assessed"


def _without_skill(limits: ShortcutLimits, skill: Estimate, images: int) -> Finding:
    """Heatmaps mean something only once it is sure that the probe has learnt anything."""
    figure = f"AUC {with_interval(skill)}"
    if skill.high < limits.shortcut_pass:
        summary = f"A probe hardly tells the classes apart, so where it looks means nothing: {figure}."
    else:
        summary = f"{too_few(images)} where a probe looks: its AUC of {skill.auc:.2f} may be luck."
    return Finding(status="not_assessed", summary=summary)


def _summary(status: Status, rate: Interval, chance: float, images: int) -> str:
    openings = {
        "warn": "A probe does not keep to the lungs.",
        "pass": "A probe looks at the lungs more than chance would.",
        "not_assessed": f"{too_few(images)} whether a probe keeps to the lungs.",
    }
    return (
        f"{openings[status]} {percent(rate.value)} of its strongest attention falls outside the lungs (95% interval "
        f"{percent(rate.low)} to {percent(rate.high)}); looking at random would give {percent(chance)}."
    )


def assess(given: Context) -> Finding:
    context = ProbeContext(given.workspace, given.audit)
    sample = context.viewed(context.fits[0].target)
    scores = fit_last_stage(sample).scores
    skill = sample.design.estimate(scores[:, 0], sample.design.chance(scores))
    if skill.p_value >= context.policy.significance(FALSE_ALARM_SHARE, len(context.fits)):
        return _without_skill(context.thresholds(ShortcutLimits), skill, sample.rows.height)
    explained, drawn = context.require(probe_heatmaps)
    coarse = context.workspace.stacked(drawn)["maps"]
    valid = coarse.max((1, 2)) > 0
    if valid.sum() < MIN_MAPS:
        raise CannotAssessError("nearly all of the probe's heatmaps are empty")
    rows = context.rows_of(explained).filter(valid)
    heatmaps = np.stack([cv2.resize(heat, (SIDE, SIDE)) for heat in coarse[valid]])
    heatmaps /= heatmaps.max((1, 2), keepdims=True)
    lungs = context.workspace.masks(rows["mask"])
    groups = rows["group"].to_numpy()
    threshold = context.options.fdr_threshold
    chance = float(1 - lungs.mean())
    rate = false_discovery_rate(heatmaps, lungs, groups, threshold)
    status = judge_rate(context.thresholds(AttentionLimits), rate, chance)
    notes = ["This describes Hilum's probe, not a model of yours, so it can warn but never fail."]
    if not valid.all():
        notes.append(f"{count(int((~valid).sum()), 'heatmap was', 'heatmaps were')} empty, and left out.")
    return Finding(
        status=status,
        summary=_summary(status, rate, chance, rows.height),
        metrics={
            "fdr": rate.value,
            "fdr_low": rate.low,
            "fdr_high": rate.high,
            "fdr_chance": chance,
            "fdr_threshold": threshold,
            "probe_auc": skill.auc,
        },
        advice=["Expect a model trained on this dataset to look outside the lungs too, and check its heatmaps."]
        if status == "warn"
        else [],
        notes=notes,
        evidence=[
            _gallery(context, sample, rows, heatmaps, lungs),
            rate_by_threshold("The probe", heatmaps, lungs, groups, threshold, chance),
        ],
    )


CHECK = Check(
    "attention",
    "Does a classifier look at the lungs?",
    "a simple classifier looks outside the lungs",
    assess,
    ("fdr", "fdr_chance"),
    builds_on=("shortcuts",),
    needs=(probe_heatmaps,),
    thresholds=AttentionLimits,
)
