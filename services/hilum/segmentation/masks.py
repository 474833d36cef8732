"""From a network's logits to a clean mask, and whether that mask can be trusted."""

import cv2
import numpy as np

from hilum.domain.arrays import Array

NO_LUNG = "no lung in view"
_NOT_FRONTAL = {"lateral": "a lateral film", "ct": "a CT slice among X-rays", "other": "not an upright frontal chest"}
_MIN_AREA = {"cxr": 0.04, "ct": 0.005}
_MAX_AREA = 0.85
_MIN_SMALLER_LUNG = 0.2
_MAX_DOUBT = 0.3
_MIN_SOLIDITY = 0.55


def _outlines(mask: Array) -> list[Array]:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sorted(contours, key=cv2.contourArea, reverse=True)


def to_mask(logits: Array, size: tuple[int, int], modality: str) -> Array:
    """A boolean mask of (width, height), without specks. Films keep two lungs, with holes filled."""
    raw = cv2.resize(logits, size, interpolation=cv2.INTER_LINEAR) > 0
    outlines = _outlines(raw)
    smallest = (0.05 if modality == "cxr" else 0.01) * cv2.contourArea(outlines[0]) if outlines else 0
    kept = [outline for outline in outlines if cv2.contourArea(outline) >= smallest]
    filled = (
        cv2.drawContours(np.zeros(raw.shape, np.uint8), kept[:2] if modality == "cxr" else kept, -1, 1, cv2.FILLED) > 0
    )
    # On CT, the dome of the diaphragm is a true hole in the lung.
    mask: Array = filled if modality == "cxr" else filled & raw
    return mask


def view_problem(view: str) -> str | None:
    return _NOT_FRONTAL.get(view)


def area_problem(mask: Array, modality: str) -> str | None:
    if mask.mean() < _MIN_AREA[modality]:
        return NO_LUNG
    return "the mask covers nearly everything" if mask.mean() > _MAX_AREA else None


def shape_problem(mask: Array, logits: Array, modality: str) -> str | None:
    """Why a predicted mask is implausible, if it is."""
    if problem := area_problem(mask, modality):
        return problem
    if (np.abs(logits) < 1.5).mean() > _MAX_DOUBT * mask.mean():
        return "the segmenter is unsure of the outline"
    if modality == "ct":
        return None
    outlines = _outlines(mask)
    areas = [cv2.contourArea(outline) for outline in outlines]
    _, _, width, height = cv2.boundingRect(outlines[0])
    lungs_touch = width > 0.9 * height and mask.mean() > 0.15
    if not lungs_touch and (len(areas) < 2 or areas[1] < _MIN_SMALLER_LUNG * areas[0]):
        return "only one lung was found"
    if any(
        area < _MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(outline))
        for area, outline in zip(areas, outlines, strict=True)
    ):
        return "the outline is ragged"
    return None
