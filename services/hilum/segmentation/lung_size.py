"""How much lung an axial CT slice shows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hilum.domain.arrays import SIDE
from hilum.domain.catalogue import PICTURE
from hilum.engine.measures import Batch, Measure
from hilum.segmentation.measures import OwnMasks

_MASKS = OwnMasks(modality="ct")
_TISSUE = 140
"""The grey level of about -500 Hounsfield units."""


class LungSize(Measure):
    """A few numbers, so that judging a scan does not take all its masks."""

    name = "lung_size"
    version = 1
    service = "segmentation"
    title = "Finding the lungs"

    def reads(self) -> Sequence[str | Measure]:
        return PICTURE, _MASKS

    def record(self) -> np.dtype[Any]:
        """The lungs' share of the picture and of the body, and the share of the picture's width that they span."""
        return np.dtype([("lung_area", np.float32), ("lung_share", np.float32), ("lung_span", np.float32)])

    def compute(self, batch: Batch) -> Iterable[tuple[float, float, float]]:
        for picture, packed in zip(batch.pictures(), _MASKS.read(batch.workspace, batch.rows, "whole"), strict=True):
            lungs = np.unpackbits(packed).reshape(SIDE, SIDE).view(bool)
            body = np.count_nonzero(lungs | (picture > _TISSUE))
            columns = np.flatnonzero(lungs.any(0))
            yield lungs.mean(), lungs.sum() / max(body, 1), np.ptp(columns) / SIDE if len(columns) else 0
