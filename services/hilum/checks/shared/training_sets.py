"""Divides labelled images into those that a network learns from, is chosen on, and is tested on."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from hilum.checks.needs import Plan
from hilum.checks.shared.held_out import LABELLED, class_columns
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Catalogue, class_sizes, is_among
from hilum.domain.errors import InputError
from hilum.domain.model import Model, crops_of
from hilum.domain.specs import Modality
from hilum.domain.splits import require_placed, split_roles
from hilum.domain.training import TrainingSet, TrainRequest
from hilum.domain.wording import count, quoted, spelling
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.segmentation.cropping import has_lungs
from hilum.stats.grouping import partition, seeded_ranks

_ROLES = {"train": 0.7, "val": 0.1, "test": 0.2}
_SPLIT_SEED = 0
"""Not --seed: models that are to be ensembled must share their validation images."""


def as_training_set(
    workspace: Workspace, rows: pl.DataFrame, answers: Array, classes: Sequence[str], *, multi_label: bool = False
) -> TrainingSet:
    table = rows.select(*MEASURABLE, "pixel_digest", "image_id", "weight", "role").with_columns(
        answers=answers.astype(float)
    )
    return TrainingSet(rows=workspace.put_table(table), classes=tuple(classes), multi_label=multi_label)


def _classes(catalogue: Catalogue) -> list[str]:
    targets = catalogue.labelling.targets
    if not targets:
        raise InputError("the dataset needs labels of at least two classes; 'hilum inspect' shows how it is read")
    if len(targets) == 1 and not catalogue.labelling.multi_label:
        return [targets[0].negative, targets[0].positive]
    return sorted(target.positive for target in targets)


def _labelled(workspace: Workspace, catalogue: Catalogue) -> pl.DataFrame:
    if (rows := workspace.table(catalogue.table).filter(LABELLED)).is_empty():
        raise InputError("no labelled image could be read")
    return rows


def _answers(rows: pl.DataFrame, catalogue: Catalogue) -> Array:
    if catalogue.labelling.multi_label:
        return rows.select(pl.col(f"finding:{name}").cast(pl.Float64) for name in _classes(catalogue)).to_numpy()
    return rows["label"].to_numpy()[:, None] == np.array(_classes(catalogue))


def _divided(rows: pl.DataFrame, catalogue: Catalogue, roles: Sequence[str]) -> pl.DataFrame:
    """Stratified, and with each patient and their copies on one side."""
    answers = _answers(rows, catalogue) == 1
    shares = np.array([_ROLES[role] for role in roles])
    strata = np.column_stack([answers, ~answers.any(1)])
    ranks = seeded_ranks(rows["image_id"], _SPLIT_SEED)
    parts = partition(rows["group"].to_numpy(), strata, ranks, list(shares / shares.sum()))
    return rows.with_columns(role=np.array(roles)[parts])


def _with_roles(rows: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    splits = set(split_roles(rows).drop_nulls())
    if not splits >= {"train", "test"}:  # with both, the images of any other split are simply not used
        require_placed(rows["split"])
    if splits <= {"train"}:
        return _divided(rows, catalogue, list(_ROLES))
    rows = rows.with_columns(role=split_roles(rows))
    if "train" not in splits:
        rows = rows.with_columns(pl.col("role").fill_null("train"))
    training = rows.filter(role="train")
    if "val" in splits or training.is_empty():
        return rows
    return pl.concat([_divided(training, catalogue, ["train", "val"]), rows.filter(pl.col("role") != "train")]).sort(
        "row"
    )


def _with_lungs(
    workspace: Workspace, rows: pl.DataFrame, crops: Collection[Modality]
) -> tuple[pl.DataFrame, dict[str, int]]:
    """The rows that can be cropped, and how many of each label cannot."""
    found = has_lungs(workspace, rows, crops)
    return rows.filter(found), class_sizes(rows.filter(~found), multi_label=False)


@step("orchestrator", "Splitting the images")
def split_for_training(workspace: Workspace, catalogue: Catalogue) -> TrainingSet:
    """An image whose copy is kept for validation or testing is not learnt from."""
    classes = _classes(catalogue)
    rows = _with_roles(_labelled(workspace, catalogue), catalogue)
    copied_out = pl.col("duplicate_group").is_not_null() & (pl.col("role") != "train").any().over("duplicate_group")
    rows = rows.filter((pl.col("role") == "val") | ((pl.col("role") == "train") & (pl.col("weight") > 0) & ~copied_out))
    remedy = catalogue.labelling.remedy
    if remedy.weights_from:  # validation is weighted too
        rows = rows.filter(pl.col("weight") > 0)
    rows, without_lungs = _with_lungs(workspace, rows, [catalogue.modality] if "cropping" in remedy.to_apply else [])
    answers = _answers(rows, catalogue)
    multi_label = catalogue.labelling.multi_label
    for role, word in (("train", "training"), ("val", "validation")):
        present = (answers[(rows["role"] == role).to_numpy()] == 1).any(0)
        if present.sum() < (1 if multi_label else 2) or (role == "train" and not multi_label and not present.all()):
            absent = quoted(name for name, found in zip(classes, present, strict=True) if not found)
            images = f"{word} image whose lungs were found" if without_lungs else f"{word} image"
            raise InputError(f"no {images} is labelled {absent}; add images, or leave that class out")
    training_set = as_training_set(workspace, rows, answers, classes, multi_label=multi_label)
    return training_set.model_copy(
        update={"remedy": remedy, "modality": catalogue.modality, "without_lungs": without_lungs}
    )


def _answers_for(model: Model, rows: pl.DataFrame, catalogue: Catalogue) -> Array:
    """In the order of the model's classes."""
    columns, classes = class_columns(model, catalogue), model.card.classes
    answers = np.full((rows.height, len(classes)), np.nan)
    for target, column in columns.items():
        answers[:, column] = rows[target.column].cast(pl.Float64).to_numpy()
    if model.card.multi_label:
        return answers
    if len(classes) == 2 and len(columns) == 1:
        return np.where(np.isnan(answers), 1 - np.nansum(answers, 1, keepdims=True), answers)
    if strangers := set(map(spelling, rows["label"])) - set(map(spelling, classes)):
        raise InputError(f"the models do not know the label {quoted(sorted(strangers))}; leave it out with --where")
    return rows["label"].map_elements(spelling, pl.String).to_numpy()[:, None] == np.array(list(map(spelling, classes)))


@step("orchestrator", "Splitting the images")
def split_for_ensemble(workspace: Workspace, catalogue: Catalogue, models: tuple[Model, ...]) -> TrainingSet:
    """Validation images are those that training would choose, less any that one of the models learnt from."""
    _classes(catalogue)
    rows = _labelled(workspace, catalogue)
    seen = list(map(workspace.seen_by, models))
    learnt, chosen_on = (is_among([d for s in seen for d in s[role]]) for role in ("train", "val"))
    has_splits = rows["split"].drop_nulls().n_unique() > 1 or split_roles(rows).count() > 0
    if has_splits or rows.select((learnt | chosen_on).any()).item():
        rows = _with_roles(rows, catalogue)
    else:  # a dataset that none of the models has seen, and that has no split, is all for validation
        rows = rows.with_columns(role=pl.lit("val"))
    rows = rows.filter(pl.col("role").is_in(["val", "test"]), ~learnt)
    rows, without_lungs = _with_lungs(workspace, rows, crops_of(models))
    if rows.filter(role="val")["label"].n_unique() < 2:
        found = count(rows.filter(role="val").height, "validation image")
        raise InputError(f"an ensemble is chosen on two classes of images that no model learnt from; there are {found}")
    card = models[0].card
    answers = _answers_for(models[0], rows, catalogue)
    training_set = as_training_set(workspace, rows, answers, card.classes, multi_label=card.multi_label)
    return training_set.model_copy(update={"without_lungs": without_lungs})


def fit_request(plan: Plan, preset: str, training_set: TrainingSet) -> TrainRequest:
    """For a network of the paper profile."""
    recipe = plan.options.recipe(preset)
    owner = plan.job.datasets[0].reading
    return TrainRequest(recipe=recipe, training_set=training_set, seed=plan.options.seed, owner=owner)
