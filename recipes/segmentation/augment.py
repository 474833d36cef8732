"""Makes a few hospitals' pictures look like many. Pictures are float32 in 0..1."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array, Rng
from hilum.imaging.filters import blur
from hilum.imaging.phantom import cloud, vessels

_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) / (SIDE - 1) - 0.5


def _reframe(image: Array, mask: Array, box: Array, rng: Rng, tilt: float) -> tuple[Array, Array]:
    """Resample `box` (centre x, y, width, height), tilted and gently bent."""
    angle, bend = rng.normal(0, tilt), rng.uniform(0, 0.018)
    x, y = (_X + bend * cloud(rng, 4)) * float(box[2]), (_Y + bend * cloud(rng, 4)) * float(box[3])
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    columns, rows = float(box[0]) + cos * x - sin * y, float(box[1]) + sin * x + cos * y
    border = cv2.BORDER_REPLICATE if rng.random() < 0.4 else cv2.BORDER_CONSTANT
    fill = float(rng.choice([0, 0, 0, 1, rng.random()]))
    return (
        cv2.remap(image, columns, rows, cv2.INTER_CUBIC, borderMode=border, borderValue=fill),
        cv2.remap(mask, columns, rows, cv2.INTER_LINEAR),
    )


def _scribble(image: Array, rng: Rng) -> Array:
    """Lettering, arrows and leads."""
    canvas = (image.clip(0, 1) * 255).astype(np.uint8)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(0, SIDE, 2)
        shade, weight = int(rng.choice([0, 255, 255, 200])), int(rng.integers(1, 3))
        kind = rng.random()
        if kind < 0.4:
            text = "".join(rng.choice(list("ABLRPDX 0123"), rng.integers(1, 8)))
            cv2.putText(canvas, text, start.tolist(), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 0.9), shade, weight)
        elif kind < 0.7:
            cv2.arrowedLine(canvas, start.tolist(), (start + rng.integers(-25, 25, 2)).tolist(), shade, weight)
        else:
            lead = start + (rng.normal(0, 8, 2) + rng.normal(0, 4, (14, 2)).cumsum(0)).cumsum(0)
            cv2.polylines(canvas, [lead.astype(np.int32)], False, 210, 1, cv2.LINE_AA)
    return canvas.astype(np.float32) / 255


def _reprocess(image: Array, rng: Rng) -> Array:
    """Another vendor's tone curve, filters and noise."""
    image = image.clip(0, 1) ** float(np.exp(rng.normal(0, 0.3)))
    if rng.random() < 0.25:
        equaliser = cv2.createCLAHE(rng.uniform(1, 4), (int(rng.integers(2, 9)),) * 2)
        image = equaliser.apply((image * 255).astype(np.uint8)).astype(np.float32) / 255
    if rng.random() < 0.5:
        image = image + rng.uniform(-0.9, 1.3) * (image - blur(image, rng.uniform(0.7, 3)))
    if rng.random() < 0.35:
        image = image + rng.uniform(0, 0.025) * cloud(rng, int(rng.choice([100, 180, SIDE])))
    return _scribble(image, rng) if rng.random() < 0.35 else image.clip(0, 1)


def _patches(rng: Rng) -> Array:
    return np.clip((cloud(rng, int(rng.integers(4, 12))) - rng.uniform(-0.5, 1)) * rng.uniform(0.6, 3), 0, 1)


def augment_film(image: Array, mask: Array, rng: Rng) -> tuple[Array, Array]:
    if rng.random() < 0.35:
        haze = _patches(rng) * blur(mask, 2) * (1 + 0.15 * cloud(rng, 60))
        image = image + haze * rng.uniform(0.2, 0.75) * np.maximum(float(np.quantile(image[::8, ::8], 0.8)) - image, 0)
    size = SIDE * np.exp(rng.normal(0.03, 0.12) + rng.normal(0, 0.06, 2))
    image, mask = _reframe(image, mask, np.r_[SIDE / 2 + rng.normal(0, 11, 2), size], rng, tilt=0.08)
    if rng.random() < 0.5:
        image = image * (1 + rng.uniform(0, 0.15) * cloud(rng, 3)) * rng.uniform(0.9, 1.25) - rng.uniform(-0.05, 0.12)
    image = _reprocess(image, rng)
    if rng.random() < 0.05:
        image, mask = image[:, ::-1], mask[:, ::-1]
    return (1 - image if rng.random() < 0.04 else image), mask


def augment_gently(image: Array, mask: Array, rng: Rng) -> tuple[Array, Array]:
    """Close to what the network will be given, for the last steps of training."""
    size = SIDE * np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.03, 2))
    image, mask = _reframe(image, mask, np.r_[SIDE / 2 + rng.normal(0, 6, 2), size], rng, tilt=0.04)
    return image.clip(0, 1) ** float(np.exp(rng.normal(0, 0.25))), mask


def augment_slice(image: Array, mask: Array, rng: Rng) -> tuple[Array, Array]:
    """Published figures are cropped to the lungs, windowed at will, and show dense disease."""
    left, top, width, height = cv2.boundingRect((mask > 0.5).astype(np.uint8))
    box = np.r_[SIDE / 2 + rng.normal(0, 10, 2), SIDE * np.exp(rng.normal(-0.08, 0.13) + rng.normal(0, 0.03, 2))]
    if width > 50 and rng.random() < 0.6:
        size = np.array([width, max(height, 0.55 * width)]) * (rng.uniform(1.0, 1.6) + rng.uniform(0, 0.2, 2))
        box = np.r_[np.array([left + width / 2, top + height / 2]) + rng.normal(0, 4, 2), size]
    image, mask = _reframe(image, mask, box, rng, tilt=0.1)
    if rng.random() < 0.5:
        image = image + mask * (rng.uniform(0, 0.45) * vessels(rng, [(95, 135), (165, 135)], 9) + rng.uniform(0, 0.12))
    if rng.random() < 0.55:
        mottle = 1 - rng.uniform(0.05, 0.35) * np.abs(cloud(rng, int(rng.integers(30, 130))))
        image = image + mask * _patches(rng) * mottle * rng.uniform(0.35, 1) * np.maximum(0.9 - image, 0)
    if rng.random() < 0.3:
        image = image + (image > 0.97) * rng.uniform(0, 0.6)  # bone, which the source window clipped
    if rng.random() < 0.7:
        low = rng.uniform(-0.15, 0.3) if rng.random() < 0.92 else rng.uniform(0.5, 0.75)
        image = (image - low) / (rng.uniform(max(0.68, low + 0.3), 1.3) - low)
    if rng.random() < 0.25:
        image = np.where(np.hypot(_X, _Y) < rng.uniform(0.48, 0.68), image, mask * image)
    image = _reprocess(image, rng)
    return (image[:, ::-1], mask[:, ::-1]) if rng.random() < 0.3 else (image, mask)


def draw_non_chest(image: Array, rng: Rng) -> Array:
    """Something that is no upright chest: a film turned over, a scrap of one, or clouds."""
    kind = rng.random()
    if kind < 0.6:
        return np.rot90(image, int(rng.integers(1, 4)))
    if kind < 0.8:
        top, left = rng.integers(0, SIDE - 70, 2)
        return cv2.resize(image[top : top + 70, left : left + 70], (SIDE, SIDE))
    return _scribble(0.5 + 0.2 * cloud(rng, int(2 ** rng.uniform(1, 8))), rng)
