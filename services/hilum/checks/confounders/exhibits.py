"""The tables, bars and lists of the `confounders` check."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from hilum.checks.confounders.causes import Cause
from hilum.checks.confounders.cost import Costing
from hilum.checks.confounders.diagnosis import Diagnosis
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.confounders.sentences import capitalised, cases, controls, remedy_name
from hilum.checks.confounders.trial import Outcome, Trial
from hilum.checks.shared.cohort import COUNTED
from hilum.checks.shared.figures import bar
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.evidence import Bars, Grid
from hilum.domain.remedy import APPARENT_SOURCE
from hilum.domain.report import Metrics
from hilum.domain.wording import count, listing, percent
from hilum.stats.auc import Estimate
from hilum.stats.remedy_choice import Effect

_LISTED = 12
Cells = list[str | int | float | None]


def with_bounds(name: str, estimate: Estimate | None) -> Metrics:
    figures = (estimate.auc, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def cost_metrics(costing: Costing | None, effect: Effect | None) -> Metrics:
    return (
        with_bounds("auc_usual", costing.usual if costing else None)
        | with_bounds("auc_against_cause", costing.against_cause if costing else None)
        | with_bounds("auc_against_cause_remedied", effect.against if effect else None)
        | with_bounds("auc_usual_remedied", effect.usual if effect else None)
    )


def cost_bars(costing: Costing, name: str, effect: Effect | None) -> Bars:
    bars = [bar("As usual", costing.usual)]
    if costing.against_cause:
        bars.append(bar("Against the cause", costing.against_cause, "bad"))
    if effect:
        bars.append(bar("Against it, after the remedy", effect.against, "good"))
        bars.append(bar("As usual, after the remedy", effect.usual))
    return Bars(
        title="What it costs",
        caption=f"AUC with its 95% interval, for {costing.target.positive} and the {name}. A simple classifier on the "
        f"whole picture, tested on {count(costing.images, 'image')}, each while it was left out of training. It is not "
        "the probe that looks for shortcuts, and may score less than that does. Your model will differ too.",
        bars=bars,
    )


def shares_by_level(context: CauseContext, target: Target, levels: Array) -> pl.DataFrame:
    """Each level's share of the cases and of the controls, the most lopsided towards cases first."""
    answer = pl.col(target.column)
    rows = context.rows.with_columns(level=levels).filter(COUNTED, answer.is_not_null(), pl.col("level") != "")
    sums = rows.group_by("level").agg(
        images=pl.len(), cases=(pl.col("weight") * answer).sum(), controls=(pl.col("weight") * (1 - answer)).sum()
    )
    shares = sums.with_columns((pl.col(side) / pl.col(side).sum()).round(9) for side in ("cases", "controls"))
    return shares.sort((pl.col("controls") - pl.col("cases")).round(9), "level")


def shares_table(name: str, shares: pl.DataFrame, target: Target) -> Grid:
    largest = shares.filter(pl.col("images").rank("ordinal", descending=True) <= _LISTED)
    return Grid(
        title=f"Classes by {name}",
        caption=f"The {_LISTED} largest of {shares.height} values." if shares.height > _LISTED else "",
        columns=["Value", "Images", f"Of the {cases(target)}", f"Of the {controls(target)}"],
        rows=[[level, images, percent(one), percent(other)] for level, images, one, other in largest.rows()],
    )


def ranking(causes: Sequence[Cause]) -> list[dict[str, Any]]:
    return [
        {
            "attribute": cause.attribute.name,
            "label_auc": cause.label_auc,
            "pixel_auc": cause.pixel_auc,
            "auc_within": cause.auc_within,
            "role": cause.role,
            "source": cause.attribute.source,
        }
        for cause in causes
    ]


def _reading(cause: Cause) -> str:
    """An attribute is also `unrelated` when its link to the label could be chance."""
    return "no clear link to the label" if cause.role == "unrelated" else cause.role


def ranking_table(causes: Sequence[Cause]) -> Grid:
    partial = f" The first {_LISTED} of {len(causes)}; report.json has all." if len(causes) > _LISTED else ""
    return Grid(
        title="Attributes, likeliest cause first",
        caption=f"A cause must predict the label, and show in the pictures. These are AUCs; 0.5 is guessing.{partial}",
        columns=["Attribute", "Predicts the label", "Shows in the pictures", "Shortcut left within it", "Reading"],
        rows=[[c.attribute.title, c.label_auc, c.pixel_auc, c.auc_within, _reading(c)] for c in causes[:_LISTED]],
    )


def _figures(outcome: Outcome, costing: Costing) -> tuple[Estimate | None, Estimate | None]:
    if outcome.remedy.kind is None:
        return costing.usual, costing.against_cause
    return (outcome.effect.usual, outcome.effect.against) if outcome.effect else (None, None)


def remedy_records(trial: Trial, costing: Costing) -> list[dict[str, Any]]:
    records = []
    for outcome in trial.outcomes:
        remedy, gain = outcome.remedy, outcome.effect.gain if outcome.effect else None
        usual, against = _figures(outcome, costing)
        records.append(
            {
                "remedy": remedy.kind or "none",
                "attribute": listing(remedy.balances) or None,
                "recommended": outcome is trial.recommended,
                "reason": outcome.objection,
                "finding": costing.target.positive,
                "auc_usual": usual.auc if usual else None,
                "auc_against_cause": against.auc if against else None,
                "gain": gain.value if gain else None,
                "gain_low": gain.low if gain else None,
                "gain_high": gain.high if gain else None,
                **with_bounds("auc_shortcut", remedy.leftover.shortcut),
                "auc_everything": remedy.leftover.everything.auc,
                "images": remedy.images,
                "effective_images": remedy.effective_images,
            }
        )
    return records


def remedies_table(trial: Trial, costing: Costing, name: str) -> Grid:
    rows: list[Cells] = []
    for outcome in trial.outcomes:
        usual, against = _figures(outcome, costing)
        verdict = "Recommended" if outcome is trial.recommended else f"No: {outcome.objection}"
        rows.append(
            [
                capitalised(remedy_name(outcome.remedy)),
                against.auc if against else None,
                usual.auc if usual else None,
                outcome.remedy.effective_images,
                verdict if outcome.remedy.kind else "",
            ]
        )
    caption = (
        f"AUCs for {costing.target.positive}, tested on other images. A remedy must raise the figure against the "
        f"{name} by more than chance, and by more than it lowers the usual one. Weighted images are worth fewer than "
        "they number."
    )
    if costing.target.negative == "other":
        caption += " With several findings, remedies are tried on a common one, which need not be the worst."
    return Grid(
        title="Each remedy",
        caption=caption,
        columns=["Remedy", "Against the cause", "As usual", "Images are worth", ""],
        rows=rows,
    )


def by_finding(
    context: CauseContext, found: list[Diagnosis], costings: Mapping[Target, Costing], trial: Trial | None
) -> list[dict[str, Any]]:
    causes = {each.target: each.named_cause for each in found}
    records = []
    for target in context.targets:
        cause = causes.get(target)
        effect = trial.effects.get(target) if trial else None
        costing = costings.get(target)
        records.append(
            {
                "finding": target.positive,
                "cause": cause.name if cause else None,
                "source": cause.source if cause else None,
                **cost_metrics(costing, effect),
                "reason": context.skipped.get(target),
            }
        )
    return records


def findings_table(records: Sequence[dict[str, Any]]) -> Grid:
    rows: list[Cells] = []
    for record in records:
        cause = record["cause"] or ("none found" if record["auc_against_cause"] is None else APPARENT_SOURCE)
        if record["source"] == "pixels":
            cause = f"{cause} (inferred)".replace(" (pixels)", "")
        if record["reason"]:
            cause = f"not assessed: {record['reason']}"
        low, high = record["auc_against_cause_low"], record["auc_against_cause_high"]
        interval = None if low is None else f"{low:.2f} to {high:.2f}"
        figures = [record["auc_usual"], record["auc_against_cause"], interval, record["auc_against_cause_remedied"]]
        rows.append([record["finding"], cause, *figures])
    return Grid(
        title="Each finding",
        caption="A classifier's AUC for each against the rest. A dash where no cause or remedy was found, or too few "
        "images go against the cause. A finding with no cause may still have a shortcut.",
        columns=["Finding", "Cause", "As usual", "Against the cause", "95% interval", "After the remedy"],
        rows=rows,
    )
