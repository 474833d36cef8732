"""Patches of real films and slices, with drawn disease and marks, and where the marks are."""

import cv2
import numpy as np

from hilum.domain.arrays import Array, Rng
from hilum.imaging.filters import blur
from hilum.ingestion.marks import STRIDE, network_input

from recipes.marks.disease import draw_disease

SIDE = 80
MOST_MARKS = 3
_ANSWERS = SIDE // STRIDE
_STARK = 45
_STROKE = np.ones((5, 5), np.uint8)
_FAINTEST = 11
"""In grey levels. A fainter mark counts neither way."""


def _cell_maxima(values: Array) -> Array:
    return cv2.dilate(values, np.ones((STRIDE, STRIDE), np.uint8), anchor=(0, 0))[::STRIDE, ::STRIDE]


def own_marks(film: Array) -> Array:
    """Where a film may have letters, leads or wires of its own, which must not be learnt as tissue."""
    light = cv2.morphologyEx(film, cv2.MORPH_TOPHAT, _STROKE)
    return cv2.dilate((light > _STARK).astype(np.uint8), np.ones((9, 9), np.uint8))


def _ground(film: Array, regions: tuple[Array, Array], rng: Rng) -> tuple[Array, list[Array]]:
    """A patch at some scale, tone and sharpness, and its part of each region."""
    scale = 1 if rng.random() < 0.5 else np.exp(rng.uniform(-0.7, 0.7))
    side = min(round(SIDE * scale), *film.shape)
    top, left = (rng.integers(size - side + 1) for size in film.shape)
    window = np.s_[top : top + side, left : left + side]
    method = rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
    ground = cv2.resize(film[window], (SIDE, SIDE), interpolation=method).astype(np.float32)
    if rng.random() < 0.5:
        ground = (ground - ground.mean()) * np.exp(rng.uniform(-0.4, 0.8)) + ground.mean() + rng.normal(0, 25)
    if rng.random() < 0.2:
        ground += (ground - blur(ground, rng.uniform(0.8, 3))) * rng.uniform(0.3, 1.5)
    if rng.random() < 0.3:
        ground += blur(rng.standard_normal((SIDE, SIDE), np.float32), rng.uniform(0.2, 0.8)) * rng.exponential(3)
    return ground, [cv2.resize(region[window], (SIDE, SIDE), interpolation=cv2.INTER_NEAREST) for region in regions]


def _stamp(patch: Array, ink: Array, rng: Rng) -> Array:
    """Draws the mark on the patch, and returns by how much each pixel changed."""
    top, left = (rng.integers(SIDE - size + 1) for size in ink.shape)
    window = np.s_[top : top + ink.shape[0], left : left + ink.shape[1]]
    if rng.random() < 0.15:
        full = (patch[window] + rng.choice([-1, 1]) * rng.uniform(15, 70)).clip(0, 255)
    else:
        level = rng.choice([255, 0, rng.uniform(0, 255), rng.uniform(190, 255)], p=[0.5, 0.15, 0.2, 0.15])
        opacity = 1 if rng.random() < 0.6 else rng.uniform(0.2, 0.8)
        full = patch[window] + opacity * (level - patch[window])
    change = np.zeros_like(patch)
    change[window] = ink * (full - patch[window])
    patch += change
    return np.abs(change)


def draw_patch(film: Array, unknown: Array, lungs: Array, inks: list[Array], rng: Rng) -> tuple[Array, Array, Array]:
    """The network's input, the cells of each mark, and the cells that surely have none."""
    patch, (unknown, lungs) = _ground(film, (unknown, lungs), rng)
    if rng.random() < 0.55:
        patch += draw_disease(patch, lungs, rng)
    patch = patch.clip(0, 255)
    marked = np.zeros((MOST_MARKS, _ANSWERS, _ANSWERS), bool)
    for cells in marked[: rng.choice(MOST_MARKS + 1, p=[0.35, 0.4, 0.2, 0.05])]:
        change = _stamp(patch, inks[rng.integers(len(inks))], rng)
        unknown |= cv2.dilate((change > 1).astype(np.uint8), _STROKE)
        cells[:] = _cell_maxima(change) > max(_FAINTEST, change.max() / 2)
    levels = np.rint(patch).astype(np.uint8)
    if rng.random() < 0.3:
        jpeg = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        levels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return network_input(levels), marked, _cell_maxima(unknown) == 0
