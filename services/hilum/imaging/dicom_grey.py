"""DICOM grey levels: the modality transform, then the VOI table or first window, then at most one inversion."""

from typing import NamedTuple

import numpy as np
import pydicom
from pydicom.pixels import apply_modality_lut

from hilum.domain.arrays import Array
from hilum.domain.reading_notes import SHIFTED_UNITS, STALE_WINDOW, UNKNOWN_UNITS
from hilum.imaging.dicom_header import first, group_of, number
from hilum.imaging.hounsfield import AIR, has_soft_tissue, hounsfield_offset, lung_window
from hilum.imaging.picture import LUNG_WINDOW, display_range, stretch

_SAMPLE_SIDE = 128
_LEAST_SHOWN = 1 / 3
_LEAST_CONTRAST = 1 / 8


class Shown(NamedTuple):
    grey: Array
    notes: tuple[str, ...] = ()
    uncorrected: Array | None = None
    """As the header asks, where that is not how it is shown."""


def grey_levels(stored: Array, dataset: pydicom.Dataset, frame: int, *, is_ct: bool) -> Shown:
    values = _modality_values(stored, group_of(dataset, frame, "PixelValueTransformationSequence"))
    padding = _padding(stored, dataset)
    # A CT exported as an 8-bit picture has no negative values, and no Hounsfield units.
    in_hounsfield_units = is_ct and values.min() < 0
    if in_hounsfield_units:
        shown = Shown(stretch(np.where(padding, AIR, values), *LUNG_WINDOW))
    else:
        shown = _through_window(values, padding, dataset, frame, is_rescaled=values is not stored)
    if is_ct and values is not stored and not has_soft_tissue(values) and (mended := _without_rescale(stored, padding)):
        return mended._replace(uncorrected=shown.grey if shown.uncorrected is None else shown.uncorrected)
    if not is_ct or (in_hounsfield_units and values is not stored):
        return shown
    # The intercept may have been lost, so that only padding is negative.
    if offset := hounsfield_offset(values):
        grey = lung_window(np.where(padding, AIR + offset, values), offset)
        return Shown(grey, (SHIFTED_UNITS,), shown.grey if shown.uncorrected is None else shown.uncorrected)
    if not in_hounsfield_units and values.max() > 255:
        return shown._replace(notes=(*shown.notes, UNKNOWN_UNITS))
    return shown


def _without_rescale(stored: Array, padding: Array) -> Shown | None:
    """An export may apply the rescale, or a window too, and keep the header as it was."""
    if stored.itemsize == 1:
        return Shown(stretch(stored, 0, 255), (STALE_WINDOW,))
    offset = hounsfield_offset(stored)
    if offset is None:
        return None
    return Shown(lung_window(np.where(padding, AIR + offset, stored), offset), (SHIFTED_UNITS,))


def _through_window(values: Array, padding: Array, dataset: pydicom.Dataset, frame: int, *, is_rescaled: bool) -> Shown:
    is_inverse = (
        dataset.PhotometricInterpretation == "MONOCHROME1" or first(dataset, "PresentationLUTShape") == "INVERSE"
    )

    def air_dark(grey: Array) -> Array:
        return 1 - grey if is_inverse else grey

    bits = None if is_rescaled else int(first(dataset, "BitsStored") or 0)
    windowed = _apply_voi(values, group_of(dataset, frame, "FrameVOILUTSequence"))
    if windowed is None:
        return Shown(air_dark(stretch(values, *display_range(values[~padding], bits))))
    if _misses_the_pixels(values, windowed, padding):
        grey = stretch(values, *_own_range(values[~padding], bits))
        return Shown(air_dark(grey), (STALE_WINDOW,), air_dark(windowed))
    return Shown(air_dark(windowed))


def _misses_the_pixels(values: Array, shown: Array, padding: Array) -> bool:
    """Whether the window leaves the picture nearly flat, or most of it pure black or white.

    That happens when the pixels were rescaled and the header was not. A sound window may well clip a wide border.
    """
    rows, columns = (slice(size * 3 // 8, size * 5 // 8) for size in shown.shape)
    middle = shown[rows, columns]
    if np.mean((middle > 1 / 255) & (middle < 254 / 255)) > 0.9 and np.ptp(middle) > 4 * _LEAST_CONTRAST:
        return False  # a small chest on a large plate
    sample = np.s_[:: len(values) // _SAMPLE_SIDE + 1, :: values.shape[1] // _SAMPLE_SIDE + 1]
    counted = ~padding[sample] & np.isfinite(values[sample])
    values, shown = values[sample][counted].astype(np.float32), shown[sample][counted]
    if not values.size or not np.ptp(values):
        return False
    between = (values > values.min()) & (values < values.max())  # neither a collimator's border nor bare detector
    if not between.any():
        return bool(np.ptp(shown) < _LEAST_CONTRAST)
    values, shown = values[between], shown[between]
    darkest, brightest = np.quantile(shown, [0.005, 0.995])
    if brightest - darkest < _LEAST_CONTRAST:
        return True
    visible = values[(shown > 1 / 255) & (shown < 254 / 255)]
    low, high = np.quantile(values, [0.01, 0.99])
    visible_range = np.ptp(visible) if visible.size else 0
    return bool(visible.size < _LEAST_SHOWN * values.size and visible_range < _LEAST_SHOWN * (high - low))


def _own_range(values: Array, bits: int | None) -> tuple[float, float]:
    """As for a file with no window, unless the values were also shifted away from black."""
    black, white = display_range(values, bits)
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return (low, min(high, white)) if low - black > _LEAST_CONTRAST * (white - black) else (black, white)


def _modality_values(stored: Array, holder: pydicom.Dataset) -> Array:
    if first(holder, "ModalityLUTSequence"):
        return apply_modality_lut(stored, holder)
    slope, intercept = number(holder, "RescaleSlope") or 1, number(holder, "RescaleIntercept") or 0
    return stored if (slope, intercept) == (1, 0) else stored.astype(np.float32) * slope + intercept


def _padding(stored: Array, dataset: pydicom.Dataset) -> Array:
    value, limit = first(dataset, "PixelPaddingValue"), first(dataset, "PixelPaddingRangeLimit")
    if not isinstance(value, int):
        return np.zeros(stored.shape, bool)
    # Signed padding values are often written as unsigned ones.
    low, high = sorted(np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype))
    padded: Array = (stored >= low) & (stored <= high)
    return padded


def _look_up(values: Array, table: pydicom.Dataset) -> Array:
    """pydicom's own look-up wraps round at 256 when the table's entries have eight bits."""
    length, first_value, bits = map(int, table.LUTDescriptor)
    data = table.LUTData
    entries = np.frombuffer(data, "u1" if len(data) == length else "<u2") if isinstance(data, bytes) else np.array(data)
    shown = entries[np.clip(np.rint(values).astype(np.int32) - first_value, 0, len(entries) - 1)]
    return stretch(shown, *display_range(shown, bits))


def _apply_voi(values: Array, holder: pydicom.Dataset) -> Array | None:
    if table := first(holder, "VOILUTSequence"):
        return _look_up(values, table)
    centre, width = number(holder, "WindowCenter"), number(holder, "WindowWidth")
    function = first(holder, "VOILUTFunction")
    if centre is None or width is None or width <= 0:
        return None
    if function == "SIGMOID":
        sigmoid: Array = 0.5 + 0.5 * np.tanh(2 * (values.astype(np.float32) - centre) / width)
        return sigmoid
    if function != "LINEAR_EXACT" and width <= 1 < float(np.ptp(values)):
        return None
    # A plain linear window is one narrower than it says, which leaves nothing of one that is meant for fractions.
    is_exact = function == "LINEAR_EXACT" or width <= 1
    return stretch(values, centre - width / 2, centre + width / 2 - (0 if is_exact else 1))
