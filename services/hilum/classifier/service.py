"""The classifier service."""

import numpy as np
import polars as pl

from hilum.classifier import steps
from hilum.classifier.ensembles import choose_ensemble
from hilum.classifier.features import Features
from hilum.classifier.registry import import_models
from hilum.domain.arrays import SIDE
from hilum.domain.model import Model
from hilum.domain.shard import digest
from hilum.domain.steps import Blob, Outputs
from hilum.imaging.framing import frame_picture
from hilum.imaging.picture import Picture
from hilum.models import backbone
from hilum.models.loader import Loader
from hilum.models.memory import BatchMemory, within_memory
from hilum.runtime.cache import ContentCache
from hilum.runtime.workspace import Workspace

_VERSION = "2"
"""Raise it when a stored prediction would change."""


class Classifier:
    def __init__(
        self, workspace: Workspace, network: backbone.Backbone, loader: Loader, memory: BatchMemory, *, pickles: bool
    ) -> None:
        self._pickles = pickles
        self._workspace, self._backbone, self._loader, self._memory = workspace, network, loader, memory
        self._predictions = ContentCache(workspace.store, "predictions")
        self._features = Features(workspace, network)

    def load_backbone(self, _request: steps.Nothing) -> steps.Device:
        self._backbone.features([np.zeros((SIDE, SIDE), np.uint8)])
        return steps.Device(name=self._backbone.load().device)

    def import_models(self, request: steps.ImportRequest) -> steps.Models:
        from hilum.models.torch_runtime import threads

        with threads(1):
            from hilum.classifier.cards import completed

            found = import_models(self._workspace, request.locations, request.card, pickles=self._pickles)
            models = tuple(completed(model, self._loader) for model in found)
            return steps.Models(models=models, devices=tuple(self._loader.load(model).device for model in models))

    def predict(self, request: steps.PredictRequest) -> Blob:
        from hilum.models.torch_runtime import threads

        rows, model, hide = self._workspace.table(request.rows), request.model, request.hide_lungs
        identity, shown = model.identity, rows.select("key", *["mask_key"] * hide).rows()
        names = [digest(_VERSION, identity, *image) for image in shown]
        unseen = rows.with_columns(name=pl.Series(names)).filter(pl.col("name").is_in(self._predictions.missing(names)))
        if unseen.height:
            with threads(1):
                from hilum.classifier.predicting import predict

                answers = predict(self._workspace, self._loader, model, unseen, self._memory, hide=hide)
            self._predictions.put({name: row.tobytes() for name, row in zip(unseen["name"], answers, strict=True)})
        probabilities = np.frombuffer(b"".join(self._predictions.get(names))).reshape(len(names), -1)
        return self._workspace.put_arrays({"probabilities": probabilities})

    def predict_one(self, model: Model, picture: Picture) -> tuple[list[float], str]:
        """Each class's probability, and what ran the model."""
        from hilum.models.torch_runtime import on_device, threads

        with threads(1):
            loaded = self._loader.load(model)
            answers = []
            for leaf, member in zip(model.leaves, loaded.leaves, strict=True):
                pixels = on_device(leaf.framing.pixels([frame_picture(picture, leaf.framing)]))
                answers.append(within_memory(member.probabilities, pixels)[0].tolist())
        return np.mean(answers, 0).tolist(), loaded.device

    def choose_ensemble(self, request: steps.EnsembleRequest) -> Outputs:
        return choose_ensemble(self._workspace, request)

    def view_features(self, request: steps.ViewRequest) -> Blob:
        return self._workspace.put_arrays(self._features.of_views(request))

    def region_features(self, request: steps.RegionRequest) -> Blob:
        return self._workspace.put_arrays(self._features.of_region(request))
