"""The probe's frozen backbone: the first three stages of ResNet-18, on one grey channel."""

import threading
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hilum.domain.arrays import Array
from hilum.imaging.filters import shrink
from hilum.models import pretrained
from hilum.models.network import Network
from hilum.models.placement import Placement
from hilum.models.winograd import BATCH

INPUT_SIDE, THUMBNAIL_SIDE = 96, 64
NAME = f"{pretrained.BACKBONE}/{INPUT_SIDE}px/float32/3"
FEATURE_LENGTH = 2 * (64 + 128 + 256)
LAST_STAGE = slice(-2 * 256, None)
"""The third stage's part of a feature vector: its channels' means, then their maxima."""

_GREY_MEAN, _GREY_SPREAD = 0.449, 0.226


class Backbone:
    def __init__(self, models: Path, placement: Placement) -> None:
        self._models, self._placement = models, placement
        self._networks: dict[int, Network] = {}
        self._lock = threading.Lock()

    def load(self, side: int = INPUT_SIDE) -> Network:
        with self._lock:
            if side not in self._networks:
                from hilum.models.backbone_graph import build_backbone

                self._networks[side] = self._placement.open(
                    build_backbone(pretrained.pull(self._models), side, FEATURE_LENGTH)
                )
            return self._networks[side]

    def _run(self, pictures: Iterable[Array], output: str, side: int = INPUT_SIDE) -> Array:
        small = np.stack([shrink(picture.astype(np.float32), side) for picture in pictures])
        return self.load(side).run((small / 255 - _GREY_MEAN) / _GREY_SPREAD, [output], BATCH)[0]

    def features(self, pictures: Iterable[Array], side: int = INPUT_SIDE) -> Array:
        """Each 8-bit picture's pooled features."""
        return self._run(pictures, "features", side)

    def activations(self, pictures: Iterable[Array]) -> Array:
        """Of the third stage: picture, channel, row, column."""
        return self._run(pictures, "activations")
