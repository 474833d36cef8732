"""A decoded picture, and the arithmetic of its grey levels."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from hilum.domain.arrays import Array

LUNG_WINDOW = (-1350.0, 150.0)
"""Hounsfield units shown as black and white: level -600, width 1500."""
_CACHED_VALUES = 2**16
"""So many stay in a core's own cache from one pass to the next."""


@dataclass(frozen=True)
class Picture:
    """One frame at its own size: upright, with air dark."""

    grey: Array = field(repr=False)
    """uint8 when the file has eight bits, else float32 in 0..1."""
    format: str
    bits: int = 8
    rgb: Array | None = field(default=None, repr=False)
    """uint8, for files with colour channels."""
    header: dict[str, str] = field(default_factory=dict)
    """Attributes from the DICOM allow-list."""
    patient: str | None = field(default=None, repr=False)
    series: str | None = field(default=None, repr=False)
    study: str | None = field(default=None, repr=False)
    position: str | None = None
    """Where the slice lies within its series."""
    geometry: dict[str, str | float] = field(default_factory=dict)
    """What tells one scan's slices from another's, and says where they lie."""
    identifying_fields: tuple[str, ...] = ()
    """The names of the file's fields that identify a person. Never their values."""
    is_ct: bool | None = None
    """None when the file does not say."""
    notes: tuple[str, ...] = ()
    """How it was read, where that is not simply as the file asks."""
    view_problem: str | None = None
    """Why its header says that it is neither an X-ray nor an axial CT slice."""
    turn: int = 0
    """The `Turn` that made it upright."""
    uncorrected: Array | None = field(default=None, repr=False)
    """`grey` without the corrections that `notes` name. None where there were none."""

    @cached_property
    def pixels(self) -> Array:
        """2-D float32 in 0..1."""
        return self.grey.astype(np.float32) / 255 if self.grey.dtype == np.uint8 else self.grey

    @cached_property
    def levels(self) -> Array:
        """2-D uint8."""
        return as_levels(self.grey)

    @cached_property
    def chroma(self) -> Array | None:
        """How far each pixel is from grey; None when none is."""
        if self.rgb is None:
            return None
        red, green, blue = cv2.split(self.rgb)
        chroma: Array = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
        return chroma if chroma.any() else None


def as_levels(grey: Array) -> Array:
    return grey if grey.dtype == np.uint8 else cv2.convertScaleAbs(grey, alpha=255)


def stretch(values: Array, low: float, high: float) -> Array:
    """Map low..high to 0..1."""
    scaled = np.empty(values.shape, np.float32)
    rows = max(_CACHED_VALUES * len(values) // max(values.size, 1), 1)
    black = np.zeros_like(scaled[:rows])  # NumPy is several times as fast with an array as with a number
    white = black + 1
    for start in range(0, len(values), rows):
        part = scaled[start : start + rows]
        np.subtract(values[start : start + rows], np.float32(low), out=part, dtype=np.float32)
        part /= np.float32(high - low or 1)
        np.fmax(part, black[: len(part)], out=part)  # which also turns NaN black
        np.fmin(part, white[: len(part)], out=part)
    return scaled


def display_range(values: Array, declared_bits: int | None = None) -> tuple[float, float]:
    """Black and white for data that names no window.

    Whole numbers keep their place on the scale of the bits in use, as they would in an 8-bit file.
    """
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if values.dtype.kind == "f":
        return (0, 1) if low >= 0 and 0.25 < high <= 1 else (low, high)
    # A white mark or a hot pixel must not turn 12-bit data black.
    usual = float(np.quantile(values.ravel()[::17], 0.99)) if values.size else 0
    high = usual if 255 < usual < high / 8 else high
    white = 2 ** max(int(high).bit_length(), 8) - 1
    if declared_bits and 2**declared_bits / 4 < high < 2**declared_bits:
        white = 2**declared_bits - 1
    return (low, high) if low < 0 or high - low < white / 8 else (0, white)


def split_colour(rgb: Array) -> tuple[Array, Array]:
    """Grey at full depth, and 8-bit colour, of a uint8 or 0..1 float32 picture."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return (grey, rgb) if rgb.dtype == np.uint8 else (grey.clip(0, 1), cv2.convertScaleAbs(rgb, alpha=255))
