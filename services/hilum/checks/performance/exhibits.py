"""The tables and curves of the performance check."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hilum.checks.performance.scored import Scored
from hilum.checks.performance.subgroups import GAP_WORDS, Subgroup
from hilum.checks.shared.figures import partial, ranged
from hilum.checks.shared.held_out import HELD_OUT
from hilum.domain.evidence import SERIES_TONES, Chart, Charts, Grid, Series
from hilum.stats.performance import calibration_bins

_HEADINGS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "calibration_error": "Calibration error",
}
_PREDICTIVE_VALUES = ("ppv", "npv")
_CURVE_POINTS = 101
_MIN_IN_BIN = 5
_MOST_SUBGROUPS = 40


def _cells(scored: Scored, measures: Sequence[str]) -> list[str | int | float | None]:
    return [scored.rows.height, *(ranged(scored.measures.get(name)) for name in measures)]


def _names(scored: Sequence[Scored]) -> list[str]:
    several = len({s.target for s in scored}) > 1
    return [f"{s.model}: {s.target.positive}" if several else s.model for s in scored]


def _by_model(scored: Sequence[Scored], measures: Sequence[str], title: str, caption: str) -> Grid:
    return Grid(
        title=title,
        caption=caption,
        columns=["Model", "Images", *(_HEADINGS[name] for name in measures)],
        rows=[[name, *_cells(s, measures)] for name, s in zip(_names(scored), scored, strict=True)],
    )


def overview(scored: Sequence[Scored]) -> Grid:
    measures = [name for name in _HEADINGS if name not in _PREDICTIVE_VALUES]
    caption = "With 95% intervals, which keep each patient's images together."
    return _by_model(scored, measures, "On images that the model has not seen", caption)


def predictive_values(scored: Sequence[Scored]) -> list[Grid]:
    if not any(s.rows["called"].count() for s in scored):
        return []
    caption = (
        "PPV is the share of positive calls that are right, and NPV of negative calls; both change with how common "
        "the disease is."
    )
    return [_by_model(scored, _PREDICTIVE_VALUES, "Predictive values", caption)]


def parts(scored: Scored) -> dict[str, Scored]:
    found = {name: scored.where(pl.col("part") == name) for name in ("train", "val", HELD_OUT)}
    return {name: part for name, part in found.items() if part.rows.height}


def by_split(scored: Sequence[Scored]) -> list[Grid]:
    measures = ("accuracy", "f1", "auc")
    rows = [[f"{s.model}: {name}", *_cells(part, measures)] for s in scored for name, part in parts(s).items()]
    columns = ["Model and images", "Images", *(_HEADINGS[name] for name in measures)]
    caption = "Large training and validation splits are sampled."
    return [Grid(title="By split", caption=caption, columns=columns, rows=rows)] if len(rows) > len(scored) else []


def _standing(group: Subgroup) -> str:
    return f"{group.standing} in {GAP_WORDS[group.gap.measure]}" if group.gap else group.standing


def by_attribute(scored: Scored, subgroups: Sequence[Subgroup]) -> list[Grid]:
    """Those that do worse, or may, come first. A pair is shown only if it is one of them."""
    measures = ("auc", "sensitivity", "specificity", "ppv")
    shown = sorted((each for each in subgroups if each.gap or not each.is_pair), key=lambda each: each.gap is None)
    part = partial(_MOST_SUBGROUPS, len(shown), "subgroups", listed_in="report.json")
    has_pairs = any(each.is_pair for each in subgroups)
    tried = " Pairs of values were tested too, and are shown if they do worse." if has_pairs else ""
    grid = Grid(
        title="By attribute",
        caption=f"{scored.model}, for {scored.target.positive}. Each group is compared with the other images.{tried} "
        f"{part}".strip(),
        columns=["Subgroup", "Images", *(_HEADINGS[name] for name in measures), "Compared with the rest"],
        rows=[[each.name, *_cells(each.scored, measures), _standing(each)] for each in shown[:_MOST_SUBGROUPS]],
    )
    return [grid] if shown else []


def _roc(scored: Scored) -> tuple[list[float], list[float]]:
    scores, positive = scored.rows["score"].to_numpy(), scored.positive
    cuts = np.unique(np.quantile(scores, np.linspace(0, 1, _CURVE_POINTS), method="lower"))[::-1]
    called = scores >= cuts[:, None]
    return [0, *called[:, ~positive].mean(1)], [0, *called[:, positive].mean(1)]


def _reliability(scored: Scored) -> tuple[list[float], list[float]]:
    scores = scored.rows["score"].to_numpy()
    bins = calibration_bins(scores)
    filled = [bins == number for number in np.flatnonzero(np.bincount(bins) >= _MIN_IN_BIN)]
    return [scores[here].mean() for here in filled], [scored.positive[here].mean() for here in filled]


def curves(scored: Sequence[Scored]) -> Charts:
    shown = list(zip(scored, _names(scored), SERIES_TONES, strict=False))
    diagonal = Series(name="Guessing (left), and true risks (right)", style="guide", tone="muted", x=[0, 1], y=[0, 1])
    roc = [Series(name=name, style="line", tone=tone, x=(xy := _roc(s))[0], y=xy[1]) for s, name, tone in shown]
    charts = [Chart(title="ROC curve", x_label="1 - specificity", y_label="Sensitivity", series=[*roc, diagonal])]
    if points := [(name, tone, _reliability(s)) for s, name, tone in shown if s.are_probabilities]:
        lines = [Series(name=name, style="line", tone=tone, x=x, y=y) for name, tone, (x, y) in points]
        charts.append(
            Chart(title="Calibration", x_label="Claimed risk", y_label="Share of cases", series=[*lines, diagonal])
        )
    caption = partial(len(shown), len(scored), "curves")
    return Charts(title="Ranking and calibration", caption=caption, charts=charts)
