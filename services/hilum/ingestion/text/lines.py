"""Finds the lines of text in a picture, at any angle and of any size, without reading them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.imaging.filters import halved
from hilum.ingestion.text.detail import STRIDE, USUAL_HEIGHT, fine_detail
from hilum.models.network import open_session

WEIGHTS = Path(__file__).parents[1] / "weights" / "text_lines.onnx"

_TILE = 512
_OVERLAP = 32
_MULTIPLE = 8
"""The network needs sides that this divides."""
_SMALLEST_SIDE = 48
_HEIGHTS = (9, 24)
"""Smaller type is left to the picture before halving, and larger type to the next one."""
_ON_LINE = math.log(0.3 / (1 - 0.3))
"""A logit."""
_MIN_SCORE = 0.55
_MIN_CELLS = 4
_MOST_PIECES = 600
_WIDEST_GAP = 2.2
_LEVEL_WITHIN = math.radians(1.2)


class TooMuchTextError(Exception):
    """The picture has more pieces of text than can be sorted into lines in a bounded time."""


@dataclass(frozen=True)
class Line:
    """In pixels. `height` is that of its capitals, and `direction` a unit vector along it."""

    middle: Array
    direction: Array
    length: float
    height: float
    score: float

    @property
    def across(self) -> Array:
        return np.array([-self.direction[1], self.direction[0]])

    def offset_of(self, other: "Line") -> tuple[float, float]:
        """How far the other's middle lies along this line, and how far off it."""
        offset = other.middle - self.middle
        return float(offset @ self.direction), abs(float(offset @ self.across))

    def bounds(self) -> Array:
        """Left, top, right and bottom, with room for accents, tails and a last letter that was missed."""
        reach = np.abs(self.direction) * (self.length / 2 + self.height) + np.abs(self.across) * self.height
        return np.r_[self.middle - reach, self.middle + reach]


@cache
def _session() -> Any:
    """Always on the CPU: a GPU would plan its convolutions again for every size of picture.

    The last node is left to `_interleaved`, since it is slow and few tiles need it.
    """
    import onnx

    model = onnx.load(WEIGHTS)
    (folded_maps,) = model.graph.node.pop().input
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(folded_maps, onnx.TensorProto.FLOAT, None))
    return open_session(model.SerializeToString(), gpu=False)


def _interleaved(planes: Array) -> Array:
    """Two maps, from four planes for each. A plane has one corner of every square of four cells."""
    maps = np.empty((2, 2 * planes.shape[1], 2 * planes.shape[2]), np.float32)
    for corner in range(4):
        maps[:, corner // 2 :: 2, corner % 2 :: 2] = planes[corner::4]
    return maps


def _answers(levels: Array) -> Array | None:
    """The network's two maps, or None if no cell is on a line. It runs on tiles, to bound its memory."""
    height, width = levels.shape
    padded = levels
    if height % _MULTIPLE or width % _MULTIPLE:
        padded = cv2.copyMakeBorder(levels, 0, -height % _MULTIPLE, 0, -width % _MULTIPLE, cv2.BORDER_REPLICATE)
    answers = None
    for top in range(0, height, _TILE):
        for left in range(0, width, _TILE):
            above = min(top, _OVERLAP)
            before = min(left, _OVERLAP)
            tile = padded[top - above : top + _TILE + _OVERLAP, left - before : left + _TILE + _OVERLAP]
            (planes,) = _session().run(None, {"pixels": fine_detail(tile)[None, None]})[0]
            if planes[:4].max() <= _ON_LINE:
                continue
            if answers is None:
                answers = np.full((2, padded.shape[0] // STRIDE, padded.shape[1] // STRIDE), -np.inf, np.float32)
            inner = answers[:, top // STRIDE : (top + _TILE) // STRIDE, left // STRIDE : (left + _TILE) // STRIDE]
            maps = _interleaved(planes)
            inner[:] = maps[:, above // STRIDE :, before // STRIDE :][:, : inner.shape[1], : inner.shape[2]]
    return answers


def _fitted(points: Array, weights: Array, height: float) -> Line:
    """The straight line through some cells of the map."""
    middle = np.average(points, 0, weights)
    offsets = points - middle
    (xx, xy), (_, yy) = (offsets.T * weights) @ offsets
    angle = math.atan2(2 * xy, xx - yy) / 2
    level = round(angle / (math.pi / 2)) * math.pi / 2
    length = float(np.ptp(offsets, axis=0).max())
    # The slope of a short piece is mostly chance.
    if abs(angle - level) < max(_LEVEL_WITHIN, 0.25 * height / length):
        angle = level
    direction = np.array([math.cos(angle), math.sin(angle)])
    along = offsets @ direction
    middle = middle + direction * (along.max() + along.min()) / 2
    return Line(middle, direction, float(np.ptp(along)) + 1, height, float(weights.mean()))


def _pieces(levels: Array, scale: int) -> Iterator[Line]:
    """Words and runs of words in a picture that has been shrunk by `scale`."""
    if (answers := _answers(levels)) is None:
        return
    logits, log_heights = answers
    is_sure = logits > 0
    if np.count_nonzero(is_sure) < _MIN_CELLS:
        return
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((logits > _ON_LINE).view(np.uint8), connectivity=4)
    # Grain makes thousands of faint specks on a large film.
    sure_cells = np.bincount(parts[is_sure])
    likely = np.flatnonzero(sure_cells >= _MIN_CELLS)
    if len(likely) > _MOST_PIECES:
        raise TooMuchTextError
    for part in likely:
        left, top, width, height, _ = boxes[part]
        rows, columns = np.nonzero(parts[top : top + height, left : left + width] == part)
        cells = rows + top, columns + left
        scores = 1 / (1 + np.exp(-logits[cells]))
        type_height = USUAL_HEIGHT * math.exp(np.average(log_heights[cells], weights=scores))
        if (scale == 1 or type_height >= _HEIGHTS[0]) and type_height <= _HEIGHTS[1]:
            points = (np.column_stack(cells[::-1]) + 0.5) * STRIDE * scale
            yield _fitted(points, scores, type_height * scale)


def _extended(line: Line, piece: Line) -> Line | None:
    """The line with the piece, if that continues it or lies within it."""
    along, off = line.offset_of(piece)
    if off > 0.6 * line.height or piece.height > 1.6 * line.height:
        return None
    if piece.height < line.height / 1.6:  # a stroke of a large letter, unless it is as likely to be text
        return line if abs(along) < line.length / 2 and piece.score < line.score - 0.1 else None
    reach = piece.length / 2 * abs(float(piece.direction @ line.direction))
    if abs(along) - reach - line.length / 2 > _WIDEST_GAP * line.height:
        return None
    start = min(-line.length / 2, along - reach)
    end = max(line.length / 2, along + reach)
    return replace(line, middle=line.middle + line.direction * (start + end) / 2, length=end - start)


def _joined(pieces: list[Line]) -> list[Line]:
    """The strongest piece takes in its neighbours, and its doubles from the other scales."""
    left_over = sorted(pieces, key=lambda piece: -piece.length * piece.score**3)
    lines = []
    while left_over:
        line = left_over.pop(0)
        if line.score < _MIN_SCORE:
            continue
        nearest_first = sorted(left_over, key=lambda piece: math.dist(piece.middle, line.middle))
        taken = set()
        for piece in nearest_first:
            if (longer := _extended(line, piece)) is not None:
                line = longer
                taken.add(id(piece))
        left_over = [piece for piece in left_over if id(piece) not in taken]
        lines.append(line)
    return lines


def find_lines(levels: Array) -> list[Line]:
    """In an 8-bit grey picture, at its own size and then halved again and again. Raises `TooMuchTextError`."""
    scale = 1
    pieces = list(_pieces(levels, scale))
    while min(levels.shape) >= 2 * _SMALLEST_SIDE:
        levels = halved(levels)
        scale *= 2
        pieces += _pieces(levels, scale)
    if len(pieces) > _MOST_PIECES:
        raise TooMuchTextError
    return _joined(pieces)
