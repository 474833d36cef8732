"""The attribution service's steps."""

from hilum.domain.steps import Blob, Step, Table, Value


class ProbeMapRequest(Value):
    rows: Table
    """Has `key`, and `probe_weights`: the gradient of the predicted class's score by each pooled feature."""


PROBE_MAPS = Step("attribution", "probe_maps", ProbeMapRequest, Blob, "Drawing heatmaps")
"""Answers with `maps`: each row's Grad-CAM at the backbone's own resolution."""
