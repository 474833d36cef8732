"""How well does a model do: overall, in each subgroup, and with the likeliest confounder held still?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check
from hilum.checks.performance import comparison, exhibits
from hilum.checks.performance.limits import Limits
from hilum.checks.performance.scored import Scored, given_scores, of_model, of_table
from hilum.checks.performance.subgroups import GAP_WORDS, Subgroup, find_subgroups, in_words, worst_first
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.checks.shared.figures import with_interval
from hilum.checks.shared.held_out import HELD_OUT, model_studies
from hilum.checks.shared.inferred import inferred_attributes
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT
from hilum.domain.evidence import Evidence
from hilum.domain.flags import copy_flags
from hilum.domain.policy import SEVERITY, Status, worst
from hilum.domain.report import Finding, Metrics
from hilum.domain.wording import count, listing, percent, quoted
from hilum.stats.auc import Estimate, auc_within

_MEASURES = (
    "auc", "accuracy", "f1", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv", "brier",
    "calibration_error",
)  # fmt: skip
_MIN_COMPARED_SHARE = 0.1
_MOST_UNSCORED = 0.05
_RANKS_AS_WELL = 0.05
"""A subgroup's lag in AUC, below which its fault lies in the threshold."""


def judge_performance(limits: Limits, auc: Estimate) -> Status:
    return "fail" if auc.high < limits.model_auc_fail else "warn" if auc.low < limits.model_auc_warn else "pass"


@dataclass(frozen=True)
class Judged:
    everything: Scored
    held_out: Scored
    auc: Estimate
    subgroups: list[Subgroup]
    concerns: list[tuple[str, str]]
    """Each is a clause for the summary, and advice."""
    worse: list[Subgroup]
    unsettled: list[Subgroup]
    """Those that look worse, and are too small to tell. In both lists the worst comes first."""
    status: Status


def _figures(scored: Scored) -> Metrics:
    figures: Metrics = {"model": scored.model, "finding": scored.target.positive, "images": scored.rows.height}
    for name in _MEASURES:
        ends = scored.measures.get(name) or (None, None, None)
        figures |= dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))
    return figures


def _needs_only_a_threshold(limits: Limits, group: Subgroup) -> bool:
    """It ranks images well there. Bare calls, such as 0 and 1, have no threshold to move."""
    auc = next((gap for gap in group.gaps if gap.measure == "auc"), None)
    ranks_well = auc is not None and auc.size <= _RANKS_AS_WELL and auc.value >= limits.model_auc_warn
    return ranks_well and group.scored.rows["score"].n_unique() > 2


def _others_worse(worse: list[Subgroup]) -> list[str]:
    """All but the worst, each with its gap, and without the pairs that lie within a group that is worse itself."""
    alone = {value for group in worse if not group.is_pair for value in group.values.items()}
    others = [group for group in worse[1:] if not group.is_pair or alone.isdisjoint(group.values.items())]
    return [f"'{group.name}' in {GAP_WORDS[group.gap.measure]}" for group in others if group.gap]


def _weak_subgroup(limits: Limits, worse: list[Subgroup]) -> list[tuple[str, str]]:
    if not worse or worse[0].gap is None:
        return []
    group, gap = worse[0], worse[0].gap
    advice = f"Do not use the model where {group.condition} until it has learnt from more such images."
    if _needs_only_a_threshold(limits, group):
        advice = (
            f"Where {group.condition} the model ranks images about as well, but its scores mean something else. Do not "
            "use it there until it is trained again, or has a threshold of its own that other images confirm."
        )
    if others := _others_worse(worse):
        advice += f" It also does worse for {listing(others, most=5)}."
    return [(f"where {group.condition} {in_words(gap)}", advice)]


def _confounded(context: Context, scored: Scored, auc: Estimate) -> list[tuple[str, str]]:
    """An AUC that vanishes within each scanner or site was earned by telling those apart."""
    scores = scored.rows["score"].to_numpy()
    positive = scored.positive
    within = dict[str, float]()
    for attribute in (attribute for attribute in context.catalogue.attributes if attribute.acquisition):
        levels = scored.rows[attribute.column].fill_null("").to_numpy().astype(str)
        pairs = sum(min(positive[levels == level].sum(), (~positive)[levels == level].sum()) for level in set(levels))
        value = auc_within(scores, positive, np.ones(len(scores)), levels)
        if value is not None and pairs >= max(MIN_GROUPS, _MIN_COMPARED_SHARE * min(positive.sum(), (~positive).sum())):
            # Three standard errors of an AUC between that many cases and as many controls.
            margin = max(
                context.thresholds(Limits).subgroup_gap_warn,
                3 * np.sqrt(max(value * (1 - value), 0.05) / (1.5 * pairs)),
            )
            within |= {attribute.name: value} if auc.auc - value > margin else {}
    if not within:
        return []
    name = min(within, key=within.__getitem__)
    advice = (
        f"Much of the score comes from recognising the {name}; test the model where that does not follow the label."
    )
    return [(f"within one {name} it falls to {within[name]:.2f}", advice)]


def _unfair_test(context: Context, scored: Scored) -> list[tuple[str, str]]:
    """Ways in which the images that the figures come from could flatter the model."""
    concerns = []
    if scored.unscored > _MOST_UNSCORED * (scored.unscored + scored.rows.height):
        clause = f"{count(scored.unscored, 'more image has', 'more images have')} no score"
        concerns.append((clause, "Give a score for every image, since the missing ones may be the hard ones."))
    if scored.may_have_learnt:
        clause = "these images are in the dataset's training split"
        concerns.append((clause, "Unless the model was trained on other data, judge it on the test split."))
    clean = scored.where(~pl.col("leaked"))
    passes_without_leaks = clean.auc is not None and judge_performance(context.thresholds(Limits), clean.auc) == "pass"
    if clean.rows.height < scored.rows.height and not passes_without_leaks:
        leaked = count(scored.rows.height - clean.rows.height, "of them has", "of them have")
        clause = f"{leaked} a copy or a patient in training, and the rest do not show that the model works"
        concerns.append((clause, "Train and judge the model again on 'suggested_split' from images.csv."))
    return concerns


def _judge(context: Context, everything: Scored, questions: int) -> Judged | None:
    scored = everything.where(pl.col("part") == HELD_OUT)
    if scored.auc is None or not scored.is_judgeable:
        return None
    limits = context.thresholds(Limits)
    subgroups = find_subgroups(context, scored, questions)
    worse = worst_first(subgroups, "worse")
    unsettled = worst_first(subgroups, "may be worse")
    concerns = _unfair_test(context, scored) + _confounded(context, scored, scored.auc) + _weak_subgroup(limits, worse)
    status = worst([judge_performance(limits, scored.auc), "warn" if concerns else "pass"])
    if status == "pass" and unsettled:
        status = "not_assessed"
    return Judged(everything, scored, scored.auc, subgroups, concerns, worse, unsettled, status)


def _summary(judged: Judged) -> str:
    scored, measures = judged.held_out, judged.held_out.measures
    summary = (
        f"The model '{scored.model}' finds {scored.target.positive} with AUC {with_interval(judged.auc)} on "
        f"{count(scored.rows.height, 'image')}"
    )
    if (found := measures.get("sensitivity")) and (cleared := measures.get("specificity")):
        summary += f", a sensitivity of {percent(found.value)} and a specificity of {percent(cleared.value)}"
    summary = "; ".join([summary, *(clause for clause, _ in judged.concerns)]) + "."
    if judged.status == "not_assessed" and (gap := judged.unsettled[0].gap):
        summary += (
            f" Where {judged.unsettled[0].condition} {in_words(gap)}, but the images are too few to tell whether that "
            "is chance."
        )
    return summary


def _advice(context: Context, judged: Judged) -> list[str]:
    advice = [advice for _, advice in judged.concerns]
    if judged.status == "not_assessed":
        places = listing((group.condition for group in judged.unsettled), most=3, last="or")
        advice.append(f"Test it on more patients where {places}.")
    if judged.auc.high < 0.5:
        advice.append("The model is worse than chance: its classes are probably named in the wrong order.")
    elif judged.auc.high < context.thresholds(Limits).model_auc_warn:
        advice.append("The model is weak on these images. Check its preprocessing first.")
    elif judged.auc.low < context.thresholds(Limits).model_auc_warn:
        advice.append("These images are too few to tell whether the model is good enough. Test it on more.")
    error = judged.held_out.measures.get("calibration_error")
    if error and error.low > context.thresholds(Limits).subgroup_gap_warn:
        advice.append("Its scores are no true risks: calibrate them, and set the threshold on local images.")
    return advice


def _record(group: Subgroup) -> Metrics:
    return {
        "attribute": " and ".join(group.values),
        "value": " and ".join(group.values.values()),
        **_figures(group.scored),
        "standing": group.standing,
        "gap_in": group.gap.measure if group.gap else None,
        "gap": group.gap.size if group.gap else None,
    }


def _lists(judged: list[Judged], compared: list[comparison.Comparison]) -> dict[str, Any]:
    return {
        "models": [_figures(j.held_out) | {"status": j.status} for j in judged],
        "attributes": [_record(group) for j in judged for group in j.subgroups if not group.is_pair],
        "pairs": [_record(group) for j in judged for group in j.subgroups if group.is_pair],
        "comparisons": comparison.records(compared),
        "splits": [
            {"split": name} | _figures(part) for j in judged for name, part in exhibits.parts(j.everything).items()
        ],
    }


def _finding(context: Context) -> Finding:
    if not (context.options.model or context.options.predictions):
        raise CannotAssessError("it needs --model or --predictions")
    context.require_classes()
    found = [of_model(context, study) for study in context.get(model_studies) or []]
    found += [of_table(context, table) for table in context.require(given_scores)]
    questions = sum(len(targets) for targets, _ in found)
    by_model = [[j for scored in targets if (j := _judge(context, scored, questions))] for targets, _ in found]
    judged = [j for targets in by_model for j in targets]
    if not judged:
        raise CannotAssessError(
            f"the images that the model has not seen are too few to tell; each class needs {MIN_PATIENTS_TO_PRINT} "
            "patients, or unrelated images"
        )
    worst_of = [min(targets, key=lambda j: (SEVERITY.index(j.status), j.auc.low)) for targets in by_model if targets]
    too_rare = dict.fromkeys(
        s.target.positive for targets, _ in found for s in targets if all(j.everything is not s for j in judged)
    )
    first = worst_of[0]
    weakest = min(worst_of, key=lambda j: SEVERITY.index(j.status))
    notes = [note for _, notes in found for note in notes]
    metrics = _figures(first.held_out)
    metrics["worst_group"] = next((group.name for group in first.worse + first.unsettled), None)
    for other in judged:
        if other is not first and other is not weakest and other.worse and (gap := other.worse[0].gap):
            notes.append(
                f"The model '{other.held_out.model}' does worse at finding {other.held_out.target.positive} where "
                f"{other.worse[0].condition}: {in_words(gap)}."
            )
    if too_rare:
        notes.append(f"The unseen images are too few to tell how well it finds {listing(too_rare)}.")
    if small := [group.name for group in first.subgroups if group.standing == "too few to tell" and not group.is_pair]:
        notes.append(f"The patients are too few to tell whether the model does worse for {quoted(small, most=5)}.")
    if (clean := first.held_out.where(~pl.col("leaked"))).rows.height < first.held_out.rows.height and clean.auc:
        metrics["auc_without_leaks"] = clean.auc.auc
        leaked = count(first.held_out.rows.height - clean.rows.height, "of these images has", "of these images have")
        notes.append(f"{leaked} a copy or a patient in training; without them the AUC is {with_interval(clean.auc)}.")
    if not first.held_out.rows["called"].count():
        notes.append("The scores leave 0..1, so they are no probabilities; --threshold gives the other figures.")
        if any(group.gaps for group in first.subgroups):
            notes.append("Subgroups were compared at a threshold that calls about as many images cases as there are.")
    if unfit := first.held_out.rows["screened_out"].count():
        notes.append(
            f"The figures include {count(unfit, 'image')} that 'content' drops; see the column 'unfit' of "
            "predictions.csv."
        )
    compared = comparison.compare_models(context, [targets for targets, _ in found])
    notes += comparison.notes(compared)
    sentences = [comparison.sentence(compared), *map(_summary, [first] if weakest is first else [first, weakest])]
    evidence: list[Evidence] = [
        *comparison.tables(compared),
        exhibits.overview([j.held_out for j in judged]),
        *exhibits.by_split([j.everything for j in worst_of]),
        *exhibits.by_attribute(first.held_out, first.subgroups),
    ]
    advice = _advice(context, weakest)
    if len(found) > 1 and advice:
        advice[0] = f"For '{weakest.held_out.model}': {advice[0]}"
    return Finding(
        status=weakest.status,
        summary=" ".join(filter(None, sentences)),
        metrics=metrics,
        advice=advice,
        notes=notes,
        evidence=evidence,
        **_lists(judged, compared),
    )


def assess(context: Context) -> Answer:
    """It searches for copies even where `duplicates` is not reported, so it flags them too."""
    flags = [copy_flags(context.usable)]
    try:
        return Answer(_finding(context), flags)
    except CannotAssessError as error:
        return Answer(error.finding, flags)


CHECK = Check(
    "performance",
    "How well does the model do, and for whom?",
    "the model is weak, overall or in a subgroup",
    assess,
    (*_MEASURES, "auc_without_leaks", "worst_group"),
    lists=("models", "attributes", "pairs", "comparisons", "splits"),
    subject="model",
    doubt="the model is weak, or these images do not show that it works for everyone",
    needs=(inferred_attributes, given_scores, model_studies, comparison.causes_to_compare),
    thresholds=Limits,
    applies=lambda options: options.model or options.predictions,
)
