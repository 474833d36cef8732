"""The shipped lung segmenters."""

from dataclasses import dataclass
from pathlib import Path

from hilum.domain.arrays import SIDE, Array
from hilum.domain.options import Modality
from hilum.models.network import Network
from hilum.segmentation.masks import shape_problem, to_mask, view_problem
from hilum.segmentation.views import VIEWS, VISIBLE

WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Lungs:
    logits: Array
    """One map for each outline."""
    modality: Modality
    view: str

    def mask(self, size: tuple[int, int] = (SIDE, SIDE), *, behind_heart: bool) -> Array:
        return to_mask(self.logits.max(0) if behind_heart else self.logits[VISIBLE], size, self.modality)

    def problem(self) -> str | None:
        wrong_view = view_problem(self.view) if self.modality == "cxr" else None
        return wrong_view or shape_problem(self.mask(behind_heart=True), self.logits.max(0), self.modality)


class Segmenter:
    def __init__(self, modality: Modality, weights: Path | None = None) -> None:
        self._modality = modality
        self._network = Network((weights or WEIGHTS / f"{modality}.onnx").read_bytes())
        self.digest = self._network.digest

    def segment(self, picture: Array) -> Lungs:
        """`picture` is 256 px and 8-bit."""
        logits, views = self._network.run(picture[None] / 255)
        return Lungs(logits[0], self._modality, VIEWS[views[0].argmax()])
