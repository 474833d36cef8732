"""What causes the shortcut, what does it cost, and what removes it?"""

from typing import Any

import polars as pl

from hilum.checks.confounders import exhibits, sentences
from hilum.checks.confounders.analysis import Analysis
from hilum.checks.confounders.cost import cost_images
from hilum.checks.confounders.diagnosis import Diagnosis, diagnoses, worst_of
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.confounders.remedies import Remedy
from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared.cohort import levels_of
from hilum.domain.flags import flag
from hilum.domain.report import Finding
from hilum.domain.wording import listing, quoted


def _without_cause(context: CauseContext, worst: Diagnosis) -> Finding:
    if not worst.causes:
        return Finding(status="not_assessed", summary="No attribute varies, and no shortcut was found to explain.")
    if context.status_of(context.fits[0]) != "pass":
        return Finding(status="not_assessed", summary="No cause was found, but the images are too few to rule one out.")
    summary = "No attribute both predicts the label and shows in the pictures."
    if context.skipped:
        summary += f" Not assessed: {quoted((target.positive for target in context.skipped), most=3)}."
    return Finding(status="pass", summary=summary)


def _notes(context: CauseContext, worst: Diagnosis) -> list[str]:
    notes = []
    if restating := [cause.attribute.name for cause in worst.causes if cause.role == "restates the label"]:
        notes.append(
            f"Taken to restate the label: {quoted(restating)}. If one of them names a site or a device, class "
            "and source coincide."
        )
    if context.catalogue.withheld:
        notes.append(f"Left out because they identify a row or a person: {quoted(context.catalogue.withheld)}.")
    if any(cause.attribute.is_inferred for cause in worst.causes):
        notes.append(
            "An inferred attribute was read from the pictures by a program, and is wrong for some. Leads and tubes "
            "are not read."
        )
    return notes


def _name_cause(finding: Finding, analysis: Analysis) -> None:
    context, worst, cause = analysis.context, analysis.worst, analysis.worst.likeliest
    parts = []
    if worst.is_unexplained and worst.undecided:
        parts.append(
            f"The cause may be {listing(worst.undecided, most=3, last='or')}, but the images are too few to tell."
        )
    elif worst.is_unexplained:
        parts.append(
            "Why the classes differ in this way is not known: nothing that is recorded or inferred about the images "
            "explains it."
        )
    if cause:
        name, word = cause.attribute.title, cause.attribute.word
        shares = exhibits.shares_by_level(context, worst.target, levels_of(context.rows, [cause.attribute.column]))
        if analysis.is_inseparable:
            parts.append(f"Class and {word} coincide, so nothing can tell the disease from the {word}.")
        parts.append(sentences.lopsidedness(cause.attribute, shares, worst.target))
        finding.evidence.append(exhibits.shares_table(name, shares, worst.target))
    if cause and not worst.is_unexplained:
        finding.metrics |= {"cause": cause.attribute.name, "auc_within_cause": cause.auc_within}
    parts.append(sentences.how_much_is_explained(worst, analysis.rest))
    if others := [each.target.positive for each in analysis.found if each.named_cause and each is not worst]:
        parts.append(f"Causes were also found for {quoted(others, most=3)}.")
    finding.summary = " ".join(filter(None, parts))
    finding.metrics |= {"share_explained": worst.explained, "rest": analysis.rest}


def _state_cost(finding: Finding, analysis: Analysis) -> None:
    target, trial = analysis.worst.target, analysis.trial
    costing, yardstick = analysis.costings[target], analysis.yardsticks[target]
    effect = trial.effects.get(target) if trial else None
    remedied = (trial.recommended.remedy, effect) if trial and trial.recommended and effect else None
    shares = exhibits.shares_by_level(analysis.context, target, yardstick.levels)
    setattr(finding, "cost", sentences.cost(costing, yardstick.name, shares, remedied))  # noqa: B010
    finding.metrics |= exhibits.cost_metrics(costing, effect)
    finding.evidence.insert(0, exhibits.cost_bars(costing, yardstick.name, effect))

    what_to_collect = sentences.collect(yardstick.name, shares, target)
    if analysis.is_inseparable:
        finding.advice = [
            "No remedy exists: weighting, cropping and normalising cannot part what never varies apart. "
            f"{what_to_collect}"
        ]
    elif trial:
        finding.advice = sentences.advice(trial, costing, what_to_collect)
    else:
        finding.advice = [
            "No weights are given: no common finding has a known cause, and a rare one must not set those of all. "
            f"{what_to_collect}"
        ]
    if len(analysis.found) > 1 and (effect is None or effect.objection) and not analysis.is_inseparable:
        finding.advice.append(
            "For a model of one finding alone, name it with --positive: it may have a remedy of its own."
        )
    may_be_unrecorded = analysis.rest != "patient" or analysis.worst.is_unexplained
    if analysis.sources and may_be_unrecorded and not analysis.worst.undecided:
        finding.advice.append(sentences.RECORD_SOURCES)
    if analysis.sources and not analysis.sources.are_distinct:
        finding.notes.append(sentences.NO_WEIGHTS_BY_SOURCE)


def _report_remedies(finding: Finding, analysis: Analysis) -> Remedy | None:
    trial = analysis.trial
    if trial is None or analysis.deciding is None:
        return None
    target = analysis.deciding.target
    costing = analysis.costings[target]
    finding.evidence.append(exhibits.remedies_table(trial, costing, analysis.yardsticks[target].name))
    setattr(finding, "remedies", exhibits.remedy_records(trial, costing))  # noqa: B010
    if trial.recommended is None:
        return None
    remedy = trial.recommended.remedy
    finding.metrics |= {"remedy": remedy.kind, "effective_images": remedy.effective_images}
    return remedy


def _applied(rows: pl.DataFrame, remedy: Remedy) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Columns for `images.csv`, and flags for the images that the remedy leaves out."""
    columns = rows.select("row", remedy=pl.lit(remedy.kind))
    if not remedy.balances:
        return columns, []
    dropped = pl.Series(remedy.factors == 0)
    reason = pl.lit(f"no counterpart in the other class by {listing(remedy.balances)}")
    columns = columns.with_columns(
        weights_from=pl.lit("|".join(remedy.balances)),
        weight=(rows["weight"] * pl.Series(remedy.factors)).round(6),
        reason=pl.when(dropped).then(reason).otherwise(rows["reason"]),
    )
    return columns, [flag(rows.filter(dropped), "no_counterpart", "drop", detail=reason)]


def assess(given: Context) -> Answer:
    context = CauseContext(given.workspace, given.audit)
    found = context.require(diagnoses) if context.cohort.targets else []
    worst = worst_of(context, found)
    columns = context.rows.select("row")
    flags: list[pl.DataFrame] = []
    analysis = Analysis(context, found) if worst.likeliest or worst.has_shortcut else None
    if analysis is None:
        finding = _without_cause(context, worst)
    else:
        finding = Finding(status="fail" if analysis.is_inseparable else "warn", summary="")
        _name_cause(finding, analysis)
        _state_cost(finding, analysis)
        if remedy := _report_remedies(finding, analysis):
            columns, flags = _applied(context.rows, remedy)
        if analysis.sources:
            sources = pl.Series(analysis.sources.levels).replace("", None)
            finding.evidence += analysis.sources.exhibits
            finding.metrics["apparent_sources"] = sources.drop_nulls().n_unique()
            columns = columns.with_columns(apparent_source=sources)

    records = exhibits.by_finding(
        context, found, analysis.costings if analysis else {}, analysis.trial if analysis else None
    )
    if analysis and len(records) > 1:
        finding.evidence.insert(2, exhibits.findings_table(records))
    if worst.causes:
        finding.evidence.append(exhibits.ranking_table(worst.causes))
    finding.metrics |= {"finding": worst.target.positive, "attributes": len(worst.causes)}
    finding.notes += _notes(context, worst)
    lists: dict[str, Any] = {
        "cost": getattr(finding, "cost", ""),
        "ranking": exhibits.ranking(worst.causes),
        "together": [attribute.name for attribute in worst.together],
        "by_finding": records,
        "identifying_columns": list(context.catalogue.withheld),
    }
    inferred = [context.rows[attribute.column] for attribute in context.catalogue.inferred]
    return Answer(finding.model_copy(update=lists), flags, columns.with_columns(inferred))


CHECK = Check(
    "confounders",
    "What causes it, what does it cost, and what removes it?",
    "the classes were collected differently",
    assess,
    (
        "cause",
        "remedy",
        "effective_images",
        "share_explained",
        "rest",
        "apparent_sources",
        *exhibits.cost_metrics(None, None),
    ),
    lists=("ranking", "together", "by_finding", "remedies", "identifying_columns"),
    builds_on=("shortcuts",),
    needs=(cost_images,),
)
