"""Drawn disease, harsher than most that is real, which the network must not take for a mark."""

import cv2
import numpy as np

from hilum.domain.arrays import Array, Rng
from hilum.imaging.filters import blur


def _nodules(side: int, rng: Rng) -> Array:
    """A few, as dense as calcium. Their soft edges part them from a dot."""
    layer = np.zeros((side, side), np.float32)
    for centre in rng.integers(side, size=(rng.integers(2, 10), 2)).tolist():
        cv2.circle(layer, centre, int(rng.choice([1, 1, 2, 2, 3, 4, 6, 9])), rng.uniform(0.6, 1), cv2.FILLED)
    return blur(layer, rng.uniform(0.65, 1.8)) * rng.uniform(25, 150)


def _metastases(side: int, rng: Rng) -> Array:
    """Round, and on a small picture sharp. The ribs show through them, and not through a dot."""
    layer = np.zeros((side, side), np.float32)
    for centre in rng.integers(side, size=(rng.integers(2, 14), 2)).tolist():
        cv2.circle(layer, centre, int(rng.integers(2, 9)), 1, cv2.FILLED, int(rng.choice([cv2.LINE_8, cv2.LINE_AA])))
    return blur(layer, rng.uniform(0.3, 0.8)) * rng.uniform(20, 90)


def _miliary(side: int, rng: Rng) -> Array:
    """A crowd is disease even if its edges are hard."""
    layer = np.zeros((side, side), np.float32)
    largest = rng.choice([1, 1, 2, 2, 3])
    for centre in rng.integers(side, size=(rng.integers(20, 200), 2)).tolist():
        cv2.circle(layer, centre, int(largest - rng.integers(2)), 1, cv2.FILLED)
    return blur(layer, rng.uniform(0.2, 1.1)) * rng.uniform(15, 90)


def _fibrosis(side: int, rng: Rng) -> Array:
    layer = np.zeros((side, side), np.uint8)
    count = rng.integers(8, 60)
    headings = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, rng.choice([0, 0.3, 0.7]), (count, 5)).cumsum(1)
    strides = np.stack([np.cos(headings), np.sin(headings)], -1) * rng.uniform(1, rng.choice([3, 7]), (count, 1, 1))
    paths = (rng.integers(side, size=(count, 1, 2)) + strides.cumsum(1)).astype(np.int32)
    cv2.polylines(
        layer, list(paths), False, 255, int(rng.choice([1, 1, 2])), int(rng.choice([cv2.LINE_8, cv2.LINE_AA]))
    )
    return blur(layer.astype(np.float32) / 255, rng.uniform(0.3 if count > 15 else 0.6, 1.1)) * rng.uniform(15, 80)


def _cysts(side: int, rng: Rng) -> Array:
    """One cavity or a honeycomb: thin walls around air."""
    layer = np.zeros((side, side), np.float32)
    count = int(rng.choice([1, 2, 10, 30]))
    for centre in rng.integers(side, size=(count, 2)).tolist():
        radius = int(rng.integers(2, 7) if count > 2 else rng.integers(5, 18))
        cv2.circle(layer, centre, radius, -rng.uniform(0, 0.6), cv2.FILLED)
        cv2.circle(layer, centre, radius, 1, int(rng.integers(1, 3)))
    return blur(layer, rng.uniform(0.6, 1.4)) * rng.uniform(20, 70)


def _density(patch: Array, rng: Rng) -> Array:
    """Consolidation, fluid or trapped air: a wide change of level and of contrast, with mottle."""
    mottle = blur(rng.standard_normal((len(patch), len(patch)), np.float32), rng.uniform(0.3, 2.5))
    mottle *= rng.choice([0, rng.uniform(0, 18)]) / mottle.std()
    changes = (
        rng.uniform(-50, 90),
        rng.uniform(-0.6, 0.5) * patch,
        rng.uniform(0.3, 1) * (rng.uniform(120, 240) - patch),
        rng.uniform(-1, 2) * (patch - blur(patch, rng.uniform(1, 5))),
    )
    change: Array = changes[rng.integers(len(changes))] + mottle
    return change


def draw_disease(patch: Array, lungs: Array, rng: Rng) -> Array:
    """Grey levels to add to a square patch. Most end at the edge of `lungs`, whose sharp corners look like marks."""
    side = len(patch)
    kinds = (_nodules, _nodules, _nodules, _metastases, _metastases, _miliary, _miliary, _fibrosis, _fibrosis, _cysts)
    is_wide = rng.random() < 0.3
    change = _density(patch, rng) if is_wide else kinds[rng.integers(len(kinds))](side, rng)
    if not is_wide and rng.random() < 0.3:
        return change
    if lungs.mean() < 0.1 or rng.random() < 0.15:
        lungs = cv2.resize(rng.standard_normal((3, 3), np.float32), (side, side), interpolation=cv2.INTER_CUBIC) > 0
    return change * blur(lungs, rng.choice([0.2, 0.2, 0.7, 2]))
