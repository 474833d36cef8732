"""Which images a model may be judged on, and which of its outputs answers which label."""

import numpy as np
import polars as pl

from hilum.checks.needs import Plan, need
from hilum.checks.shared.copies import copies
from hilum.classifier.measures import Predictions
from hilum.classifier.steps import Models, import_models
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, USABLE, Catalogue, Target, is_among
from hilum.domain.errors import InputError
from hilum.domain.model import UNNAMED_CLASSES, Model, crops_of
from hilum.domain.specs import Job
from hilum.domain.splits import require_placed, split_roles
from hilum.domain.values import Blob, Table, Value
from hilum.domain.wording import count, quoted, spelling
from hilum.engine.measures import measured
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion.measures import Framed
from hilum.segmentation.cropping import with_crop_masks

HELD_OUT = "held out"
LABELLED = USABLE & pl.col("label").is_not_null()
_MOST_SEEN = 300
"""Of its training images, and of its validation images, that a model is run on for comparison."""
_SAME = 1e-7
_ENOUGH_TO_VARY = 5


def class_columns(model: Model, catalogue: Catalogue) -> dict[Target, int]:
    """The output that answers each target. A guess could turn an AUC upside down, so names must match."""
    targets, classes = catalogue.labelling.targets, model.card.classes
    outputs = {spelling(name): column for column, name in enumerate(classes)}
    columns = {target: outputs[spelling(target.positive)] for target in targets if spelling(target.positive) in outputs}
    if not columns and classes == UNNAMED_CLASSES and len(targets) == 1:
        return {targets[0]: 1}
    if len(columns) > 1 and catalogue.labelling.multi_label and not model.card.multi_label:
        raise InputError(
            f"the dataset's findings overlap, but the classes of the model {model.name} exclude each other; set "
            "'multi_label: true' in its card, or choose one finding with --positive"
        )
    if not columns:
        raise InputError(
            f"the model {model.name} knows the classes {quoted(classes)}, and the dataset asks about "
            f"{quoted(t.positive for t in targets)}; name the outputs under 'classes' in its card, or rename the "
            "labels with class_map"
        )
    return columns


def with_parts(rows: pl.DataFrame, seen: dict[str, list[str]]) -> pl.DataFrame:
    """Each labelled row's `part`. The dataset's own split is respected, and so is the model's record of its images."""
    rows = rows.with_columns(role=split_roles(rows)).filter(LABELLED)
    learnt, chosen_on = (is_among(seen[role]) for role in ("train", "val"))
    roles, role = set(rows["role"].drop_nulls()), pl.col("role")
    if "test" not in roles and not rows.select(learnt.any()).item():
        require_placed(rows["split"])
    if "test" in roles or ("train" in roles and "val" in roles):
        kept_apart = role == ("test" if "test" in roles else "val")
        otherwise = pl.when(kept_apart).then(pl.lit(HELD_OUT)).otherwise(role.fill_null("no split"))
    elif "train" in roles and rows["role"].null_count():
        otherwise = pl.when(role.is_null()).then(pl.lit(HELD_OUT)).otherwise(role)
    else:
        otherwise = (
            pl.when((learnt | chosen_on).any().over("group")).then(pl.lit("related")).otherwise(pl.lit(HELD_OUT))
        )
    part = pl.when(learnt).then(pl.lit("train")).when(chosen_on).then(pl.lit("val")).otherwise(otherwise)
    if "val" in roles and not rows.select((part == HELD_OUT).any()).item():  # there is nothing better
        part = pl.when(~learnt & (role == "val")).then(pl.lit(HELD_OUT)).otherwise(part)
    rows = rows.with_columns(part=part).drop("role")
    return rows.with_columns(leaked=(pl.col("part") == "train").any().over("group"))


def describe_held_out(rows: pl.DataFrame, model: Model | None) -> str:
    """`rows` are the held-out ones."""
    images = count(rows.height, "image")
    roles = set(split_roles(rows).drop_nulls())
    if roles == {"test"}:
        return f"the {images} of the test split"
    if roles == {"val"}:
        return f"the {images} of the validation split; if it was chosen on them, the figures flatter it"
    if model and model.seen:
        return f"{images} that it was neither trained nor chosen on"
    if roles == {"train"}:
        return f"the {images} of the training split; if it was trained on them, the figures flatter it"
    return f"all {images}; if it was trained on any of them, the figures flatter it"


@step("orchestrator", "Running the model")
def choose_scored(workspace: Workspace, catalogue: Catalogue, model: Model) -> Table:
    class_columns(model, catalogue)
    rows = with_parts(workspace.table(catalogue.table), workspace.seen_by(model))
    sampled = pl.col("part").is_in(["train", "val"]) & (pl.col("rank").rank("ordinal").over("part") <= _MOST_SEEN)
    return workspace.put_table(
        rows.filter((pl.col("part") == HELD_OUT) | sampled).select(*MEASURABLE, "part", "leaked")
    )


class ModelStudy(Value):
    """What has been computed of one model."""

    model: Model
    device: str
    rows: Table
    """With its predictions, and in an audit with each row's `part`: held out, train, val or related."""
    judged: Table | None = None
    """Held-out and validation rows with a valid mask, with its predictions when their lungs are hidden."""
    explained: Table | None = None
    """With the class that is `explained`. Each method draws the first so many."""
    maps: dict[str, tuple[Blob, ...]] = {}


async def predicted(steps: Steps, job: Job, model: Model, rows: Table) -> Table:
    """The rows with the model's predictions, and framed for its heatmaps."""
    rows = await with_crop_masks(steps, rows, crops_of([model]))
    rows = await measured(steps, rows, Framed(framing=model.framing), job.datasets)
    return await measured(steps, rows, Predictions(model=model), job.datasets)


@need(early=True, when=lambda options, _: options.model)
async def models(plan: Plan) -> Models:
    return await plan.steps.run(import_models(plan.options.model, plan.options.model_card))


@need(models, copies, when=lambda options, _: options.model)
async def model_studies(plan: Plan) -> list[ModelStudy]:
    if not plan.catalogue.labelling.targets:
        return []
    studies = []
    for stored, device in zip(plan[models].models, plan[models].devices, strict=True):
        model = stored.for_files_with(plan.catalogue.labelling.remedy.in_pixels)
        rows = await plan.steps.run(choose_scored(plan.catalogue, model))
        studies.append(ModelStudy(model=model, device=device, rows=await predicted(plan.steps, plan.job, model, rows)))
    return studies


def probabilities_of(workspace: Workspace, study: ModelStudy) -> Array:
    rows = workspace.table(study.rows)
    probabilities = Predictions(model=study.model).read(workspace, rows)
    # A few images to explain may all be of one class, and saturate alike. Logarithms tell confident answers apart.
    is_scored = ~np.isnan(probabilities[:, 0])
    varied = "part" in rows.columns and rows.filter(is_scored)["key"].n_unique() >= _ENOUGH_TO_VARY
    if varied and np.ptp(np.log(probabilities[is_scored] + 1e-300), axis=0).max() < _SAME:
        raise InputError(
            f"the model {study.model.name} gives the same output for every image; its preprocessing is probably wrong"
        )
    return probabilities
