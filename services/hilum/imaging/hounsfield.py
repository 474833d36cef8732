"""Recognises CT whose file does not say that it holds Hounsfield units, or what was added to them.

A slice shows air and soft tissue about 1,000 units apart, little in between, and a steep edge from one to the other.
An X-ray adds up all that lies along a ray, so its greys change gradually.
"""

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.imaging.picture import LUNG_WINDOW, stretch

AIR = -1000.0

_USUAL_OFFSETS = (0, 1024, 2048, 32768)
_PADDING = -1500
_NEAR = 250
"""In a slice cropped to the chest wall, lung is taken for air."""
_SAMPLE_SIDE = 128
_AIR_AND_LUNG = (-1100, -650)
_SOFT_TISSUE = (-180, 180)
_EDGE_PIXELS = 3
_MIN_LEVELS = 32
"""A mask has fewer."""


def hounsfield_offset(values: Array) -> int | None:
    """What to subtract from a slice to get Hounsfield units; None unless it clearly is CT."""
    rows, columns = (np.linspace(0, size - 1, min(size, _SAMPLE_SIDE), dtype=int) for size in values.shape)
    sample = np.nan_to_num(values[np.ix_(rows, columns)].astype(np.float32))
    if (air := _air_level(sample)) is None:
        return None
    estimate = round(air - AIR)
    offset = next((usual for usual in _USUAL_OFFSETS if abs(usual - estimate) < _NEAR), estimate)
    return offset if _is_slice(sample - offset) else None


def has_soft_tissue(units: Array) -> bool:
    return _share(units[::4, ::4], *_SOFT_TISSUE) >= 0.02


def lung_window(values: Array, offset: int) -> Array:
    """0..1, with the padding round a scanner's field of view as air."""
    units = np.subtract(values, offset, dtype=np.float32)
    units[units <= _PADDING] = AIR
    return stretch(units, *LUNG_WINDOW)


def _air_level(sample: Array) -> float | None:
    """The commonest value among those that lie as far below the body as air does."""
    levels, counts = np.unique(np.rint(sample), return_counts=True)
    if len(levels) < _MIN_LEVELS:
        return None
    below = np.concatenate([[0], counts.cumsum()])

    def pixels_between(low: float, high: float) -> Array:
        return below[np.searchsorted(levels, levels + high, "right")] - below[np.searchsorted(levels, levels + low)]

    air, tissue = pixels_between(-15, 15), pixels_between(_SOFT_TISSUE[0] - AIR, _SOFT_TISSUE[1] - AIR)
    # Padding lies a thousand units below air as well, but it is one value, and air is many.
    noisy = np.searchsorted(levels, levels + 350) - np.searchsorted(levels, levels) >= _MIN_LEVELS // 4
    best = levels[np.argmax(air * tissue * noisy)]
    return float(np.median(sample[np.abs(sample - best) <= 15.5]))


def _share(values: Array, low: float, high: float) -> float:
    return np.count_nonzero((values >= low) & (values <= high)) / max(values.size, 1)


def _is_slice(units: Array) -> bool:
    is_body = units > _AIR_AND_LUNG[1]
    body = units[is_body]
    return bool(
        _share(units, *_AIR_AND_LUNG) >= 0.05
        and is_body.mean() >= 0.05
        and _share(body, *_SOFT_TISSUE) >= 0.6
        and _share(units, units.min() + 1, _AIR_AND_LUNG[0]) < 0.03  # only padding is thinner than air
        and _share(body, -200, -20) >= 0.05  # fat
        and np.unique(np.rint(body / 10), return_counts=True)[1].max() < 0.25 * body.size  # a film's border is flat
        and _share(body, body.max() - 30, body.max()) < 0.2  # and so is an overexposed film, at its brightest
        and _steep_share(units) >= 0.4
        and (_is_round(is_body) or _enclosed_share(~is_body) >= 0.1)
    )


def _steep_share(units: Array) -> float:
    """Of the edges between air and body, those that go all the way within a few pixels."""
    halfway = (_AIR_AND_LUNG[1] + _SOFT_TISSUE[0]) / 2
    edges = steep = 0
    for lines in (units, units.T):
        pair = lines[:-_EDGE_PIXELS], lines[_EDGE_PIXELS:]
        low, high = np.minimum(*pair), np.maximum(*pair)
        edges += int(np.count_nonzero((low <= halfway) & (high > halfway)))
        steep += int(np.count_nonzero((low <= _AIR_AND_LUNG[1]) & (high >= _SOFT_TISSUE[0])))
    return steep / max(edges, 1)


def _is_round(is_body: Array) -> bool:
    """A collimator's steep edges are straight, and a limb on a film runs out of the picture."""
    if is_body[0].mean() > 0.1 or is_body[-1].mean() > 0.5:
        return False
    rows, columns = (np.flatnonzero(is_body.mean(axis) > 0.1) for axis in (1, 0))
    if not (len(rows) and len(columns)):
        return False
    box = is_body[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    eighths = cv2.resize(box.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA)
    return bool(np.median(eighths[::7, ::7]) < 0.4)


def _enclosed_share(is_air: Array) -> float:
    """Of the picture, the air that the body surrounds: lungs."""
    air = np.pad(is_air, 1, constant_values=True).astype(np.uint8)
    cv2.floodFill(air, None, (0, 0), (0,))
    return float(air.sum() / is_air.size)
