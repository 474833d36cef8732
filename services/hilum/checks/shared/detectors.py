"""Arranges a region's measurements as the detectors of a probe."""

from functools import reduce

import numpy as np

from hilum.checks.shared.samples import Sample
from hilum.domain.arrays import Array
from hilum.domain.shard import LOCAL_MEASURES, LOCAL_SIDE, MARKS
from hilum.imaging.filters import shrink
from hilum.imaging.regions import LUNGS_ONLY, WHOLE
from hilum.stats.probe import Detector

DETECTOR_NAMES = {
    "features": "Shapes and patterns",
    "marks": "Fine lines and bright spots",
    "stamps": "Stamps, letters and arrows",
    "tone": "Brightness and contrast",
    "texture": "Noise and sharpness",
    "borders": "Borders",
    "colour": "Colour",
}
# Each window's size and stride, in cells. A stamp lands near a place, not on it.
_STROKE_WINDOWS = ((2, 2), (4, 2), (LOCAL_SIDE, 1))
_STAMP_WINDOWS = ((2, 2), (3, 1), (6, 2), (LOCAL_SIDE, 1))


def shown_cells(outside_cells: Array) -> Array:
    """Which cells of the local grid hold some of the region."""
    shown: Array = shrink(outside_cells.astype(np.float32), LOCAL_SIDE) > 0
    return shown


def window_maxima(maps: Array, size: int, stride: int = 1) -> Array:
    """Over the last two axes."""
    places = maps.shape[-1] - size + 1
    across = reduce(np.maximum, (maps[..., shift : shift + places : stride] for shift in range(size)))
    places = maps.shape[-2] - size + 1
    return reduce(np.maximum, (across[..., shift : shift + places : stride, :] for shift in range(size)))


def on_local_grid(stamps: Array) -> Array:
    """Each image's marked cells, on the coarser grid of the local measures."""
    return stamps[:, ::2, ::2] | stamps[:, 1::2, ::2] | stamps[:, ::2, 1::2] | stamps[:, 1::2, 1::2]


def _stamps(stamps: Array) -> Detector:
    """Whether there is a mark in windows of several sizes, over the whole frame."""
    marked = on_local_grid(stamps)
    windows = [window_maxima(marked, size, stride).reshape(len(marked), -1) for size, stride in _STAMP_WINDOWS]
    return Detector(np.hstack(windows).astype(np.float32), stumps=True)


def _marks(local: Array, outside_cells: Array) -> Array:
    """The strongest stroke in windows of several sizes, in the background only."""
    maps = local[:, : len(MARKS)].astype(np.float32)
    shown = shown_cells(outside_cells)
    windows = [
        window_maxima(maps, size, stride)[:, :, window_maxima(shown, size, stride)] for size, stride in _STROKE_WINDOWS
    ]
    return np.concatenate(windows, axis=2).reshape(len(local), -1)


def _whole_region(measures: dict[str, Array]) -> dict[str, Detector]:
    return {
        "stamps": _stamps(measures["stamps"]),
        "tone": Detector(measures["tone"], (0.3, 3), stumps=True),
        "texture": Detector(measures["texture"], (0.003, 0.1), stumps=True),
        "colour": Detector(measures["colour"]),
    }


def outside_detectors(measures: dict[str, Array], outside_cells: Array) -> dict[str, Detector]:
    """Those that disease cannot drive: `stamps` covers the whole frame, and the others the background."""
    levels = measures["local"][:, LOCAL_MEASURES.index("level")][:, shown_cells(outside_cells)]
    return {
        "features": Detector(np.hstack([measures["features"], levels]), (0.5,)),
        "marks": Detector(_marks(measures["local"], outside_cells), stumps=True),
        "borders": Detector(measures["borders"], (0.3,), stumps=True),
        **_whole_region(measures),
    }


def inside_detectors(sample: Sample) -> dict[str, Detector]:
    measured = {f"lung {name}": detector for name, detector in _whole_region(sample.inside).items()}
    return measured | {"lung features": Detector(sample.views[LUNGS_ONLY])}


def all_detectors(sample: Sample, outside_cells: Array) -> dict[str, Detector]:
    return (
        outside_detectors(sample.outside, outside_cells)
        | inside_detectors(sample)
        | {"whole": Detector(sample.views[WHOLE])}
    )
