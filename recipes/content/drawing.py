"""Draws screenshots, and pictures that are no X-ray."""

import string

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array, Rng
from hilum.imaging.filters import blur, shrink
from hilum.imaging.lettering import Box
from hilum.imaging.phantom import cloud

_LETTERS = np.array(list(string.ascii_letters + string.digits + " " * 10 + ":/-"))
_Y, _X = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE - 0.5


def as_bytes(levels: Array) -> Array:
    return levels.clip(0, 255).round().astype(np.uint8)


def any_shade(rng: Rng) -> int:
    return int(rng.choice([0, 0, 0, 255, *rng.integers(0, (50, 256))]))


def _ink_on(shade: int, rng: Rng) -> int:
    return int(rng.integers(0, 70) if shade > 128 else rng.integers(170, 256))


def write_lines(canvas: Array, box: Box, size: float, shade: int, rng: Rng) -> None:
    """Fills the box with lines of random letters, each `size` pixels high."""
    x, y, width, height = box
    for base in np.arange(y + size, y + max(height, size + 1), size * rng.uniform(1.3, 2.4)):
        text = "".join(rng.choice(_LETTERS, int(width / size * rng.uniform(0.6, 1.5)) + 1))
        cv2.putText(canvas, text, (x, int(base)), cv2.FONT_HERSHEY_SIMPLEX, size / 24, shade, 1, cv2.LINE_AA)


def _draw_bar(bar: Array, shade: int, rng: Rng) -> None:
    """A title, a menu or a row of buttons."""
    height, width = bar.shape
    bar[:] = shade
    ink = _ink_on(shade, rng)
    if rng.random() < 0.5:
        write_lines(bar, (4, height // 5, int(width * rng.uniform(0.2, 0.7)), 0), min(height * 0.5, 9), ink, rng)
        return
    side = int(height * rng.uniform(0.45, 0.8))
    top = (height - side) // 2
    thickness = int(rng.choice([-1, -1, 1]))
    ink = int(rng.choice([ink, (ink + shade) // 2]))
    length = int(side * rng.choice([1, 1, rng.uniform(1, 3)]))
    for x in range(4, int(width * rng.uniform(0.3, 1)), int(length * rng.uniform(1.2, 1.8)) + 1):
        cv2.rectangle(bar, (x, top), (x + length, top + side), ink, thickness)


def _draw_panel(panel: Array, shade: int, picture: Array, rng: Rng) -> None:
    """A list, or a column of thumbnails."""
    height, width = panel.shape
    panel[:] = shade
    choice = rng.random()
    if choice < 0.6:
        box = (3, 4, width - 6, int(height * rng.uniform(0.25, 1)))
        write_lines(panel, box, rng.uniform(4, 9), _ink_on(shade, rng), rng)
    elif choice < 0.9:
        side = int(width * 0.75)
        thumbnail = shrink(picture, side) if choice < 0.8 else _ink_on(shade, rng) // 2 + shade // 2
        for y in range(4, height - side, side + 8)[: rng.integers(2, 8)]:
            panel[y : y + side, 2 : 2 + side] = thumbnail


def screenshot(picture: Array, rng: Rng) -> Array:
    """The picture in a viewer's window."""
    screen = np.full((300, int(rng.integers(300, 560))), any_shade(rng), np.uint8)
    theme = int(rng.choice([rng.integers(25, 90), rng.integers(190, 250), rng.integers(25, 250)]))
    free = screen
    if rng.random() < 0.2:  # a window on a desktop
        top, bottom, left, right = rng.integers(3, 40, 4)
        free = screen[top:-bottom, left:-right]
        free[:] = any_shade(rng)
    has_panel = rng.random(2) < (0.6, 0.35)
    for place in ["top"] * int(rng.integers(1 - has_panel.any(), 3)) + ["bottom"] * (rng.random() < 0.45):
        height = int(rng.integers(9, 30))
        shade = theme if rng.random() < 0.6 else int(rng.integers(25, 256))
        _draw_bar(free[:height] if place == "top" else free[-height:], shade, rng)
        free = free[height:] if place == "top" else free[:-height]
    for is_right in np.flatnonzero(has_panel):
        width = int(free.shape[1] * rng.uniform(0.1, 0.28))
        shade = int(np.clip(theme + rng.integers(-20, 20), 20, 255))
        _draw_panel(free[:, -width:] if is_right else free[:, :width], shade, picture, rng)
        free = free[:, :-width] if is_right else free[:, width:]
    height = int(len(free) * min(rng.uniform(0.65, 1.15), 1))
    width = min(int(height * rng.uniform(0.85, 1.3)), free.shape[1])
    y, x = (int(room * np.clip(rng.normal(0.5, 0.15), 0, 1)) for room in np.subtract(free.shape, (height, width)))
    free[y : y + height, x : x + width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:
        for x in (3, free.shape[1] - 60):
            for y in (2, len(free) - 35)[: rng.integers(1, 3)]:
                write_lines(free, (x, y, 55, int(rng.integers(10, 35))), rng.uniform(4, 7), 230, rng)
    return shrink(screen, SIDE)


def _noise(rng: Rng) -> Array:
    levels = sum(rng.uniform(5, 60) * cloud(rng, int(2 ** rng.uniform(1, 8))) for _ in range(rng.integers(1, 4)))
    return as_bytes(levels + rng.uniform(40, 210) + rng.normal(0, 80) * _X)


def _pattern(rng: Rng) -> Array:
    """Ramps, stripes and checks."""
    waves = np.sin(_X * 2 ** rng.uniform(0, 7) + rng.uniform(0, 7)) * np.sin(_Y * 2 ** rng.uniform(-2, 7) + 1)
    return as_bytes(128 + waves * 2 ** rng.uniform(5, 11))


def _document(rng: Rng) -> Array:
    paper = int(rng.choice([255, 255, *rng.integers((200, 0), (256, 50))]))
    page = np.full((384, 384), paper, np.uint8)
    x, y = rng.integers(5, 60, 2).tolist()
    write_lines(page, (x, y, 384 - 2 * x, int(rng.integers(60, 350))), rng.uniform(5, 20), _ink_on(paper, rng), rng)
    if rng.random() < 0.3:
        page[:: rng.integers(15, 60)] = 128
        page[:, :: rng.integers(15, 150)] = 128
    return shrink(page, SIDE)


def _chart(rng: Rng) -> Array:
    paper = int(rng.choice([255, 255, 235, 0]))
    chart = np.full((SIDE, SIDE), paper, np.uint8)
    cv2.rectangle(chart, (30, 25), (235, 228), _ink_on(paper, rng))
    write_lines(chart, (5, 25, 15, 210), 6, _ink_on(paper, rng), rng)
    for _ in range(rng.integers(1, 4)):
        xs = np.linspace(40, 220, int(2 ** rng.uniform(2, 6)))
        points = np.c_[xs, (130 + rng.normal(0, 22, len(xs)).cumsum()).clip(30, 225)].astype(np.int32)
        shade = int(rng.integers(30, 200))
        if rng.random() < 0.5:
            cv2.polylines(chart, [points], False, shade, int(rng.integers(1, 3)), cv2.LINE_AA)
        else:
            for x, y in points.tolist():
                cv2.rectangle(chart, (x, y), (x + 130 // len(xs), 228), shade, -1)
    return chart


def _shapes(rng: Rng) -> Array:
    """Overlapping things of every size, which have the statistics of a photograph."""
    canvas = _noise(rng)
    for _ in range(int(2 ** rng.uniform(1, 6.5))):
        centre = rng.integers(0, SIDE, 2)
        size = int(2 ** rng.uniform(2, 6.8))
        shade = int(rng.integers(256))
        if rng.random() < 0.6:
            axes = (size, int(size * rng.uniform(0.2, 1)))
            cv2.ellipse(canvas, centre.tolist(), axes, rng.uniform(0, 180), 0, 360, shade, -1)
        else:
            cv2.fillPoly(canvas, [(centre + rng.normal(0, size, (4, 2))).astype(np.int32)], shade)
    return as_bytes(blur(canvas, rng.uniform(0.5, 3)) + rng.uniform(0, 25) * cloud(rng, int(2 ** rng.uniform(2, 7))))


def _ultrasound(rng: Rng) -> Array:
    depth = np.hypot(_X, _Y + rng.uniform(0.4, 0.7))
    fan = (np.abs(_X) < (_Y + 0.6) * rng.uniform(0.4, 1)) & (depth > 0.15) & (depth < rng.uniform(0.75, 1.05))
    tissue = (70 + 45 * cloud(rng, int(rng.integers(5, 14))) + 20 * cloud(rng, 30)).clip(5)
    scan = as_bytes(fan * tissue * (1 + 0.35 * cloud(rng, int(rng.integers(70, 160)))))
    write_lines(scan, (3, 2, 60, int(rng.integers(10, 90))), 6, 230, rng)
    return scan


def _head_scan(rng: Rng) -> Array:
    """A bright rim round folded tissue, as MRI shows a head."""
    radius = np.hypot(_X / rng.uniform(0.25, 0.45), _Y / rng.uniform(0.3, 0.48)) + 0.03 * cloud(rng, 5)
    folds = np.tanh(2 * cloud(rng, int(rng.integers(14, 50)))) * rng.uniform(5, 50) + 22 * cloud(rng, 7)
    if rng.random() < 0.6:
        folds = (folds + folds[:, ::-1]) / 1.5
    inside = (radius < rng.uniform(0.82, 0.92)) * (rng.uniform(60, 160) + folds)
    return as_bytes(blur(inside + (np.abs(radius - 0.96) < 0.04) * rng.uniform(60, 255), 1))


def other_picture(photographs: list[Array], rng: Rng) -> Array:
    if rng.random() < 0.6:
        drawings = (_noise, _pattern, _document, _chart, _shapes, _shapes, _ultrasound, _head_scan)
        return drawings[rng.integers(len(drawings))](rng)
    photograph = photographs[rng.integers(len(photographs))]
    height, width = (np.array(photograph.shape) * rng.uniform(0.2, 1) * rng.uniform(0.8, 1, 2)).astype(int)
    top = rng.integers(len(photograph) - height + 1)
    left = rng.integers(photograph.shape[1] - width + 1)
    return shrink(photograph[top : top + height, left : left + width], SIDE)
