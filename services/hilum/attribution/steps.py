"""The attribution service's steps, and its call for a single picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import scipy

from hilum.attribution.drawing import draw_maps
from hilum.attribution.probe_cam import grad_cam_of_pooled_head
from hilum.domain.arrays import Array
from hilum.domain.catalogue import PICTURE
from hilum.domain.heatmaps import METHODS, Method
from hilum.domain.model import Model
from hilum.domain.specs import Modality
from hilum.domain.values import Blob, Table
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.imaging.framing import frame_for
from hilum.imaging.picture import Picture
from hilum.ingestion.measures import Framed
from hilum.models import shared
from hilum.stats.grouping import seeded_ranks

if TYPE_CHECKING:
    from hilum.attribution.subject import Subject

_MOST_IMAGES, _MOST_EVALUATIONS = 50, 150
"""In a step."""


@step("attribution", "Drawing heatmaps")
def probe_maps(workspace: Workspace, images: Table) -> Blob:
    """Each row's Grad-CAM at the backbone's own resolution, as `maps`.

    The rows have `probe_weights`: the gradient of the predicted class's score by each pooled feature.
    """
    rows = workspace.table(images)
    activations = workspace.shared(shared.backbone).activations(workspace.pictures(rows[PICTURE]))
    maps = map(grad_cam_of_pooled_head, activations, rows["probe_weights"].to_numpy())
    return workspace.put_arrays({"maps": np.stack(list(maps))})


def _within_crop(maps: Array, model: Model, method: str, pixels: Array) -> Array:
    """Cropping is such a model's first step, so no pixel that it blacks out can speak for a class.

    A coarse map would spill over those pixels, and a gradient is not zero there.
    """
    if not all("cropping" in leaf.card.remedy for leaf in model.leaves):
        return maps
    nothing = maps.min((1, 2), keepdims=True) if METHODS[method].scale == "range" else 0
    # Resizing smears the lungs by a pixel.
    lungs = [scipy.ndimage.binary_erosion(scipy.ndimage.binary_fill_holes(image.any(0))) for image in pixels]
    return np.where(lungs, maps, nothing)


def _subject(workspace: Workspace, model: Model, pixels: Array, classes: Array, seeds: list[int]) -> "Subject":
    from hilum.attribution.subject import Subject
    from hilum.models.torch_runtime import on_device

    loaded, memory = workspace.shared(shared.loader).load(model), workspace.shared(shared.batch_memory)
    return Subject(loaded, on_device(pixels), on_device(classes.astype(np.int64)), seeds, memory)


@step("attribution", "Drawing heatmaps")
def heatmaps(workspace: Workspace, model: Model, method: str, samples: int, seed: int, images: Table) -> Blob:
    """`maps` at the size of the model's input, for framed images with the class that is `explained`.

    With `donor`, another framed image, there are `gains` too, which measure faithfulness.
    """
    from hilum.models.torch_runtime import on_device, threads

    rows = workspace.table(images)
    framed = Framed(framing=model.framing)
    seeds = (seeded_ranks(rows["key"], seed) >> 1).tolist()
    with threads(1):
        from hilum.attribution.faithfulness import deletion_gains

        pixels = framed.pixels(workspace, rows)
        subject = _subject(workspace, model, pixels, rows["explained"].to_numpy(), seeds)
        drawn = {"maps": _within_crop(draw_maps(subject, method, samples), model, method, pixels)}
        if "donor" in rows.columns:
            donors = on_device(framed.pixels(workspace, rows, "donor"))
            drawn["gains"] = deletion_gains(subject, METHODS[method].support(drawn["maps"]), donors)
    return workspace.put_arrays(drawn)


async def draw_heatmaps(
    steps: Steps, model: Model, method: Method, rows: Table, samples: int, seed: int
) -> tuple[Blob, ...]:
    parts = rows.parts(min(max(_MOST_EVALUATIONS // method.cost(samples), 1), _MOST_IMAGES))
    tasks = [heatmaps(model, method.name, samples, seed, part) for part in parts]
    return tuple(await steps.map(tasks, f"Drawing heatmaps: {method.title}"))


def draw_one(
    workspace: Workspace,
    model: Model,
    picture: Picture,
    method: Method,
    explained: int,
    samples: int,
    seed: int,
    lungs: Mapping[Modality, Array] | None = None,
) -> Array:
    """`lungs` has the masks that the model crops to."""
    from hilum.models.torch_runtime import threads

    with threads(1):
        pixels = model.framing.pixels([frame_for(model, picture, lungs)])
        maps = draw_maps(_subject(workspace, model, pixels, np.array([explained]), [seed]), method.name, samples)
    return _within_crop(maps, model, method.name, pixels)[0]
