"""Apparent sources: clusters of backgrounds, for a shortcut that no recorded attribute explains."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from hilum.checks.confounders.exhibits import shares_by_level, shares_table
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.confounders.sentences import cases, controls
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.checks.shared.detectors import outside_detectors
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import Sample
from hilum.domain.arrays import Array
from hilum.domain.evidence import Evidence, Gallery, Strip
from hilum.domain.remedy import APPARENT_SOURCE
from hilum.domain.wording import count, percent
from hilum.stats.against import Against
from hilum.stats.design import Design
from hilum.stats.learners import Standardiser

_CLUSTER_COUNTS = (2, 3, 4, 6)
_TELLING_FEATURES = 40
_SCORE_WEIGHT = 1.5
_WORTH_ANOTHER_CLUSTER = 0.03
_MIN_CLUSTER = 10
_APART = 4.5
"""In standard deviations. The two halves of a bell curve are 2.7 apart, and of an even spread 3.5."""


def _flat(context: ProbeContext, measures: dict[str, Array]) -> Array:
    return np.hstack([detector.features for detector in outside_detectors(measures, context.outside_cells).values()])


def _points(context: ProbeContext, sample: Sample, fit: OutsideFit) -> Array:
    """Every scored image, placed by the probe's score and by the measures that differ most between the classes.

    Clustering on all measures would sort patients by build and posture instead.
    """
    raw = _flat(context, sample.outside)
    scale = Standardiser(raw)
    telling = np.argsort(-np.abs(scale(raw).T @ sample.design.targets(permuted=False)[:, 0]), kind="stable")[
        :_TELLING_FEATURES
    ]
    measures = np.empty((context.scored.height, len(telling)), np.float32)
    for positions, part in context.outside_in_parts():
        measures[positions] = scale(_flat(context, part))[:, telling]
    scores = context.workspace.arrays(fit.scores)["scores"]
    return np.column_stack([measures / np.sqrt(len(telling)), _SCORE_WEIGHT * scores]).astype(np.float64)


def _cluster(context: ProbeContext, sample: Sample, fit: OutsideFit) -> tuple[Array, Array]:
    """For each scored image, its source's letter and its distance from that source's centre."""
    from sklearn.cluster import KMeans

    points, own = _points(context, sample, fit), sample.in_scored
    scores = context.scores(sample, fit)
    best: tuple[float, Array] | None = None
    for clusters in _CLUSTER_COUNTS:
        # Starting from slices of the score needs no randomness.
        starts = np.array(
            [points[own][part].mean(0) for part in np.array_split(np.argsort(scores, kind="stable"), clusters)]
        )
        fitted = KMeans(clusters, init=starts, n_init=1).fit(points[own])
        centres, members = fitted.cluster_centers_, fitted.labels_
        left = sample.design.auc_within(scores, members) or 0.5
        if best is None or (
            left < best[0] - _WORTH_ANOTHER_CLUSTER and best[0] > 0.55 and np.bincount(members).min() >= _MIN_CLUSTER
        ):
            best = left, centres
    members, distances = scipy.cluster.vq.vq(points, centres if best is None else best[1])
    return np.array(list("ABCDEFGH"))[members], distances


def stand_apart(scores: Array, levels: Array, design: Design) -> bool:
    """Whether each class on its own falls into the same two groups, with a clear gap between their scores.

    Fitting to the labels can spread the classes out, but it cannot open a gap within one.
    """
    against = Against.of(levels, design, MIN_GROUPS)
    if against is None or not (against.has_cases and against.has_controls):
        return False
    for side in (design.positive, ~design.positive):
        high, low = scores[side & against.leans_to_cases], scores[side & ~against.leans_to_cases]
        if not len(high) or not len(low) or high.mean() - low.mean() < _APART * np.sqrt((high.var() + low.var()) / 2):
            return False
    return True


@dataclass(frozen=True)
class Sources:
    levels: Array
    """For each row of the catalogue; '' for an image without a score."""
    are_distinct: bool
    exhibits: list[Evidence]


def find_sources(context: CauseContext, fit: OutsideFit) -> Sources:
    sample = context.fitted(fit.target)
    letters, distances = _cluster(context, sample, fit)
    levels = np.full(context.rows.height, "", letters.dtype)
    levels[context.nearest_scored["row"]] = letters[context.nearest_scored["position"]]
    typical = context.scored.with_columns(source=letters, distance=distances).sort("distance")
    typical = typical.filter(pl.col("label").is_not_null()).unique("group", keep="first", maintain_order=True)
    shares = shares_by_level(context, fit.target, levels)
    strips = []
    for source, images, of_cases, of_controls in shares.rows():
        members = typical.filter(source=source).head(3).iter_rows(named=True)
        tiles = [pictures.unmarked(context.workspace, row, row["label"]) for row in members]
        caption = (
            f"Source {source}, {count(images, 'image')}: {percent(of_cases)} of the {cases(fit.target)}, "
            f"{percent(of_controls)} of the {controls(fit.target)}."
        )
        strips.append(Strip(tiles=tiles, caption=caption))
    gallery = Gallery(
        title="Apparent sources",
        caption="Up to three typical images of each group with like surroundings; images.csv has all. The groups were "
        "drawn with the help of the labels, so they show what differs, and not why. Ask the sender what sets "
        "them apart.",
        strips=strips,
    )
    are_distinct = stand_apart(context.scores(sample, fit), letters[sample.in_scored], sample.design)
    return Sources(levels, are_distinct, [gallery, shares_table(APPARENT_SOURCE, shares, fit.target)])
