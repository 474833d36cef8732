"""A site's figures from one delivery to the next, laid out for small charts."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hilum.app.deliveries.views import DeliveryView

LEFT, RIGHT, TOP, BOTTOM = 44, 312, 10, 110
"""The edges of the plot, in a picture of 320 by 136."""


class Point(NamedTuple):
    x: float
    y: float
    text: str
    delivery: DeliveryView


class Chart(NamedTuple):
    title: str
    meaning: str
    ticks: list[tuple[float, str]]
    points: list[Point]
    """Only of the deliveries for which the figure was measured."""


class Series(NamedTuple):
    title: str
    meaning: str
    value_of: Callable[[DeliveryView], float | None]
    kind: str


def _share(part: int | None, whole: int | None) -> float | None:
    return part / whole if part is not None and whole else None


SERIES = (
    Series("Images", "That could be read.", lambda each: each.images, "count"),
    Series("Kept", "Of those, by the audit.", lambda each: _share(each.figures.kept, each.images), "share"),
    Series("Unusable or lost", "Missing, unreadable, or no chest image.", lambda each: each.figures.unfit, "count"),
    Series("Files that identify someone", "It should be none.", lambda each: each.figures.identifying, "count"),
    Series("Shortcut", "AUC from outside the lungs. 0.5 is none.", lambda each: each.figures.auc_outside, "auc"),
    Series("Drift", "AUC against earlier deliveries. 0.5 is none.", lambda each: each.figures.drift_auc, "auc"),
)
_FORMATS = {"count": "{:,.0f}", "share": "{:.0%}", "auc": "{:.2f}"}


def _ticks(kind: str, values: Sequence[float]) -> list[float]:
    if kind == "share":
        return [0, 0.5, 1]
    if kind == "auc":
        return [0.5, 0.75, 1] if min(values, default=1) >= 0.5 else [0, 0.5, 1]
    half = max(max(values, default=0) / 2, 1)
    power = 10 ** math.floor(math.log10(half))
    step = math.ceil(half / power) * power
    return [0, step, 2 * step]


def _chart(series: Series, deliveries: Sequence[DeliveryView]) -> Chart:
    measured = {place: value for place, each in enumerate(deliveries) if (value := series.value_of(each)) is not None}
    ticks = _ticks(series.kind, list(measured.values()))
    text = _FORMATS[series.kind].format

    def y_of(value: float) -> float:
        return round(BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (BOTTOM - TOP), 1)

    def x_of(place: int) -> float:
        return round(LEFT + (place + 0.5) / len(deliveries) * (RIGHT - LEFT), 1)

    points = [Point(x_of(place), y_of(value), text(value), deliveries[place]) for place, value in measured.items()]
    return Chart(series.title, series.meaning, [(y_of(tick), text(tick)) for tick in ticks], points)


def charts_of(deliveries: Sequence[DeliveryView]) -> list[Chart]:
    return [_chart(series, deliveries) for series in SERIES]
