"""Can the label be read without the lungs? How strongly, where, and by what kind of trace?"""

from typing import Any

import numpy as np
import polars as pl
import scipy

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared.detectors import DETECTOR_NAMES, all_detectors, outside_detectors
from hilum.checks.shared.figures import bar, with_interval
from hilum.checks.shared.outside import (
    TRACE_SHOWS,
    OutsideFit,
    ProbeContext,
    ShortcutLimits,
    outside_fits,
    trace_in_lungs,
)
from hilum.checks.shared.samples import Sample
from hilum.checks.shortcuts import exhibits
from hilum.checks.shortcuts.location import SPREAD, Location, locate
from hilum.domain.evidence import Bars, Grid
from hilum.domain.policy import Status
from hilum.domain.report import Finding, Metrics
from hilum.domain.wording import count, listing, percent, quoted
from hilum.imaging import regions
from hilum.stats.auc import Estimate
from hilum.stats.probe import Detector, Probe, probe_auc

_VIEWS = {
    "auc_whole": (regions.WHOLE, "Whole image"),
    "auc_lungs_only": (regions.LUNGS_ONLY, "Lungs only"),
    "auc_lungs_removed": (regions.LUNGS_REMOVED, "Lungs removed, outline left"),
    "auc_mask_only": (regions.MASK_ONLY, "The outline alone"),
}
_KINDS_NAMED = 2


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


def images_to_settle(limits: ShortcutLimits, outside: Estimate, images: int, significance: float) -> int:
    """At the AUC seen so far, about how many images would make it a pass or an alarm."""
    to_pass = (outside.high - outside.auc) / max(limits.shortcut_pass - max(outside.auc, 0.5), 1e-3)
    to_alarm = scipy.stats.t.isf(significance, 99) / max(scipy.stats.t.isf(outside.p_value, 99), 1e-3)
    return int(float(f"{images * max(min(to_pass, to_alarm), 1.1) ** 2 * 1.1:.2g}"))


def _summary(context: ProbeContext, fit: OutsideFit, status: Status, share: float | None) -> str:
    classes = f"{fit.target.positive} from {fit.target.negative} images"
    outside = with_interval(fit.estimate)
    waiver = f"Within each {listing(context.policy.accepted_confounders)}, with" if fit.unadjusted else "With"
    if status == "pass":
        return f"{waiver} the lungs blanked out, nothing tells {classes}: AUC {outside}."
    if status == "not_assessed":
        needed = images_to_settle(
            context.thresholds(ShortcutLimits), fit.estimate, fit.images, context.shortcut_significance
        )
        return (
            f"Not assessed: {count(fit.images, 'image')} cannot settle it for {fit.target.positive}; the AUC "
            f"outside the lungs is {outside}, and about {needed:,} would."
        )
    of_whole = f", {percent(round(share, 2))} of what the whole image achieves" if share is not None else ""
    return f"{waiver} the lungs blanked out, a probe still tells {classes} with AUC {outside}{of_whole}."


def _advice(fit: OutsideFit, location: Location, *, throughout: bool) -> list[str]:
    strongest = max(estimate.auc for estimate in fit.detectors.values())
    ranked = sorted(fit.detectors.items(), key=lambda item: -item[1].auc)
    kinds = [DETECTOR_NAMES[name].lower() for name, estimate in ranked if estimate.auc - 0.5 >= 0.9 * (strongest - 0.5)]
    shows = (
        f"most in {', and in '.join(kinds)}"
        if len(kinds) <= _KINDS_NAMED
        else f"to {len(kinds)} of the detectors alike"
    )
    place = f", {location.place}" if location.place else ""
    return [
        f"Do not trust accuracy measured on this dataset until the cause is removed. The trace shows {shows}{place}.",
        "It runs through the whole image, lungs included, so cropping to the lungs will not remove it."
        if throughout
        else "It lies in the background: the lungs show little of it.",
    ]


def _notes(context: ProbeContext, fit: OutsideFit) -> list[str]:
    notes = [
        "A signal outside the lungs can be real anatomy, such as age or build. A tube over the lungs is a "
        "shortcut that this check cannot see."
    ]
    if not context.usable["patient"].count():
        notes.append(
            "Without patient identifiers, several images of one patient may fall in different folds, which "
            "would raise these AUCs."
        )
    elif context.catalogue.modality == "ct":
        notes.append("Slices are scored per patient.")
    if fit.unadjusted:
        notes.append(
            f"Waiver: the policy accepts {quoted(context.policy.accepted_confounders)} as a confounder, so "
            "the classes were balanced "
            f"within it. Without that the AUC outside the lungs is {with_interval(fit.unadjusted)}."
        )
    return notes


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


def _findings_table(findings: list[dict[str, Any]]) -> Grid:
    rows: list[list[str | int | float | None]] = [
        [
            f["finding"],
            f["status"].replace("_", " "),
            f["auc_outside"],
            f["reason"] or f"95% interval {f['auc_outside_low']:.2f} to {f['auc_outside_high']:.2f}",
        ]
        for f in findings
    ]
    return Grid(
        title="Each against the rest",
        caption="The rest of this section describes the worst.",
        columns=["Finding", "Status", "AUC outside", ""],
        rows=rows,
    )


def _shortcut_scores(context: ProbeContext, fit: OutsideFit) -> pl.DataFrame:
    """High when the surroundings alone point to the image's own label."""
    scores = context.workspace.arrays(fit.scores)["scores"]
    towards_label = pl.Series(scores, dtype=pl.Float64) * (2 * context.scored[fit.target.column] - 1)
    return context.scored.select("row", shortcut_score=towards_label.round(3))


def assess(given: Context) -> Answer:
    context = ProbeContext(given.workspace, given.audit)
    fit = context.fits[0]
    sample, fitted = context.viewed(fit.target), context.fitted(fit.target)
    status = context.status_of(fit)
    found = status in {"warn", "fail"}
    views = {
        metric: probe_auc({view: Detector(sample.views[view])}, sample.design) for metric, (view, _) in _VIEWS.items()
    }
    everything, share = _strength(context, sample, fit)
    location = (
        locate(fitted.outside["local"], fitted.design, context.outside_cells)
        if found
        else Location(np.full((1, 1), 0.5), None, None)
    )
    throughout = found and trace_in_lungs(context, sample, fit)[1] > TRACE_SHOWS
    hotspot = location.centre if location.centre and location.place != SPREAD else (None, None)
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
        "extent": ("whole image" if throughout else "background") if found else None,
        "place": location.place,
        "hotspot_x": hotspot[0],
        "hotspot_y": hotspot[1],
    }
    detectors = sorted(fit.detectors.items(), key=lambda item: -item[1].auc)
    findings = _each_finding(context)
    lists = {
        "findings": findings,
        "detectors": [{"detector": name, "auc": e.auc, "low": e.low, "high": e.high} for name, e in detectors],
        "map": location.aucs.round(3).tolist() if found else [],
        "waivers": list(context.policy.accepted_confounders),
    }
    finding = Finding(
        status=status,
        summary=_summary(context, fit, status, share),
        metrics=metrics,
        notes=_notes(context, fit),
        **lists,
    )
    finding.advice = _advice(fit, location, throughout=throughout) if found else []
    if len(findings) > 1:
        finding.evidence.append(_findings_table(findings))
    images = count(fit.images, "image")
    if fit.images != sample.rows.height:
        images += f" ({sample.rows.height:,} below the first row)"
    finding.evidence += [
        Bars(
            title="How strong",
            caption=f"AUC with its 95% interval, on {images}. The last four use network features alone.",
            bars=[
                bar("Outside the lungs", fit.estimate, "bad" if found else "good" if status == "pass" else "main"),
                bar("Everything, all detectors", everything),
            ]
            + [bar(name, views[metric]) for metric, (_, name) in _VIEWS.items()],
        ),
        Bars(
            title="What kind of trace",
            caption="Each detector alone, outside the lungs.",
            bars=[bar(DETECTOR_NAMES[name], e) for name, e in detectors],
        ),
    ]
    if found:
        finding.evidence += [
            exhibits.where_it_shows(context, sample, location),
            exhibits.most_reliant(context, fitted, fit),
        ]
        finding.evidence += exhibits.marks_and_lettering(context, sample)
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
