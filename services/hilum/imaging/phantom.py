"""Synthetic chests with known lungs, for the demo and the tests. No two are alike."""

from dataclasses import dataclass

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array, Rng
from hilum.imaging.filters import blur

PLAIN, FAINT = 0.34, 0.2
"""A classifier finds every plain opacity. It misses enough faint ones that a shortcut pays."""
_Y, _X = (np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5) / SIDE


@dataclass(frozen=True)
class Phantom:
    """An 8-bit picture and its boolean lung mask."""

    pixels: Array
    lungs: Array


def cloud(rng: Rng, cells: int) -> Array:
    """Smooth noise of about unit spread, with `cells` bumps across."""
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def vessels(rng: Rng, roots: list[tuple[float, float]], count: int) -> Array:
    """Wandering, thinning lines that leave each root (x, y in pixels); 0..1."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for root in roots:
        headings = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, 0.3, (count, 10)).cumsum(1)
        strides = np.stack([np.cos(headings), np.sin(headings)], -1) * rng.uniform(5, 10, (count, 1, 1))
        paths = (root + rng.normal(0, 6, (count, 1, 2)) + strides.cumsum(1)).astype(np.int32)
        cv2.polylines(canvas, list(paths), False, 170, 1, cv2.LINE_AA)
        cv2.polylines(canvas, list(paths[::2, :4].copy()), False, 255, 2, cv2.LINE_AA)
    return blur(canvas / 255, 0.7)


def opacities(rng: Rng, lungs: Array, count: int = 3) -> Array:
    """Mottled patches, 0..1, that fade out before the edge of the lungs."""
    inner = cv2.erode(lungs.astype(np.uint8), np.ones((11, 11), np.uint8))
    patches = np.zeros(lungs.shape, np.float32)
    for row, column in rng.choice(np.argwhere(inner), count):
        cv2.circle(patches, (int(column), int(row)), int(rng.integers(12, 22)), 1, -1)
    haze: Array = blur(patches, 4) * blur(inner, 1.2) * (0.8 + 0.2 * cloud(rng, 64)) * lungs
    return haze.clip(0, 1)


def _ellipse(x: Array, y: Array, centre: tuple[float, float], radii: tuple[float, float]) -> Array:
    return ((x - centre[0]) / radii[0]) ** 2 + ((y - centre[1]) / radii[1]) ** 2 < 1


def _posed_grid(rng: Rng) -> tuple[Array, Array]:
    """Coordinates centred on the spine, for a patient of random size, tilt and build."""
    tilt, (wide, tall) = rng.normal(0, 0.03), rng.uniform(0.93, 1.12, 2)
    x, y = _X - rng.normal(0.5, 0.015), _Y - rng.normal(0.5, 0.015)
    return (
        (x + tilt * y) * wide + 0.007 * cloud(rng, 4),
        (y - tilt * x) * tall + 0.5 + 0.007 * cloud(rng, 4),
    )


def _finish(image: Array, lungs: Array, rng: Rng) -> Phantom:
    noisy = image + rng.standard_normal(image.shape, dtype=np.float32) * 0.007
    return Phantom((noisy.clip(0, 1) * 255).round().astype(np.uint8), lungs)


def draw_film(rng: Rng, *, diseased: bool = False, density: float = PLAIN) -> Phantom:
    """A frontal chest film. `density` is that of the opacities."""
    x, y = _posed_grid(rng)
    reach = np.abs(x)
    cage = _ellipse(reach, y, (0.11, 0.68), (rng.uniform(0.24, 0.29), rng.uniform(0.52, 0.56)))
    dome = rng.uniform(0.66, 0.74) + 0.03 * (x > 0) + 2.4 * (reach - 0.18) ** 2
    heart = _ellipse(x, y, (0.045, 0.64), (rng.uniform(0.13, 0.17), 0.16))
    lungs = cage & (y < dome) & ~heart & (reach > 0.045 + 5 * np.maximum(0.24 - y, 0) ** 2)

    shoulders = 0.05 + 0.28 * reach
    body = ((reach < 0.44) & (y > shoulders)) | (reach < 0.1) | ((y > shoulders) & (y < 0.36))
    image = 0.04 + 0.36 * blur(body, 7) + 0.34 * blur((reach < 0.09) | heart | ((y > dome) & (reach < 0.38)), 13)
    image += 0.07 * blur((reach < 0.03) * (1 + 0.4 * np.sin(y * rng.uniform(110, 140))), 1.5)
    air = blur(lungs, 1.6)
    image += air * (0.24 - 0.1 * blur(lungs, 12) - image) * 0.85

    ribs = np.sin((y - 1.9 * (reach - 0.12) ** 2 + 0.005 * cloud(rng, 8)) * rng.uniform(72, 92) + rng.uniform(0, 7))
    image += 0.085 * blur((ribs > 0.25) & cage & (reach > 0.04), 1.1) * np.clip(4 * (0.95 - y), 0, 1)
    clavicles = (np.abs(y - rng.uniform(0.24, 0.28) + 0.28 * reach) < 0.012) & (reach > 0.04) & (reach < 0.36)
    image += 0.1 * blur(clavicles, 1.2) + 0.11 * air * vessels(rng, [(102, 115), (156, 112)], 26)
    image += blur(body, 4) * (0.02 * cloud(rng, 10) + 0.014 * cloud(rng, 48) + 0.01 * cloud(rng, 100))
    if diseased:
        image += density * opacities(rng, lungs)
    return _finish(np.clip(image * rng.uniform(0.95, 1.2), 0, 1) ** rng.uniform(0.85, 1.1), lungs, rng)


def draw_slice(rng: Rng, *, diseased: bool = False) -> Phantom:
    """An axial CT slice through a lung window."""
    x, y = _posed_grid(rng)
    body = _ellipse(x, y, (0, 0.5), (0.43, 0.33))
    heart = _ellipse(x, y, (0.03, 0.4), (rng.uniform(0.09, 0.14), rng.uniform(0.1, 0.14)))
    spine = _ellipse(x, y, (0, 0.68), (0.06, 0.08))
    fields = _ellipse(np.abs(x), y, (0.17, 0.51), (rng.uniform(0.14, 0.17), rng.uniform(0.2, 0.24)))
    lungs = fields & ~heart & ~spine & (np.abs(x) > 0.035)
    air = blur(lungs, 0.8)
    image = 0.23 + blur(body, 0.8) * (0.65 + 0.03 * cloud(rng, 24)) + 0.15 * blur(spine, 1)
    image += air * (0.33 + 0.45 * vessels(rng, [(98, 134), (160, 134)], 12) + 0.03 * cloud(rng, 90) - image)
    if diseased:
        image += 0.4 * opacities(rng, lungs)
    return _finish(image, lungs, rng)
