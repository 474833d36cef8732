"""Is a given mask this image's lungs?

Publishers draw to different conventions, and the segmenter leaves out lung that is opaque. So a mask may be much
larger than Hilum's own, as long as it covers that and runs along a good part of its outline.
`benchmarks/given_masks.py` measures the limits below.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.masks import MaskFault
from hilum.domain.specs import Modality
from hilum.imaging.filters import blur
from hilum.segmentation.masks import NO_LUNG, area_problem, view_problem

_NEAR, _FAR, _OFF_CHEST = 4, 10, 24
"""Distances in pixels, of 256."""
_SMALL_AREA = 0.06 * SIDE**2
"""Shares are of at least this area, since at the tip of a lung a few pixels are a large share."""

_MOST_OFF_CHEST = 60
"""Pixels: about a small letter."""
_ALIKE = 0.01
_CLOSE_MISSED, _CLOSE_SHARED = 0.05, 0.75
_MOST_MISSED = 0.2
_MOST_MISSED_OF_DOUBTFUL = 0.5
_MOST_DISPLACED = 0.07
_LEAST_SHARED = 0.4
_FOLLOWS_EDGES, _TRACES_EDGES = 0.6, 0.9


class Judgement(NamedTuple):
    fault: MaskFault | None
    confirmed: bool = False
    """The mask lies close to Hilum's own or, where that failed, along edges in the picture."""


class _Fit(NamedTuple):
    missed: float
    """The share of the visible lung that the mask leaves out."""
    spilt: float
    """The share of the mask that is not lung."""
    shared: float
    """The share of the lungs' outline that the mask's outline runs along."""

    @property
    def error(self) -> float:
        return self.missed + self.spilt

    @property
    def displaced(self) -> float:
        """A mask that is only drawn wider, or only narrower, has none."""
        return min(self.missed, self.spilt)


@cache
def _disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def _within(distance: int, mask: Array) -> Array:
    return cv2.dilate(mask.astype(np.uint8), _disc(distance)) > 0


def _outline(mask: Array) -> Array:
    outline: Array = mask & _within(1, ~mask)
    return outline


def _area(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def _share(part: Array, whole: Array) -> float:
    return _area(part & whole) / max(_area(whole), _SMALL_AREA)


def _parts(mask: Array) -> list[Array]:
    """The connected parts that are more than specks."""
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    large = np.flatnonzero(statistics[:, cv2.CC_STAT_AREA] > 0.003 * mask.size)
    return [numbers == number for number in large if number]


def _is_pair(mask: Array) -> bool:
    """Two parts of about the size of lungs."""
    areas = sorted((float(part.mean()) for part in _parts(mask)), reverse=True)
    return len(areas) > 1 and areas[1] > max(0.25 * areas[0], 0.01)


def _border_share(mask: Array) -> float:
    return float(np.mean([mask[0], mask[-1], mask[:, 0], mask[:, -1]]))


def _is_box(mask: Array) -> bool:
    def fills_its_box(part: Array) -> bool:
        _, _, width, height = cv2.boundingRect(part.astype(np.uint8))
        return _area(part) > 0.97 * width * height

    parts = _parts(mask)
    return bool(parts) and all(map(fills_its_box, parts))


def _edge_support(picture: Array, mask: Array) -> float:
    """1 if the picture darkens (or, in a negative, brightens) straight across the whole outline; near 0 by chance."""
    outline = _outline(mask)
    if not outline.any():
        return 0
    slopes = np.array(np.gradient(blur(picture, 2)))[:, outline]
    inwards = np.array(np.gradient(blur(mask, 2)))[:, outline]
    cosines = (slopes * inwards).sum(0) / (np.hypot(*slopes) * np.hypot(*inwards) + 1e-6)
    return abs(float(cosines.mean()))


def _centre(mask: Array) -> Array:
    moments = cv2.moments(mask.astype(np.uint8))
    return np.array([moments["m01"], moments["m10"]]) / max(moments["m00"], 1)


def _repairs(mask: Array, lungs: Array) -> Iterator[tuple[MaskFault, Array]]:
    """What the mask would be if each common accident were undone."""
    yield MaskFault.INVERTED, ~mask
    yield MaskFault.MIRRORED, mask[:, ::-1]
    yield MaskFault.UPSIDE_DOWN, mask[::-1]
    for quarters in (1, 2, 3):
        yield MaskFault.TURNED, np.rot90(mask, quarters)
    yield MaskFault.TRANSPOSED, mask.T
    yield MaskFault.TRANSPOSED, np.rot90(mask, 2).T
    down, right = np.rint(_centre(lungs) - _centre(mask)).astype(int)
    yield MaskFault.SHIFTED, np.roll(mask, (down, right), (0, 1))


@dataclass(frozen=True)
class OwnLungs:
    """What Hilum itself finds in a picture. All arrays are 256 px."""

    picture: Array
    modality: Modality
    visible: Array
    whole: Array
    """With the lung behind the heart."""
    problem: str | None

    def judge(self, mask: Array) -> Judgement:
        if self.problem == view_problem("lateral"):
            return Judgement(MaskFault.WRONG_VIEW)
        if self.modality == "ct" and self.problem == NO_LUNG and area_problem(mask, "ct") == NO_LUNG:
            return Judgement(None, confirmed=True)
        fit = self._fit(mask)
        if not self.problem and fit.error < _ALIKE and fit.shared >= _CLOSE_SHARED:
            return Judgement(None, confirmed=True)
        if fault := self._accident(mask, fit) or self._shape_fault(mask, fit):
            return Judgement(fault)
        return self._judge_alone(mask, fit) if self.problem else self._compare(mask, fit)

    @cached_property
    def _beyond_lungs(self) -> Array:
        return ~_within(_NEAR, self.whole)

    def _fit(self, mask: Array) -> _Fit:
        along_mask = _within(_NEAR, _outline(mask))
        outlines = [_outline(self.visible), _outline(self.whole)]
        return _Fit(
            missed=_share(~_within(_NEAR, mask), self.visible),
            spilt=_share(self._beyond_lungs, mask),
            shared=max((float(along_mask[outline].mean()) for outline in outlines if outline.any()), default=0),
        )

    def _accident(self, mask: Array, fit: _Fit) -> MaskFault | None:
        """The fault whose undoing makes a poor fit a close one."""
        if fit.error < 0.03:
            return None

        def differing_pixels(repair: tuple[MaskFault, Array]) -> int:
            return _area(repair[1] != self.visible)

        fault, repaired = min(_repairs(mask, self.visible), key=differing_pixels)
        better = self._fit(repaired)
        return fault if better.error < min(fit.error / 3, 0.1) and better.shared > _CLOSE_SHARED else None

    def _shape_fault(self, mask: Array, fit: _Fit) -> MaskFault | None:
        """What no pair of lungs looks like, whatever the picture."""
        if not mask.any():
            at_lung_tip = self.modality == "ct" and fit.missed <= _MOST_MISSED
            return None if at_lung_tip else MaskFault.EMPTY
        if mask.mean() > 0.99:
            return MaskFault.FULL
        if _is_box(mask):
            return MaskFault.BOX
        if _border_share(mask) > _border_share(self.whole) + 0.3:
            return MaskFault.INVERTED if fit.missed > 0.5 and mask.mean() > 0.5 else MaskFault.LARGER
        size_problem = area_problem(mask, self.modality)
        if size_problem == NO_LUNG:
            return MaskFault.SMALLER if self.modality == "cxr" else None
        return MaskFault.LARGER if size_problem else None

    def _judge_alone(self, mask: Array, fit: _Fit) -> Judgement:
        """Hilum's own mask failed, which is when people need theirs most."""
        if _edge_support(self.picture, mask) >= _FOLLOWS_EDGES:
            return Judgement(None, confirmed=True)
        if self.problem in {view_problem("other"), view_problem("ct")}:
            agrees = fit.missed <= _MOST_MISSED and fit.shared >= _CLOSE_SHARED and fit.spilt < 0.5
            return Judgement(None if agrees else MaskFault.WRONG_VIEW)
        return Judgement(self._mismatch(mask, fit) if fit.missed > _MOST_MISSED_OF_DOUBTFUL else None)

    def _compare(self, mask: Array, fit: _Fit) -> Judgement:
        if self.modality == "cxr" and fit.missed <= _MOST_MISSED and self._has_stray_part(mask):
            return Judgement(MaskFault.LARGER)
        wrong = fit.missed > _MOST_MISSED or fit.displaced > _MOST_DISPLACED or self._strays_from_outline(mask, fit)
        if not wrong:
            close = fit.missed <= _CLOSE_MISSED and fit.shared >= _CLOSE_SHARED
            only_wider = fit.missed < _ALIKE and self._far_off(mask) < _ALIKE
            return Judgement(None, confirmed=close or only_wider)
        if self._picture_vouches_for(mask):
            return Judgement(None, confirmed=True)
        return Judgement(self._mismatch(mask, fit))

    def _picture_vouches_for(self, mask: Array) -> bool:
        """Hilum's own mask may be the wrong one, though it looks plausible."""
        support = _edge_support(self.picture, mask)
        if support >= _TRACES_EDGES and _is_pair(mask):
            return True
        return support > max(_edge_support(self.picture, self.visible) + 0.2, _FOLLOWS_EDGES)

    def _has_stray_part(self, mask: Array) -> bool:
        """A patch away from the lungs, joined to them or not, could hide a marker from the probes."""
        is_detached = any(self._beyond_lungs[part].all() for part in _parts(mask))
        return is_detached or _area(mask & ~self._chest) > _MOST_OFF_CHEST

    @cached_property
    def _chest(self) -> Array:
        """Where lung that the segmenter missed may lie: opposite the other lung, below it, or near either."""
        columns = np.flatnonzero(self.whole.any(0))
        mirrored = np.roll(self.whole[:, ::-1], columns[0] + columns[-1] + 1 - SIDE, axis=1)
        points = cv2.findNonZero((self.whole | mirrored).astype(np.uint8))
        hull = cv2.fillConvexPoly(np.zeros(self.whole.shape, np.uint8), cv2.convexHull(points), (1,))
        return cv2.distanceTransform(1 - np.maximum.accumulate(hull), cv2.DIST_L2, 3) <= _OFF_CHEST

    def _strays_from_outline(self, mask: Array, fit: _Fit) -> bool:
        """An even margin all round the lungs shares no outline either, but is never far from them."""
        most_far_off = 0.15 if fit.missed < _ALIKE else 0.05
        return fit.shared < _LEAST_SHARED and (self._far_off(mask) > most_far_off or fit.displaced > 0.02)

    def _far_off(self, mask: Array) -> float:
        return _share(~_within(_FAR, mask), self.visible) + _share(~_within(_FAR, self.whole), mask)

    def _mismatch(self, mask: Array, fit: _Fit) -> MaskFault:
        covered = sorted(float(mask[lung].mean()) for lung in _parts(self.visible))
        if len(covered) > 1 and covered[0] < 0.1 and covered[-1] > 0.8 and fit.spilt < 0.1:
            return MaskFault.ONE_LUNG
        if mask.sum() < 0.4 * self.visible.sum():
            return MaskFault.SMALLER
        if fit.missed < _CLOSE_MISSED and mask.sum() > 1.7 * self.whole.sum():
            return MaskFault.LARGER
        return MaskFault.OTHER_LUNGS
