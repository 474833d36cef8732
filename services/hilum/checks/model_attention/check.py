"""Does a user's model read the lungs? Interventions decide, and heatmaps illustrate."""

from dataclasses import replace

from hilum.checks import attention as of_probe
from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Check
from hilum.checks.model_attention import heatmaps, sentences, swap_exhibits
from hilum.checks.model_attention.judging import Tested, measure_model, measure_table
from hilum.checks.model_attention.needs import attention_studies, is_in_lungs, lung_columns
from hilum.checks.model_attention.rule import STATUS, Limits, Rule
from hilum.checks.performance.scored import given_scores, of_table
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.checks.suspects import suspects
from hilum.domain.catalogue import Target
from hilum.domain.policy import SEVERITY
from hilum.domain.report import Finding, Metrics
from hilum.domain.wording import listing
from hilum.stats.auc import Estimate
from hilum.stats.reliance import Reliance

_WITH_INTERVALS = (
    "auc", "auc_lungs_removed", "auc_against_cause", "reliance", "sway", "mark_reliance", "cause_reliance",
)  # fmt: skip
_OF_HEATMAPS = (
    "fdr", "fdr_low", "fdr_high", "fdr_chance", "fdr_threshold", "method", "maps", "invalid_maps", "faithful",
    "deletion_gain", "outside_share", "outside_share_low", "outside_share_high",
)  # fmt: skip
_LIMIT = (
    "A shortcut inside the lungs, such as a drain, is tested only if it follows a cause that the audit of these images "
    "found."
)


def _ends(figure: Estimate | Reliance | None) -> tuple[float | None, ...]:
    if figure is None:
        return None, None, None
    return figure.auc if isinstance(figure, Estimate) else figure.value, figure.low, figure.high


def _figures(tested: Tested) -> Metrics:
    figures = tested.figures
    attribute = tested.suspects.causes[0].attribute if tested.suspects and tested.suspects.causes else None
    against, dependence = (figures.causes[0].against, figures.causes[0].dependence) if figures.causes else (None, None)
    measured = (figures.whole, tested.removed, against, figures.surroundings, figures.sway, figures.mark, dependence)
    metrics: Metrics = {"model": tested.model, "finding": tested.target.positive, "images": tested.images}
    for name, figure in zip(_WITH_INTERVALS, measured, strict=True):
        metrics |= dict(zip((name, f"{name}_low", f"{name}_high"), _ends(figure), strict=True))
    metrics["remedied"] = tested.study.study.model.was_remedied if tested.study else None
    metrics["cause"] = attribute.name if attribute else None
    metrics["mark_flips"] = figures.mark_flips
    return metrics


def _targets_in_lungs(context: Context) -> dict[str, list[Target]]:
    """By the name of each model or table."""
    models = [each.study.model for each in context.get(attention_studies) or []]
    targets = {model.name: list(lung_columns(context.policy, context.catalogue, model)) for model in models}
    for table in context.require(given_scores):
        scored = of_table(context, table)[0]
        targets[table.name] = [each.target for each in scored if is_in_lungs(context.policy, each.target)]
    return targets


def _measure_all(context: Context) -> dict[str, list[Tested]]:
    """By the name of each model or table. Raises if none can be judged."""
    context.require_classes()
    context.require(suspects)
    studies = context.get(attention_studies) or []
    by_model = {each.study.model.name: measure_model(context, each) for each in studies}
    for table in context.require(given_scores):
        by_model[table.name] = measure_table(context, of_table(context, table)[0])
    if not any(_targets_in_lungs(context).values()):
        raise CannotAssessError("the model's findings lie outside the lungs, so attention there is expected")
    if not any(by_model.values()):
        raise CannotAssessError(
            f"the images that the model has not seen are too few to tell; each class needs {MIN_GROUPS} patients, or "
            "unrelated images, with a valid lung mask"
        )
    return by_model


def assess(context: Context) -> Finding:
    by_model = _measure_all(context)
    everything = [tested for findings in by_model.values() for tested in findings]
    rule = Rule(context.policy, context.thresholds(Limits), max(map(len, by_model.values())))

    def severity(tested: Tested) -> int:
        return SEVERITY.index(STATUS[rule.outcome(tested.figures)])

    def priority(tested: Tested) -> tuple[bool, int, float]:
        """A finding that cannot be judged decides only if no other can."""
        reliance = tested.figures.surroundings
        return rule.outcome(tested.figures) == "no_skill", severity(tested), -reliance.value if reliance else 0

    worst_of = [min(findings, key=priority) for findings in by_model.values() if findings]
    first, worst = worst_of[0], min(worst_of, key=severity)
    status = STATUS[rule.outcome(worst.figures)]
    described = worst_of if len(worst_of) == 2 else [first] if worst is first else [first, worst]
    summary = " ".join(sentences.summary(tested, rule) for tested in described)
    for name, targets in _targets_in_lungs(context).items():
        if left_out := sentences.not_covered(targets, by_model[name], rule):
            summary += f" {left_out}"
            status = "not_assessed" if status == "pass" else status
    advice = sentences.advice(worst, rule)
    if len(worst_of) > 1 and advice:
        advice = [f"For '{worst.model}': {advice[0]}", *advice[1:]]
    if unjudged := [name for name, findings in by_model.items() if not findings]:
        summary += f" The unseen images are too few to judge {listing(unjudged)}."
        status = "not_assessed" if status == "pass" else status

    drawn = {each.model: heatmaps.Drawn.of(context, each.study.study) for each in worst_of if each.study}

    def record(tested: Tested) -> Metrics:
        return _figures(tested) | (drawn[tested.model].figures if tested.study else {})

    lists = heatmaps.lists(list(drawn.values()))
    lists["models"] = [record(each) | {"status": STATUS[rule.outcome(each.figures)]} for each in everything]
    return Finding(
        status=status,
        summary=summary,
        metrics=record(first),
        advice=advice,
        notes=[_LIMIT, *heatmaps.notes(context, list(drawn.values()))],
        evidence=[
            swap_exhibits.interventions(everything, rule),
            swap_exhibits.aucs(worst_of),
            *swap_exhibits.examples(context, worst, of_mark=False),
            *swap_exhibits.examples(context, worst, of_mark=True),
            *(heatmaps.evidence(context, list(drawn.values()), drawn[worst.model]) if worst.study else []),
        ],
        **lists,
    )


def assess_scores(context: Context) -> Finding:
    """There is no model to draw heatmaps of, so their figures are still those of Hilum's probe."""
    try:
        finding = assess(context)
    except CannotAssessError as error:
        finding = error.finding
    try:
        probe = of_probe.assess(context)
    except CannotAssessError:
        return finding
    finding.metrics |= probe.metrics
    finding.notes.append(f"Of Hilum's own probe, and not of your model: {probe.summary}")
    return finding


CHECK = Check(
    "attention",
    "Does the model read the lungs?",
    "the model reads something other than the lungs",
    assess,
    (
        *_OF_HEATMAPS,
        "cause",
        "mark_flips",
        *(f"{n}{end}" for n in _WITH_INTERVALS for end in ("", "_low", "_high")),
    ),
    lists=("models", "methods", "agreement"),
    builds_on=("performance", "segmentation"),
    subject="model",
    doubt="the model may read something other than the lungs",
    needs=(suspects, given_scores, attention_studies),
    thresholds=Limits,
)
CHECK_OF_SCORES = replace(
    CHECK,
    assess=assess_scores,
    builds_on=("performance", *of_probe.CHECK.builds_on),
    needs=(*CHECK.needs, *of_probe.CHECK.needs),
)
