"""Decides whether two pictures are one exposure: after alignment, their detail must agree nearly everywhere.

Two films of one patient, or two neighbouring slices, agree in places. So the score is not the mean
correlation but that of the worse tiles, which also forgives an arrow or a caption.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.copies import Difference
from hilum.imaging.filters import blur, content_box, histogram, local_contrast, orientations, shrink
from hilum.ingestion.duplicates.align import align

VERSION = 2
"""Raise it when a pair could get another answer."""

_FILM_RULE, _SLICE_RULE = (0.25, 0.76), (0.15, 0.88)
"""Which quantile of the tiles is the score, and the score of a copy."""
_UNTOUCHED = 0.985
"""When half of a film agrees this well, the rest may be painted over. Not so on CT, where much never changes."""
_SAME_LEVEL = 2
_TILES = 8
_MIN_TILES = 16
_MIN_DETAIL = 0.15
_UPRIGHT, _MIRRORED, _UPSIDE_DOWN = 0, 4, 6


@dataclass(frozen=True)
class Match:
    is_copy: bool = False
    score: float = 0.0
    differences: int = 0


def _trimmed(picture: Array) -> tuple[Array, Array]:
    """The picture without plain margins, and the map from that back to the whole."""
    rows, columns = content_box(picture)
    height, width = (rows.stop - rows.start) / SIDE, (columns.stop - columns.start) / SIDE
    back = np.array(
        [[width, 0, columns.start + (width - 1) / 2], [0, height, rows.start + (height - 1) / 2], [0, 0, 1]]
    )
    return cv2.resize(picture[rows, columns], (SIDE, SIDE)), back


def _overlays(first: Array, second: Array, *, is_ct: bool) -> Iterator[tuple[Array, Array, Array, Difference]]:
    """Ways to lay the pictures over each other: both pictures, where both have pixels, and what that took."""
    # Untrimmed, a slice is mostly air and table, which its neighbours share.
    if not is_ct and np.count_nonzero(cv2.absdiff(first, second) <= _SAME_LEVEL) > first.size / 2:
        yield first, second, np.ones(first.shape, bool), Difference(0)
    (ours, our_frame), (theirs, their_frame) = _trimmed(first), _trimmed(second)
    if (alignment := align(ours, theirs)) is None:
        return
    matrix, size, backwards = alignment.matrix, (SIDE, SIDE), cv2.WARP_INVERSE_MAP
    theirs = ~theirs if alignment.inverted else theirs
    moved = cv2.warpAffine(theirs, matrix, size, flags=cv2.INTER_LINEAR | backwards, borderMode=cv2.BORDER_REPLICATE)
    reached = cv2.warpAffine(np.ones_like(theirs), matrix, size, flags=cv2.INTER_NEAREST | backwards)
    covered = cv2.erode(reached, np.ones((7, 7), np.uint8)) > 0
    if covered.mean() >= _MIN_TILES / _TILES**2:
        framing = _framing(their_frame @ np.vstack([matrix, [0, 0, 1]]) @ np.linalg.inv(our_frame))
        yield ours, moved, covered, Difference(framing | Difference.INVERTED * alignment.inverted)


def _in_tone_of(picture: Array, model: Array, covered: Array) -> Array:
    """Histogram matching, with a smooth curve."""
    steps = np.linspace(0.01, 0.99, 25)
    ours, theirs = (np.searchsorted(histogram(image, covered).cumsum(), steps) for image in (picture, model))
    levels, first = np.unique(ours, return_index=True)
    curve: Array = np.interp(np.arange(256), [-1, *levels, 256], [0, *theirs[first], 255]).astype(np.float32)
    return cv2.LUT(picture, curve)


def _tile_correlations(first: Array, second: Array, covered: Array) -> Array:
    ours, theirs = (local_contrast(picture, 1.5, 4) * covered for picture in (first, second))
    shared, own, other = (
        shrink(shrink(product, 4 * _TILES), _TILES) for product in (ours * theirs, ours * ours, theirs * theirs)
    )
    detailed = np.minimum(own, other) > _MIN_DETAIL
    correlations: Array = shared[detailed] / np.sqrt(own * other)[detailed]
    return correlations


def _framing(matrix: Array) -> Difference:
    tilted = abs(matrix[1, 0] - matrix[0, 1]) / 2 > np.radians(0.8)
    centre_shift = matrix[:2] @ [SIDE / 2, SIDE / 2, 1] - SIDE / 2
    reframed = np.abs(centre_shift).max() > 3 or np.abs(np.hypot(*matrix[:2, :2]) - 1).max() > 0.025
    return Difference(Difference.TILTED * bool(tilted) | Difference.CROPPED * bool(reframed))


def _retouching(first: Array, moved: Array, matched: Array, covered: Array) -> Difference:
    retoned = np.count_nonzero((np.abs(blur(first - moved.astype(np.float32), 2)) > 4) & covered) > covered.sum() / 2
    residue = first - matched
    inner = cv2.erode(covered.astype(np.uint8), np.ones((15, 15), np.uint8), borderValue=0) > 0
    marked = np.count_nonzero((np.abs(blur(residue, 1) - blur(residue, 5)) > 40) & inner) > 20
    return Difference(Difference.RETONED * bool(retoned) | Difference.ANNOTATED * bool(marked))


def _turning(orientation: int) -> Difference:
    mirrored, turned = orientation >= _MIRRORED, orientation not in {_UPRIGHT, _MIRRORED, _UPSIDE_DOWN}
    return Difference(Difference.MIRRORED * mirrored | Difference.TURNED * turned)


def compare(first: Array, second: Array, likely_orientations: Sequence[int], *, is_ct: bool) -> Match:
    best, (quantile, enough) = 0.0, _SLICE_RULE if is_ct else _FILM_RULE
    for orientation in likely_orientations:
        for ours, moved, covered, moves in _overlays(
            first, np.ascontiguousarray(orientations(second)[orientation]), is_ct=is_ct
        ):
            matched = _in_tone_of(moved, ours, covered)
            if len(tiles := _tile_correlations(ours, matched, covered)) < _MIN_TILES:
                continue
            score, median = map(float, np.quantile(tiles, [quantile, 0.5]))
            if score >= enough or (median >= _UNTOUCHED and not is_ct):
                differences = _turning(orientation) | moves | _retouching(ours, moved, matched, covered)
                return Match(is_copy=True, score=score, differences=int(differences or Difference.REENCODED))
            best = max(best, score)
    return Match(score=best)
