"""For whom does a model do worse? Each attribute's values are compared with the rest, and so are pairs of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.performance.limits import Limits
from hilum.checks.performance.scored import Scored
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT, Attribute
from hilum.domain.wording import percent
from hilum.ingestion.demographics import AGE_BANDS, is_age
from hilum.stats.gaps import Calls, Gap, gaps_of

Standing = Literal["worse", "may be worse", "no gap found", "too few to tell"]
GAP_WORDS = {
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "calibration_error": "calibration",
}

_FEWEST_IN_A_PAIR = 20
_MOST_PAIRED = 6
_MOST_VALUES_PAIRED = 10
_NEARLY_ALL = 0.95
_PAIRS_SHARE = 0.25
"""Of the false alarms that the policy allows."""
_PAIRS_HANDICAP = 1.5
_SUGGESTIVE = 0.025
_MOST_AGES_UNREAD = 0.1
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class Subgroup:
    values: dict[str, str]
    """For one attribute's title, or for two."""
    scored: Scored
    gaps: list[Gap]
    standing: Standing = "too few to tell"
    gap: Gap | None = None
    """The one that makes it worse, or may."""

    @property
    def is_pair(self) -> bool:
        return len(self.values) > 1

    @property
    def name(self) -> str:
        return ", ".join(f"{title}: {value}" for title, value in self.values.items())

    @property
    def condition(self) -> str:
        """Completes "where ..."."""
        return " and ".join(f"{title} is '{value}'" for title, value in self.values.items())


def in_words(gap: Gap) -> str:
    if gap.measure == "auc":
        return f"its AUC is {gap.value:.2f}, against {gap.elsewhere:.2f} elsewhere"
    if gap.measure == "calibration_error":
        return f"its risks are off by {100 * gap.value:.0f} points, against {100 * gap.elsewhere:.0f} elsewhere"
    return f"its {gap.measure} is {percent(gap.value)}, against {percent(gap.elsewhere)} elsewhere"


def values_of(rows: pl.DataFrame, attribute: Attribute) -> pl.Series:
    """Ages come in clinical bands, unless many could not be read as years, or one band holds nearly everyone."""
    values = rows[attribute.column]
    if not is_age(attribute.name) or rows["age_band"].count() < (1 - _MOST_AGES_UNREAD) * values.count():
        return values
    patients = rows.drop_nulls("age_band").group_by("age_band").agg(pl.col("group").n_unique())["group"]
    if (patients >= MIN_GROUPS).sum() < 2:
        return values
    return rows["age_band"].cast(pl.Enum(list(AGE_BANDS)))


def _with_unknown(rows: pl.DataFrame, values: pl.Series) -> pl.Series:
    """Images without a value are a group too, if they are enough to test: a blank often means "no", or one site."""
    if rows["group"].filter(values.is_null()).n_unique() < MIN_GROUPS:
        return values
    in_order = dict.fromkeys([*values.drop_nulls().unique().sort(), _UNKNOWN])
    return values.cast(pl.String).fill_null(_UNKNOWN).cast(pl.Enum(list(in_order)))


def _repeats_a_record(context: Context, rows: pl.DataFrame, attribute: Attribute) -> bool:
    """An inferred view that agrees with the recorded one would name the same group twice."""
    records = [each.column for each in context.catalogue.attributes if each.name.casefold() == attribute.word]
    agreeing = [rows[column].eq_missing(rows[attribute.column]).sum() for column in records]
    return attribute.is_inferred and max(agreeing, default=0) >= _NEARLY_ALL * rows.height


def _attributes(context: Context, rows: pl.DataFrame) -> dict[str, pl.Series]:
    """The values of each that varies, by its title. Those of the patient come first."""
    attributes = sorted((*context.catalogue.attributes, *context.catalogue.inferred), key=lambda each: each.acquisition)
    attributes = [each for each in attributes if not each.diagnostic and not _repeats_a_record(context, rows, each)]
    columns = {each.title: _with_unknown(rows, values_of(rows, each)) for each in attributes}
    return {title: values for title, values in columns.items() if values.drop_nulls().n_unique() > 1}


def _selections(attributes: dict[str, pl.Series]) -> Iterator[tuple[dict[str, str], Array]]:
    """Each value, and each pair of values, with the rows that have it."""
    members = {
        title: {value: values.eq_missing(value).to_numpy() for value in values.drop_nulls().unique().sort()}
        for title, values in attributes.items()
    }
    for title, by_value in members.items():
        for value, has_it in by_value.items():
            yield {title: value}, has_it
    paired = [title for title in members if len(members[title]) <= _MOST_VALUES_PAIRED][:_MOST_PAIRED]
    for first, second in combinations(paired, 2):
        for (one, has_one), (other, has_other) in product(members[first].items(), members[second].items()):
            has_both = has_one & has_other
            # Where one value nearly implies the other, the pair is that value's group again.
            if _FEWEST_IN_A_PAIR <= has_both.sum() < _NEARLY_ALL * min(has_one.sum(), has_other.sum()):
                yield {first: one, second: other}, has_both


def _balanced_cut(scores: Array, cases: int) -> float:
    """The score above which about `cases` lie. Where scores are tied, a quantile could leave all on one side."""
    distinct, counts = np.unique(scores, return_counts=True)
    above = len(scores) - counts.cumsum()
    return float(distinct[np.abs(above[:-1] - cases).argmin() if len(distinct) > 1 else 0])


def _calls(scored: Scored) -> Calls:
    rows, scores = scored.rows, scored.rows["score"].to_numpy()
    if rows["called"].count():
        called = rows["called"].to_numpy()
    else:  # any threshold can be unfair, so one is tried
        called = scores > _balanced_cut(scores, int(scored.positive.sum()))
    return Calls(scores, called, scored.positive, rows["group"].to_numpy())


def is_worse(limits: Limits, gap: Gap, level: float) -> bool:
    return gap.size > limits.subgroup_gap_warn and gap.p_value < level


def may_be_worse(limits: Limits, gap: Gap, group: Scored) -> bool:
    """It lags too far for a pass, though chance could do that to one of many groups."""
    if gap.measure == "auc":
        return gap.size > limits.subgroup_gap_warn and group.auc is not None and group.auc.low < limits.model_auc_warn
    return gap.size > 2 * limits.subgroup_gap_warn and gap.p_value < _SUGGESTIVE


def _harm(gap: Gap | None) -> float:
    """A shifted threshold costs one group sensitivity and the other specificity. The missed cases matter more."""
    if gap is None:
        return 0
    return 2 * gap.size if gap.measure == "sensitivity" else gap.size


def _judged(limits: Limits, group: Subgroup, level: float) -> Subgroup:
    widest_first = sorted(group.gaps, key=_harm, reverse=True)
    if worse := [gap for gap in widest_first if is_worse(limits, gap, level)]:
        return replace(group, standing="worse", gap=worse[0])
    doubts = [gap for gap in widest_first if may_be_worse(limits, gap, group.scored)]
    if doubts and not group.is_pair:
        return replace(group, standing="may be worse", gap=doubts[0])
    has_both_classes = any(gap.measure == "auc" for gap in group.gaps)
    return replace(group, standing="no gap found") if has_both_classes else group


def find_subgroups(context: Context, scored: Scored, questions: int) -> list[Subgroup]:
    """`questions` is how many models and findings share the policy's false alarms."""
    calls, found = _calls(scored), []
    for values, members in _selections(_attributes(context, scored.rows)):
        group = replace(scored, rows=scored.rows.filter(members))
        fewest = MIN_GROUPS if len(values) == 1 else _FEWEST_IN_A_PAIR
        gaps = gaps_of(calls, members, fewest, are_probabilities=scored.are_probabilities, seed=scored.seed)
        if gaps or (len(values) == 1 and group.rows["group"].n_unique() >= MIN_PATIENTS_TO_PRINT):
            found.append(Subgroup(values, group, gaps))
    levels = {}
    for is_pair, share in ((False, 1 - _PAIRS_SHARE), (True, _PAIRS_SHARE)):
        tests = sum(len(group.gaps) for group in found if group.is_pair == is_pair)
        levels[is_pair] = context.policy.significance(share, tests * questions)
    return [_judged(context.thresholds(Limits), group, levels[group.is_pair]) for group in found]


def worst_first(subgroups: list[Subgroup], standing: Standing) -> list[Subgroup]:
    """The worst of many small pairs lags most by chance, so a pair leads only if it does clearly more harm."""
    chosen = [group for group in subgroups if group.standing == standing]
    return sorted(chosen, key=lambda group: _harm(group.gap) / (_PAIRS_HANDICAP if group.is_pair else 1), reverse=True)
