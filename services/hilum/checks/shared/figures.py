"""How checks print an estimate."""

from typing import Any

import polars as pl

from hilum.domain.evidence import Bar, Tone
from hilum.domain.wording import count
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval

NO_SHORTCUT = "No shortcut"
"""A pass, in the table of findings."""


def bar(name: str, estimate: Estimate, tone: Tone = "muted") -> Bar:
    return Bar(name=name, auc=estimate.auc, low=estimate.low, high=estimate.high, tone=tone)


def with_interval(estimate: Estimate) -> str:
    return f"{estimate.auc:.2f} (95% interval {estimate.low:.2f} to {estimate.high:.2f})"


def too_few(images: int) -> str:
    """Opens the summary of a check whose interval allows both a fault and none."""
    return f"The {count(images, 'image')} tested are too few to tell"


def partial(shown: int, total: int, noun: str = "", *, listed_in: str = "") -> str:
    """The caption of a list that leaves some out, such as '12 of 85; flags.csv has all.' Otherwise nothing."""
    if shown >= total:
        return ""
    part = f"{shown:,} of {total:,} {noun}".strip()
    return f"{part}; {listed_in} has all." if listed_in else f"{part}."


def partial_classes(shown: int, total: int, *, multi_label: bool) -> str:
    """The caption of a table with a row for each value of `label`."""
    if not multi_label:
        return partial(shown, total, "classes", listed_in="images.csv")
    part = partial(shown, total, "combinations", listed_in="images.csv")
    return f"Each row counts the images with exactly those findings. {part}".strip()


def ranged(interval: Interval | None) -> str | None:
    """For a table's cell."""
    return interval and f"{interval.value:.2f} ({interval.low:.2f}\N{EN DASH}\N{WORD JOINER}{interval.high:.2f})"


def cells(table: pl.DataFrame) -> list[list[Any]]:
    """As the rows of a `Grid`."""
    return list(map(list, table.rows()))
