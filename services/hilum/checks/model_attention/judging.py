"""Measures each model, or table of scores, for each finding."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.model_attention.needs import AttentionStudy, is_in_lungs, lung_columns
from hilum.checks.model_attention.rule import CauseFigures, Figures
from hilum.checks.model_attention.swaps import Swaps
from hilum.checks.performance.scored import Scored
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.checks.shared.held_out import HELD_OUT
from hilum.checks.suspects import FEWEST_AGAINST, Suspects, auc_against_cause, suspects
from hilum.classifier.measures import Predictions
from hilum.classifier.swaps import FIRST, HOST, SECOND
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.stats.auc import Estimate
from hilum.stats.performance import fixed_auc
from hilum.stats.reliance import class_gap, log_odds, share_moved, share_that_follows, share_within_classes


@dataclass(frozen=True)
class Swapped:
    """The model's probability of one finding, for each host with either donor's part."""

    swaps: Swaps
    table: pl.DataFrame
    first: Array
    second: Array

    def of(self, role: str, column: str) -> Array:
        return self.table[role].struct[column].to_numpy()

    @property
    def patients(self) -> list[Array]:
        return [self.of(role, "group") for role in (HOST, FIRST, SECOND)]

    @property
    def moved(self) -> Array:
        return log_odds(self.first) - log_odds(self.second)

    def flips(self, threshold: float) -> float:
        """The share of hosts whose call depends on the donor."""
        return float(np.mean((self.first >= threshold) != (self.second >= threshold)))


@dataclass(frozen=True)
class Tested:
    model: str
    target: Target
    images: int
    figures: Figures
    suspects: Suspects | None
    study: AttentionStudy | None = field(default=None, repr=False)
    removed: Estimate | None = None
    """Its AUC with the lungs blacked out. That is a picture unlike any film, so it only illustrates."""
    surroundings: Swapped | None = None
    mark: Swapped | None = None


def _swapped(context: Context, swaps: Swaps | None, column: int) -> Swapped | None:
    if swaps is None:
        return None
    probabilities = context.workspace.stacked(swaps.probabilities)
    table = context.workspace.table(swaps.table)
    return Swapped(swaps, table, probabilities[FIRST][:, column], probabilities[SECOND][:, column])


def _by_scores(context: Context, model: str, target: Target, rows: pl.DataFrame) -> Tested | None:
    """`rows` have an answer, a `score`, and that as `evidence`, on the scale of reliance. None if too few."""
    positive = rows[target.column].to_numpy() == 1
    groups, scores, evidence = (rows[column].to_numpy() for column in ("group", "score", "evidence"))
    whole = fixed_auc(scores, positive, groups)
    if whole is None or min(len(set(groups[side])) for side in (positive, ~positive)) < MIN_GROUPS:
        return None
    suspected = next((each for each in context.require(suspects) if each.target == target), None)
    gap, causes = class_gap(evidence, positive, groups), []
    for cause in suspected.causes if suspected else ():
        sides = cause.sides_of(context.workspace, rows)
        known = sides >= 0
        dependence = None
        if gap.value > 0:
            parts = evidence[known], positive[known], sides[known] == 1, groups[known]
            dependence = share_within_classes(*parts, gap, FEWEST_AGAINST)
        causes.append(CauseFigures(dependence, auc_against_cause(scores, sides, positive, groups)))
    figures = Figures(
        whole,
        causes=tuple(causes),
        has_model=False,
        has_mark=bool(suspected and suspected.mark),
        may_be_lesion=bool(suspected and suspected.mark and suspected.mark.may_be_lesion),
        in_lungs=bool(suspected and suspected.in_lungs),
    )
    return Tested(model, target, rows.height, figures, suspected)


def measure_table(context: Context, by_target: list[Scored]) -> list[Tested]:
    """One for each finding that can be judged."""
    tested = []
    for scored in by_target:
        rows = scored.rows.filter(part=HELD_OUT)
        scores = rows["score"].to_numpy()
        rows = rows.with_columns(evidence=log_odds(scores) if scored.are_probabilities else scores)
        if is_in_lungs(context.policy, scored.target):
            tested.append(_by_scores(context, scored.model, scored.target, rows))
    return [each for each in tested if each]


def _with_swaps(
    tested: Tested, rows: pl.DataFrame, surroundings: Swapped | None, mark: Swapped | None, threshold: float
) -> Tested:
    """`rows` are all that were judged, in their order."""
    figures = replace(tested.figures, has_model=True)
    if surroundings:
        evidence = rows["evidence"].to_numpy()
        apart = evidence[surroundings.of(FIRST, "position")] - evidence[surroundings.of(SECOND, "position")]
        moved, patients = surroundings.moved, surroundings.patients
        figures = replace(
            figures,
            surroundings=share_that_follows(moved, apart, patients),
            # The slope of one on the other, which needs no difference between the classes' surroundings.
            sway=share_that_follows(moved * apart, apart**2, patients),
        )
    known = rows.drop_nulls(tested.target.column)
    gap = class_gap(
        known["evidence"].to_numpy(), known[tested.target.column].to_numpy() == 1, known["group"].to_numpy()
    )
    if mark and tested.suspects and tested.suspects.mark and gap.value > 0:
        towards_its_class = mark.moved if tested.suspects.mark.on_cases else -mark.moved
        figures = replace(
            figures, mark=share_moved(towards_its_class, mark.patients, gap), mark_flips=mark.flips(threshold)
        )
    return replace(tested, figures=figures, surroundings=surroundings, mark=mark)


def measure_model(context: Context, attention: AttentionStudy) -> list[Tested]:
    """One for each finding that can be judged."""
    model, judged = attention.study.model, attention.study.judged
    if judged is None:
        return []
    rows = context.rows_of(judged)
    seeing = Predictions(model=model).read(context.workspace, rows)
    blind = Predictions(model=model, hide_lungs=True).read(context.workspace, rows)
    threshold = 0.5 if context.options.threshold is None else context.options.threshold
    found = []
    for target, column in lung_columns(context.policy, context.catalogue, model).items():
        scored = rows.with_columns(
            score=seeing[:, column], evidence=log_odds(seeing[:, column]), blind=blind[:, column]
        )
        known = scored.drop_nulls(target.column)
        if tested := _by_scores(context, model.name, target, known):
            removed = fixed_auc(
                known["blind"].to_numpy(), known[target.column].to_numpy() == 1, known["group"].to_numpy()
            )
            surroundings = _swapped(context, attention.surroundings.get(target.positive), column)
            mark = _swapped(context, attention.marks.get(target.positive), column)
            found.append(
                _with_swaps(replace(tested, study=attention, removed=removed), scored, surroundings, mark, threshold)
            )
    return found
