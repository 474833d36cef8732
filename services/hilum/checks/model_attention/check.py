"""Does a user's model look at the lungs? Two witnesses: its AUC with the lungs removed, and its heatmaps."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Check
from hilum.checks.model_attention import exhibits
from hilum.checks.model_attention.maps import Maps, agreement, open_maps
from hilum.checks.model_attention.needs import attention_studies, lung_columns
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.checks.shared.false_discovery import FALSE_ALARM_SHARE, MIN_MAPS, AttentionLimits, rate_by_threshold
from hilum.checks.shared.figures import bar, too_few, with_interval
from hilum.checks.shared.held_out import ModelStudy
from hilum.classifier.measures import Predictions
from hilum.domain.catalogue import Target
from hilum.domain.evidence import Bars, Evidence
from hilum.domain.heatmaps import Method, select_methods
from hilum.domain.policy import SEVERITY, Policy, Share, Status
from hilum.domain.report import Finding, Metrics
from hilum.domain.wording import listing, percent
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval, fixed_auc, share

Attention = Literal[
    "no_skill",
    "reads_surroundings",
    "looks_away",
    "partly_surroundings",
    "no_heatmaps",
    "uncertain",
    "too_few",
    "looks_at_lungs",
]
_STATUS: dict[Attention, Status] = {
    "no_skill": "not_assessed",
    "reads_surroundings": "fail",
    "looks_away": "fail",
    "no_heatmaps": "not_assessed",
    "too_few": "not_assessed",
    "partly_surroundings": "warn",
    "uncertain": "warn",
    "looks_at_lungs": "pass",
}
_SOME_SKILL = 0.65
"""An AUC. A model whose interval lies below it has none to speak of."""
_RETRAIN = "Audit its training data to find the cause, remove that, and train again."
_ADVICE: dict[Attention, list[str]] = {
    "reads_surroundings": ["Do not use this model: it gets its answer without the lungs.", _RETRAIN],
    "looks_away": ["Do not use this model until the worst heatmaps below are explained.", _RETRAIN],
    "partly_surroundings": [
        "Part of the model's accuracy comes from outside the lungs; test it at another site.",
        _RETRAIN,
    ],
    "uncertain": ["The heatmaps are too few to tell. Give more unseen images, or a larger --heatmap-budget."],
    "no_heatmaps": ["Give more images that the model has not seen, or a larger --heatmap-budget."],
    "too_few": ["Give more images that the model has not seen."],
}


class Limits(AttentionLimits):
    kept_without_lungs_fail: Share = 0.5


def judge_attention(
    policy: Policy,
    limits: Limits,
    whole: Estimate,
    removed: Estimate,
    rate: tuple[Interval, float] | None,
    targets: int,
) -> Attention:
    """`rate` is the false discovery rate of a faithful method, and its chance level."""
    # A model without skill raises a false alarm only by passing this test first.
    level = policy.false_alarm_rate / targets
    if whole.p_value >= level:
        return "no_skill"
    if removed.p_value < level and removed.auc - 0.5 > limits.kept_without_lungs_fail * (whole.auc - 0.5):
        return "reads_surroundings"
    survives = removed.p_value < policy.significance(FALSE_ALARM_SHARE, targets)
    if rate and rate[0].value > limits.fdr_of_chance_warn * rate[1]:
        return "looks_away"
    if survives or rate is None:
        return "partly_surroundings" if survives else "no_heatmaps"
    if rate[0].high >= limits.fdr_of_chance_warn * rate[1]:
        return "uncertain"
    is_ruled_out = removed.high - 0.5 <= limits.kept_without_lungs_fail * (whole.auc - 0.5)
    return "looks_at_lungs" if is_ruled_out else "too_few"


@dataclass(frozen=True)
class Judgement:
    study: ModelStudy
    target: Target
    images: int
    whole: Estimate
    removed: Estimate
    maps: list[Maps]
    empty: list[Method]
    witness: Maps | None
    outcome: Attention

    @property
    def status(self) -> Status:
        return _STATUS[self.outcome]


def _judgements(context: Context, study: ModelStudy) -> list[Judgement]:
    """One for each finding that can be judged."""
    if study.judged is None:
        return []
    rows = context.rows_of(study.judged)
    columns = lung_columns(context, study.model)
    whole = Predictions(model=study.model).read(context.workspace, rows)
    removed = Predictions(model=study.model, hide_lungs=True).read(context.workspace, rows)
    maps, empty = open_maps(context, study)
    witness = next((m for m in maps if m.faithful and m.rows.height >= MIN_MAPS), None)
    judgements = []
    for target, column in columns.items():
        known = rows[target.column].is_not_null().to_numpy()
        positive = rows[target.column].to_numpy()[known] == 1
        groups = rows["group"].to_numpy()[known]
        seeing, blind = (fixed_auc(scores[known, column], positive, groups) for scores in (whole, removed))
        if seeing and blind and min(len(set(groups[side])) for side in (positive, ~positive)) >= MIN_GROUPS:
            rate = (witness.fdr, witness.chance) if witness else None
            outcome = judge_attention(context.policy, context.thresholds(Limits), seeing, blind, rate, len(columns))
            judgements.append(Judgement(study, target, int(known.sum()), seeing, blind, maps, empty, witness, outcome))
    return judgements


def _severity(judgement: Judgement) -> tuple[bool, int, float]:
    """A finding that cannot be judged decides only if no other can."""
    return judgement.outcome == "no_skill", SEVERITY.index(judgement.status), -judgement.removed.auc


def _summary(judgement: Judgement) -> str:
    name, witness = judgement.study.model.name, judgement.witness
    figure = f"AUC {with_interval(judgement.whole)}"
    if judgement.outcome == "no_skill" and judgement.whole.high < _SOME_SKILL:
        return f"The model '{name}' is not clearly better than chance, so where it looks means nothing: {figure}."
    if judgement.outcome == "no_skill":
        return f"{too_few(judgement.images)} whether the model '{name}' is better than chance: {figure}."
    aucs = (
        f"With the lungs removed, the AUC of the model '{name}' for {judgement.target.positive} goes from "
        f"{judgement.whole.auc:.2f} to {judgement.removed.auc:.2f}"
    )
    if judgement.outcome == "too_few":
        aucs = f"{too_few(judgement.images)} whether it needs the lungs. {aucs}"
    if witness is None:
        return f"{aucs}; no heatmap method could be shown to reflect what it does."
    return (
        f"{aucs}; {percent(witness.fdr.value)} of its strongest attention ({witness.method.title}) falls outside the "
        f"lungs, where looking at random would give {percent(witness.chance)}."
    )


def _figures(judgement: Judgement) -> Metrics:
    """Without a faithful method, the rate of the first is given, and `faithful` says that it is no evidence."""
    figures: Metrics = {
        "model": judgement.study.model.name,
        "finding": judgement.target.positive,
        "images": judgement.images,
    }
    for name, estimate in (("auc", judgement.whole), ("auc_lungs_removed", judgement.removed)):
        figures |= {name: estimate.auc, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    shown = judgement.witness or next(iter(judgement.maps), None)
    return figures | (_map_figures(shown) if shown else {})


def _map_figures(maps: Maps) -> Metrics:
    outside = share(maps.outside_shares, maps.groups)
    return {
        "method": maps.method.name,
        "maps": maps.rows.height,
        "invalid_maps": maps.invalid,
        **dict(zip(("fdr", "fdr_low", "fdr_high"), maps.fdr, strict=True)),
        **dict(zip(("outside_share", "outside_share_low", "outside_share_high"), outside, strict=True)),
        "fdr_chance": maps.chance,
        "fdr_threshold": maps.threshold,
        "faithful": maps.faithful,
        "deletion_gain": float(np.mean(maps.gains)),
    }


def _not_run(context: Context, judgement: Judgement) -> dict[Method, str]:
    reasons = {
        method: method.obstacle(judgement.study.model)
        or ("every map was empty, and so invalid" if method in judgement.empty else "--heatmap-budget is too small")
        for method in select_methods(context.options.methods)
    }
    return {method: reason for method, reason in reasons.items() if all(m.method != method for m in judgement.maps)}


def _notes(context: Context, judgements: list[Judgement]) -> list[str]:
    notes = []
    for judgement in judgements:
        reasons = _not_run(context, judgement)
        for reason in dict.fromkeys(reasons.values()):
            titles = listing(method.title for method in reasons if reasons[method] == reason)
            notes.append(f"No {titles} for {judgement.study.model.name}: {reason}.")
    return [
        *notes,
        f"Each model's heatmaps may cost {context.options.heatmap_budget:,} evaluations (--heatmap-budget), "
        "and explain "
        "the class that it predicts.",
        "A shortcut inside the lungs, such as a tube or a tone curve, passes this check.",
    ]


def _lists(context: Context, judgements: list[Judgement], worst_of: list[Judgement]) -> dict[str, Any]:
    lists: dict[str, Any] = {
        "models": [_figures(v) | {"status": v.status} for v in judgements],
        "methods": [],
        "agreement": [],
    }
    for judgement in worst_of:
        model: dict[str, Any] = {"model": judgement.study.model.name}
        lists["methods"] += [model | _map_figures(maps) | {"reason": None} for maps in judgement.maps]
        lists["methods"] += [
            model | {"method": m.name, "maps": 0, "fdr": None, "reason": why}
            for m, why in _not_run(context, judgement).items()
        ]
        lists["agreement"] += [
            model | {"first": one.method.name, "second": other.method.name, "correlation": found[0], "images": found[1]}
            for one, other in combinations(judgement.maps, 2)
            if (found := agreement(one, other))
        ]
    return lists


def _evidence(context: Context, worst_of: list[Judgement], worst: Judgement) -> list[Evidence]:
    several, name = len(worst_of) > 1, worst.study.model.name
    bars = [
        bar(f"{v.study.model.name}: {view}" if several else view.capitalize(), estimate, "bad" if bad else "muted")
        for v in worst_of
        for view, estimate, bad in (
            ("whole image", v.whole, False),
            ("lungs removed", v.removed, v.outcome == "reads_surroundings"),
        )
    ]
    evidence: list[Evidence] = [
        Bars(
            title="The model's AUC",
            caption="On images that it did not learn from. A model that reads the lungs falls to 0.5 without them.",
            bars=bars,
        )
    ]
    if shown := worst.witness or next(iter(worst.maps), None):
        evidence += [
            rate_by_threshold(
                f"{name}, {shown.method.title}", shown.support, shown.lungs, shown.groups, shown.threshold, shown.chance
            ),
            exhibits.by_method({v.study.model.name: v.maps for v in worst_of}),
            exhibits.worst_images(context, worst.study, shown),
            *exhibits.side_by_side(context, worst.study, worst.maps),
            *exhibits.agreements(name, worst.maps),
        ]
    return evidence


def assess(context: Context) -> Finding:
    context.require_classes()
    studies = context.require(attention_studies)
    by_model = [_judgements(context, study) for study in studies]
    worst_of = [min(judgements, key=_severity) for judgements in by_model if judgements]
    if not worst_of:
        if not any(lung_columns(context, study.model) for study in studies):
            raise CannotAssessError("the model's findings lie outside the lungs, so attention there is expected")
        raise CannotAssessError(
            f"the images that the model has not seen are too few to tell; each class needs {MIN_GROUPS} patients, or "
            "unrelated images, with a valid lung mask"
        )
    first = worst_of[0]
    worst = min(worst_of, key=lambda judgement: SEVERITY.index(judgement.status))
    unjudged = [study.model.name for study, judgements in zip(studies, by_model, strict=True) if not judgements]
    notes = [f"The unseen images are too few to judge {listing(unjudged)}."] if unjudged else []
    return Finding(
        status=worst.status,
        summary=" ".join(map(_summary, [first] if worst is first else [first, worst])),
        metrics=_figures(first),
        advice=_ADVICE.get(worst.outcome, []),
        notes=notes + _notes(context, worst_of),
        evidence=_evidence(context, worst_of, worst),
        **_lists(context, [judgement for judgements in by_model for judgement in judgements], worst_of),
    )


CHECK = Check(
    "attention",
    "Does the model look at the lungs?",
    "the model looks outside the lungs",
    assess,
    ("fdr", "fdr_chance", "auc", "auc_lungs_removed"),
    lists=("models", "methods", "agreement"),
    builds_on=("performance", "segmentation"),
    subject="model",
    doubt="the model may look outside the lungs",
    needs=(attention_studies,),
    thresholds=Limits,
)
