"""The shipped lung segmenters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.specs import Modality
from hilum.models.placement import Placement
from hilum.segmentation.masks import shape_problem, to_mask, view_problem
from hilum.segmentation.views import VIEWS, VISIBLE

WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Lungs:
    logits: Array
    """One map for each outline."""
    modality: Modality
    view: str

    @cached_property
    def _whole(self) -> Array:
        return to_mask(self.logits.max(0), (SIDE, SIDE), self.modality)

    def mask(self, size: tuple[int, int] = (SIDE, SIDE), *, behind_heart: bool) -> Array:
        if behind_heart and size == (SIDE, SIDE):
            return self._whole
        return to_mask(self.logits.max(0) if behind_heart else self.logits[VISIBLE], size, self.modality)

    def problem(self) -> str | None:
        wrong_view = view_problem(self.view) if self.modality == "cxr" else None
        return wrong_view or shape_problem(self.mask(behind_heart=True), self.logits.max(0), self.modality)


class Segmenter:
    def __init__(self, modality: Modality, weights: Path | None = None, placement: Placement | None = None) -> None:
        self._modality = modality
        self.network = (placement or Placement()).open((weights or WEIGHTS / f"{modality}.onnx").read_bytes())
        self.digest = self.network.digest

    def segment_all(self, pictures: Array) -> Iterator[Lungs]:
        """The pictures are 256 px and 8-bit."""
        for start in range(0, len(pictures), size := self.network.batch_size):
            for logits, views in zip(*self.network.run(pictures[start : start + size] / np.float32(255)), strict=True):
                yield Lungs(logits, self._modality, VIEWS[views.argmax()])

    def segment(self, picture: Array) -> Lungs:
        return next(self.segment_all(picture[None]))
