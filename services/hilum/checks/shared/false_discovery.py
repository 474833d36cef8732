"""Catalá's false discovery rate: of a heatmap's hottest pixels, the share outside the lungs."""

from pydantic import Field

from hilum.domain.arrays import Array
from hilum.domain.evidence import Chart, Charts, Series
from hilum.domain.policy import Thresholds
from hilum.domain.wording import count
from hilum.stats.performance import Interval, share

FALSE_ALARM_SHARE = 0.1
_THRESHOLDS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]


def false_discovery_rates(heatmaps: Array, lungs: Array, threshold: float) -> Array:
    """Each map has a maximum of 1."""
    hot = heatmaps > threshold
    return (hot & ~lungs).sum((1, 2)) / hot.sum((1, 2))


def false_discovery_rate(heatmaps: Array, lungs: Array, groups: Array, threshold: float) -> Interval:
    return share(false_discovery_rates(heatmaps, lungs, threshold), groups)


def rate_by_threshold(
    name: str, heatmaps: Array, lungs: Array, groups: Array, threshold: float, chance: float
) -> Charts:
    rates, lows, highs = map(
        list, zip(*(false_discovery_rate(heatmaps, lungs, groups, level) for level in _THRESHOLDS), strict=True)
    )
    ends = [_THRESHOLDS[0], _THRESHOLDS[-1]]
    chart = Chart(
        title="",
        x_label="Threshold, as a share of each map's maximum",
        y_label="False discovery rate",
        y_range=(0, 1),
        series=[
            Series(name=name, style="line", x=_THRESHOLDS, y=rates, low=lows, high=highs),
            Series(name="Looking at random", style="guide", tone="bad", x=ends, y=[chance] * 2),
        ],
    )
    return Charts(
        title="Share of attention outside the lungs",
        caption=f"The false discovery rate of {count(len(heatmaps), 'heatmap')}. The reported rate uses the "
        f"threshold {threshold:g} (--fdr-threshold).",
        charts=[chart],
    )


class AttentionLimits(Thresholds):
    fdr_of_chance_warn: float = Field(default=0.9, gt=0)
