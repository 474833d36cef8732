"""The classifier's long steps, which have a queue of their own. torch is imported only when one runs."""

import json
from typing import TYPE_CHECKING

from hilum.domain.model import Model, ModelCard
from hilum.domain.recipe import Recipe
from hilum.domain.training import TrainRequest
from hilum.domain.values import Blob, Notice, Outputs, Value
from hilum.domain.wording import count, duration
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.models.folder import model_files

if TYPE_CHECKING:
    from hilum.classifier.training.run import Epoch, Run

_LONGEST_HOURS = 60 * 24


def _run(workspace: Workspace, request: TrainRequest) -> "Run":
    from hilum.classifier.training.run import Run

    return Run(workspace, workspace.settings.models, request)


@step("training", "Loading weights", pure=False)
def check_recipe(workspace: Workspace, recipe: Recipe) -> None:
    """Fails now, not after an hour of decoding."""
    from hilum.models.torch_runtime import threads

    with threads(workspace.settings.workers):
        from hilum.models.architectures import published_config, pull_architecture

        published_config(recipe.arch)
        if recipe.pretrained:
            pull_architecture(recipe.arch, workspace.settings.models, download=not workspace.serving)


class Forecast(Notice):
    networks: int
    architecture: str
    seconds: float
    device: str

    @property
    def sentence(self) -> str:
        networks = count(self.networks, f"{self.architecture} network")
        return f"Training {networks} on {self.device} should take about {duration(self.seconds)}."


@step("training", "Timing the network", pure=False)
def forecast(workspace: Workspace, runs: list[TrainRequest]) -> Forecast:
    """Its answer is for whoever watches, and no result depends on it."""
    from hilum.classifier.training.trainer import images_of_work
    from hilum.models.torch_runtime import device, device_name, threads

    with threads(workspace.settings.workers):
        pace = _run(workspace, runs[0]).trainer.seconds_per_image()
    roles = [workspace.table(run.training_set.rows)["role"] for run in runs]
    work = sum(
        images_of_work(run.recipe, int((role == "train").sum()), int((role == "val").sum()))
        for run, role in zip(runs, roles, strict=True)
    )
    return Forecast(
        networks=len(runs),
        architecture=runs[0].recipe.arch,
        seconds=pace * work,
        device="the GPU" if device().type == "cuda" else device_name(),
    )


class Fitted(Value):
    weights: Blob | None
    probabilities: Blob
    """`probabilities`, for the training set's test rows."""


@step("training", "Training networks", hours=_LONGEST_HOURS)
def fit_network(workspace: Workspace, request: TrainRequest, *, keep_weights: bool = False) -> Fitted:
    """Trains a network only to score some images with it."""
    from hilum.models.torch_runtime import threads

    with threads(workspace.settings.workers):
        run = _run(workspace, request)
        run.finish()
        probabilities = run.trainer.probabilities(run.positions("test"))
    fitted = Fitted(
        weights=workspace.put_blob(run.weights(run.chosen)) if keep_weights else None,
        probabilities=workspace.put_arrays({"probabilities": probabilities}),
    )
    run.clean_up()
    return fitted


@step("training", "Training", hours=_LONGEST_HOURS)
def train(workspace: Workspace, request: TrainRequest) -> Outputs:
    """Answers with the files of a model's folder."""
    from hilum.models.torch_runtime import threads

    put = workspace.put_blob
    with threads(workspace.settings.workers):
        run = _run(workspace, request)
        run.finish()
        files = {
            f"snapshots/epoch-{epoch.epoch:03d}/{name}": blob
            for epoch in run.history.snapshots(request.recipe.snapshots_above)
            for name, blob in model_files(_model(workspace, run, request, epoch, "snapshot"), put).items()
        }
        files |= model_files(_model(workspace, run, request, run.chosen, run.kept_as), put)
    run.clean_up()
    return Outputs(files=files)


def _model(workspace: Workspace, run: "Run", request: TrainRequest, epoch: "Epoch", kept_as: str) -> Model:
    from safetensors.torch import load

    from hilum.classifier.training.export import to_onnx

    recipe, put, weights = request.recipe, workspace.put_blob, run.weights(epoch)
    sizes = dict(sorted(run.rows["role"].value_counts().rows()))
    remedy = request.training_set.remedy
    of_remedy = {"weights_from": remedy.weights_from, "without_lungs": request.training_set.without_lungs}
    card = ModelCard(
        classes=request.training_set.classes,
        multi_label=request.training_set.multi_label,
        output="logits",
        size=(recipe.size, recipe.size),
        channels=3,
        mean=run.trainer.mean,
        std=run.trainer.std,
        remedy=remedy.of_pixels,
        modality=request.training_set.modality if "cropping" in remedy.of_pixels else None,
        architecture=recipe.arch,
        head=recipe.head,
        training=epoch.model_dump()
        | {"kept_as": kept_as, "seed": request.seed, "images": sizes, "recipe": recipe.model_dump()}
        | {name: value for name, value in of_remedy.items() if value}
        | run.history.model_dump(),
    )
    record = {}
    for role in ("train", "val"):
        record[role] = sorted(set(run.rows.filter(role=role)["pixel_digest"]))
        record[f"{role}_files"] = sorted(set(run.rows.filter(role=role)["image_id"]))
    seen = json.dumps(record)
    network = run.trainer.network.cpu()
    network.load_state_dict(load(weights))
    onnx = put(to_onnx(network, card, seen))
    return Model(name="", card=card, weights=put(weights), onnx=onnx, seen=put(seen.encode()))
