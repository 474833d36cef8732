"""The classifier service's steps, and its call for a single picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hilum.classifier import registry
from hilum.domain.arrays import SIDE, Array
from hilum.domain.model import Model
from hilum.domain.specs import Modality
from hilum.domain.values import Notice, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.framing import frame_for
from hilum.imaging.picture import Picture
from hilum.models import shared
from hilum.models.memory import within_memory


class Device(Notice):
    name: str

    @property
    def sentence(self) -> str:
        return f"Networks run with {self.name}."


@step("classifier", "Loading the backbone", pure=False)
def load_backbone(workspace: Workspace) -> Device:
    network = workspace.shared(shared.backbone)
    network.features([np.zeros((SIDE, SIDE), np.uint8)])
    return Device(name=network.load().device)


class Models(Value):
    models: tuple[Model, ...]
    devices: tuple[str, ...]


@step("classifier", "Loading models", pure=False)
def import_models(workspace: Workspace, locations: tuple[str, ...], card: dict[str, Any] | None = None) -> Models:
    from hilum.models.torch_runtime import threads

    loader = workspace.shared(shared.loader)
    with threads(1):
        from hilum.classifier.cards import completed

        found = registry.import_models(workspace, locations, card, pickles=not workspace.serving)
        models = tuple(completed(model, loader) for model in found)
        return Models(models=models, devices=tuple(loader.load(model).device for model in models))


def predict_one(
    workspace: Workspace, model: Model, picture: Picture, lungs: Mapping[Modality, Array] | None = None
) -> tuple[list[float], str]:
    """Each class's probability, and what ran the model. `lungs` has the masks that it crops to."""
    from hilum.models.torch_runtime import on_device, threads

    answers = []
    with threads(1):
        loaded = workspace.shared(shared.loader).load(model)
        for leaf, member in zip(model.leaves, loaded.leaves, strict=True):
            pixels = on_device(leaf.framing.pixels([frame_for(leaf, picture, lungs)]))
            answers.append(within_memory(member.probabilities, pixels)[0].tolist())
    return np.mean(answers, 0).tolist(), loaded.device
