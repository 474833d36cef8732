"""The masks that pictures are cropped to, and those of pictures that have been.

Cropping always uses Hilum's own masks, because a model is later given images for which nobody has drawn one.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.model import crop_column
from hilum.domain.shard import MASK_BYTES
from hilum.domain.specs import Modality
from hilum.domain.values import Table
from hilum.engine.measures import Batch, Measure, measured
from hilum.engine.steps import Steps
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import shrink
from hilum.imaging.picture import Picture
from hilum.segmentation.choice import COMPARED
from hilum.segmentation.masks import area_problem
from hilum.segmentation.measures import segmenter

_AROUND = np.ones((17, 17), np.uint8)
_MOST_BLACK_AROUND = 0.25
_PINHOLE = np.ones((3, 3), np.uint8)


def _is_cropped_already(picture: Array, lungs: Array) -> bool:
    """In a whole picture the lungs lie in the chest wall, which is never black."""
    around = cv2.dilate(lungs.astype(np.uint8), _AROUND).view(bool) & ~lungs
    return bool((picture[around] == 0).sum() > _MOST_BLACK_AROUND * around.sum())


def _crop_masks(workspace: Workspace, pictures: Array, modality: Modality) -> Iterator[Array]:
    for picture, found in zip(pictures, workspace.shared(segmenter, modality).segment_all(pictures), strict=True):
        lungs = found.mask(behind_heart=True)
        yield np.zeros_like(lungs) if found.problem() or _is_cropped_already(picture, lungs) else lungs


def crop_mask(workspace: Workspace, picture: Picture, modality: Modality) -> Array:
    """The audit's mask, with the lung behind the heart. It is empty if it cannot be trusted."""
    return next(_crop_masks(workspace, shrink(picture.levels, SIDE)[None], modality))


class CropMasks(Measure):
    """`crop_mask` of every image."""

    name = "crop_masks"
    version = 1
    service = "segmentation"
    title = "Finding the lungs"

    modality: Modality

    @property
    def column(self) -> str:
        """Other services read it, and cannot import this one."""
        return crop_column(self.modality)

    def record(self) -> np.dtype[Any]:
        return np.dtype((np.uint8, MASK_BYTES))

    def made_with(self, workspace: Workspace) -> str:
        return workspace.shared(segmenter, self.modality).digest

    def compute(self, batch: Batch) -> Iterable[Array]:
        return map(np.packbits, _crop_masks(batch.workspace, batch.pictures(), self.modality))


async def with_crop_masks(steps: Steps, rows: Table, crops: Iterable[Modality]) -> Table:
    """The rows with their masks by each of those segmenters."""
    for modality in crops:
        rows = await measured(steps, rows, CropMasks(modality=modality))
    return rows


def has_lungs(workspace: Workspace, rows: pl.DataFrame, crops: Iterable[Modality]) -> Array:
    """Whether each of those segmenters found the row's lungs. The rows have their crop masks."""
    found = np.ones(rows.height, bool)
    for modality in crops:
        for positions, masks in CropMasks(modality=modality).read_in_parts(workspace, rows):
            found[positions] &= masks.any(1)
    return found


class MasksOfCropped(Measure):
    """In place of `OwnMasks` for a cropped export, in which the segmenters find no lungs."""

    name = "masks_of_cropped"
    version = 1
    service = "segmentation"
    title = "Finding the lungs"

    modality: Modality

    def record(self) -> np.dtype[Any]:
        return np.dtype((np.uint8, MASK_BYTES))

    def compute(self, batch: Batch) -> Iterable[Array]:
        for picture in batch.pictures():
            yield np.packbits(cv2.morphologyEx((picture > 0).view(np.uint8), cv2.MORPH_CLOSE, _PINHOLE) > 0)

    def summarise(self, batch: Batch) -> pl.DataFrame:
        """The columns of `COMPARED`."""
        addresses = batch.rows[self.column]
        problems = [area_problem(mask, self.modality) for mask in batch.workspace.masks(addresses)]
        compared = [{"own_mask": mask, "own_problem": why} for mask, why in zip(addresses, problems, strict=True)]
        return pl.DataFrame(compared, COMPARED).drop("row")
