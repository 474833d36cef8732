"""What a model's `attention` needs: its predictions for changed images, and its heatmaps."""

import numpy as np
import polars as pl

from hilum.attribution.steps import draw_heatmaps
from hilum.checks.context import Context
from hilum.checks.model_attention.swaps import Swaps, run_swaps
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import varied_first
from hilum.checks.shared.held_out import HELD_OUT, ModelStudy, class_columns, model_studies, probabilities_of
from hilum.checks.suspects import suspects
from hilum.classifier.measures import Predictions
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Catalogue, Target
from hilum.domain.heatmaps import select_methods, share_budget
from hilum.domain.model import Model
from hilum.domain.policy import Policy, lies_in_lungs
from hilum.domain.values import Table, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.marks import Marks
from hilum.ingestion.measures import Framed

_MOST_JUDGED = 1000
_MOST_EXPLAINED = 200
_MOST_SWAPS, _FEWEST_SWAPS = 400, 150
"""For a model, and for each of its findings. A swap costs two evaluations."""


def is_in_lungs(policy: Policy, target: Target) -> bool:
    return lies_in_lungs(policy, target.positive) and lies_in_lungs(policy, target.negative)


def lung_columns(policy: Policy, catalogue: Catalogue, model: Model) -> dict[Target, int]:
    return {target: column for target, column in class_columns(model, catalogue).items() if is_in_lungs(policy, target)}


def _explained(rows: pl.DataFrame, model: Model, probabilities: Array, allowed: list[int]) -> pl.DataFrame:
    """Each image for the class that the model gives it, the classes taking turns."""
    multi_label = model.card.multi_label
    called = np.array(allowed)[probabilities[:, allowed].argmax(1)] if multi_label else probabilities.argmax(1)
    rng = np.random.default_rng(int(rows["rank"][0]))
    least_like = np.argsort(probabilities, axis=0, kind="stable")[: max(rows.height // 5, 1)]
    return (
        rows.with_columns(
            explained=called,
            donor=rows[Framed(framing=model.framing).column][
                least_like[rng.integers(len(least_like), size=rows.height), called]
            ],
            probability=probabilities[np.arange(len(called)), called],
        )
        .filter(pl.col("explained").is_in(allowed))
        .sort(
            pl.col("probability") < (0.5 if multi_label else 0), pl.int_range(pl.len()).over("explained"), "explained"
        )
        .head(_MOST_EXPLAINED)
        .select(*MEASURABLE, "explained", "donor", "probability")
    )


@step("orchestrator", "Running the model")
def choose_judged(workspace: Workspace, audit: Audit, study: ModelStudy) -> ModelStudy:
    """The images on which a model's attention is judged, with as many different patients as can be.

    Validation images count too: they at most chose the epoch, and a test split alone is often too small to decide.
    """
    context = Context(workspace, audit)
    card, columns = study.model.card, lung_columns(context.policy, context.catalogue, study.model)
    probabilities = probabilities_of(workspace, study)
    is_scored = ~np.isnan(probabilities[:, 0])
    rows = context.rows_of(study.rows).filter(is_scored).filter(pl.col("part").is_in([HELD_OUT, "val"]))
    rows = varied_first(rows.filter(pl.col("mask_problem").is_null(), pl.col("screened_out").is_null()), "label").head(
        _MOST_JUDGED
    )
    if rows.is_empty() or not columns:
        return study
    in_lungs = [column for column, name in enumerate(card.classes) if lies_in_lungs(context.policy, name)]
    allowed = sorted(columns.values()) if card.multi_label else in_lungs
    explained = _explained(rows, study.model, probabilities[rows["position"].to_numpy()], allowed)
    judged = rows.select(*MEASURABLE, "width", "height")
    return study.model_copy(update={"judged": workspace.put_table(judged), "explained": workspace.put_table(explained)})


class AttentionStudy(Value):
    study: ModelStudy
    surroundings: dict[str, Swaps] = {}
    """By the target's name, as are the `marks`. A target lacks them if too few patients could be donors."""
    marks: dict[str, Swaps] = {}


async def _with_heatmaps(plan: Plan, study: ModelStudy, explained: Table) -> ModelStudy:
    model, options = study.model, plan.options
    methods = [method for method in select_methods(options.methods) if not method.obstacle(model)]
    maps = {}
    for method, images in share_budget(methods, options.heatmap_budget, len(explained)).items():
        rows = explained.parts(images)[0]
        maps[method.name] = await draw_heatmaps(plan.steps, model, method, rows, method.samples, options.seed)
    return study.model_copy(update={"maps": maps})


async def _study(plan: Plan, study: ModelStudy) -> AttentionStudy:
    study = await plan.steps.run(choose_judged(plan.audit(), study))
    if study.judged is None or study.explained is None:
        return AttentionStudy(study=study)
    judged = await plan.measured(study.judged, Predictions(model=study.model, hide_lungs=True), "Hiding the lungs")
    study = await _with_heatmaps(plan, study, study.explained)
    study = study.model_copy(update={"judged": await plan.measured(judged, Marks())})

    targets = lung_columns(plan.options.policy, plan.catalogue, study.model)
    most = max(_MOST_SWAPS // len(targets), _FEWEST_SWAPS)
    found = {each.target: each.mark for each in plan[suspects]}
    surroundings, marks = {}, {}
    for target in targets:
        if swaps := await run_swaps(plan, study, target, most):
            surroundings[target.positive] = swaps
        if (mark := found.get(target)) and (swaps := await run_swaps(plan, study, target, _FEWEST_SWAPS, mark)):
            marks[target.positive] = swaps
    return AttentionStudy(study=study, surroundings=surroundings, marks=marks)


@need(suspects, model_studies, when=lambda options, labelling: options.model and labelling.targets)
async def attention_studies(plan: Plan) -> list[AttentionStudy]:
    return [await _study(plan, study) for study in plan[model_studies]]
