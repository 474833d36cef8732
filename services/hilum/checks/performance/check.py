"""How well does a model do: overall, in each subgroup, and with the likeliest confounder held still?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check
from hilum.checks.performance import exhibits
from hilum.checks.performance.scored import Scored, given_scores, of_model, of_table
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.checks.shared.figures import with_interval
from hilum.checks.shared.held_out import HELD_OUT, model_studies
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT
from hilum.domain.evidence import Evidence
from hilum.domain.flags import copy_flags
from hilum.domain.policy import SEVERITY, Auc, Policy, Share, Status, Thresholds, worst
from hilum.domain.report import Finding, Metrics
from hilum.domain.wording import count, listing, percent
from hilum.stats.auc import Estimate, auc_within

_MEASURES = ("auc", "accuracy", "f1", "balanced_accuracy", "sensitivity", "specificity", "brier", "calibration_error")
_MIN_COMPARED_SHARE = 0.1
_MOST_UNSCORED = 0.05


class Limits(Thresholds):
    model_auc_fail: Auc = 0.65
    model_auc_warn: Auc = 0.7
    subgroup_gap_warn: Share = 0.1


def judge_performance(limits: Limits, auc: Estimate) -> Status:
    return "fail" if auc.high < limits.model_auc_fail else "warn" if auc.low < limits.model_auc_warn else "pass"


def is_weak_subgroup(policy: Policy, limits: Limits, subgroup: Estimate, rest: Estimate, tests: int) -> bool:
    gap = rest.auc - subgroup.auc
    error = math.hypot(subgroup.error, rest.error)
    return gap > max(limits.subgroup_gap_warn, error * scipy.stats.norm.isf(policy.false_alarm_rate / tests))


@dataclass(frozen=True)
class Judged:
    everything: Scored
    held_out: Scored
    auc: Estimate
    subgroups: dict[tuple[str, str], Scored]
    concerns: list[tuple[str, str]]
    """Each is a clause for the summary, and advice."""
    unsettled: list[str]
    """The subgroups that look weak, and are too small to tell."""
    status: Status


def _figures(scored: Scored) -> Metrics:
    figures: Metrics = {"model": scored.model, "finding": scored.target.positive, "images": scored.rows.height}
    for name in _MEASURES:
        ends = scored.measures.get(name) or (None, None, None)
        figures |= dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))
    return figures


def _smaller_class(scored: Scored) -> int:
    return min(scored.rows.filter(side)["group"].n_unique() for side in (scored.positive, ~scored.positive))


def _subgroups(context: Context, scored: Scored) -> dict[tuple[str, str], Scored]:
    found = {}
    for attribute in context.catalogue.attributes:
        values = scored.rows[attribute.column].drop_nulls().unique().sort()
        for value in values if len(values) > 1 and not attribute.diagnostic else ():
            subgroup = scored.where(pl.col(attribute.column) == value)
            if subgroup.rows["group"].n_unique() >= MIN_PATIENTS_TO_PRINT:
                found[attribute.name, value] = subgroup
    return found


def _weak_subgroup(context: Context, scored: Scored, subgroups: dict[tuple[str, str], Scored]) -> list[tuple[str, str]]:
    tested = {name: group for name, group in subgroups.items() if _smaller_class(group) >= MIN_GROUPS}
    for (attribute, value), group in sorted(tested.items(), key=lambda item: item[1].auc.auc if item[1].auc else 1):
        rest = scored.where(~pl.col("row").is_in(group.rows["row"].implode()))
        if _smaller_class(rest) < MIN_GROUPS:
            continue
        if (
            group.auc
            and rest.auc
            and is_weak_subgroup(context.policy, context.thresholds(Limits), group.auc, rest.auc, len(tested))
        ):
            clause = f"where {attribute} is '{value}' it is {group.auc.auc:.2f}, against {rest.auc.auc:.2f} elsewhere"
            return [
                (clause, f"Do not use the model where {attribute} is '{value}' until it has learnt from such images.")
            ]
    return []


def may_be_weak_subgroup(limits: Limits, subgroup: Estimate, rest: Estimate) -> bool:
    """It lags by more than the policy allows, and its own interval does not show that the model works there."""
    return rest.auc - subgroup.auc > limits.subgroup_gap_warn and subgroup.low < limits.model_auc_warn


def _unsettled_subgroups(context: Context, scored: Scored, subgroups: dict[tuple[str, str], Scored]) -> list[str]:
    unsettled = []
    for (attribute, value), group in subgroups.items():
        rest = scored.where(~pl.col("row").is_in(group.rows["row"].implode()))
        is_tested = min(_smaller_class(group), _smaller_class(rest)) >= MIN_GROUPS
        if (
            is_tested
            and group.auc
            and rest.auc
            and may_be_weak_subgroup(context.thresholds(Limits), group.auc, rest.auc)
        ):
            unsettled.append(f"{attribute} is '{value}' (AUC {group.auc.auc:.2f})")
    return unsettled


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


def _judge(context: Context, everything: Scored) -> Judged | None:
    scored = everything.where(pl.col("part") == HELD_OUT)
    if scored.auc is None or _smaller_class(scored) < MIN_PATIENTS_TO_PRINT:
        return None
    subgroups = _subgroups(context, scored)
    concerns = _unfair_test(context, scored)
    concerns += _confounded(context, scored, scored.auc) + _weak_subgroup(context, scored, subgroups)
    status = worst([judge_performance(context.thresholds(Limits), scored.auc), "warn" if concerns else "pass"])
    unsettled = _unsettled_subgroups(context, scored, subgroups) if status == "pass" else []
    status = "not_assessed" if unsettled else status
    return Judged(everything, scored, scored.auc, subgroups, concerns, unsettled, status)


def _summary(judged: Judged) -> str:
    scored, measures = judged.held_out, judged.held_out.measures
    summary = (
        f"The model '{scored.model}' finds {scored.target.positive} with AUC {with_interval(judged.auc)} on "
        f"{count(scored.rows.height, 'image')}"
    )
    if (found := measures.get("sensitivity")) and (cleared := measures.get("specificity")):
        summary += f", a sensitivity of {percent(found.value)} and a specificity of {percent(cleared.value)}"
    summary = "; ".join([summary, *(clause for clause, _ in judged.concerns)]) + "."
    if judged.unsettled:
        summary += (
            f" The images are too few to tell whether it works where {listing(judged.unsettled, most=3, last='or')}."
        )
    return summary


def _advice(context: Context, judged: Judged) -> list[str]:
    advice = [advice for _, advice in judged.concerns]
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


def _lists(judged: list[Judged]) -> dict[str, Any]:
    return {
        "models": [_figures(j.held_out) | {"status": j.status} for j in judged],
        "attributes": [
            {"attribute": attribute, "value": value} | _figures(group)
            for j in judged
            for (attribute, value), group in j.subgroups.items()
        ],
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
    by_model = [[j for scored in targets if (j := _judge(context, scored))] for targets, _ in found]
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
    if too_rare:
        notes.append(f"The unseen images are too few to tell how well it finds {listing(too_rare)}.")
    if small := sum(_smaller_class(group) < MIN_GROUPS for group in first.subgroups.values()):
        notes.append(f"In {count(small, 'subgroup')}, the images are too few to tell whether the model does worse.")
    if (clean := first.held_out.where(~pl.col("leaked"))).rows.height < first.held_out.rows.height and clean.auc:
        metrics["auc_without_leaks"] = clean.auc.auc
        leaked = count(first.held_out.rows.height - clean.rows.height, "of these images has", "of these images have")
        notes.append(f"{leaked} a copy or a patient in training; without them the AUC is {with_interval(clean.auc)}.")
    if not first.held_out.rows["called"].count():
        notes.append("The scores leave 0..1, so they are no probabilities; --threshold gives the other figures.")
    evidence: list[Evidence] = [
        exhibits.overview([j.held_out for j in judged]),
        exhibits.curves([j.held_out for j in worst_of]),
        *exhibits.by_split([j.everything for j in worst_of]),
        *exhibits.by_attribute(first.held_out, first.subgroups),
    ]
    return Finding(
        status=weakest.status,
        summary=" ".join(map(_summary, [first] if weakest is first else [first, weakest])),
        metrics=metrics,
        advice=_advice(context, weakest),
        notes=notes,
        evidence=evidence,
        **_lists(judged),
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
    (*_MEASURES, "auc_without_leaks"),
    lists=("models", "attributes", "splits"),
    subject="model",
    doubt="the model is weak, or these images do not show that it works for everyone",
    needs=(given_scores, model_studies),
    thresholds=Limits,
    applies=lambda options: options.model or options.predictions,
)
