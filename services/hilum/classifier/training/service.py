"""The classifier's long steps, which have a queue of their own. torch is imported only when one runs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from hilum.classifier.steps import FitRequest, Fitted, Forecast, ForecastRequest, Nothing, TrainRequest
from hilum.domain.model import Model, ModelCard
from hilum.domain.recipe import Recipe
from hilum.domain.steps import Outputs
from hilum.models.folder import model_files
from hilum.runtime.workspace import Workspace

if TYPE_CHECKING:
    from hilum.classifier.training.run import Epoch, Run


class Training:
    def __init__(self, workspace: Workspace, models: Path, cores: int, *, downloads: bool) -> None:
        self._downloads = downloads
        self._workspace, self._models, self._cores = workspace, models, cores

    def _run(self, request: TrainRequest) -> "Run":
        from hilum.classifier.training.run import Run

        return Run(self._workspace, self._models, request)

    def check_recipe(self, request: Recipe) -> Nothing:
        """Fails now, not after an hour of decoding."""
        from hilum.models.torch_runtime import threads

        with threads(self._cores):
            from hilum.models.architectures import published_config, pull_architecture

            published_config(request.arch)
            if request.pretrained:
                pull_architecture(request.arch, self._models, download=self._downloads)
        return Nothing()

    def forecast(self, request: ForecastRequest) -> Forecast:
        from hilum.classifier.training.trainer import images_of_work
        from hilum.models.torch_runtime import device, device_name, threads

        with threads(self._cores):
            pace = self._run(request.runs[0]).trainer.seconds_per_image()
        roles = [self._workspace.table(run.lesson.rows)["role"] for run in request.runs]
        work = sum(
            images_of_work(run.recipe, int((role == "train").sum()), int((role == "val").sum()))
            for run, role in zip(request.runs, roles, strict=True)
        )
        return Forecast(
            networks=len(request.runs),
            architecture=request.runs[0].recipe.arch,
            seconds=pace * work,
            device="the GPU" if device().type == "cuda" else device_name(),
        )

    def fit_network(self, request: FitRequest) -> Fitted:
        from hilum.models.torch_runtime import threads

        with threads(self._cores):
            run = self._run(request)
            run.finish()
            probabilities = run.trainer.probabilities(run.positions("test"))
        fitted = Fitted(
            weights=self._workspace.put_blob(run.weights(run.history.best)) if request.keep_weights else None,
            probabilities=self._workspace.put_arrays({"probabilities": probabilities}),
        )
        run.clean_up()
        return fitted

    def train(self, request: TrainRequest) -> Outputs:
        from hilum.models.torch_runtime import threads

        put = self._workspace.put_blob
        with threads(self._cores):
            run = self._run(request)
            run.finish()
            files = {
                f"snapshots/epoch-{epoch.epoch:03d}/{name}": blob
                for epoch in run.history.snapshots(request.recipe.snapshots_above)
                for name, blob in model_files(self._model(run, request, epoch), put).items()
            }
            files |= model_files(self._model(run, request, run.history.best), put)
        run.clean_up()
        return Outputs(files=files)

    def _model(self, run: "Run", request: TrainRequest, epoch: "Epoch") -> Model:
        from safetensors.torch import load

        from hilum.classifier.training.export import to_onnx

        recipe, put, weights = request.recipe, self._workspace.put_blob, run.weights(epoch)
        sizes = dict(sorted(run.rows["role"].value_counts().rows()))
        card = ModelCard(
            classes=request.lesson.classes,
            multi_label=request.lesson.multi_label,
            output="logits",
            size=(recipe.size, recipe.size),
            channels=3,
            mean=run.trainer.mean,
            std=run.trainer.std,
            architecture=recipe.arch,
            head=recipe.head,
            training=epoch.model_dump()
            | {"seed": request.seed, "images": sizes, "recipe": recipe.model_dump()}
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
