"""Whether the part of a shortcut that no cause explains looks like the patients, or like the acquisition.

The detectors cannot say: sex is read as well from marks and texture as from shapes. So build is measured on its own, in
a way that stamps, noise and tone curves cannot move.
"""

from typing import Literal

import cv2
import numpy as np
import polars as pl

from hilum.checks.confounders.causes import balanced_within
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.shared.cohort import MIN_GROUPS, levels_of
from hilum.checks.shared.detectors import outside_detectors
from hilum.checks.shared.outside import OutsideFit
from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import Attribute
from hilum.imaging.filters import shrink
from hilum.imaging.regions import equalise_within
from hilum.stats.design import Design, centre_within
from hilum.stats.probe import Detector, Probe

Rest = Literal["chance", "patient", "acquisition", "unclear"]

_CHEST_SIDE, _SILHOUETTE_SIDE = 48, 12
_CHEST_WIDTH, _ABOVE_LUNGS = 1.5, 0.25
"""In widths of the lungs."""
_BORDER = SIDE // 20
"""A scanner's border lies within this many pixels of the frame's edge, and is no part of the patient."""
_UNRELATED, _RELATED = 0.12, 0.2
_OUTDOES_BUILD = 0.04


def build_of(picture: Array, lungs: Array) -> Array:
    """The body's coarse silhouette around the lungs, wherever they lie in the frame, and their proportions."""
    left, top, width, height = cv2.boundingRect(lungs.astype(np.uint8))
    picture = np.pad(picture[_BORDER:-_BORDER, _BORDER:-_BORDER], _BORDER, mode="edge")
    levels = equalise_within(picture, ~lungs) * ~lungs / np.float32(255)
    scale = _CHEST_WIDTH * width / _CHEST_SIDE
    corner = (left + (1 - _CHEST_WIDTH) * width / 2, top - _ABOVE_LUNGS * width)
    chest = cv2.warpAffine(
        levels,
        np.array([[scale, 0, corner[0]], [0, scale, corner[1]]]),
        (_CHEST_SIDE, _CHEST_SIDE),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    proportions = [height / width, width / SIDE, height / SIDE, lungs.mean()]
    return np.concatenate([shrink(chest, _SILHOUETTE_SIDE).ravel(), proportions])


def judge_rest(design: Design, outside: Array, build: Array) -> Rest:
    """From the scores of two probes: of the surroundings, and of build alone."""
    if design.rough_estimate(outside).low <= 0.5:
        return "unclear"
    # Disease changes the lungs' outline too, so build may tell the classes apart and yet not be what the probe reads.
    within_class = centre_within(
        np.column_stack([outside, build]), design.weights[:, None].repeat(2, 1), design.positive
    )
    correlation = np.corrcoef(within_class.T)[0, 1]
    advantage = design.change(build, outside)
    if correlation < _UNRELATED or (advantage.value > _OUTDOES_BUILD and advantage.low > 0):
        return "acquisition"
    return "patient" if correlation > _RELATED and advantage.value <= 0 else "unclear"


def rest_of_shortcut(context: CauseContext, fit: OutsideFit, causes: tuple[Attribute, ...]) -> Rest:
    """What is left when cases meet only controls with the same values of those causes."""

    def within_causes(rows: pl.DataFrame, design: Design) -> Design:
        return balanced_within(levels_of(rows, [cause.column for cause in causes]), design) if causes else design

    fitted = context.fitted(fit.target)
    design = within_causes(fitted.rows, fitted.design)
    if design.smaller_class < MIN_GROUPS:
        return "unclear"
    if design.estimate(context.scores(fitted, fit), fit.chance).low <= 0.5:
        return "chance"
    sample = context.viewed(fit.target)
    design = within_causes(sample.rows, sample.design)
    if context.catalogue.modality == "ct" or design.smaller_class < MIN_GROUPS:
        return "unclear"
    pictures, masks = context.workspace.pictures(sample.rows["picture"]), context.workspace.masks(sample.rows["mask"])
    builds = Detector(np.stack(list(map(build_of, pictures, masks))), (0.3,))
    targets = design.targets(permuted=False)
    outside = Probe(outside_detectors(sample.outside, context.outside_cells), targets, design.folds).scores[:, 0]
    return judge_rest(design, outside, Probe({"build": builds}, targets, design.folds).scores[:, 0])
