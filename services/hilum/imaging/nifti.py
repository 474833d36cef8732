"""NIfTI volumes, as axial slices seen from the feet."""

import gzip
import io
from collections.abc import Iterator
from typing import Any

import nibabel
import numpy as np

from hilum.domain.errors import UnreadableImageError
from hilum.imaging.picture import LUNG_WINDOW, Picture, check_size, display_range, stretch

_LUNG_LIKE = -500


def read_slices(content: bytes) -> tuple[Any, float, float]:
    """The stored values as slice, row, column; then their slope and intercept."""
    stream = gzip.GzipFile(fileobj=io.BytesIO(content)) if content.startswith(b"\x1f\x8b") else io.BytesIO(content)
    kind = nibabel.Nifti2Image if stream.read(8)[4:7] == b"n+2" else nibabel.Nifti1Image
    stream.seek(0)
    volume: Any = kind.from_stream(stream)
    if any(size > 1 for size in volume.shape[3:]):
        raise UnreadableImageError("a NIfTI file with more than three dimensions; split it into volumes")
    shape = (*volume.shape, 1)[:3]
    check_size(*sorted(shape, reverse=True))
    axes: Any = nibabel.orientations
    right_front_head = axes.apply_orientation(
        volume.dataobj.get_unscaled().reshape(shape), axes.io_orientation(volume.affine)
    )
    slices = right_front_head[::-1, ::-1].T
    if 1 in slices.shape[1:]:  # one upright film, seen from the front
        slices = slices[::-1].reshape(1, len(slices), -1)
    return slices, float(volume.dataobj.slope), float(volume.dataobj.inter)


def decode_nifti(content: bytes) -> Iterator[Picture]:
    stored, slope, intercept = read_slices(content)
    check_size(*stored.shape[::-1])
    in_hounsfield_units = bool(np.nanmin(stored) * slope + intercept < _LUNG_LIKE)
    window = [(limit - intercept) / slope for limit in LUNG_WINDOW] if in_hounsfield_units else display_range(stored)
    for plane in stored:
        grey = np.ascontiguousarray(stretch(plane, *window))
        yield Picture(grey, "NIfTI", 8 * stored.itemsize, is_ct=in_hounsfield_units or None)
