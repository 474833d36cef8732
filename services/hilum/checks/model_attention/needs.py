"""What a model's `attention` needs: its predictions without the lungs, and its heatmaps."""

import numpy as np
import polars as pl

from hilum.attribution.steps import draw_heatmaps
from hilum.checks.context import Context
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import lungs, varied_first
from hilum.checks.shared.held_out import HELD_OUT, ModelStudy, class_columns, model_studies, probabilities_of
from hilum.classifier.measures import Predictions
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Target
from hilum.domain.heatmaps import select_methods, share_budget
from hilum.domain.model import Model
from hilum.domain.policy import lies_in_lungs
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.measures import Framed

_MOST_JUDGED = 1000
_MOST_EXPLAINED = 200


def lung_columns(context: Context, model: Model) -> dict[Target, int]:
    columns = class_columns(model, context.catalogue).items()
    return {
        t: c
        for t, c in columns
        if lies_in_lungs(context.policy, t.positive) and lies_in_lungs(context.policy, t.negative)
    }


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

    Validation images count too: they only chose the epoch, and a test split alone is often too small to decide.
    """
    context = Context(workspace, audit)
    card, columns = study.model.card, lung_columns(context, study.model)
    probabilities = probabilities_of(workspace, study)
    is_scored = ~np.isnan(probabilities[:, 0])
    rows = context.rows_of(study.rows).filter(is_scored).filter(pl.col("part").is_in([HELD_OUT, "val"]))
    rows = varied_first(rows.filter(pl.col("mask_problem").is_null()), "label").head(_MOST_JUDGED)
    if rows.is_empty() or not columns:
        return study
    in_lungs = [column for column, name in enumerate(card.classes) if lies_in_lungs(context.policy, name)]
    allowed = sorted(columns.values()) if card.multi_label else in_lungs
    explained = _explained(rows, study.model, probabilities[rows["position"].to_numpy()], allowed)
    judged = rows.select(*MEASURABLE, "width", "height")
    return study.model_copy(update={"judged": workspace.put_table(judged), "explained": workspace.put_table(explained)})


async def _study(plan: Plan, study: ModelStudy) -> ModelStudy:
    study = await plan.steps.run(choose_judged(plan.audit(), study))
    if study.judged is None or study.explained is None:
        return study
    model, options = study.model, plan.options
    judged = await plan.measured(study.judged, Predictions(model=model, hide_lungs=True), "Hiding the lungs")
    methods = [method for method in select_methods(options.methods) if not method.obstacle(model)]
    maps = {}
    for method, images in share_budget(methods, options.heatmap_budget, len(study.explained)).items():
        if images:
            rows = study.explained.parts(images)[0]
            maps[method.name] = await draw_heatmaps(plan.steps, model, method, rows, method.samples, options.seed)
    return study.model_copy(update={"judged": judged, "maps": maps})


@need(lungs, model_studies)
async def attention_studies(plan: Plan) -> list[ModelStudy]:
    return [await _study(plan, study) for study in plan[model_studies]]
