"""Finds artificial marks, such as letters, dots and arrows, anywhere in a picture. docs/marks.md has the method."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.shard import CELLS, digest
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import halved
from hilum.imaging.picture import Picture
from hilum.ingestion.measures import OriginalMeasure
from hilum.models.network import open_session

WEIGHTS = Path(__file__).parent / "weights" / "marks.onnx"
STRIDE = 8
"""Pixels for each of the network's answers, along a side."""
LONGEST_SIDE = 512
"""A larger film is shrunk to this. What is lost then, a model would hardly see."""

_SURE = 2.0
"""The logit from which a cell is marked."""
_GROUND = (11, 11)
_COMPRESSED = np.arcsinh((np.arange(256) - 128) / 4).astype(np.float32) / 2
_CENTRED = np.linspace(-1, 1, 256, dtype=np.float32)


def network_input(levels: Array) -> Array:
    """Two planes: each pixel less its surroundings, compressed so that faint marks count, and its grey level."""
    difference = cv2.addWeighted(levels, 1, cv2.blur(levels, _GROUND), -1, 128)
    planes = np.empty((2, *levels.shape), np.float32)
    cv2.LUT(difference, _COMPRESSED, planes[0])
    cv2.LUT(levels, _CENTRED, planes[1])
    return planes


def at_working_size(levels: Array) -> Array:
    """The picture with no side above `LONGEST_SIDE`. A small one keeps its pixels, as resampling blurs a mark."""
    while max(levels.shape) >= 2 * LONGEST_SIDE and min(levels.shape) > 1:
        levels = halved(levels)
    scale = LONGEST_SIDE / max(levels.shape)
    if scale >= 1:
        return levels
    size = [max(round(side * scale), 1) for side in levels.shape[::-1]]
    return cv2.resize(levels, size, interpolation=cv2.INTER_LINEAR)


@cache
def _session() -> Any:
    """Always on the CPU: a GPU would plan its convolutions again for every size of picture."""
    return open_session(WEIGHTS.read_bytes(), gpu=False)


@cache
def _weights_digest() -> str:
    return digest(WEIGHTS.read_bytes())


def mark_logits(levels: Array) -> Array:
    """How sure the network is of a mark, in each cell of a grid `CELLS` square."""
    levels = at_working_size(levels)
    height, width = levels.shape
    padded = cv2.copyMakeBorder(levels, 0, -height % STRIDE, 0, -width % STRIDE, cv2.BORDER_REPLICATE)
    logits: Array = _session().run(None, {"pixels": network_input(padded)[None]})[0][0, 0]
    for axis, side in enumerate((height, width)):
        # A cell takes the highest of its answers, or repeats one if there are fewer answers than cells.
        firsts = (np.arange(CELLS) * side / STRIDE / CELLS + min(side / STRIDE / CELLS, 1) / 2).astype(int)
        logits = np.maximum.reduceat(logits, firsts, axis)
    return logits


def find_marks(levels: Array) -> Array:
    """Which cells of an 8-bit picture hold a mark.

    The answer is yes or no, since anything finer would tell of the tissue: a faint response follows the lung's
    texture, and a strong one the brightness behind the mark.
    """
    return mark_logits(levels) > _SURE


class Marks(OriginalMeasure):
    name = "marks"
    version = 1
    title = "Reading images"
    seconds = 0.0006

    def record(self) -> np.dtype[Any]:
        return np.dtype((np.bool_, (CELLS, CELLS)))

    def made_with(self, _: Workspace) -> str:
        return _weights_digest()

    def of_picture(self, picture: Picture) -> Array:
        return find_marks(picture.levels)
