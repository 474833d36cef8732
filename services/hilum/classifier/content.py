"""What a picture shows, as the shipped network reads it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from hilum.domain.arrays import Array
from hilum.domain.shard import digest
from hilum.engine.measures import Batch, Measure
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import shrink
from hilum.models import winograd
from hilum.models.network import Network
from hilum.models.shared import placement

WEIGHTS = Path(__file__).parent / "weights" / "content.onnx"
INPUT_SIDE = 96

KINDS = ("frontal", "lateral", "axial", "reformat", "other_part", "other_picture")
"""Two kinds of chest film, two of CT, an X-ray of anything else, and no X-ray at all. Their chances add up to 1."""
FAULTS = ("screenshot", "exposure", "inverted", "turned", "cropped", "mirrored")
"""Each has a chance of its own, which means something only for a chest film or an axial slice."""
TRAITS = ("ap", "child")
"""The chances of AP against PA, and of a child (under 13) against an adult. Only for upright frontal films."""
RECORD = np.dtype([(name, np.float32) for name in (*KINDS, *FAULTS, *TRAITS, "saturated")])
"""`saturated` is the share of the picture's middle that is white, or that is black, whichever is more."""

_MIDDLE = slice(INPUT_SIDE // 5, -INPUT_SIDE // 5)
_BLACK, _WHITE = 5, 250


def read_content(network: Network, pictures: Array) -> Array:
    """A `RECORD` for each 8-bit picture."""
    small = np.stack([shrink(picture, INPUT_SIDE) for picture in pictures])
    kinds, others = network.run(small / np.float32(255), at_once=winograd.BATCH)
    middle = small[:, _MIDDLE, _MIDDLE]
    saturated = np.maximum((middle <= _BLACK).mean((1, 2)), (middle >= _WHITE).mean((1, 2)))
    fields = np.column_stack([softmax(kinds, axis=1), expit(others), saturated]).astype(np.float32)
    return fields.view(RECORD)[:, 0]


def _network(workspace: Workspace) -> Network:
    from hilum.models.winograd_graph import with_winograd

    return workspace.shared(placement).open(with_winograd(WEIGHTS.read_bytes()))


def _weights_digest(_: Workspace) -> str:
    return digest(WEIGHTS.read_bytes())


def content_of(workspace: Workspace, pictures: Array) -> Array:
    return read_content(workspace.shared(_network), pictures)


class Content(Measure):
    name = "content"
    version = 2
    service = "classifier"
    title = "Looking at what each image shows"
    seconds = 0.0017

    def record(self) -> np.dtype[Any]:
        return RECORD

    def made_with(self, workspace: Workspace) -> str:
        return workspace.shared(_weights_digest)

    def compute(self, batch: Batch) -> Iterable[Any]:
        return content_of(batch.workspace, batch.pictures())
