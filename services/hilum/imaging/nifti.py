"""NIfTI volumes, as axial slices seen from the feet."""

import gzip
import io
from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low
from typing import Any

import nibabel
import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.errors import UnreadableImageError
from hilum.domain.identities.signs import PARTLY_SCREENED
from hilum.domain.reading_notes import SHIFTED_UNITS
from hilum.imaging.hounsfield import hounsfield_offset, lung_window
from hilum.imaging.limits import Budget
from hilum.imaging.mask_levels import mask_threshold
from hilum.imaging.nifti_geometry import slice_geometries
from hilum.imaging.picture import LUNG_WINDOW, Picture, display_range, stretch
from hilum.imaging.raster_identities import screen_texts

_LUNG_LIKE = -500
_CHUNK_BYTES = 2**24
_SLICES_TRIED = 5
_TEXT_FIELDS = ("descrip", "aux_file", "db_name", "intent_name")


def _read_array(stream: io.BufferedIOBase, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """In pieces, since gzip would hold a second copy of all that is asked for at once."""
    values = np.empty(int(np.prod(shape)), dtype)
    raw = values.view(np.uint8)
    for start in range(0, len(raw), _CHUNK_BYTES):
        piece = raw[start : start + _CHUNK_BYTES]
        if stream.readinto(piece.data) != len(piece):
            raise EOFError
    return values.reshape(shape, order="F")


def read_header(content: bytes) -> tuple[Any, io.BufferedIOBase]:
    """The header, and the file from its end on."""
    stream = gzip.GzipFile(fileobj=io.BytesIO(content)) if content.startswith(b"\x1f\x8b") else io.BytesIO(content)
    kind: Any = nibabel.Nifti2Header if stream.read(8)[4:7] == b"n+2" else nibabel.Nifti1Header
    stream.seek(0)
    return kind(stream.read(kind.sizeof_hdr)), stream


def screen_nifti(content: bytes, budget: Budget) -> tuple[str, ...]:
    """Its identifying fields. An extension may hold a whole DICOM header, in any form, and is not read."""
    header, stream = read_header(content)
    names = [name for name in _TEXT_FIELDS if name in header]
    texts = [(f"NIfTI {name}", "", header[name].item().decode(errors="replace")) for name in names]
    has_extension = stream.read(1) not in {b"", b"\0"}
    return screen_texts(texts, budget) + ((PARTLY_SCREENED,) if has_extension else ())


def _read_slices(content: bytes, budget: Budget) -> tuple[Array, float, float, Any]:
    """The stored values as slice, row, column; then their slope, intercept and header. Extensions are passed over."""
    header, stream = read_header(content)
    if any(size > 1 for size in header.get_data_shape()[3:]):
        raise UnreadableImageError("a NIfTI file with more than three dimensions; split it into volumes")
    shape, dtype = (*header.get_data_shape(), 1)[:3], header.get_data_dtype()
    axes: Any = nibabel.orientations
    orientation = axes.io_orientation(header.get_best_affine())
    width, depth, height = (shape[axis] for axis in np.argsort(orientation[:, 0]))
    is_film = 1 in (width, depth)
    if is_film:
        budget.spend_on_frames(width * depth, height, 1, dtype.itemsize)
    else:
        budget.spend_on_frames(width, depth, height, dtype.itemsize)
    budget.hold(width * depth * height * dtype.itemsize)
    start = header.get_data_offset() or header.single_vox_offset
    budget.spend(start)
    stream.seek(start)
    slices = axes.apply_orientation(_read_array(stream, shape, dtype), orientation)[::-1, ::-1].T
    if is_film:  # upright, seen from the front
        slices = slices[::-1].reshape(1, len(slices), -1)
    slope, intercept = header.get_slope_inter()
    return slices, float(slope or 1), float(intercept or 0), header


def _scaled(plane: Array, slope: float, intercept: float) -> Array:
    return plane.astype(np.float32) * slope + intercept


def _some_of(stored: Array) -> Array:
    return stored[len(stored) // (2 * _SLICES_TRIED) :: len(stored) // _SLICES_TRIED + 1]


def decode_nifti(content: bytes, budget: Budget) -> Iterator[Picture]:
    stored, slope, intercept, header = _read_slices(content, budget)
    bits = 8 * stored.itemsize
    in_hounsfield_units = bool(np.nanmin(stored) * slope + intercept < _LUNG_LIKE)
    window = [(limit - intercept) / slope for limit in LUNG_WINDOW] if in_hounsfield_units else display_range(stored)
    offsets = [hounsfield_offset(_scaled(plane, slope, intercept)) for plane in _some_of(stored)]
    offset = median_low([found for found in offsets if found is not None] or [0])
    fields = screen_nifti(content, budget)
    for plane, place in zip(stored, slice_geometries(header), strict=False):  # a film is one picture
        grey = np.ascontiguousarray(stretch(plane, *window))
        picture = Picture(grey, "NIfTI", bits, geometry=place, identifying_fields=fields)
        if offset:
            shifted = np.ascontiguousarray(lung_window(_scaled(plane, slope, intercept), offset))
            yield replace(picture, grey=shifted, is_ct=True, notes=(SHIFTED_UNITS,), uncorrected=grey)
        else:
            yield replace(picture, is_ct=in_hounsfield_units or None)


def decode_nifti_mask(content: bytes, budget: Budget) -> Iterator[Array]:
    """Saved with its CT's header, a mask's labels are stored scaled, or stored plain under the CT's intercept."""
    stored, slope, intercept, _ = _read_slices(content, budget)
    extremes = np.array([np.nanmin(stored), np.nanmax(stored)])
    if extremes[0] == 0 and intercept < -0.5:  # no label is negative, so that scaling is not the mask's own
        slope, intercept = 1, 0
    highest = float(_scaled(extremes, slope, intercept).max())
    threshold = mask_threshold(highest, max(len(np.unique(plane)) for plane in _some_of(stored)))
    for plane in stored:
        yield _scaled(plane, slope, intercept) > threshold
