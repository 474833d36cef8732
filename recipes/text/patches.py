"""Patches of real films with random text drawn on them, and where its lines are."""

import string
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hilum.domain.arrays import Array, Rng
from hilum.ingestion.text.detail import USUAL_HEIGHT, fine_detail

SIDE = 128
FOUND_HEIGHTS = (4.0, 28.0)
"""Smaller text is illegible, and larger text is found in the halved picture."""
_MARGIN = 6
_LINES_PER_STYLE = 4

Lettering = tuple[Array, float]
"""A line's ink from 0 to 255, centred on its capitals and with a margin, and the height of those."""


def _word(rng: Rng) -> str:
    kind = rng.integers(6)
    if kind < 4:
        letters = "".join(rng.choice(list(string.ascii_uppercase + "AEIOULNRST"), rng.integers(1, 10)))
        return letters if kind < 2 else letters.title()
    digits = ["".join(rng.choice(list(string.digits), size)) for size in (2, 2, 4)]
    return str(rng.choice(["", "", "/", ".", "-", " "])).join(digits)


def _lettering(font: ImageFont.FreeTypeFont, rng: Rng, *, smooth: bool) -> Lettering:
    text = _word(rng)
    for _ in range(rng.integers(3)):
        text += str(rng.choice([" ", " ", " ", ", ", ": ", "^", ". "])) + _word(rng)
    height = -font.getbbox("H", anchor="ls")[1]
    left, _, right, _ = font.getbbox(text, anchor="ls")
    image = Image.new("L", (int(right - left) + 2 * _MARGIN, int(2 * height) + 2 * _MARGIN))
    draw = ImageDraw.Draw(image)
    draw.fontmode = "L" if smooth else "1"
    draw.text((_MARGIN - left, round((image.height + height) / 2)), text, 255, font, anchor="ls")
    return np.asarray(image), height


def draw_styles(fonts: list[Path], count: int, rng: Rng) -> list[list[Lettering]]:
    """Some lines in each of so many styles."""
    styles = []
    for _ in range(count):
        sizes = (8, 36) if rng.random() < 0.93 else (45, 90)
        size = round(np.exp(rng.uniform(*np.log(sizes))))
        font = ImageFont.truetype(fonts[rng.integers(len(fonts))], size, layout_engine=ImageFont.Layout.BASIC)
        smooth = size < 10 or rng.random() < 0.85
        styles.append([_lettering(font, rng, smooth=smooth) for _ in range(_LINES_PER_STYLE)])
    return styles


def _ground(film: Array, rng: Rng) -> Array:
    """Enlarged up to five times and given grain, since most of the films are stored small."""
    side = min(int(SIDE / np.exp(rng.uniform(-0.4, 1.6))), *film.shape)
    top, left = (rng.integers(size - side + 1) for size in film.shape)
    ground = cv2.resize(film[top : top + side, left : left + side], (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    ground = ground.astype(np.float32)
    if rng.random() < 0.3:
        _add_clutter(ground, rng)
    grain = rng.standard_normal((SIDE, SIDE), np.float32) * min(rng.exponential(2.5), 15)
    return ground + cv2.GaussianBlur(grain, (0, 0), rng.uniform(0.3, 1))


def _add_clutter(ground: Array, rng: Rng) -> None:
    """Wires, frames, rings and rulers."""
    marks = np.zeros(ground.shape, np.uint8)
    for _ in range(rng.integers(1, 4)):
        x, y, other_x, other_y = rng.integers(-20, SIDE + 20, 4).tolist()
        thickness = int(rng.integers(1, 4))
        kind = rng.integers(4)
        if kind == 0:
            bends = cv2.blur(rng.normal(0, 12, (60, 2)), (1, 9)).cumsum(0) + np.array([x, y])
            cv2.polylines(marks, [bends.astype(np.int32)], False, 255, thickness, cv2.LINE_AA)
        elif kind == 1:
            cv2.rectangle(marks, (x, y), (other_x, other_y), 255, int(rng.choice([thickness, cv2.FILLED])))
        elif kind == 2:
            cv2.circle(marks, (x, y), int(rng.integers(3, 25)), 255, thickness, cv2.LINE_AA)
        else:
            length = int(rng.integers(3, 9))
            for tick in range(0, SIDE, int(rng.integers(4, 16))):
                cv2.line(marks, (tick, y), (tick, y + length), 255)
    ground += (rng.choice([0, 255]) - ground) * marks * (rng.uniform(0.15, 1) / 255)


def _block(style: list[Lettering], rng: Rng) -> tuple[Array, Array, float]:
    """The ink of a few lines, the band along the middle of each, and their height."""
    ink = np.zeros((SIDE, SIDE), np.uint8)
    middles = np.zeros((SIDE, SIDE), np.uint8)
    scale = rng.uniform(0.4, 1) if rng.random() < 0.3 else 1.0
    stretch = rng.uniform(0.75, 1.3) if rng.random() < 0.3 else 1.0
    height = style[0][1] * scale
    pitch = height * rng.uniform(1.35, 2.3)
    lines = rng.permutation(len(style))[: rng.choice([1, 1, 2, 3, 4])]
    x = rng.integers(-50, SIDE - 40)
    y = rng.uniform(0, SIDE) - pitch * (len(lines) - 1) / 2
    for number, line in enumerate(lines):
        drawn = cv2.resize(style[line][0], None, fx=scale * stretch, fy=scale, interpolation=cv2.INTER_AREA)
        top = round(y + number * pitch - len(drawn) / 2)
        move = np.array([[1, 0, x], [0, 1, top]], np.float32)
        ink = np.maximum(ink, cv2.warpAffine(drawn, move, (SIDE, SIDE), flags=cv2.INTER_NEAREST))
        margin = round(_MARGIN * scale * stretch)
        distances = np.abs(np.arange(SIDE) + 0.5 - top - len(drawn) / 2)
        band = 255 * np.clip(max(height / 4, 1.5) + 0.5 - distances, 0, 1)
        columns = slice(max(x + margin, 0), max(x + drawn.shape[1] - margin, 0))
        middles[:, columns] = np.maximum(middles[:, columns], band[:, None])
    if rng.random() < 0.12:
        tilt = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.normal(0, 6), 1)
        return cv2.warpAffine(ink, tilt, (SIDE, SIDE)), cv2.warpAffine(middles, tilt, (SIDE, SIDE)), height
    return ink, middles, height


def _inked(ground: Array, ink: Array, rng: Rng) -> Array:
    cover: Array = ink.astype(np.float32) / 255
    if rng.random() < 0.15:
        cover = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.4, 0.9))
    if rng.random() < 0.12:  # an outline, or a plate
        behind = cv2.dilate(ink, np.ones((3, 3) if rng.random() < 0.5 else (9, 15), np.uint8)) / np.float32(255)
        return ground * (1 - behind) + cover * rng.uniform(120, 255)
    usual = float((ground * cover).sum() / (cover.sum() + 1e-6))
    contrast = np.exp(rng.uniform(np.log(22), np.log(255)))
    is_lighter = usual < 40 or (usual < 215 and rng.random() < 0.6)
    shade = np.clip(usual + contrast if is_lighter else usual - contrast, 0, 255)
    return ground + (shade - ground) * cover


def draw_patch(film: Array, style: list[Lettering], rng: Rng) -> Array:
    """The network's input, the middles of the lines, and their log height, all at the patch's size."""
    patch = _ground(film, rng)
    ink, middles, height = _block(style, rng)
    has_text = rng.random() < 0.8
    if has_text:
        patch = _inked(patch, ink, rng)
    levels = np.clip(patch, 0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        jpeg = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))])[1]
        levels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    if rng.random() < 0.15:
        levels = 255 - levels
    is_found = has_text and FOUND_HEIGHTS[0] <= height <= FOUND_HEIGHTS[1]
    heights = np.full(levels.shape, np.log(height / USUAL_HEIGHT))
    layers = np.stack([fine_detail(levels), middles / np.float32(255) * is_found, heights], dtype=np.float32)
    if rng.random() < 0.1:
        layers = layers[:, :, ::-1]
    return np.rot90(layers, rng.choice(4, p=[0.6, 0.15, 0.1, 0.15]), (1, 2))
