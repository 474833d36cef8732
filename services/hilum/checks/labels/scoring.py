"""Scores every image's lungs for each yes-or-no question, by a probe that saw neither its patient nor its copies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from hilum.checks.needs import Plan, need
from hilum.checks.shared.cohort import COUNTED, accepted_columns, lungs
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import backbone, by_field, has_targets
from hilum.classifier.lung_features import LungFeatures
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.values import Table
from hilum.engine.progress import report_progress
from hilum.stats.design import FOLDS
from hilum.stats.label_noise import WeightedProbe

SURROUNDINGS = pl.col("^surroundings.*$")


@need(backbone, lungs, when=has_targets, seconds=lambda images, targets: LungFeatures.seconds * images + targets)
async def lung_inputs(plan: Plan) -> Table | None:
    cohort = plan[lungs]
    return await plan.measured(cohort.scored, LungFeatures()) if cohort.targets else None


@dataclass(frozen=True)
class Scored:
    target: Target
    rows: pl.DataFrame
    """Those that answer the question: `row`, `group`, `counted`, `positive`, `lungs` and `SURROUNDINGS`."""


def _fit(context: ProbeContext, target: Target, rows: pl.DataFrame) -> tuple[WeightedProbe, Array]:
    """The probe of a bounded sample, and the fold of each of `rows`."""
    report_progress()
    sample = context.fitted(target)
    design = sample.design
    features = sample.read(LungFeatures(), context.require(lung_inputs))
    fold_of = dict(zip(sample.rows["group"], design.folds, strict=True))
    folds = np.array([fold_of.get(group, group % FOLDS) for group in rows["group"]])
    return WeightedProbe(features, design.positive, design.weights, design.folds), folds


def _answering(context: ProbeContext, fit: OutsideFit, rows: pl.DataFrame, scores: Array) -> pl.DataFrame:
    answer = pl.col(fit.target.column)
    outside = context.workspace.arrays(fit.scores)["scores"]
    # The probe outside the lungs is kept blind to accepted confounders, so their shares of cases are added.
    accepted = accepted_columns(context.catalogue, context.options)
    shares = [answer.mean().over(column).alias(f"surroundings {column}") for column in accepted]
    rows = rows.with_columns(lungs=scores, surroundings=outside).with_columns(shares)
    rows = rows.filter(answer.is_not_null(), pl.col("screened_out").is_null())
    rows = rows.select("row", "group", "lungs", SURROUNDINGS, counted=COUNTED, positive=answer == 1)
    if context.catalogue.modality == "ct":
        # A scan's label is true even of slices that miss the disease, so a patient's slices are judged together.
        rows = rows.with_columns(pl.col("lungs").mean().over("group", "positive"))
        rows = rows.with_columns(SURROUNDINGS.mean().over("group", "positive"))
        first_counted = pl.col("counted").cum_sum().over("group", "positive") == 1
        rows = rows.with_columns(counted=pl.col("counted") & first_counted)
    return rows


def score_lungs(context: ProbeContext) -> Iterator[Scored]:
    """For each of the cohort's targets. The features are read once, and in parts."""
    rows = context.rows_of(context.require(lung_inputs))
    fits = sorted(context.fits, key=lambda fit: context.cohort.targets.index(fit.target))
    probes = [_fit(context, fit.target, rows) for fit in fits]
    scores = np.empty((len(fits), rows.height), np.float32)
    for positions, records in LungFeatures().read_in_parts(context.workspace, rows):
        report_progress()
        features = by_field(records)
        scores[:, positions] = [probe.score(features, folds[positions]) for probe, folds in probes]
    for fit, of_target in zip(fits, scores, strict=True):
        yield Scored(fit.target, _answering(context, fit, rows, of_target))
