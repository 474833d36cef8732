"""The segmentation service's steps, and its call for a single picture."""

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import PICTURE, USABLE, Catalogue
from hilum.domain.specs import Modality
from hilum.domain.values import Table
from hilum.engine.measures import measured
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import shrink
from hilum.imaging.orientation import turned_back
from hilum.imaging.picture import Picture
from hilum.segmentation import choice
from hilum.segmentation.cropping import MasksOfCropped
from hilum.segmentation.measures import OwnMasks, segmenter, wrong_modality


@step("segmentation", "Finding the lungs")
def choose_masks(workspace: Workspace, catalogue: Catalogue) -> Catalogue:
    """The choice between a given mask and Hilum's own depends on the other images' masks."""
    rows = workspace.table(catalogue.table)
    chosen = choice.choose_masks(rows.filter(USABLE), rows.filter(USABLE), workspace.masks)
    rows = rows.drop(set(chosen.columns) - {"row"}, strict=False)
    return workspace.put_catalogue(catalogue, rows.join(chosen, on="row", how="left", maintain_order="left"))


async def find_lungs(steps: Steps, catalogue: Catalogue) -> Catalogue:
    """The catalogue with each image's `mask`, and with `mask_problem` where that cannot be used."""
    masks = MasksOfCropped if "cropping" in catalogue.labelling.remedy.in_pixels else OwnMasks
    table = await measured(steps, catalogue.table, masks(modality=catalogue.modality))
    return await steps.run(choose_masks(catalogue.model_copy(update={"table": table})))


def _png(mask: Array, turn: int) -> bytes:
    """It lies as the image's file stores its pixels."""
    return cv2.imencode(".png", turned_back(mask, turn).astype(np.uint8) * 255)[1].tobytes()


@step("segmentation", "Drawing masks")
def draw_masks(workspace: Workspace, images: Table, modality: Modality, *, behind_heart: bool) -> Table:
    """Answers with `row`, `mask_problem`, and `png`: the mask at the file's own size."""
    rows = workspace.table(images)
    found = workspace.shared(segmenter, modality).segment_all(workspace.pictures(rows[PICTURE]))
    drawn = []
    for row, lungs in zip(rows.iter_rows(named=True), found, strict=True):
        png = _png(lungs.mask((row["width"], row["height"]), behind_heart=behind_heart), row["turn"])
        drawn.append((row["row"], wrong_modality(row, modality) or lungs.problem(), png))
    schema = {"row": pl.UInt32, "mask_problem": pl.String, "png": pl.Binary}
    return workspace.put_table(pl.DataFrame(drawn, schema, orient="row"))


def draw_one(
    workspace: Workspace, picture: Picture, modality: Modality, *, behind_heart: bool
) -> tuple[bytes, str | None, str]:
    """The mask as a PNG, why it is implausible if it is, and what ran the network."""
    network = workspace.shared(segmenter, modality)
    height, width = picture.grey.shape
    lungs = network.segment(shrink(picture.levels, SIDE))
    png = _png(lungs.mask((width, height), behind_heart=behind_heart), picture.turn)
    return png, lungs.problem(), network.network.device
