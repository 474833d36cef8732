"""The probe whose attention is examined, and the images that are explained."""

import numpy as np
import polars as pl

from hilum.imaging.regions import WHOLE
from hilum.models.backbone import LAST_STAGE
from hilum.orchestrator.context import Context, Sample
from hilum.stats.probe import Detector, Probe

EXPLAINED = 200


def fit_last_stage(sample: Sample) -> Probe:
    """On the last stage alone, so that Grad-CAM at that stage sees all that the probe uses."""
    return Probe({WHOLE: Detector(sample.views[WHOLE][:, LAST_STAGE])}, sample.design.targets(), sample.design.folds)


def choose_explained(context: Context) -> pl.DataFrame:
    """Each image gets the weights of the fit that never saw it, signed for the class that it predicts."""
    sample = context.viewed(context.fits[0].target)
    probe = fit_last_stage(sample)
    predicted = probe.scores[:, 0] > 0
    weights = probe.gradients()[sample.design.folds] * np.where(predicted, 1, -1)[:, None]
    rows = sample.rows.with_columns(probe_weights=weights.astype(np.float32), predicted=predicted)
    return (
        rows.filter(sample.design.weights > 0)
        .sort("rank")
        .head(EXPLAINED)
        .select("row", "key", "probe_weights", "predicted")
    )
