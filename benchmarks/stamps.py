"""Stamps and harsh disease for the benchmarks. They share no code with the recipe of the network that finds marks."""

import cv2
import numpy as np
from common import as_levels

PLACES = {"spine": (0.5, 0.35), "abdomen": (0.5, 0.88), "lung": (0.3, 0.45)}
WANDER = 10 / 256
"""To either side."""


def _text(text, scale, thickness=1):
    return lambda ink: cv2.putText(ink, text, (22, 37), cv2.FONT_HERSHEY_SIMPLEX, scale, 255, thickness, cv2.LINE_AA)


def _marker(kind, size):
    return lambda ink: cv2.drawMarker(ink, (32, 32), 255, kind, size, 1)


def _chequer(ink):
    ink[28:36, 28:36] = 255 * np.kron(np.indices((4, 4)).sum(0) % 2, np.ones((2, 2)))
    return ink


def _ruler(ink):
    ink[29:35, 24:41:4] = 255
    return ink


# Each is how to draw it, in the film's own pixels; its grey level; and its opacity.
STAMPS = {
    "letter": (_text("P", 0.45), 255, 1),
    "tiny-letter": (_text("R", 0.3), 255, 1),
    "dark-digits": (_text("27", 0.4), 0, 1),
    "grey-letter": (_text("K", 0.45), 128, 1),
    "faint-letters": (_text("AP", 0.45), 255, 0.5),
    "dot": (lambda ink: cv2.circle(ink, (32, 32), 3, 255, -1), 255, 1),
    "square": (lambda ink: cv2.rectangle(ink, (30, 30), (34, 34), 255, -1), 255, 1),
    "arrow": (lambda ink: cv2.arrowedLine(ink, (24, 40), (38, 26), 255, 1, cv2.LINE_AA, 0, 0.35), 255, 1),
    # The network was never shown these kinds, and no threshold was set on them.
    "star": (_marker(cv2.MARKER_STAR, 9), 255, 1),
    "triangle": (lambda ink: cv2.fillPoly(ink, [np.array([[28, 35], [36, 35], [32, 28]])], 255), 0, 0.4),
    "chequer": (_chequer, 255, 0.7),
    "ruler": (_ruler, 60, 0.5),
}


def stamp(kind, place):
    """A scanner's trace, as `plant.py` takes them."""
    draw, level, opacity = STAMPS[kind]
    ink = opacity * draw(np.zeros((64, 64), np.uint8)) / 255

    def trace(image, rng):
        x, y = ((PLACES[place] + rng.uniform(-WANDER, WANDER, 2)) * image.shape[::-1]).astype(int)
        cover = np.zeros(np.add(image.shape, 64), np.float32)
        cover[y : y + 64, x : x + 64] = ink
        return as_levels(image + cover[32:-32, 32:-32] * (level - image.astype(np.float32)))

    return trace


def _spots(lungs, rng, count, radii, softness):
    layer = np.zeros(lungs.shape, np.float32)
    for row, column in rng.choice(np.argwhere(lungs), count).tolist():
        cv2.circle(layer, (column, row), int(rng.choice(radii)), 1, -1)
    return cv2.GaussianBlur(layer, (0, 0), softness)


def _strands(lungs, rng):
    layer = np.zeros(lungs.shape, np.float32)
    for start in rng.choice(np.argwhere(lungs), 80)[:, ::-1]:
        cv2.line(layer, start.tolist(), (start + rng.integers(-10, 11, 2)).tolist(), 1)
    return cv2.GaussianBlur(layer, (0, 0), 0.6)


# What each adds to a film, within its lungs.
DISEASES = {
    "miliary": lambda _, lungs, rng: 50 * _spots(lungs, rng, 300, [1], 0.5),
    "calcified": lambda _, lungs, rng: 110 * _spots(lungs, rng, 4, [2, 3], 0.8),
    "fibrosis": lambda _, lungs, rng: 55 * _strands(lungs, rng),
    "emphysema": lambda image, _, __: -0.45 * image,
    "stark-ribs": lambda image, _, __: 1.5 * (image - cv2.GaussianBlur(image.astype(np.float32), (0, 0), 4)),
    "white-out": lambda image, _, __: 0.8 * (200.0 - image),
    # These were first drawn after the network was trained.
    "speckle": lambda image, _, rng: 25 + rng.normal(0, 12, image.shape),
    "effusion": lambda image, lungs, rng: (215.0 - image) * (np.indices(lungs.shape)[0] > rng.integers(120, 160)),
    "metastases": lambda _, lungs, rng: 60 * _spots(lungs, rng, 25, [2, 3, 5], 0.5),
    "blebs": lambda _, lungs, rng: -45 * _spots(lungs, rng, 40, [2, 3, 4], 0.8),
}


def sicken(kind):
    """In place of `plant.opacities`."""
    return lambda image, lungs, rng: as_levels(image + lungs * DISEASES[kind](image, lungs, rng))
