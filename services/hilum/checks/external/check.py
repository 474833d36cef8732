"""Silva's external validation: does what is learnt at one hospital hold at another?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hilum.checks.context import Context
from hilum.checks.contract import Check
from hilum.checks.external.needs import compared
from hilum.checks.external.transfer import SHARED, SHARES, Comparison, Trial
from hilum.checks.shared.figures import too_few
from hilum.checks.shared.held_out import LABELLED
from hilum.domain.evidence import SERIES_TONES, Chart, Charts, Grid, Series
from hilum.domain.policy import SEVERITY, Share, Status, Thresholds
from hilum.domain.report import Finding
from hilum.domain.wording import count, percent, quoted
from hilum.stats.auc import auc_and_error
from hilum.stats.design import FOLDS
from hilum.stats.performance import Interval, difference, mean_of, share

_CHARTS_IN_A_ROW = 3
_SOME_SKILL = 0.1
"""Of balanced accuracy, above guessing."""


class Limits(Thresholds):
    external_drop_fail: Share = 0.1


def judge_transfer(limits: Limits, drop: Interval, *, learnt: bool) -> Status:
    """`learnt` says that the classifier beats chance at home."""
    if learnt and drop.low > 0:
        return "fail" if drop.value > limits.external_drop_fail else "warn"
    return "pass" if learnt and drop.high <= limits.external_drop_fail else "not_assessed"


@dataclass(frozen=True)
class Result:
    """Of the five folds' models on one dataset."""

    balanced_accuracy: Interval
    spread: float
    auc: float
    images: int


def _result(comparison: Comparison, trial: Trial, dataset: str) -> Result:
    """`trial` stands for all its folds."""
    hits = np.zeros(len(comparison.folds))
    tries = np.zeros(len(comparison.folds))
    accuracies = []
    aucs = []
    for fold in (trial._replace(fold=fold) for fold in range(FOLDS)):
        tested = comparison.tested(fold)
        here = comparison.datasets[tested] == dataset
        rows, scores = tested[here], comparison.scores[fold][here]
        answers = comparison.answers[rows]
        right = scores.argmax(1) == answers.argmax(1)
        hits[rows] += right
        tries[rows] += 1
        accuracies.append(np.mean([right[members].mean() for members in answers.T if members.any()]))
        ones, each = np.ones(len(rows)), np.arange(len(rows))
        aucs += [
            auc_and_error(s, a, ones, each)[0] for s, a in zip(scores.T, answers.T, strict=True) if 0 < a.mean() < 1
        ]
    groups = comparison.rows["group"].to_numpy()
    classes = [(tries > 0) & members for members in comparison.answers.T]
    balanced = mean_of([share(hits[rows] / tries[rows], groups[rows]) for rows in classes])
    return Result(balanced, float(np.std(accuracies, ddof=1)), float(np.mean(aucs)), int((tries > 0).sum()))


def _curves(comparison: Comparison, names: tuple[str, ...]) -> tuple[list[dict[str, Any]], list[Chart]]:
    points, charts = [], []
    for target in names:
        series = []
        for source in (None, *(name for name in names if name != target)):
            results = [_result(comparison, Trial(source, 0, target, part), target) for part in SHARES]
            results = [_result(comparison, Trial(source, 0), target), *results] if source else results
            shares = (0, *SHARES)[-len(results) :]
            points += [
                {
                    "source": source,
                    "target": target,
                    "share": s,
                    "balanced_accuracy": r.balanced_accuracy.value,
                    "spread": r.spread,
                }
                for s, r in zip(shares, results, strict=True)
            ]
            means, spreads = np.array([(result.balanced_accuracy.value, result.spread) for result in results]).T
            series.append(
                Series(
                    name=f"Pre-trained on {source}" if source else "No pre-training",
                    style="line",
                    tone=SERIES_TONES[names.index(source) % len(SERIES_TONES)] if source else "muted",
                    x=list(map(float, range(len(SHARES) + 1)))[-len(results) :],
                    y=list(means),
                    low=list(means - spreads),
                    high=list(means + spreads),
                )
            )
        charts.append(
            Chart(
                title=f"Tested on {target}",
                x_label="Share of its training images used",
                y_label="Balanced accuracy",
                y_range=(min(0.45, *(min(s.low) for s in series)), 1),
                x_ticks=[f"{part:.0%}" for part in (0, *SHARES)],
                series=series,
            )
        )
    return points, charts


def _summary(status: Status, source: str, target: str, home: Result, away: Result, chance: float) -> str:
    there, here = away.balanced_accuracy, home.balanced_accuracy
    figures = (
        f"Trained on {source}, a classifier has a balanced accuracy of {here.value:.2f} there and {there.value:.2f} "
        f"(95% interval {there.low:.2f} to {there.high:.2f}) on {target}"
    )
    if status != "not_assessed":
        return f"{figures}."
    if here.high < chance + _SOME_SKILL:
        return f"{figures}. It has learnt too little for a test elsewhere to mean anything."
    return f"{too_few(home.images + away.images)}. {figures}."


def _advice(status: Status, target: str, home: Result, away: Result) -> list[str]:
    if status not in {"fail", "warn"}:
        return []
    advice = [f"Expect a model to do worse at another site, such as {target}, than on its own test images."]
    if away.auc > home.auc - 0.05:
        advice.append("The AUC holds, so the images are still ranked well: set the threshold anew at each site.")
    return [
        *advice,
        "The curves show how many local images win the loss back. 'hilum audit' on each dataset looks for its cause.",
    ]


def _notes(context: Context, comparison: Comparison) -> list[str]:
    labelled, options = context.usable.filter(LABELLED), context.options
    notes = [f"The classes compared are {quoted(comparison.classes)}."]
    if others := sorted(set(labelled["label"]) - set(comparison.classes)):
        notes.append(f"Left out, as absent or too rare in some dataset: {quoted(others)}.")
    if shared := context.usable.filter(SHARED).height:
        notes.append(
            f"{count(shared, 'image')} that the datasets share ({percent(shared / context.usable.height)}) "
            "were removed from all."
        )
    recipe = options.recipe("silva")
    model = (
        f"Each classifier is a {recipe.arch} trained for {count(recipe.epochs, 'epoch')} at {recipe.size} px."
        if options.profile == "paper"
        else "Each classifier is a linear probe on a frozen ImageNet ResNet-18, where Silva trains a ResNet-18 from "
        "scratch (--profile paper); fine-tuning pulls its weights toward the pre-trained ones."
    )
    return [*notes, model, "A pass proves little: datasets can share a shortcut."]


def assess(context: Context) -> Finding:
    names = context.catalogue.names
    alone = f"it needs two datasets, and {count(len(names), 'was', 'were')} given"
    comparison = Comparison(context, context.require(compared, alone))
    results = {(s, t): _result(comparison, Trial(s, 0), t) for s in names for t in names}
    drops = {
        (s, t): difference(results[s, s].balanced_accuracy, r.balanced_accuracy)
        for (s, t), r in results.items()
        if s != t
    }
    chance = 1 / len(comparison.classes)
    statuses = {
        (s, t): judge_transfer(context.thresholds(Limits), drop, learnt=results[s, s].balanced_accuracy.low > chance)
        for (s, t), drop in drops.items()
    }
    source, target = worst = min(drops, key=lambda pair: (SEVERITY.index(statuses[pair]), -drops[pair].value))
    home = results[source, source]
    away = results[worst]
    (points, charts) = _curves(comparison, names)
    matrix = [
        {"source": s, "target": t, "balanced_accuracy": r.balanced_accuracy.value, "auc": r.auc, "spread": r.spread}
        | {
            "low": r.balanced_accuracy.low,
            "high": r.balanced_accuracy.high,
            "images": r.images,
            "status": statuses.get((s, t)),
        }
        for (s, t), r in results.items()
    ]
    lists: dict[str, Any] = {"matrix": matrix, "fine_tuning": points}

    def cell(result: Result) -> str:
        return f"{result.balanced_accuracy.value:.2f} ± {result.spread:.2f}, AUC {result.auc:.2f}"

    return Finding(
        status=statuses[worst],
        summary=_summary(statuses[worst], source, target, home, away, chance),
        metrics={
            "source": source,
            "target": target,
            "balanced_accuracy_home": home.balanced_accuracy.value,
            "balanced_accuracy_away": away.balanced_accuracy.value,
            **dict(zip(("drop", "drop_low", "drop_high"), drops[worst], strict=True)),
            "shared_images": context.usable.filter(SHARED).height,
        },
        advice=_advice(statuses[worst], target, home, away),
        notes=_notes(context, comparison),
        evidence=[
            Grid(
                title="Balanced accuracy, from each dataset to each",
                caption=f"The mean and standard deviation of {FOLDS} folds. Guessing gives {chance:.2f}.",
                columns=["Trained on", *(f"Tested on {name} ({results[name, name].images:,})" for name in names)],
                rows=[[s, *(cell(results[s, t]) for t in names)] for s in names],
            ),
            *(
                Charts(
                    title="Fine-tuning on local images",
                    caption="The bands are one standard deviation of the folds.",
                    charts=charts[start : start + _CHARTS_IN_A_ROW],
                )
                for start in range(0, len(charts), _CHARTS_IN_A_ROW)
            ),
        ],
        **lists,
    )


CHECK = Check(
    "external",
    "Does a classifier work at another hospital?",
    "what is learnt from one dataset does not hold on another",
    assess,
    ("balanced_accuracy_home", "balanced_accuracy_away", "drop"),
    lists=("matrix", "fine_tuning"),
    builds_on=("duplicates",),
    needs=(compared,),
    thresholds=Limits,
    applies=lambda _: False,
)
