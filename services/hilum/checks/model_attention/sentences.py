"""What a model's `attention` says, in a radiologist's words."""

from hilum.checks.model_attention.judging import Tested
from hilum.checks.model_attention.rule import CauseFigures, Outcome, Rule
from hilum.checks.shared.figures import too_few, with_interval
from hilum.checks.suspects import SuspectedCause
from hilum.domain.catalogue import Target
from hilum.domain.wording import listing, percent
from hilum.stats.reliance import Reliance

_SOME_SKILL = 0.65
"""An AUC. A model whose interval lies below it has none to speak of."""
_RETRAIN = "Audit its training data to find the cause, remove that, and train again."
_ELSEWHERE = "Test it at another hospital before you rely on it."
GIVE_THE_MODEL = "Give the model itself with --model, so that Hilum can test it on changed images."
MORE_PATIENTS = "Add labelled images of more patients whom the model has not seen."
_ADVICE: dict[Outcome, list[str]] = {
    "reads_surroundings": ["Do not use this model: much of its answer comes from outside the lungs.", _RETRAIN],
    "reads_mark": ["Do not use this model: a mark changes its answer.", _RETRAIN],
    "partly_surroundings": [f"Part of the model's answer comes from outside the lungs. {_ELSEWHERE}", _RETRAIN],
    "swayed": [f"What lies outside the lungs moves the model's answer. {_ELSEWHERE}", _RETRAIN],
    "partly_mark": [f"A mark moves the model's answer. {_ELSEWHERE}", _RETRAIN],
    "mark_or_lesion": [
        "Have a radiologist look at the pictures below. If that shape is a lesion, the model is right to read it. If "
        "it is a mark, do not use the model."
    ],
    "scores_only": [GIVE_THE_MODEL],
    "too_few": [MORE_PATIENTS],
}


def _share(share: float) -> str:
    return f"{round(100 * share)}%"


def _with_range(figure: Reliance) -> str:
    return f"{_share(figure.value)} (95% interval {_share(figure.low)} to {_share(figure.high)})"


def _deciding_cause(tested: Tested, rule: Rule, outcome: Outcome) -> tuple[SuspectedCause, CauseFigures] | None:
    """The one that gave the outcome, or else the likeliest."""
    causes = list(zip(tested.suspects.causes, tested.figures.causes, strict=True)) if tested.suspects else []
    return min(causes, key=lambda cause: rule.of_cause(cause[1]) != outcome, default=None)


def _of_surroundings(tested: Tested) -> str:
    figure = tested.figures.surroundings
    if figure is None:
        return ""
    return (
        f"When images swap what lies around their lungs, {_with_range(figure)} of the difference between its scores "
        f"for {tested.target.positive} and {tested.target.negative} goes with the surroundings."
    )


def _of_mark(tested: Tested) -> str:
    if tested.suspects is None or tested.suspects.mark is None or not tested.figures.has_model:
        return ""
    place = tested.suspects.mark.place
    if tested.figures.mark is None or tested.figures.mark_flips is None:
        return f"Too few of the images have, or lack, the mark {place} to try it."
    return (
        f"Adding or removing the mark {place} moves the score by {_share(abs(tested.figures.mark.value))} of the "
        f"difference between the classes, and changes {percent(tested.figures.mark_flips)} of the calls."
    )


def _of_cause(tested: Tested, cause: SuspectedCause, figures: CauseFigures) -> str:
    if figures.against is None:
        return f"Too few of the images go against the {cause.word} to tell what it scores on such images."
    opening = (
        f"On images that go against the {cause.word} ({cause.against})" if cause.attribute else f"On {cause.against}"
    )
    return f"{opening} its AUC is {with_interval(figures.against)}; on all it is {tested.figures.whole.auc:.2f}."


def _opening(tested: Tested, outcome: Outcome, cause: str) -> str:
    model = f"The model '{tested.model}'"
    return {
        "reads_surroundings": f"{model} reads what lies outside the lungs.",
        "reads_mark": f"{model} reads a mark.",
        "reads_cause": f"{model} goes by the {cause} more than by the disease.",
        "partly_surroundings": f"{model} partly reads what lies outside the lungs.",
        "swayed": f"{model} is swayed by what lies outside the lungs.",
        "partly_mark": f"{model} partly reads a mark.",
        "mark_or_lesion": f"{model} reads a sharp shape on a lung, which may be a mark or a lesion.",
        "follows_cause": f"{model} scores images of one class differently by the {cause}.",
        "scores_only": f"Scores alone cannot show that the model '{tested.model}' reads the lungs.",
        "too_few": f"{too_few(tested.images)} whether the model '{tested.model}' keeps to the lungs.",
        "cause_unsettled": f"{too_few(tested.images)} whether the model '{tested.model}' reads the {cause}, which may "
        "show in the lungs too.",
        "reads_lungs": f"{model} takes its answer from the lungs.",
    }[outcome]


def _without_skill(tested: Tested) -> str:
    figure = f"AUC {with_interval(tested.figures.whole)}"
    if tested.figures.whole.high < _SOME_SKILL:
        return (
            f"The model '{tested.model}' is not clearly better than chance, so where it looks means nothing: {figure}."
        )
    return f"{too_few(tested.images)} whether the model '{tested.model}' is better than chance: {figure}."


def summary(tested: Tested, rule: Rule) -> str:
    outcome = rule.outcome(tested.figures)
    if outcome == "no_skill":
        return _without_skill(tested)
    cause = _deciding_cause(tested, rule, outcome)
    parts = [_opening(tested, outcome, cause[0].word if cause else "shortcut")]
    if outcome == "swayed" and tested.figures.sway:
        parts.append(
            f"When two images swap what lies around their lungs, {_with_range(tested.figures.sway)} of the difference "
            "between their scores goes with the surroundings, whatever their labels."
        )
    else:
        parts.append(_of_surroundings(tested))
    parts += [_of_mark(tested), _of_cause(tested, *cause) if cause else ""]
    return " ".join(filter(None, parts))


def not_covered(targets: list[Target], tested: list[Tested], rule: Rule) -> str:
    """Names the findings of one model that could not be judged, if others could."""
    judged = {each.target for each in tested if rule.outcome(each.figures) != "no_skill"}
    left_out = [target.positive for target in targets if target not in judged]
    if not judged or not left_out:
        return ""
    return (
        f"What '{tested[0].model}' reads to find {listing(left_out, most=5)} was not judged: the unseen images are too "
        "few, or it is not clearly better than chance."
    )


def advice(tested: Tested, rule: Rule) -> list[str]:
    outcome = rule.outcome(tested.figures)
    if outcome in _ADVICE or not (found := _deciding_cause(tested, rule, outcome)):
        return _ADVICE.get(outcome, [])
    cause = found[0]
    return {
        "reads_cause": [f"Do not use this model: it is worse than guessing on {cause.against}.", _RETRAIN],
        "follows_cause": [
            f"The model may read the {cause.word}, or the disease may differ with it. {_ELSEWHERE}",
            _RETRAIN,
        ],
        "cause_unsettled": [f"Add images that the model has not seen: {cause.against}."],
    }.get(outcome, [])
