"""Chooses an ensemble on validation images, and writes its folder."""

import io
import json

import numpy as np

from hilum.classifier.measures import Predictions
from hilum.domain.arrays import Array
from hilum.domain.model import Model, ModelCard
from hilum.domain.training import TrainingSet
from hilum.domain.values import Outputs
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.models.folder import member_folders, model_files
from hilum.stats.subsets import best_subset, members_of, score_subsets

_TITLES = {"val": "Validation: decides", "test": "Test: only shown"}


def _plot(accuracies: dict[str, Array], chosen: int) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure((5.2 * len(accuracies), 3.8), dpi=130, layout="constrained")
    for axes, (role, values) in zip(
        figure.subplots(1, len(accuracies), sharey=True, squeeze=False)[0], accuracies.items(), strict=True
    ):
        sizes = np.bitwise_count(np.arange(1, len(values) + 1))
        points, repeats = np.unique(np.column_stack([sizes, values]), axis=0, return_counts=True)
        axes.scatter(
            *points.T, 14 + 12 * np.log(repeats), "#1f5f8b", alpha=0.5, linewidths=0, label="Ensembles; larger for more"
        )
        axes.scatter(
            sizes[chosen - 1], values[chosen - 1], 130, "none", edgecolors="#c0392b", linewidths=2, label="Chosen"
        )
        axes.set(title=_TITLES[role], xlabel="Models in the ensemble", ylabel="Accuracy")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()


@step("classifier", "Trying every ensemble")
def choose_ensemble(workspace: Workspace, models: tuple[Model, ...], training_set: TrainingSet) -> Outputs:
    """The training set has each model's predictions."""
    rows = workspace.table(training_set.rows)
    probabilities = np.stack([Predictions(model=model).read(workspace, rows) for model in models])
    answers, roles = rows["answers"].to_numpy(), rows["role"].to_numpy()
    scored = {
        role: score_subsets(
            probabilities[:, roles == role], answers[roles == role], multi_label=training_set.multi_label
        )
        for role in _TITLES
        if role in roles
    }
    chosen = best_subset(*scored["val"])
    members = tuple(
        model for model, taken in zip(models, members_of(np.array(chosen), len(models)), strict=True) if taken
    )

    def accuracies(subset: int) -> dict[str, float]:
        return {f"{role}_accuracy": round(float(values[subset - 1]), 4) for role, (values, _) in scored.items()}

    search = {
        "chosen": [member.name for member in members],
        **accuracies(chosen),
        "ensembles_tried": 2 ** len(models) - 1,
        "images": {role: int((roles == role).sum()) for role in scored},
        "candidates": [{"model": model.name, **accuracies(1 << bit)} for bit, model in enumerate(models)],
    }
    if training_set.without_lungs:
        search["without_lungs"] = training_set.without_lungs
    seen = [workspace.seen_by(member) for member in members]
    chosen_on = set(rows.filter(role="val")["pixel_digest"]).union(*(of_member["val"] for of_member in seen))
    images = {"train": sorted(set[str]().union(*(of_member["train"] for of_member in seen))), "val": sorted(chosen_on)}
    card = ModelCard(
        classes=training_set.classes,
        multi_label=training_set.multi_label,
        members=member_folders(len(members)),
        training=search,
    )
    ensemble = Model(name="", card=card, members=members, seen=workspace.put_blob(json.dumps(images).encode()))
    plot = workspace.put_blob(_plot({role: values for role, (values, _) in scored.items()}, chosen))
    return Outputs(files={"search.png": plot} | model_files(ensemble, workspace.put_blob))
