"""The segmentation service's steps."""

from hilum.domain.options import Modality
from hilum.domain.steps import Step, Table, Value


class MaskRequest(Value):
    rows: Table
    """Usable rows of a manifest."""
    modality: Modality


class DrawRequest(MaskRequest):
    behind_heart: bool


FIND_LUNGS = Step("segmentation", "find_lungs", MaskRequest, Table, "Finding the lungs")
"""Stores masks, and answers with `row`, `mask_key`, `mask_problem` and `mask_given`."""

DRAW_MASKS = Step("segmentation", "draw_masks", DrawRequest, Table, "Drawing masks")
"""Answers with `row`, `mask_problem`, and `png`: the mask at the file's own size."""
