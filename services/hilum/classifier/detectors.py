"""Measurements of one region of a picture that pooled network features miss."""

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.domain.shard import CELLS, LOCAL_MEASURES, LOCAL_SIDE, TEXTURES, TRACES
from hilum.imaging.filters import blur, halved, histogram, shrink

_QUANTILES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_STROKE = np.ones((5, 5), np.uint8)
_EDGE_DEPTHS = (0, 1, 2, 3, 5, 7)


def tone(picture: Array, native: Array, region: Array) -> Array:
    """The spread of grey levels, and the gaps and spikes that a tone curve leaves in 8-bit data."""
    shares = histogram(picture, region)
    quantiles = np.searchsorted(shares.cumsum(), _QUANTILES) / 255
    exact = histogram(native["sample"], region[::2, ::2])
    around = blur(exact[None], 2)[0]
    comb = np.log((exact + 3e-4) / (around + 3e-4))
    bands = np.sqrt(shares.reshape(32, -1).sum(1))
    return np.r_[
        quantiles, np.sqrt(quantiles), bands, np.sqrt(shares[[0, -1]]), np.abs(comb).reshape(4, -1).mean(1), comb
    ]


def _summaries(maps: Array, brightness: Array) -> Array:
    """Each map's level over the cells: its quartiles, and its mean where the picture is dark, middling and bright."""
    thirds, ordered = np.array_split(np.argsort(brightness, kind="stable"), 3), np.sort(maps)
    below, part = np.divmod(np.array([0.25, 0.5, 0.75]) * (maps.shape[1] - 1), 1)  # np.quantile is far slower
    lower, upper = (ordered[:, np.minimum(below.astype(int) + step, maps.shape[1] - 1)] for step in (0, 1))
    return np.concatenate([(lower + (upper - lower) * part).T.ravel(), *(maps[:, third].mean(1) for third in thirds)])


def _detail_per_cell(picture: Array) -> list[Array]:
    """For each cell, how much each of four growing blurs removes. The widest two lose nothing at half size."""
    sharpest = picture.astype(np.float32)
    first = cv2.GaussianBlur(sharpest, (3, 3), 0.6)
    second = cv2.GaussianBlur(first, (5, 5), 0.8)
    half = halved(second)
    third = cv2.GaussianBlur(half, (3, 3), 0.65)
    fourth = cv2.GaussianBlur(third, (5, 5), 1.1)
    pairs = (sharpest, first), (first, second), (half, third), (third, fourth)
    return [shrink(cv2.absdiff(*pair), CELLS) for pair in pairs]


def texture(picture: Array, native: Array, cells: Array) -> Array:
    """Noise, sharpness and compression: detail at each scale, and the ratios between scales."""
    bands = _detail_per_cell(picture)
    logs = np.log(np.r_[native["traces"][: len(TEXTURES)].astype(np.float32), bands][:, cells] + 0.05)
    return _summaries(np.r_[logs, np.diff(logs, axis=0)], shrink(picture.astype(np.float32), CELLS)[cells])


def colour(native: Array, cells: Array) -> Array:
    tint, marked = (native["traces"][TRACES.index(name)][cells].astype(np.float32) for name in ("tint", "coloured"))
    return np.array([np.log1p(np.median(tint)), np.log1p(tint.max()), marked.max() ** 0.5, (marked > 0).mean() ** 0.5])


def borders(pictures: Array, region: Array) -> Array:
    """Frames, bars and letterboxing: how the outermost lines of each side differ from those further in."""
    measures, depth, chosen = [], SIDE // CELLS, list(_EDGE_DEPTHS)
    for turns in range(4):
        lines: Array = np.rot90(pictures, turns, (1, 2))[:, :depth].compress(np.rot90(region, turns)[0], 2)
        lines = lines.astype(np.float32) if lines.size else np.zeros((len(pictures), depth, 1))
        means, spreads = lines.mean(2), lines.std(2)
        steps = np.log1p(np.abs(np.diff(means)))
        measures += [
            means[:, chosen],
            np.log1p(spreads[:, chosen]),
            (lines < 4).mean(2)[:, chosen],
            steps,
            steps.max(1, keepdims=True),
        ]
    return np.hstack(measures)


def _cell_maxima(image: Array) -> Array:
    size = SIDE // LOCAL_SIDE
    rows = np.ascontiguousarray(image.reshape(LOCAL_SIDE, size, SIDE).max(1))
    return cv2.dilate(rows, np.ones((1, size), np.uint8), anchor=(0, 0))[:, ::size]


def local_maps(picture: Array, native: Array, region: Array, cells: Array) -> Array:
    """Each of `LOCAL_MEASURES` on a coarse grid, from the region's pixels alone."""
    shown = region.astype(np.uint8)
    light = cv2.morphologyEx(picture, cv2.MORPH_TOPHAT, _STROKE) * shown
    dark = cv2.morphologyEx(picture, cv2.MORPH_BLACKHAT, _STROKE) * shown
    share = np.maximum(shrink(shown.astype(np.float32), LOCAL_SIDE), 1e-6)
    traces = {
        name: native["traces"][TRACES.index(name)].astype(np.float32) * cells for name in ("energy", "fine", "coloured")
    }
    maps = {
        "light_strokes": np.sqrt(_cell_maxima(light).astype(np.float32)),
        "dark_strokes": np.sqrt(_cell_maxima(dark).astype(np.float32)),
        "white_strokes": _cell_maxima(picture * (light > 12)) / 255,
        "brightest": _cell_maxima(picture * shown) / 255,
        "darkest": _cell_maxima(~picture * shown) / 255,
        "sharp_marks": np.log1p(shrink(traces["energy"], LOCAL_SIDE) / share),
        "coloured": np.sqrt(shrink(traces["coloured"], LOCAL_SIDE)),
        "level": shrink((picture * shown).astype(np.float32), LOCAL_SIDE) / share / 255,
        "roughness": np.log1p(shrink(traces["fine"], LOCAL_SIDE) / share),
    }
    return np.stack([maps[name] for name in LOCAL_MEASURES])
