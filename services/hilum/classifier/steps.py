"""The classifier service's steps."""

from typing import Literal

from hilum.domain.steps import Blob, Step, Table, Value


class Nothing(Value):
    pass


class ViewRequest(Value):
    rows: Table
    """Has `key`, and `mask_key` for any view but the whole picture."""
    views: tuple[str, ...]


class RegionRequest(Value):
    rows: Table
    region: Literal["outside", "outside_equalised", "inside"]
    outside: Blob
    """`cells`: the part of the frame that is hardly ever lung."""


LOAD_BACKBONE = Step("classifier", "load_backbone", Nothing, Nothing, "Loading the backbone", pure=False)

VIEW_FEATURES = Step("classifier", "view_features", ViewRequest, Blob, "Probing views")
"""Answers with a matrix of backbone features for each view."""

REGION_FEATURES = Step("classifier", "region_features", RegionRequest, Blob, "Measuring regions")
"""Answers with an array for each kind of detector."""
