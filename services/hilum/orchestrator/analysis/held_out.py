"""Which images a model may be judged on, and which of its outputs answers which label."""

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError
from hilum.domain.manifest import USABLE, Manifest, Target, is_among
from hilum.domain.model import UNNAMED_CLASSES, Model
from hilum.domain.splits import require_placed, split_roles
from hilum.domain.wording import count, quoted, spelling
from hilum.orchestrator.cohort import varied_first
from hilum.orchestrator.context import Context
from hilum.orchestrator.policy import lies_in_lungs
from hilum.orchestrator.steps import ModelStudy
from hilum.runtime.workspace import Workspace

HELD_OUT = "held out"
LABELLED = USABLE & pl.col("label").is_not_null()
FRAMED = ("row", "dataset", "path", "key")
_MOST_SEEN = 300
"""Of its training images, and of its validation images, that a model is run on for comparison."""
_MOST_JUDGED = 1000
_MOST_EXPLAINED = 200
_SAME = 1e-7
_ENOUGH_TO_VARY = 5


def class_columns(model: Model, manifest: Manifest) -> dict[Target, int]:
    """The output that answers each target. A guess could turn an AUC upside down, so names must match."""
    targets, classes = manifest.labelling.targets, model.card.classes
    outputs = {spelling(name): column for column, name in enumerate(classes)}
    columns = {target: outputs[spelling(target.positive)] for target in targets if spelling(target.positive) in outputs}
    if not columns and classes == UNNAMED_CLASSES and len(targets) == 1:
        return {targets[0]: 1}
    if len(columns) > 1 and manifest.labelling.multi_label and not model.card.multi_label:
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
    images, roles = count(rows.height, "image"), set(split_roles(rows).drop_nulls())
    if roles == {"test"}:
        return f"the {images} of the test split"
    if roles == {"val"}:
        return f"the {images} of the validation split; if it was chosen on them, the figures flatter it"
    if model and model.seen:
        return f"{images} that it was neither trained nor chosen on"
    if roles == {"train"}:
        return f"the {images} of the training split; if it was trained on them, the figures flatter it"
    return f"all {images}; if it was trained on any of them, the figures flatter it"


def choose_scored(workspace: Workspace, manifest: Manifest, model: Model) -> pl.DataFrame:
    class_columns(model, manifest)
    rows = with_parts(workspace.table(manifest.table), workspace.seen_by(model))
    sampled = pl.col("part").is_in(["train", "val"]) & (pl.col("rank").rank("ordinal").over("part") <= _MOST_SEEN)
    return rows.filter((pl.col("part") == HELD_OUT) | sampled).select(*FRAMED, "part", "leaked")


def probabilities_of(workspace: Workspace, study: ModelStudy) -> Array:
    if not study.probabilities:
        return np.empty((0, len(study.model.card.classes)))
    probabilities = workspace.stacked(study.probabilities)["probabilities"]
    rows = workspace.table(study.rows)
    # A few images to explain may all be of one class, and saturate alike. Logarithms tell confident answers apart.
    varied = "part" in rows.columns and rows["key"].n_unique() >= _ENOUGH_TO_VARY
    if varied and np.ptp(np.log(probabilities + 1e-300), axis=0).max() < _SAME:
        raise InputError(
            f"the model {study.model.name} gives the same output for every image; its preprocessing is probably wrong"
        )
    return probabilities


def lung_columns(context: Context, model: Model) -> dict[Target, int]:
    columns = class_columns(model, context.manifest).items()
    return {
        t: c
        for t, c in columns
        if lies_in_lungs(context.policy, t.positive) and lies_in_lungs(context.policy, t.negative)
    }


def _explained(rows: pl.DataFrame, probabilities: Array, allowed: list[int], *, multi_label: bool) -> pl.DataFrame:
    """Each image for the class that the model gives it, the classes taking turns."""
    called = np.array(allowed)[probabilities[:, allowed].argmax(1)] if multi_label else probabilities.argmax(1)
    rng, keys = np.random.default_rng(int(rows["rank"][0])), rows["key"].to_numpy()
    least_like = np.argsort(probabilities, axis=0, kind="stable")[: max(len(keys) // 5, 1)]
    return (
        rows.with_columns(
            explained=called,
            donor=pl.Series(keys[least_like[rng.integers(len(least_like), size=len(keys)), called]], dtype=pl.String),
            probability=probabilities[np.arange(len(called)), called],
        )
        .filter(pl.col("explained").is_in(allowed))
        .sort(
            pl.col("probability") < (0.5 if multi_label else 0),
            pl.int_range(pl.len()).over("explained"),
            "explained",
        )
        .head(_MOST_EXPLAINED)
        .select("row", "key", "explained", "donor", "probability")
    )


def choose_judged(context: Context, study: ModelStudy) -> ModelStudy:
    """The images on which a model's attention is judged, with as many different patients as can be.

    Validation images count too: they only chose the epoch, and a test split alone is often too small to decide.
    """
    workspace, card, columns = context.workspace, study.model.card, lung_columns(context, study.model)
    probabilities = probabilities_of(workspace, study)
    rows = context.rows_of(study.rows).filter(workspace.table(study.rows)["part"].is_in([HELD_OUT, "val"]))
    rows = varied_first(rows.filter(pl.col("mask_problem").is_null()), "label").head(_MOST_JUDGED)
    if rows.is_empty() or not columns:
        return study
    in_lungs = [column for column, name in enumerate(card.classes) if lies_in_lungs(context.policy, name)]
    allowed = sorted(columns.values()) if card.multi_label else in_lungs
    explained = _explained(rows, probabilities[rows["position"].to_numpy()], allowed, multi_label=card.multi_label)
    judged = rows.select("row", "key", "mask_key", "width", "height", "position")
    return study.model_copy(update={"judged": workspace.put_table(judged), "explained": workspace.put_table(explained)})
