"""Scores every image's lungs for each yes-or-no question, by a probe that saw neither its patient nor its copies."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import COUNTED, accepted_columns, lungs
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import LungContext, backbone, has_targets, probe_inputs
from hilum.checks.shared.scoring import TITLE, keep_probe, score_part, scored_by_all
from hilum.classifier.lung_features import LungFeatures
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.values import Blob, Table
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.stats.label_noise import WeightedProbe

SURROUNDINGS = pl.col("^surroundings.*$")


@need(backbone, lungs, when=has_targets, seconds=lambda images, _: LungFeatures.seconds * images)
async def lung_inputs(plan: Plan) -> Table | None:
    cohort = plan[lungs]
    return await plan.measured(cohort.scored, LungFeatures()) if cohort.targets else None


@dataclass(frozen=True)
class Scored:
    target: Target
    rows: pl.DataFrame
    """Those that answer the question: `row`, `group`, `counted`, `positive`, `lungs` and `SURROUNDINGS`."""


@step("orchestrator", "Fitting probes")
def fit_lungs(workspace: Workspace, audit: Audit, target: Target) -> Blob:
    """On a bounded sample."""
    context = LungContext(workspace, audit)
    sample = context.fitted(target)
    design = sample.design
    features = sample.read(LungFeatures(), context.require(lung_inputs))
    return keep_probe(
        workspace, WeightedProbe(features, design.positive, design.weights, design.folds).scorer(), sample
    )


@step("orchestrator", TITLE)
def score_lungs(workspace: Workspace, part: Table, probes: list[Blob]) -> Blob:
    return score_part(workspace, part, probes, LungFeatures(), dict)


@need(probe_inputs, lung_inputs, when=has_targets)
async def lung_scores(plan: Plan) -> list[Blob]:
    """For each of the cohort's targets."""
    audit = plan.audit(probe_inputs, lung_inputs)
    probes = await plan.steps.map([fit_lungs(audit, target) for target in plan[lungs].targets])
    if not probes:
        return []
    return await scored_by_all(plan, plan[lung_inputs], LungFeatures(), partial(score_lungs, probes=probes))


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


def scored_for(context: ProbeContext, target: Target) -> Scored:
    (fit,) = [fit for fit in context.fits if fit.target == target]
    scores = context.workspace.arrays(context.require(lung_scores)[context.cohort.targets.index(target)])["scores"]
    return Scored(target, _answering(context, fit, context.scored, scores))
