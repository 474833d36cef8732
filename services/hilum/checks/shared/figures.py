"""How checks print an estimate."""

from typing import Any

import polars as pl

from hilum.domain.evidence import Bar, Tone
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval


def bar(name: str, estimate: Estimate, tone: Tone = "muted") -> Bar:
    return Bar(name=name, auc=estimate.auc, low=estimate.low, high=estimate.high, tone=tone)


def with_interval(estimate: Estimate) -> str:
    return f"{estimate.auc:.2f} (95% interval {estimate.low:.2f} to {estimate.high:.2f})"


def ranged(interval: Interval | None) -> str | None:
    """For a table's cell."""
    return interval and f"{interval.value:.2f} ({interval.low:.2f}\N{EN DASH}\N{WORD JOINER}{interval.high:.2f})"


def cells(table: pl.DataFrame) -> list[list[Any]]:
    """As the rows of a `Grid`."""
    return list(map(list, table.rows()))
