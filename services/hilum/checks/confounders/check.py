"""What causes the shortcut, and what removes it?"""

from typing import Any

import numpy as np
import polars as pl

from hilum.checks.confounders import exhibits
from hilum.checks.confounders.causes import Cause, rank_causes
from hilum.checks.confounders.remedies import RemedyTrial, equalised, recommend
from hilum.checks.confounders.sources import find_sources
from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import COUNTED, accepted_columns, levels_of
from hilum.checks.shared.detectors import outside_detectors
from hilum.checks.shared.outside import OutsideFit, ProbeContext, outside_fits
from hilum.checks.shared.samples import Sample
from hilum.domain.arrays import Array
from hilum.domain.catalogue import RARE, Target
from hilum.domain.evidence import Gallery, Grid, Strip
from hilum.domain.report import Finding
from hilum.domain.wording import count, percent, quoted

SOURCE = "apparent source"
FALSE_ALARM_SHARE = 0.15
_EXPLAINS = 0.5
"""A cause explains the shortcut when no more than this share of it remains within its levels."""
_CAUSES_TRIED = 2
_LISTED = 12


def _shares(context: ProbeContext, target: Target, levels: Array) -> pl.DataFrame:
    """Each level's share of the cases and of the controls, the most lopsided towards cases first."""
    answer = pl.col(target.column)
    rows = context.rows.with_columns(level=levels).filter(COUNTED, answer.is_not_null(), pl.col("level") != "")
    sums = rows.group_by("level").agg(
        images=pl.len(), cases=(pl.col("weight") * answer).sum(), controls=(pl.col("weight") * (1 - answer)).sum()
    )
    shares = sums.with_columns(pl.col(side) / pl.col(side).sum() for side in ("cases", "controls"))
    return shares.sort((pl.col("controls") - pl.col("cases")).round(9), "level")


def _shares_table(title: str, shares: pl.DataFrame, target: Target) -> Grid:
    largest = shares.filter(pl.col("images").rank("ordinal", descending=True) <= _LISTED)
    return Grid(
        title=title,
        columns=["Level", "Images", f"Share of {target.positive}", f"Share of {target.negative}"],
        rows=[[level, images, percent(cases), percent(controls)] for level, images, cases, controls in largest.rows()],
    )


def _lopsidedness(name: str, shares: pl.DataFrame, target: Target) -> str:
    telling = shares.filter(pl.col("level") != RARE) if shares["level"][0] == RARE and shares.height > 2 else shares
    first, last = telling.row(0), telling.row(-1)
    level, _, cases, controls = first if first[2] - first[3] >= 0.5 * (last[3] - last[2]) else last
    return (
        f"{name[:1].upper()}{name[1:]} '{level}' took {percent(cases)} of the {target.positive} images and "
        f"{percent(controls)} of the {target.negative} images"
    )


def _remains(name: str, before: float, within: float | None) -> str:
    if within is None:
        return ""
    if within > before - 0.02:
        return f", yet within one {name} the AUC outside the lungs is still {within:.2f}"
    return f"; within one {name} the AUC outside the lungs falls from {before:.2f} to {within:.2f}"


def _ranking(causes: list[Cause]) -> list[dict[str, Any]]:
    return [
        {
            "attribute": c.attribute.name,
            "label_auc": c.label_auc,
            "pixel_auc": c.pixel_auc,
            "auc_within": c.auc_within,
            "role": c.role,
            "source": c.attribute.source,
        }
        for c in causes
    ]


def _ranking_table(causes: list[Cause]) -> Grid:
    return Grid(
        title="Attributes, likeliest cause first",
        caption="A cause must predict the label and show in the pixels within each class. All figures are AUCs; 0.5 "
        "is chance.",
        columns=["Attribute", "Predicts the label", "Shows in the pixels", "Shortcut left within it", "Reading"],
        rows=[[c.attribute.name, c.label_auc, c.pixel_auc, c.auc_within, c.role] for c in causes[:_LISTED]],
    )


def _add_sources(finding: Finding, context: ProbeContext, sample: Sample, fit: OutsideFit) -> tuple[Array, str]:
    """Each catalogue row's apparent source, and a sentence about them."""
    letters, distances = find_sources(context, sample, fit)
    levels = np.full(context.rows.height, "", letters.dtype)
    levels[context.nearest_scored["row"]] = letters[context.nearest_scored["position"]]
    shares, strips = _shares(context, fit.target, levels), []
    typical = (
        context.scored.with_columns(source=letters, distance=distances)
        .sort("distance")
        .unique("group", keep="first", maintain_order=True)
    )
    for source, images, cases, controls in shares.rows():
        members = typical.filter(source=source).head(3).iter_rows(named=True)
        tiles = [pictures.unmarked(context.workspace, row, row["label"] or "") for row in members]
        caption = (
            f"Source {source}, {count(images, 'image')}: {percent(cases)} of {fit.target.positive}, "
            f"{percent(controls)} of {fit.target.negative}."
        )
        strips.append(Strip(tiles=tiles, caption=caption))
    finding.evidence += [
        Gallery(
            title="Apparent sources",
            caption="Typical members of each cluster of backgrounds. Clusters use the measures that differ most "
            "between the classes, so they show what differs, not why.",
            strips=strips,
        ),
        _shares_table("Classes by apparent source", shares, fit.target),
    ]
    finding.metrics["apparent_sources"] = shares.height
    within = sample.design.auc_within(context.scores(sample, fit), levels[sample.rows["row"]])
    return levels, f"{_lopsidedness(SOURCE, shares, fit.target)}{_remains('source', fit.estimate.auc, within)}"


def _name_cause(finding: Finding, context: ProbeContext, cause: Cause, fit: OutsideFit) -> None:
    name = cause.attribute.name
    shares = _shares(context, fit.target, levels_of(context.rows, [cause.attribute.column]))
    finding.metrics |= {"cause": name, "auc_within_cause": cause.auc_within}
    finding.evidence.append(_shares_table(f"Classes by {name}", shares, fit.target))
    lopsided = _lopsidedness(name, shares, fit.target)
    if cause.role == "inseparable":
        finding.status = "fail"
        finding.summary = f"Class and {name} coincide, so nothing can tell the disease from the {name}. {lopsided}."
        finding.advice = [
            "No remedy exists: weighting, cropping and normalising cannot part what never varies apart. "
            f"{exhibits.COLLECT}"
        ]
    else:
        finding.status = "warn"
        finding.summary = f"{lopsided}{_remains(name, fit.estimate.auc, cause.auc_within)}."


def _try_remedies(
    finding: Finding, context: ProbeContext, sample: Sample, fit: OutsideFit, likely: list[Cause], *, shortcut: bool
) -> Answer:
    levels = {
        cause.attribute.name: levels_of(context.rows, [cause.attribute.column]) for cause in likely[:_CAUSES_TRIED]
    }
    explained = any(
        c.auc_within is not None and c.auc_within - 0.5 <= _EXPLAINS * (fit.estimate.auc - 0.5) for c in likely
    )
    if shortcut and not explained:
        levels[SOURCE], sentence = _add_sources(finding, context, sample, fit)
        unexplained = (
            f"{finding.summary} No recorded attribute explains most of the shortcut."
            if likely
            else f"No recorded attribute explains the shortcut. {sentence}."
        )
        finding.status, finding.summary = "warn", unexplained
    remedies = RemedyTrial(context, fit).try_all(levels)
    best = recommend(remedies)
    finding.advice = exhibits.advice(remedies, best)
    finding.evidence.append(exhibits.as_table(remedies, best))
    finding.metrics |= {
        "remedy": best.kind if best else None,
        "effective_images": best.effective_images if best else None,
    }
    setattr(finding, "remedies", exhibits.as_records(remedies, best))  # noqa: B010
    columns, flags = exhibits.apply(context.rows, best)
    if best and best.cause == SOURCE:
        finding.advice[0] += " The clusters were drawn from these same images, so treat that as optimistic."
    if SOURCE in levels:
        finding.advice.append(
            "Record each image's hospital and device in the label table, so that the cause can be named."
        )
        columns = columns.with_columns(apparent_source=pl.Series(levels[SOURCE]).replace("", None))
    return Answer(finding, flags, columns)


def assess(given: Context) -> Finding | Answer:
    context = ProbeContext(given.workspace, given.audit)
    fit = context.fits[0]
    sample = context.fitted(fit.target)
    causes = rank_causes(
        {attribute: levels_of(sample.rows, [attribute.column]) for attribute in context.catalogue.attributes},
        sample.design,
        outside_detectors(sample.outside, context.outside_cells),
        context.scores(sample, fit),
        significance=context.policy.significance(FALSE_ALARM_SHARE, len(context.fits)),
        accepted=accepted_columns(context.catalogue, context.options),
    )
    lists: dict[str, Any] = {"ranking": _ranking(causes), "identifying_columns": list(context.catalogue.withheld)}
    summary = (
        "No attribute both predicts the label and shows in the pixels."
        if causes
        else "No attribute varies, and there is no shortcut to explain."
    )
    finding = Finding(
        status="pass" if causes else "not_assessed", summary=summary, metrics={"attributes": len(causes)}, **lists
    )
    if causes:
        finding.evidence.append(_ranking_table(causes))
    if restating := [cause.attribute.name for cause in causes if cause.role == "restates the label"]:
        finding.notes.append(
            f"Taken to restate the label: {quoted(restating)}. If one of them names a site or a device, class "
            "and source coincide."
        )
    if context.catalogue.withheld:
        finding.notes.append(f"Left out because they identify a row or a person: {quoted(context.catalogue.withheld)}.")

    likely = [cause for cause in causes if cause.role in {"inseparable", "likely cause"}]
    if likely:
        _name_cause(finding, context, likely[0], fit)
    shortcut = context.status_of(fit) in {"warn", "fail"}
    if finding.status != "fail" and (likely or shortcut):
        return _try_remedies(finding, context, sample, fit, likely, shortcut=shortcut)
    return finding


CHECK = Check(
    "confounders",
    "What causes it, and what removes it?",
    "the classes were collected differently",
    assess,
    ("cause", "remedy"),
    lists=("ranking", "remedies", "identifying_columns"),
    builds_on=("shortcuts",),
    needs=(outside_fits, equalised),
)
