"""Apparent sources: clusters of backgrounds, for a shortcut that no recorded attribute explains."""

import numpy as np
import scipy

from hilum.checks.shared.detectors import outside_detectors
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import Sample
from hilum.domain.arrays import Array
from hilum.stats.learners import Standardiser

_CLUSTER_COUNTS = (2, 3, 4, 6)
_TELLING_FEATURES = 40
_SCORE_WEIGHT = 1.5
_WORTH_ANOTHER_CLUSTER = 0.03
_MIN_CLUSTER = 10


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


def find_sources(context: ProbeContext, sample: Sample, fit: OutsideFit) -> tuple[Array, Array]:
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
