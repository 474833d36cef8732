"""Puts causes, costs and remedies together for a whole dataset."""

from dataclasses import dataclass
from functools import cached_property

from hilum.checks.confounders.cost import Costing
from hilum.checks.confounders.diagnosis import Diagnosis, deciding, worst_of
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.confounders.remedies import list_remedies
from hilum.checks.confounders.rest import Rest, rest_of_shortcut
from hilum.checks.confounders.sources import Sources, find_sources
from hilum.checks.confounders.trial import Trial, try_remedies
from hilum.checks.shared.cohort import levels_of
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.remedy import APPARENT_SOURCE

_EXPLAINS_MOST = 0.5


@dataclass(frozen=True)
class Yardstick:
    """What a question's cost is measured against: its cause, or else its apparent sources."""

    name: str
    levels: Array
    """For each row of the catalogue."""
    trace: Array | None
    """For each row of the question's sample."""


class Analysis:
    """Of a dataset in which some question has a cause or a shortcut."""

    def __init__(self, context: CauseContext, found: list[Diagnosis]) -> None:
        self.context = context
        self.found = found
        self.worst = worst_of(context, found)
        self.deciding = deciding(context, found)
        self.sources: Sources | None = None
        fit, explained = context.fit_of(self.worst.target), self.worst.explained
        is_mostly_open = explained is not None and explained < _EXPLAINS_MOST and self.rest != "chance"
        if fit and (is_mostly_open or self.worst.is_unexplained):
            self.sources = find_sources(context, fit)

    def _yardstick(self, diagnosis: Diagnosis) -> Yardstick | None:
        context = self.context
        fit = context.fit_of(diagnosis.target)
        if diagnosis is self.worst and diagnosis.is_unexplained and fit and self.sources:
            # Where the probe's score only shades from one source to the next, a classifier that is given that very
            # score would fail by construction.
            scores = context.scores(context.fitted(fit.target), fit) if self.sources.are_distinct else None
            return Yardstick(APPARENT_SOURCE, self.sources.levels, scores)
        if diagnosis.trace is None or diagnosis.is_unexplained:
            return None
        cause = diagnosis.together[0]
        trace = context.workspace.arrays(diagnosis.trace)["scores"]
        return Yardstick(cause.word, levels_of(context.rows, [cause.column]), trace)

    @cached_property
    def yardsticks(self) -> dict[Target, Yardstick]:
        return {each.target: yardstick for each in self.found if (yardstick := self._yardstick(each))}

    @cached_property
    def costings(self) -> dict[Target, Costing]:
        costings = {}
        for diagnosis in self.found:
            sample, yardstick = self.context.sample(diagnosis.target), self.yardsticks.get(diagnosis.target)
            if yardstick:
                costings[sample.target] = Costing(
                    self.context, sample, yardstick.levels[sample.rows["row"]], yardstick.trace
                )
            else:
                costings[sample.target] = Costing(self.context, sample, None, None)
        return costings

    @cached_property
    def rest(self) -> Rest | None:
        fit = self.context.fit_of(self.worst.target)
        if fit is None or self.worst.explained is None:
            return None
        return rest_of_shortcut(self.context, fit, self.worst.together)

    @property
    def is_inseparable(self) -> bool:
        return self.worst.likeliest is not None and self.worst.likeliest.role == "inseparable"

    def _to_balance(self, diagnosis: Diagnosis) -> dict[tuple[str, ...], Array]:
        levels = {}
        for causes in (diagnosis.together, diagnosis.together[:1]):
            if causes and not diagnosis.is_unexplained:
                titles = tuple(cause.title for cause in causes)
                levels[titles] = levels_of(self.context.rows, [cause.column for cause in causes])
        # Weights that were fitted to the apparent sources are bound to gain against them, so that proves nothing alone.
        if self.sources and self.sources.are_distinct and diagnosis is self.worst:
            levels[APPARENT_SOURCE,] = self.sources.levels
        return levels

    @cached_property
    def trial(self) -> Trial | None:
        """None if nothing can help, or if only rare findings would be helped."""
        if self.is_inseparable or self.deciding is None or self.deciding.target not in self.yardsticks:
            return None
        target = self.deciding.target
        remedies = list_remedies(self.context, target, self._to_balance(self.deciding))
        others = [costing for costing in self.costings.values() if costing.target != target]
        trial = try_remedies(remedies, self.costings[target], others)
        if trial.recommended and not trial.recommended.remedy.balances:
            # Only this cause's trace was shown to be gone from the pictures.
            name = self.yardsticks[target].name
            trial.effects = {
                other: effect for other, effect in trial.effects.items() if self.yardsticks[other].name == name
            }
        return trial
