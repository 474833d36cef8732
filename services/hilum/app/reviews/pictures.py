"""Draws an image of a delivery for a reviewer, from its original."""

from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.errors import InputError, NotFoundError
from hilum.domain.specs import Dataset
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import decode
from hilum.imaging.filters import shrink
from hilum.imaging.picture import Picture
from hilum.ingestion.identity import FileName
from hilum.ingestion.measures import modality_of
from hilum.ingestion.sources import sources
from hilum.ingestion.text.identity import covered
from hilum.ingestion.text.search import identities_in
from hilum.segmentation.measures import segmenter

_SMALL, _LARGE = 256, 1280
_SMALLEST_WITH_MASK = 768
"""A smaller picture is enlarged, so that the outline is a thin line."""
_OUTLINE = (120, 200, 60)
_GONE = "the image's file has changed or gone since the audit"


@dataclass(frozen=True)
class Drawing:
    path: str
    frame: int
    image_id: str
    is_large: bool
    has_mask: bool
    covers_text: bool


def _original(workspace: Workspace, dataset: Dataset, drawing: Drawing) -> Picture:
    try:
        content = workspace.shared(sources).open(dataset).read_image(drawing.path)
    except InputError:
        raise NotFoundError(_GONE) from None
    # Other bytes were never screened, and may take the decoder down.
    if FileName.of(content).image_id(drawing.frame) != drawing.image_id:
        raise NotFoundError(_GONE)
    return next(islice(decode(content), drawing.frame, None))


def _resized(picture: Array, longest: int) -> Array:
    scale = longest / max(picture.shape[:2])
    height, width = (max(round(side * scale), 1) for side in picture.shape[:2])
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _with_outline(workspace: Workspace, picture: Picture, shown: Array) -> Array:
    lungs = workspace.shared(segmenter, modality_of(workspace, picture)).segment(shrink(picture.levels, SIDE))
    mask = lungs.mask((shown.shape[1], shown.shape[0]), behind_heart=False)
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(cv2.cvtColor(shown, cv2.COLOR_GRAY2BGR), outlines, -1, _OUTLINE, 2, cv2.LINE_AA)


def drawn(workspace: Workspace, dataset: Dataset, drawing: Drawing) -> bytes:
    """As a JPEG."""
    picture = _original(workspace, dataset, drawing)
    shown = covered(picture.levels, identities_in(picture)) if drawing.covers_text else picture.levels
    longest = min(max(shown.shape), _LARGE if drawing.is_large else _SMALL)
    shown = _resized(shown, max(longest, _SMALLEST_WITH_MASK) if drawing.has_mask and drawing.is_large else longest)
    if drawing.has_mask:
        shown = _with_outline(workspace, picture, shown)
    return cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, 92 if drawing.is_large else 80])[1].tobytes()
