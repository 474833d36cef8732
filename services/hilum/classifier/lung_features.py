"""What the lungs look like, for the search for wrong labels. Stamps, borders and other surroundings are cut away."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.catalogue import MASK, PICTURE
from hilum.engine.measures import Batch, Measure
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import blur, shrink
from hilum.models import backbone, shared

_MARGIN = 8
_SIDE = 128
_ZONES = 4
_BLURS = (0.8, 1.6, 3.2)
_MAPS = 1 + 3 * len(_BLURS)
_PERCENTILES = (5, 25, 50, 75, 95)
_ZONE_LENGTH = _MAPS * _ZONES**2 * 3 // 2 + len(_PERCENTILES)
_RIM = np.ones((5, 5), np.uint8)
_PULL = 0.02
"""A zone with little or no lung takes the value of the whole lungs."""


def _box(lungs: Array, margin: int) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(lungs.astype(np.uint8))
    return slice(max(top - margin, 0), top + height + margin), slice(max(left - margin, 0), left + width + margin)


def _stretched(picture: Array, lungs: Array) -> Array:
    """Levels from 0 to 1 between the lungs' darkest and the brightest of what lies between them."""
    outlines, _ = cv2.findContours(lungs.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(np.concatenate(outlines))
    chest = cv2.fillConvexPoly(np.zeros(lungs.shape, np.uint8), hull, 1) > 0
    darkest, brightest = np.percentile(picture[chest][::7], [1, 99]).tolist()
    levels: Array = (picture.astype(np.float32) - darkest) / max(brightest - darkest, 1)
    return levels.clip(0, 1)


def _zone_measures(levels: Array, lungs: Array) -> Array:
    """Density, detail and edges in each zone of the lungs, and how far left and right differ in them."""
    box = _box(lungs, 0)
    levels = shrink(levels[box], _SIDE)
    lungs = shrink(lungs[box].astype(np.float32), _SIDE)
    blurred = [blur(levels, sigma) for sigma in _BLURS]
    maps = [levels]
    maps += [cv2.absdiff(*pair) for pair in pairwise([levels, *blurred])]
    maps += [np.abs(cv2.Sobel(each, -1, *direction)) for each in blurred for direction in ((1, 0), (0, 1))]
    # The outline's own edge would drown the lungs' texture.
    inner = cv2.erode(lungs, _RIM)
    area = shrink(inner, _ZONES)
    sums = np.stack([shrink(each * inner, _ZONES) for each in maps])
    overall = sums.sum((1, 2), keepdims=True) / max(area.sum(), 1e-6)
    zones = (sums + _PULL * overall) / (area + _PULL)
    zones[1:] = np.log(zones[1:] + 1e-4)
    asymmetry = np.abs(zones - zones[:, :, ::-1])[:, :, : _ZONES // 2]
    densities = np.percentile(levels[lungs >= lungs.max() / 2], _PERCENTILES)
    return np.concatenate([zones.ravel(), asymmetry.ravel(), densities])


def lung_features(network: backbone.Backbone, pictures: Array, masks: Array) -> list[tuple[Array, Array]]:
    """For each picture, the backbone's features of its lungs, and their zones' measures."""
    close_ups, zones = [], []
    for picture, lungs in zip(pictures, masks, strict=True):
        levels = _stretched(picture, lungs)
        close_ups.append((255 * levels * lungs)[_box(lungs, _MARGIN)])
        zones.append(_zone_measures(levels, lungs))
    return list(zip(network.features(close_ups), zones, strict=True))


class LungFeatures(Measure):
    """Only for images with a valid mask."""

    name = "lung_features"
    version = 1
    service = "classifier"
    title = "Reading the lungs"
    batch_size = 64
    seconds = 0.0025

    def reads(self) -> Sequence[str]:
        return PICTURE, MASK

    def record(self) -> np.dtype[Any]:
        return np.dtype([("network", np.float16, backbone.FEATURE_LENGTH), ("zones", np.float16, _ZONE_LENGTH)])

    def made_with(self, _: Workspace) -> str:
        return backbone.NAME

    def compute(self, batch: Batch) -> Iterable[Any]:
        return lung_features(batch.workspace.shared(shared.backbone), batch.pictures(), batch.masks())
