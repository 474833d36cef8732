"""Scores every image with the probes of all findings at once, so that its measures are read once, and by any worker."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from hilum.checks.needs import Plan
from hilum.checks.shared.samples import Sample, by_field
from hilum.domain.arrays import Array
from hilum.domain.values import Blob, Table
from hilum.engine.measures import Measure
from hilum.engine.progress import report_progress
from hilum.engine.steps import Task, step
from hilum.engine.workspace import Workspace
from hilum.stats.design import FOLDS
from hilum.stats.scorer import Scorer

TITLE = "Scoring every image"
_ROWS_PER_STEP = 1500


def keep_probe(workspace: Workspace, scorer: Scorer, sample: Sample) -> Blob:
    """With the fold of each group that it was fitted on."""
    groups, first = np.unique(sample.rows["group"].to_numpy(), return_index=True)
    return workspace.put_arrays(scorer.as_arrays() | {"groups": groups, "folds": sample.design.folds[first]})


def _folds_of(groups: Array, probe: Mapping[str, Array]) -> Array:
    """An image is scored by the fit that left out its patient and its copies."""
    places = np.searchsorted(probe["groups"], groups).clip(max=len(probe["groups"]) - 1)
    return np.where(probe["groups"][places] == groups, probe["folds"][places], groups % FOLDS)


def score_part(
    workspace: Workspace,
    part: Table,
    probes: list[Blob],
    measure: Measure,
    features_of: Callable[[dict[str, Array]], Mapping[str, Array]],
) -> Blob:
    rows = workspace.table(part)
    stored = list(map(workspace.arrays, probes))
    scorers = [(Scorer.from_arrays(probe), _folds_of(rows["group"].to_numpy(), probe)) for probe in stored]
    scores = np.empty((rows.height, len(probes)), np.float32)
    for places, records in measure.read_in_parts(workspace, rows):
        report_progress()
        features = {name: values.astype(np.float32) for name, values in features_of(by_field(records)).items()}
        scores[places] = np.column_stack([scorer.score(features, folds[places]) for scorer, folds in scorers])
    return workspace.put_arrays({"positions": rows["position"].to_numpy(), "scores": scores})


@step("orchestrator", TITLE)
def cut_for_scoring(workspace: Workspace, catalogue: Table, measured: Table, column: str) -> list[Table]:
    own = workspace.table(measured)
    rows = own.select(column, position=pl.int_range(pl.len()), group=workspace.table(catalogue)["group"][own["row"]])
    return [workspace.put_table(part) for part in rows.sort(column).iter_slices(_ROWS_PER_STEP)]


@step("orchestrator", TITLE)
def gather_scores(workspace: Workspace, parts: list[Blob]) -> list[Blob]:
    found = workspace.stacked(parts)
    return [workspace.put_arrays({"scores": scores}) for scores in found["scores"][np.argsort(found["positions"])].T]


async def scored_by_all(
    plan: Plan, measured: Table, measure: Measure, task_for: Callable[[Table], Task[Blob]]
) -> list[Blob]:
    """For each probe, `scores` with one for each row of `measured`. `task_for` calls `score_part`."""
    parts = await plan.steps.run(cut_for_scoring(plan.catalogue.table, measured, measure.column))
    return await plan.steps.run(gather_scores(await plan.steps.map(list(map(task_for, parts)))))
