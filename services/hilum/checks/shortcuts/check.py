"""Can the label be read without the lungs? How strongly, where, and by what kind of trace?"""

from typing import Any

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared.detectors import all_detectors, outside_detectors
from hilum.checks.shared.outside import (
    TRACE_SHOWS,
    OutsideFit,
    ProbeContext,
    ShortcutLimits,
    outside_fits,
    trace_in_lungs,
)
from hilum.checks.shared.samples import Sample
from hilum.checks.shortcuts import exhibits, sentences
from hilum.checks.shortcuts.location import Location, has_mark, locate
from hilum.checks.shortcuts.sentences import Extent
from hilum.domain.report import Finding, Metrics
from hilum.imaging import regions
from hilum.stats.auc import Estimate
from hilum.stats.probe import Detector, Probe, probe_auc

_VIEWS = {
    "auc_whole": (regions.WHOLE, "The whole image"),
    "auc_lungs_only": (regions.LUNGS_ONLY, "The lungs alone"),
    "auc_lungs_removed": (regions.LUNGS_REMOVED, "The lungs cut out"),
    "auc_mask_only": (regions.MASK_ONLY, "The lungs' outline alone"),
}
# Shares of the marked images. A mark that is sometimes over the lungs counts as there only if the lungs betray it.
_SOMETIMES = 0.1
_MOSTLY = 0.5


def _strength(context: ProbeContext, sample: Sample, fit: OutsideFit) -> tuple[Estimate, float | None]:
    """What all detectors achieve on the whole image, and the outside's share of it on the same images."""
    design, cells = sample.design, context.outside_cells

    def refit(detectors: dict[str, Detector]) -> Estimate:
        return design.estimate(Probe(detectors, design.targets(permuted=False), design.folds).scores[:, 0], fit.chance)

    everything = refit(all_detectors(sample, cells))
    outside = fit.estimate if fit.images == sample.rows.height else refit(outside_detectors(sample.outside, cells))
    best = max(everything.auc, outside.auc)
    if best <= 0.5 or max(everything.low, outside.low) <= 0.5:
        return everything, None
    return everything, max(outside.auc - 0.5, 0) / (best - 0.5)


def _extent(context: ProbeContext, sample: Sample, fit: OutsideFit, location: Location) -> Extent:
    in_lungs = trace_in_lungs(context, sample, fit)[1] > TRACE_SHOWS
    if location.mark is not None:
        marked = has_mark(sample.outside["stamps"], location.mark).sum()
        over_lungs = has_mark(sample.inside["stamps"], location.mark).sum()
        if over_lungs > marked * (_SOMETIMES if in_lungs else _MOSTLY):
            return "over the lungs"
    return "whole image" if in_lungs else "background"


def _each_finding(context: ProbeContext) -> list[dict[str, Any]]:
    assessed = [
        {
            "finding": fit.target.positive,
            "status": context.status_of(fit),
            "auc_outside": fit.estimate.auc,
            "auc_outside_low": fit.estimate.low,
            "auc_outside_high": fit.estimate.high,
            "reason": None,
        }
        for fit in context.fits
    ]
    unmeasured = dict.fromkeys(assessed[0])
    return assessed + [
        unmeasured | {"finding": name, "status": "not_assessed", "reason": why}
        for name, why in context.cohort.skipped.items()
    ]


def _shortcut_scores(context: ProbeContext, fit: OutsideFit) -> pl.DataFrame:
    """High when the background and marks alone point to the image's own label."""
    scores = context.workspace.arrays(fit.scores)["scores"]
    towards_label = pl.Series(scores, dtype=pl.Float64) * (2 * context.scored[fit.target.column] - 1)
    return context.scored.select("row", shortcut_score=towards_label.round(3))


def _describe_shortcut(
    finding: Finding, context: ProbeContext, sample: Sample, fitted: Sample, fit: OutsideFit
) -> None:
    """Adds what and where it is, in words, figures and pictures."""
    lungs = context.workspace.masks(sample.rows["mask"]).mean(0, dtype=np.float32)
    location = locate(fitted.outside, fitted.design, context.outside_cells, lungs, context.catalogue.modality)
    extent = _extent(context, sample, fit, location)
    x, y = location.centre or (None, None)
    finding.summary = sentences.found_summary(context, fitted, fit, location)
    finding.advice = sentences.advice(fit, location, extent)
    finding.metrics |= {
        "extent": extent,
        "place": location.place,
        "mark": location.mark is not None,
        "hotspot_x": x,
        "hotspot_y": y,
    }
    setattr(finding, "map", location.aucs.round(3).tolist())  # noqa: B010
    finding.evidence += [
        exhibits.where_it_shows(context, sample, location, lungs),
        *exhibits.marked_images(context, fitted, location),
        exhibits.most_reliant(context, fitted, fit),
    ]


def assess(given: Context) -> Answer:
    context = ProbeContext(given.workspace, given.audit)
    fit = context.fits[0]
    sample, fitted = context.viewed(fit.target), context.fitted(fit.target)
    status = context.status_of(fit)
    if status == "pass" and sentences.too_rare(context):
        status = "not_assessed"
    views = {
        metric: probe_auc({view: Detector(sample.views[view])}, sample.design) for metric, (view, _) in _VIEWS.items()
    }
    everything, share = _strength(context, sample, fit)
    metrics: Metrics = {metric: estimate.auc for metric, estimate in views.items()}
    metrics |= {
        "auc_outside": fit.estimate.auc,
        "auc_outside_low": fit.estimate.low,
        "auc_outside_high": fit.estimate.high,
        "p_value": fit.estimate.p_value,
        "auc_outside_unadjusted": fit.unadjusted.auc if fit.unadjusted else None,
        "auc_everything": everything.auc,
        "share_of_whole": share,
        "finding": fit.target.positive,
        "images": fit.images,
    }
    metrics |= dict.fromkeys(("extent", "place", "mark", "hotspot_x", "hotspot_y"))
    detectors = sorted(fit.detectors.items(), key=lambda item: -item[1].auc)
    findings = _each_finding(context)
    lists: dict[str, Any] = {
        "findings": findings,
        "detectors": [{"detector": name, "auc": e.auc, "low": e.low, "high": e.high} for name, e in detectors],
        "waivers": list(context.policy.accepted_confounders),
    }
    finding = Finding(status=status, summary="", metrics=metrics, notes=sentences.notes(context, fit), **lists)
    if status in {"warn", "fail"}:
        _describe_shortcut(finding, context, sample, fitted, fit)
    elif status == "pass":
        finding.summary = sentences.passed_summary(context, fit)
    else:
        finding.summary = sentences.unsettled_summary(context, fit)
    if len(findings) > 1:
        finding.evidence.insert(0, exhibits.each_finding(context))
    others = {"The whole image, every measure": everything} | {
        name: views[metric] for metric, (_, name) in _VIEWS.items()
    }
    finding.evidence += [
        exhibits.how_strong(fit, status, others, sample.rows.height),
        exhibits.kinds_of_trace(detectors),
    ]
    return Answer(finding, columns=_shortcut_scores(context, fit))


CHECK = Check(
    "shortcuts",
    "Can the label be read without the lungs?",
    "the label can be read without the lungs",
    assess,
    (*_VIEWS, "auc_outside", "auc_outside_low", "auc_outside_high"),
    lists=("findings", "detectors", "map", "waivers"),
    builds_on=("segmentation",),
    needs=(outside_fits,),
    thresholds=ShortcutLimits,
)
