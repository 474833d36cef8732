"""Runs a user's model over stored images. Needs torch."""

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.model import Model
from hilum.imaging.framing import frame_masks
from hilum.models.loader import Loader
from hilum.models.memory import BatchMemory, within_memory
from hilum.models.torch_runtime import on_device
from hilum.runtime.progress import report_progress
from hilum.runtime.workspace import Workspace

_MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
"""4 px of 256 are hidden around the mask too, so that its errors leave no sliver of lung."""


def predict(
    workspace: Workspace, loader: Loader, model: Model, rows: pl.DataFrame, memory: BatchMemory, *, hide: bool
) -> Array:
    """Each member of an ensemble is fed from the file, as it would be alone."""
    loaded, answers = loader.load(model), []
    for leaf, member in zip(model.leaves, loaded.leaves, strict=True):
        parts = []
        for batch in rows.iter_slices(member.batch_size(memory, differentiable=False)):
            report_progress()
            pixels = workspace.framed(batch["key"], leaf.framing)
            if hide:
                masks = [cv2.dilate(mask.view(np.uint8), _MARGIN) for mask in workspace.masks(batch["mask_key"])]
                pixels *= ~frame_masks(masks, batch.select("width", "height").rows(), leaf.framing)[:, None]
            parts.append(within_memory(member.probabilities, on_device(pixels)).cpu().numpy())
        answers.append(np.concatenate(parts))
    return np.mean(answers, 0)
