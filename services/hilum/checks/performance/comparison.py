"""Compares each further model with the first, on the images that neither has seen."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.needs import Plan, need
from hilum.checks.performance.scored import Scored
from hilum.checks.shared.figures import partial
from hilum.checks.shared.held_out import HELD_OUT
from hilum.checks.suspects import FEWEST_AGAINST, Suspects, going_against_cause, suspects
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT, Labelling, Target
from hilum.domain.evidence import Grid
from hilum.domain.report import Metrics
from hilum.domain.specs import AuditSpec
from hilum.domain.wording import count, listing
from hilum.stats.paired import Pair, paired_aucs, paired_means

_MOST_TABLES = 6
_UNCLEAR = "no clear difference"


def _compares_in_full(options: AuditSpec, labelling: Labelling) -> bool:
    """Looking for the cause takes most of an audit, so `--checks performance` goes without."""
    has_several = len(options.model) + len(options.predictions) > 1
    return has_several and bool(labelling.targets) and (not options.checks or "attention" in options.checks)


@need(suspects, when=_compares_in_full)
async def causes_to_compare(plan: Plan) -> list[Suspects]:
    return plan[suspects]


@dataclass(frozen=True)
class Compared:
    measure: str
    title: str
    images: int
    pair: Pair

    @property
    def result(self) -> str:
        """Of the second model."""
        _, low, high = self.pair.difference
        if low <= 0 <= high:
            return _UNCLEAR
        return "better" if (low > 0) != (self.measure == "brier") else "worse"


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    target: Target
    measures: list[Compared]
    """Empty if the images that neither has seen are too few."""


def _of_calls(both: pl.DataFrame, positive: Array, chosen: Array, measure: str, title: str) -> list[Compared]:
    """The share of the chosen images that each model calls rightly, if both make calls and the images are enough."""
    groups = both["group"].to_numpy()[chosen]
    if not both["called"].count() or not both["called_second"].count() or len(np.unique(groups)) < FEWEST_AGAINST:
        return []
    first, second = ((both[column].to_numpy() == positive)[chosen] for column in ("called", "called_second"))
    return [Compared(measure, title, len(groups), paired_means(first, second, groups))]


def _against_cause(context: Context, target: Target, both: pl.DataFrame, positive: Array) -> list[Compared]:
    found = next((each for each in context.get(causes_to_compare) or [] if each.target == target), None)
    if found is None or not found.causes:
        return []
    sides, words = found.causes[0].sides_of(context.workspace, both), f"against the {found.causes[0].word}"
    against = going_against_cause(sides, positive, both["group"].to_numpy())
    aucs = []
    if against is not None:
        first, second, groups = (both[column].to_numpy()[against] for column in ("score", "score_second", "group"))
        pair = paired_aucs(first, second, positive[against], groups)
        aucs.append(Compared("auc_against_cause", f"AUC {words}", len(groups), pair))
    return [
        *aucs,
        *_of_calls(both, positive, positive & (sides == 0), "sensitivity_against_cause", f"Sensitivity {words}"),
        *_of_calls(both, positive, ~positive & (sides == 1), "specificity_against_cause", f"Specificity {words}"),
    ]


def _measures(context: Context, first: Scored, second: Scored) -> list[Compared]:
    one, other = (each.rows.filter(~pl.col("leaked"), part=HELD_OUT) for each in (first, second))
    both = one.join(other.select("row", "score", "called"), on="row", suffix="_second", maintain_order="left")
    positive, groups = both[first.target.column].to_numpy() == 1, both["group"].to_numpy()
    if min(len(np.unique(groups[side])) for side in (positive, ~positive)) < MIN_PATIENTS_TO_PRINT:
        return []
    scores, second_scores = both["score"].to_numpy(), both["score_second"].to_numpy()
    measures = [Compared("auc", "AUC", both.height, paired_aucs(scores, second_scores, positive, groups))]
    measures += _of_calls(both, positive, positive, "sensitivity", "Sensitivity")
    measures += _of_calls(both, positive, ~positive, "specificity", "Specificity")
    if first.are_probabilities and second.are_probabilities:
        pair = paired_means(np.square(scores - positive), np.square(second_scores - positive), groups)
        measures.append(Compared("brier", "Brier's score (lower is better)", both.height, pair))
    return measures + _against_cause(context, first.target, both, positive)


def compare_models(context: Context, by_model: list[list[Scored]]) -> list[Comparison]:
    firsts = {scored.target: scored for scored in by_model[0]}
    return [
        Comparison(first.model, second.model, first.target, _measures(context, first, second))
        for further in by_model[1:]
        for second in further
        if (first := firsts.get(second.target))
    ]


def records(comparisons: list[Comparison]) -> list[Metrics]:
    return [
        {
            "first": each.first,
            "second": each.second,
            "finding": each.target.positive,
            "measure": compared.measure,
            "images": compared.images,
            "first_value": compared.pair.first,
            "second_value": compared.pair.second,
            **dict(zip(("difference", "difference_low", "difference_high"), compared.pair.difference, strict=True)),
            "result": compared.result,
        }
        for each in comparisons
        for compared in each.measures
    ]


def _change(pair: Pair) -> str:
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(*pair.difference)


def tables(comparisons: list[Comparison]) -> list[Grid]:
    measured = [each for each in comparisons if each.measures]
    part = partial(_MOST_TABLES, len(measured), "comparisons", listed_in="report.json")
    return [
        Grid(
            title=f"'{each.second}' against '{each.first}', for {each.target.positive}",
            caption="On the images that are held out from both, with no known copy or patient in either's training. "
            f"Each 95% interval stands alone, so among many, one will mislead by chance. {part}".strip(),
            columns=["Measure", "Images", each.first, each.second, "Change", "The second is"],
            rows=[
                [row.title, row.images, row.pair.first, row.pair.second, _change(row.pair), row.result]
                for row in each.measures
            ],
        )
        for each in measured[:_MOST_TABLES]
    ]


def sentence(comparisons: list[Comparison]) -> str:
    """If there is just one. It does not call the images unseen, since a model may have no record of its training."""
    if len(comparisons) != 1 or not comparisons[0].measures:
        return ""
    (each,) = comparisons
    changes = [
        f"the {row.title if row.measure.startswith('auc') else row.title[0].lower() + row.title[1:]} goes from "
        f"{row.pair.first:.2f} to {row.pair.second:.2f} ({row.result})"
        for row in each.measures
        if row.measure.startswith("auc") or (row.measure != "brier" and row.result != _UNCLEAR)
    ]
    images = count(each.measures[0].images, "image")
    return f"From '{each.first}' to '{each.second}', on the same {images}, {listing(changes)}."


def notes(comparisons: list[Comparison]) -> list[str]:
    unmeasured = dict.fromkeys(
        f"'{each.second}' for {each.target.positive}" for each in comparisons if not each.measures
    )
    if not unmeasured:
        return []
    return [
        f"Too few images are new to both models to compare '{comparisons[0].first}' with "
        f"{listing(unmeasured, most=5)}. "
        "Train both on the audit's suggested split, or test them on other images."
    ]
