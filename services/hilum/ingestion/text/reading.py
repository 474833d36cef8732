"""Reads one line of text, with PaddleOCR's recognition network as the `rapidocr` package ships it."""

from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.ingestion.text.lines import Line
from hilum.models.network import open_session

# Only the file is used. The package's own code, which can download other models, is never imported.
_PACKAGE = "rapidocr"
_WEIGHTS = "rapidocr/models/PP-OCRv6_rec_small.onnx"

_STRIP_HEIGHT = 48
_CAPITALS = 27
"""Their height in the strip."""
_SQUEEZE = 0.8
"""The network's time follows the strip's width, and it reads narrow type as well."""
_WIDEN = 1.15
_MARGIN = 0.8

Turn = tuple[int, int]
TURNS: tuple[Turn, ...] = ((1, 1), (-1, -1), (1, -1), (-1, 1))
"""The steps along a strip's rows and columns: as it is, upside down, and the mirror image of each."""


@dataclass(frozen=True)
class Reading:
    text: str = field(repr=False)
    confidence: float


def reader_version() -> str:
    return distribution(_PACKAGE).version


@cache
def _reader() -> tuple[Any, list[str]]:
    """The network, and the character for each of its classes. The first class is the gap between two."""
    session = open_session(Path(str(distribution(_PACKAGE).locate_file(_WEIGHTS))).read_bytes(), gpu=False)
    return session, ["", *session.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]


def strip_width(line: Line, *, closely: bool) -> int:
    stretch = _WIDEN if closely else _SQUEEZE
    return round((line.length / line.height + 2 * _MARGIN) * _CAPITALS * stretch)


def _strip(levels: Array, line: Line, width: int) -> Array:
    """The line, level and at the network's height."""
    # Large type is cut out larger and then averaged, so that no thin stroke is skipped.
    fineness = max(round(line.height / _CAPITALS), 1)
    size = np.array([width, _STRIP_HEIGHT]) * fineness
    along = line.direction * (line.length + 2 * _MARGIN * line.height) / width
    across = line.across * line.height / _CAPITALS
    axes = np.column_stack([along, across]) / fineness
    corner = line.middle - 0.5 - axes @ (size - 1) / 2
    left, top, right, bottom = np.maximum(line.bounds() + np.array([-4, -4, 4, 4]), 0).astype(int)
    strip = cv2.warpAffine(
        levels[top:bottom, left:right],
        np.column_stack([axes, corner - (left, top)]),
        size.tolist(),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(strip, (size // fineness).tolist(), interpolation=cv2.INTER_AREA)


def _read(strip: Array) -> Reading:
    session, characters = _reader()
    stretched = cv2.normalize(strip, None, -1, 1, cv2.NORM_MINMAX)
    (chances,) = session.run(None, {"x": np.stack([stretched] * 3)[None]})[0]
    classes = chances.argmax(1)
    is_new = (classes != 0) & (np.diff(classes, prepend=0) != 0)
    text = "".join(characters[each] for each in classes[is_new])
    is_letter = is_new & (classes != len(characters) - 1)
    return Reading(text.strip(), float(chances[is_letter, classes[is_letter]].mean()) if is_letter.any() else 0.0)


def read_line(levels: Array, line: Line, turn: Turn = TURNS[0], *, closely: bool = False) -> Reading:
    """Read `closely`, the type is wider, and the anatomy behind it is evened out."""
    strip = _strip(levels, line, strip_width(line, closely=closely)).astype(np.float32)
    if closely:
        strip -= cv2.blur(strip, (_STRIP_HEIGHT, _STRIP_HEIGHT))
    return _read(strip[:: turn[0], :: turn[1]])
