"""The attribution service."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from hilum.attribution.probe_cam import grad_cam_of_pooled_head
from hilum.attribution.steps import HeatmapRequest, ProbeMapRequest
from hilum.domain.arrays import Array
from hilum.domain.heatmaps import METHODS, Method
from hilum.domain.model import Model
from hilum.domain.steps import Blob
from hilum.imaging.framing import frame_picture
from hilum.imaging.picture import Picture
from hilum.models.backbone import Backbone
from hilum.models.loader import Loader
from hilum.models.memory import BatchMemory
from hilum.runtime.workspace import Workspace
from hilum.stats.grouping import seeded_ranks

if TYPE_CHECKING:
    from hilum.attribution.subject import Subject


def draw_maps(subject: "Subject", method: str, samples: int) -> Array:
    maps = import_module(f"hilum.attribution.methods.{METHODS[method].name}").explain(subject, samples)
    return np.nan_to_num(maps.float().cpu().numpy(), posinf=0, neginf=0)


class Attribution:
    def __init__(self, workspace: Workspace, backbone: Backbone, loader: Loader, memory: BatchMemory) -> None:
        self._workspace, self._backbone, self._loader, self._memory = workspace, backbone, loader, memory

    def probe_maps(self, request: ProbeMapRequest) -> Blob:
        rows = self._workspace.table(request.rows)
        activations = self._backbone.activations(self._workspace.pictures(rows["key"]))
        maps = map(grad_cam_of_pooled_head, activations, rows["probe_weights"].to_numpy())
        return self._workspace.put_arrays({"maps": np.stack(list(maps))})

    def draw_one(
        self, model: Model, picture: Picture, method: Method, explained: int, samples: int, seed: int
    ) -> Array:
        from hilum.models.torch_runtime import on_device, threads

        with threads(1):
            from hilum.attribution.subject import Subject

            pixels, classes = model.framing.pixels([frame_picture(picture, model.framing)]), np.array([explained])
            subject = Subject(self._loader.load(model), on_device(pixels), on_device(classes), [seed], self._memory)
            return draw_maps(subject, method.name, samples)[0]

    @staticmethod
    def gradient_device() -> str:
        from hilum.models.torch_runtime import device_name

        return f"torch on {device_name()}"

    def heatmaps(self, request: HeatmapRequest) -> Blob:
        from hilum.models.torch_runtime import on_device, threads

        with threads(1):
            from hilum.attribution.faithfulness import deletion_gains
            from hilum.attribution.subject import Subject

            rows, framing = self._workspace.table(request.rows), request.model.framing
            subject = Subject(
                self._loader.load(request.model),
                on_device(self._workspace.framed(rows["key"], framing)),
                on_device(rows["explained"].to_numpy().astype(np.int64)),
                (seeded_ranks(rows["key"], request.seed) >> 1).tolist(),
                self._memory,
            )
            drawn = {"maps": draw_maps(subject, request.method, request.samples)}
            if "donor" in rows.columns:
                donors = on_device(self._workspace.framed(rows["donor"], framing))
                drawn["gains"] = deletion_gains(subject, METHODS[request.method].support(drawn["maps"]), donors)
        return self._workspace.put_arrays(drawn)
