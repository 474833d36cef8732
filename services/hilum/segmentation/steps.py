"""The segmentation service's steps."""

from hilum.domain.options import Modality
from hilum.domain.steps import Step, Table, Value


class MaskRequest(Value):
    rows: Table
    """Usable rows of a manifest."""
    modality: Modality


class DrawRequest(MaskRequest):
    behind_heart: bool


class ChoiceRequest(Value):
    rows: Table
    """All usable rows of a manifest."""
    found: tuple[Table, ...]
    """What `FIND_LUNGS` answered for them."""


FIND_LUNGS = Step("segmentation", "find_lungs", MaskRequest, Table, "Finding the lungs")
"""Stores Hilum's own masks, compares any given ones with them, and chooses between the two.

Answers with `row`; `mask_key` and `mask_problem`, of the chosen mask; `mask_given`, if that is the user's;
`mask_fault`, why the user's was not chosen; `mask_confirmed`; and `given_key`, `own_key` and `own_problem`.
"""

CHOOSE_MASKS = Step("segmentation", "choose_masks", ChoiceRequest, Table, "Finding the lungs")
"""Chooses again for a dataset that was searched in parts, since a choice depends on the other masks. Same columns."""

DRAW_MASKS = Step("segmentation", "draw_masks", DrawRequest, Table, "Drawing masks")
"""Answers with `row`, `mask_problem`, and `png`: the mask at the file's own size."""
