"""Random marks: text, dots, boxes, rings, crosses, arrows and scribbles."""

import string
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hilum.domain.arrays import Array, Rng

_CHARACTERS = list(string.ascii_uppercase * 2 + string.digits * 2 + string.ascii_lowercase + "LRLR+#%&?<>=/")
_SIZES = (4, 30)
_WIDEST = 56
_SHAPES = {"dot": 0.24, "box": 0.2, "frame": 0.1, "ring": 0.1, "cross": 0.12, "arrow": 0.14, "scribble": 0.1}


def _text(size: int, fonts: list[Path], rng: Rng) -> Array:
    text = "".join(rng.choice(_CHARACTERS, rng.choice([1, 1, 1, 2, 2, 3, 4])))
    canvas = np.zeros((3 * size, 8 * size), np.uint8)
    if rng.random() < 0.5:
        weight = int(rng.choice([1, 1, 2, 3]))
        return cv2.putText(canvas, text, (size, 2 * size), cv2.FONT_HERSHEY_SIMPLEX, size / 22, 255, weight)
    image = Image.fromarray(canvas)
    draw = ImageDraw.Draw(image)
    draw.fontmode = "L" if size < 8 or rng.random() < 0.8 else "1"
    font = ImageFont.truetype(fonts[rng.integers(len(fonts))], 1.4 * size, layout_engine=ImageFont.Layout.BASIC)
    draw.text((size, 2 * size), text, 255, font, anchor="ls")
    return np.asarray(image)


def _shape(size: int, thickness: int, rng: Rng) -> Array:
    canvas = np.zeros((3 * size, 3 * size), np.uint8)
    middle = np.array([3 * size // 2] * 2)
    style = cv2.LINE_AA if rng.random() < 0.5 else cv2.LINE_8
    angle = rng.integers(8) * np.pi / 4 if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
    arm = np.rint(size / 2 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kind = rng.choice(list(_SHAPES), p=list(_SHAPES.values()))
    if kind == "dot":
        cv2.circle(canvas, middle.tolist(), max(size // 3, 2), 255, cv2.FILLED, style)
    elif kind == "ring":
        cv2.circle(canvas, middle.tolist(), size // 2 + 1, 255, thickness, style)
    elif kind in {"box", "frame"}:
        reach = np.maximum(size * np.array([0.35, rng.choice([0.35, 0.35, 0.15, 0.6])]), 1).astype(int)
        outline = cv2.FILLED if kind == "box" else thickness
        cv2.rectangle(canvas, (middle - reach).tolist(), (middle + reach).tolist(), 255, outline)
    elif kind == "cross":
        for half in (arm, arm[::-1] * (1, -1)):
            cv2.line(canvas, (middle - half).tolist(), (middle + half).tolist(), 255, thickness, style)
    elif kind == "arrow":
        tip = rng.uniform(0.2, 0.5)
        cv2.arrowedLine(canvas, (middle - 2 * arm).tolist(), (middle + arm).tolist(), 255, thickness, style, 0, tip)
    else:
        corners = rng.integers(size, 2 * size + 1, (rng.integers(3, 6), 2), np.int32)
        cv2.polylines(canvas, [corners], bool(rng.integers(2)), 255, thickness, style)
    return np.rot90(canvas, int(rng.integers(2)))


def draw_ink(fonts: list[Path], rng: Rng) -> Array:
    """One mark's ink, from 0 to 1. Some are drawn large and shrunk, as on a large film."""
    enlarged = int(rng.choice([1, 1, 1, 2, 2, 4]))
    size = round(enlarged * np.exp(rng.uniform(*np.log(_SIZES))))
    is_text = rng.random() < 0.5
    if is_text:
        ink = _text(size, fonts, rng)
    else:
        ink = _shape(size, int(rng.integers(1, 2 + min(size // 8, 2 * enlarged))), rng)
    ink = cv2.resize(ink.astype(np.float32) / 255, None, fx=1 / enlarged, fy=1 / enlarged, interpolation=cv2.INTER_AREA)
    # A film may be enlarged after it is stamped. A blurred dot, though, is a nodule.
    if is_text and size > 9 * enlarged and rng.random() < 0.25:
        ink = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.5, 1.1))
    left, top, width, height = cv2.boundingRect((ink > 0.03).astype(np.uint8))
    if not width:
        return draw_ink(fonts, rng)
    return ink[top : top + min(height, _WIDEST), left : left + min(width, _WIDEST)]
