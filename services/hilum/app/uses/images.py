"""What can be asked of a single image."""

import threading
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.uses.models import ModelUses, NamedModel
from hilum.attribution import steps as attribution
from hilum.checks.content.reasons import why_unfit
from hilum.classifier.content import content_of
from hilum.classifier.steps import predict_one
from hilum.domain.arrays import SIDE, Array
from hilum.domain.errors import InputError, NotReadyError, UnreadableImageError
from hilum.domain.heatmaps import select_methods
from hilum.domain.model import NO_SCORE, Model, crops_of
from hilum.domain.specs import ExplainSpec, Modality, SegmentSpec
from hilum.engine.places import locate
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import CONSTANT, decode, is_constant
from hilum.imaging.filters import shrink
from hilum.imaging.picture import Picture
from hilum.ingestion.guard import CRASHES, CrashGuard
from hilum.ingestion.measures import modality_of
from hilum.ingestion.source import Source
from hilum.segmentation import steps as segmentation
from hilum.segmentation.cropping import crop_mask


@dataclass(frozen=True)
class NamedImage:
    content: bytes = b""
    location: str = ""
    frame: int = 0


class Segmented(NamedTuple):
    mask_png: bytes
    problem: str | None
    device: str
    modality: Modality


class Explained(NamedTuple):
    method: str
    explained_class: str
    probability: float
    values: Array
    device: str
    unfit: str


class Predicted(NamedTuple):
    probabilities: dict[str, float]
    device: str
    unfit: str


def _unfit(workspace: Workspace, model: Model, picture: Picture) -> str:
    """Why `content` would drop the picture, or nothing."""
    height, width = picture.levels.shape
    seen = pl.DataFrame(content_of(workspace, shrink(picture.levels, SIDE)[None]))
    return why_unfit(seen.with_columns(width=width, height=height), model.card.modality)[0] or ""


def _crop_masks(workspace: Workspace, model: Model, picture: Picture) -> dict[Modality, Array]:
    masks = {modality: crop_mask(workspace, picture, modality) for modality in crops_of([model])}
    if not all(mask.any() for mask in masks.values()):
        raise InputError.naming_nobody(f"the image gets no score: {NO_SCORE}")
    return masks


class ImageUses:
    def __init__(self, app: App, models: ModelUses) -> None:
        self._app = app
        self._models = models
        self._guard = CrashGuard()
        self._guard_lock = threading.Lock()

    def close(self) -> None:
        self._guard.close()

    def content(self, caller: Caller, image: NamedImage) -> bytes:
        """Once it is known not to take this process down."""
        content = image.content
        if image.location:
            caller.require("admin")
            place = locate(caller.locator.dataset(image.location, ""))
            content = Source(place.parent, confined=True).read(place.name)
        if not content:
            raise InputError("the image has neither content nor a location")
        with self._guard_lock:
            if self._guard.is_deadly(content):
                raise UnreadableImageError(CRASHES)
        return content

    def _picture(self, caller: Caller, image: NamedImage) -> Picture:
        picture = next(islice(decode(self.content(caller, image)), image.frame, None), None)
        if picture is None:
            raise InputError(f"the image has no frame {image.frame}")
        if is_constant(picture):
            raise UnreadableImageError(CONSTANT)
        return picture

    def segment(self, caller: Caller, image: NamedImage, options: SegmentSpec) -> Segmented:
        def draw(workspace: Workspace) -> Segmented:
            picture = self._picture(caller, image)
            modality = options.modality or modality_of(workspace, picture)
            return Segmented(
                *segmentation.draw_one(workspace, picture, modality, behind_heart=options.behind_heart), modality
            )

        return self._app.in_turn(draw)

    def predict(self, caller: Caller, image: NamedImage, named: NamedModel) -> Predicted:
        def run(workspace: Workspace) -> Predicted:
            model = self._models.open(caller, workspace, named)
            picture = self._picture(caller, image)
            probabilities, device = predict_one(workspace, model, picture, _crop_masks(workspace, model, picture))
            by_class = dict(zip(model.card.classes, probabilities, strict=True))
            return Predicted(by_class, device, _unfit(workspace, model, picture))

        return self._app.in_turn(run)

    def explain(
        self, caller: Caller, image: NamedImage, named: NamedModel, options: ExplainSpec, seed: int
    ) -> Explained:
        """By the first of the methods that suits the model."""
        methods = select_methods(options.methods)

        def draw(workspace: Workspace) -> Explained:
            from hilum.models.torch_runtime import device_name

            model = self._models.open(caller, workspace, named)
            picture = self._picture(caller, image)
            method = next((method for method in methods if not method.obstacle(model)), None)
            if method is None:
                raise NotReadyError(f"no {methods[0].title}: {methods[0].obstacle(model)}")
            lungs = _crop_masks(workspace, model, picture)
            probabilities, device = predict_one(workspace, model, picture, lungs)
            explained = int(model.card.likeliest(np.array(probabilities)))
            if options.explained_class:
                explained = model.class_number(options.explained_class)
            samples = options.samples or method.thorough_samples
            values = attribution.draw_one(workspace, model, picture, method, explained, samples, seed, lungs)
            if method.needs != "outputs":
                device = f"torch on {device_name()}"
            unfit = _unfit(workspace, model, picture)
            return Explained(
                method.name, model.card.classes[explained], probabilities[explained], values, device, unfit
            )

        return self._app.in_turn(draw)
