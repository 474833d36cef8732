"""The attribution service."""

import numpy as np

from hilum.attribution.grad_cam import grad_cam_of_pooled_head
from hilum.attribution.steps import ProbeMapRequest
from hilum.domain.steps import Blob
from hilum.models.backbone import Backbone
from hilum.runtime.workspace import Workspace


class Attribution:
    def __init__(self, workspace: Workspace, backbone: Backbone) -> None:
        self._workspace, self._backbone = workspace, backbone

    def probe_maps(self, request: ProbeMapRequest) -> Blob:
        rows = self._workspace.table(request.rows)
        maps = [
            grad_cam_of_pooled_head(self._backbone.run(picture)[1], weights)
            for picture, weights in zip(
                self._workspace.pictures(rows["key"]), rows["probe_weights"].to_numpy(), strict=True
            )
        ]
        return self._workspace.put_arrays({"maps": np.stack(maps)})
