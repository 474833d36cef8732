"""What every check is."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Literal

from hilum.domain.evidence import Bar, Tone
from hilum.domain.report import Finding
from hilum.orchestrator.context import Context
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval

MOST_FOR_ALL_PAIRS = 10_000
MOST_FOR_EMBEDDINGS = 10_000
"""Silva's methods compare all pairs, so larger datasets go without them."""


class Use(Flag):
    """The materials that the plan must prepare for a check."""

    COPIES = auto()
    EMBEDDINGS = auto()
    MASKS = auto()
    PROBES = auto()
    EQUALISED = auto()
    HEATMAPS = auto()
    OCCLUSION = auto()
    MODELS = auto()
    MODEL_HEATMAPS = auto()
    TRANSFER = auto()
    HISTORY = auto()


@dataclass(frozen=True)
class Check:
    name: str
    question: str
    trouble: str
    """Completes the headline when the check warns or fails."""
    measure: Callable[[Context], Finding]
    metrics: tuple[str, ...]
    """Null in the report unless measured."""
    lists: tuple[str, ...] = ()
    """Empty in the report unless measured."""
    needs: tuple[str, ...] = ()
    uses: Use = Use(0)  # noqa: RUF009
    views: tuple[str, ...] = ()
    subject: Literal["dataset", "model"] = "dataset"
    doubt: str | None = None
    """In place of `trouble`, if that would claim too much when the check only warns."""


def bar(name: str, estimate: Estimate, tone: Tone = "muted") -> Bar:
    return Bar(name=name, auc=estimate.auc, low=estimate.low, high=estimate.high, tone=tone)


def with_interval(estimate: Estimate) -> str:
    return f"{estimate.auc:.2f} (95% interval {estimate.low:.2f} to {estimate.high:.2f})"


def ranged(interval: Interval | None) -> str | None:
    """For a table's cell."""
    return interval and f"{interval.value:.2f} ({interval.low:.2f}\N{EN DASH}\N{WORD JOINER}{interval.high:.2f})"
