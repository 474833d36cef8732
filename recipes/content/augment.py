"""What leaves a picture sound, and what spoils it. Pictures are 8-bit, and 256 px square."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array, Rng
from hilum.imaging.filters import blur, content_box, shrink
from hilum.imaging.phantom import cloud

from recipes.content.drawing import any_shade, as_bytes, write_lines

_LEVELS = np.arange(256) / 255
_MIDDLE = np.s_[SIDE // 5 : -SIDE // 5 : 4, SIDE // 5 : -SIDE // 5 : 4]


def _toned(picture: Array, curve: Array) -> Array:
    return cv2.LUT(picture, as_bytes(255 * curve))


def reframed(picture: Array, rng: Rng, *, tilt: float = 4, zoom: float = 0.07) -> Array:
    """`tilt`, in degrees, and `zoom` are standard deviations."""
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.normal(0, tilt), 1)
    matrix[:, :2] *= np.exp(rng.normal(0, zoom) + rng.normal(0, zoom * 0.8, (2, 1)))
    matrix[:, 2] = SIDE / 2 - matrix[:, :2].sum(1) * SIDE / 2 + rng.normal(0, SIDE * zoom / 2.5, 2)
    border = cv2.BORDER_REPLICATE if rng.random() < 0.5 else cv2.BORDER_CONSTANT
    return cv2.warpAffine(picture, matrix, (SIDE, SIDE), borderMode=border)


def padded(picture: Array, rng: Rng) -> Array:
    """A frame all round, bars on two sides, or unexposed film on some."""
    margins = rng.integers(0, 50, 4) * (rng.random(4) < 0.6)
    if rng.random() < 0.5:
        across = rng.permutation([0, int(rng.integers(10, 105))])
        margins = np.repeat(across, 2) + rng.integers(0, 30) * (rng.random() < 0.4)
    top, bottom, left, right = margins.tolist()
    framed = cv2.copyMakeBorder(picture, top, bottom, left, right, cv2.BORDER_CONSTANT, value=any_shade(rng))
    return shrink(framed, SIDE)


def reprocessed(picture: Array, rng: Rng) -> Array:
    """Another vendor's tone curve, filters and noise."""
    curve = _LEVELS ** np.exp(rng.normal(0, 0.27))
    if rng.random() < 0.5:
        low = rng.uniform(-0.15, 0.2)
        curve = low + curve * (rng.uniform(0.7, 1.15) - low)
    picture = _toned(picture, curve)
    choice = rng.random()
    if choice < 0.1:
        return cv2.createCLAHE(rng.uniform(1, 4), (int(rng.integers(2, 9)),) * 2).apply(picture)
    if choice < 0.17:
        return cv2.equalizeHist(picture)
    if choice < 0.35:
        return as_bytes(picture + rng.uniform(-1, 1.5) * (picture - blur(picture, rng.uniform(1, 3))))
    if choice < 0.45:
        return as_bytes(picture + rng.uniform(2, 9) * cloud(rng, int(rng.integers(80, SIDE))))
    return picture


def clouded(picture: Array, rng: Rng) -> Array:
    """Dense disease, up to a lung that is white throughout."""
    haze = np.zeros((32, 32), np.float32)
    for _ in range(rng.integers(1, 4)):
        centre = (int(rng.choice([10, 22])), int(rng.integers(10, 24)))
        cv2.ellipse(haze, centre, (int(rng.integers(3, 7)), int(rng.integers(3, 12))), 0, 0, 360, 1, -1)
    haze = cv2.resize(blur(haze, 1.3), (SIDE, SIDE)) * rng.uniform(0.4, 0.95)
    return as_bytes(picture + haze * np.maximum(np.quantile(picture[_MIDDLE], 0.8) - picture, 0))


def marked(picture: Array, rng: Rng) -> Array:
    """Markers, burned-in lines of text, arrows and blanked boxes."""
    canvas = picture.copy()
    for _ in range(rng.integers(1, 4)):
        x, y = (int(rng.choice([rng.integers(0, 25), rng.integers(150, 235), rng.integers(SIDE)])) for _ in "xy")
        shade = int(rng.choice([255, 255, 255, 200, 0]))
        choice = rng.random()
        if choice < 0.15:
            cv2.arrowedLine(canvas, (x, y), (x + int(rng.integers(-30, 30)), y + 20), shade, 2)
            continue
        if choice < 0.35:
            canvas[y : y + rng.integers(8, 30), x : x + rng.integers(20, 110)] = 255 - shade
        box = (x, y, int(rng.integers(10, 150)), int(rng.integers(10, 60)))
        write_lines(canvas, box, rng.uniform(5, 16), shade, rng)
    return canvas


def turned(picture: Array, rng: Rng) -> Array:
    if rng.random() < 0.1:
        matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(45, 315), rng.uniform(0.75, 1))
        return cv2.warpAffine(picture, matrix, (SIDE, SIDE))
    return np.ascontiguousarray(np.rot90(picture, int(rng.integers(1, 4))))


def cut_off(picture: Array, rng: Rng) -> Array:
    """About half is cropped away, or blank."""
    quarters = int(rng.integers(4))
    facing = np.rot90(picture[content_box(picture)], quarters).copy()
    kept = int(len(facing) * rng.uniform(0.36, 0.58))
    if rng.random() < 0.4:
        facing[kept:] = any_shade(rng)
    else:
        facing = facing[:kept]
    return shrink(np.ascontiguousarray(np.rot90(facing, -quarters)), SIDE)


def burnt_out(picture: Array, rng: Rng, *, is_slice: bool) -> Array:
    """Mostly white, mostly black, or with hardly any contrast. A sound slice is already half white or black."""
    choice = rng.random()
    if choice < 0.15:
        return _toned(picture, _LEVELS * rng.uniform(0.04, 0.2))
    if choice < 0.22:
        return _toned(picture, rng.uniform(0.1, 0.9) + _LEVELS * rng.uniform(0.03, 0.1))
    if choice < 0.3:
        return _toned(picture, _LEVELS ** rng.uniform(0.06, 0.18))
    if is_slice:
        lungs = np.quantile(picture[_MIDDLE], 0.15) / 255
        if choice < 0.7 and lungs > 0.15:  # no gain whitens the black lungs of a soft-tissue window
            return _toned(picture, _LEVELS * rng.uniform(0.8, 1.5) / lungs)
        return _toned(picture, _LEVELS + rng.uniform(0.55, 0.8))
    if choice < 0.75:
        white = max(np.quantile(picture[_MIDDLE], rng.uniform(0.03, 0.45)) / 255, 0.05)
        return _toned(picture, 1 + (_LEVELS - white) * rng.uniform(1, 1.3 / white))
    black = np.quantile(picture[_MIDDLE], rng.uniform(0.58, 0.93)) / 255
    return _toned(picture, (_LEVELS - black) * rng.uniform(0.8, 3))


def rewindowed(picture: Array, rng: Rng) -> Array:
    """A CT slice as a paper prints it: cropped towards the body, in another window."""
    left, top, width, height = cv2.boundingRect((cv2.erode(picture, np.ones((7, 7), np.uint8)) > 150).view(np.uint8))
    if min(width, height) > 50 and rng.random() < 0.6:
        margin = int(rng.integers(0, 25))
        picture = picture[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    low = rng.uniform(0, 0.25) if rng.random() < 0.8 else rng.uniform(0.6, 0.78)
    high = rng.uniform(0.9, 1.1) if low < 0.5 else rng.uniform(1, 1.15)
    return _toned(shrink(picture, SIDE), (_LEVELS - low) / (high - low))


def reformatted(volume: Array, rng: Rng) -> Array:
    """A coronal or sagittal cut through a scan's slices."""
    if rng.random() < 0.55:
        cut = volume[:, rng.integers(105, 155)]
    else:
        cut = volume[:, :, SIDE // 2 + rng.choice([-1, 1]) * rng.integers(0, 45)]
    margin = int(rng.integers(0, 65))
    return cv2.resize(np.ascontiguousarray(cut[:, margin : SIDE - margin]), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
