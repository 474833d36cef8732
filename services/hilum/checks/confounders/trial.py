"""Tries the remedies on classifiers, and recommends one only if it is shown to work."""

from dataclasses import dataclass, field
from statistics import fmean

from hilum.checks.confounders.cost import Costing
from hilum.checks.confounders.questions import ANY_FINDING
from hilum.checks.confounders.remedies import Remedy
from hilum.domain.catalogue import Target
from hilum.stats.remedy_choice import LEAST_GAIN, Effect, choose_remedy

_HARM = 0.02
"""How much more another finding may lose as usual than it gains against its cause."""
_NEW_TIE = 0.05
"""How much better, in AUC, the cause may predict another finding with the weights than without."""


@dataclass
class Outcome:
    remedy: Remedy
    effect: Effect | None = None
    objection: str | None = None
    """Why it is not recommended. None for doing nothing, too."""


@dataclass
class Trial:
    outcomes: list[Outcome]
    """The first is of doing nothing."""
    recommended: Outcome | None = None
    effects: dict[Target, Effect] = field(default_factory=dict)
    """Of the recommended remedy, on each question that has a cost."""


def _apply_to_others(remedy: Remedy, others: list[Costing]) -> tuple[dict[Target, Effect], str | None]:
    """The effects; or an objection, if a finding pays for it."""
    effects = {}
    for costing in others:
        classifier = costing.trained_with(remedy)
        if classifier is None:
            return {}, f"it leaves too few images of {costing.target.positive}"
        before, after = costing.scores, classifier.scores
        gain = 0.0
        if costing.against:
            effects[costing.target] = Effect.of(costing.design, costing.against, before, after)
            gain = max(effects[costing.target].gain.value, 0)
        change = costing.design.change(before, after)
        if change.high < 0 and -change.value > gain + _HARM:
            return {}, f"it harms {costing.target.positive}"
    return effects, None


def _new_shortcut(remedy: Remedy, deciding: Costing, others: list[Costing]) -> str | None:
    """An objection, if weights that free one question of a cause tie another to it."""
    if remedy.levels is None:
        return None
    side = deciding.leans_to_cases(remedy.levels)
    for costing in others:
        before, after = costing.ties_to(side, remedy)
        if after.low > 0 and after.value > before.value + _NEW_TIE:
            return f"it would make a shortcut for {costing.target.positive}"
    return None


def try_remedies(remedies: list[Remedy], deciding: Costing, others: list[Costing]) -> Trial:
    trial = Trial([Outcome(remedy, objection=remedy.leftover.objection) for remedy in remedies])
    design, against = deciding.design, deciding.against
    tried, classifiers = [trial.outcomes[0]], [deciding.untouched()]
    for outcome in trial.outcomes[1:]:
        if outcome.objection:
            continue
        if against is None:
            outcome.objection = "too few images go against the cause to test it"
        elif objection := _new_shortcut(outcome.remedy, deciding, others):
            outcome.objection = objection
        elif (classifier := deciding.trained_with(outcome.remedy)) is None:
            outcome.objection = "it leaves too few images"
        else:
            outcome.effect = Effect.of(design, against, deciding.scores, classifier.scores)
            outcome.objection = outcome.effect.objection or "another remedy is better, or gentler"
            tried.append(outcome)
            classifiers.append(classifier)
    if against is None or len(tried) == 1:
        return trial

    number, effect = choose_remedy(design, against, classifiers)
    best = tried[number]
    if best.effect and not best.effect.objection:
        best.objection = effect.objection
        # Some folds may have chosen a stronger remedy, whose gain is not this one's.
        if best.objection or effect.gain.value < best.effect.gain.value:
            best.effect = effect
    if best.effect and not best.objection:
        effects, best.objection = _apply_to_others(best.remedy, others)
        # All findings share the weights, and one question may gain while a model's other findings gain nothing.
        gains = [each.gain.value for each in effects.values()]
        is_shared = deciding.target == ANY_FINDING or best.remedy.balances
        if is_shared and gains and fmean(gains) < LEAST_GAIN:
            which = "single" if deciding.target == ANY_FINDING else "other"
            best.objection = f"the {which} findings gain too little"
        if not best.objection:
            trial.recommended = best
            trial.effects = effects | {deciding.target: best.effect}
    if trial.recommended is None:
        # One that was not chosen has not been measured on images that had no say.
        for outcome in tried[1:]:
            if outcome is not best and outcome.effect and not outcome.effect.objection:
                outcome.objection = "its gain could not be confirmed"
    return trial
