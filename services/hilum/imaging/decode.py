"""Bytes to pictures, whatever the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError, UnreadableImageError
from hilum.imaging.picture import Picture
from hilum.imaging.raster import decode_raster, open_raster
from hilum.imaging.sniff import HEAD_BYTES, RASTER_FORMATS, describe_other, image_format

CONSTANT = "every pixel has the same value"
_MOST_MASK_LABELS = 8


@contextmanager
def _decoding(content: bytes) -> Iterator[str]:
    format = image_format(content[:HEAD_BYTES])
    if format is None:
        raise UnreadableImageError(describe_other(content[:HEAD_BYTES]))
    try:
        yield format
    except (UnreadableImageError, MemoryError):
        raise
    except Exception as error:
        # Decoders raise every kind of exception, and their text can quote header values.
        raise UnreadableImageError(_failure(format, error)) from None


def _failure(format: str, error: Exception) -> str:
    if isinstance(error, NotImplementedError) or "missing dependencies" in str(error):
        return f"the {format} file uses a compression that Hilum cannot read"
    return f"the {format} file is truncated or damaged"


def decode(content: bytes) -> Iterator[Picture]:
    """Each frame in turn. Raises `UnreadableImageError` with the reason."""
    with _decoding(content) as format:
        if format == "DICOM":
            from hilum.imaging.dicom import decode_dicom

            yield from decode_dicom(content)
        elif format == "NIfTI":
            from hilum.imaging.nifti import decode_nifti

            yield from decode_nifti(content)
        else:
            yield from decode_raster(content, format)


def decode_mask(content: bytes) -> list[Array]:
    """A boolean array for each frame. Every label but 0 is lung."""
    with _decoding(content) as format:
        if format == "NIfTI":
            from hilum.imaging.nifti import read_slices

            return list(read_slices(content)[0] > 0)
        image = open_raster(content, format) if format in RASTER_FORMATS else None
        if image and image.mode == "P":
            labels = np.asarray(image)
            # Palettes may be shuffled, or all black; the background is the first of the darkest entries.
            brightness = np.asarray(image.convert("L"))
            return [labels != labels[brightness == brightness.min()].min()]
        if image and "A" in image.mode and np.ptp(alpha := np.asarray(image.getchannel("A"))):
            return [alpha > alpha.max() / 2]
    frames = [p.levels if p.chroma is None else np.maximum(p.levels, p.chroma) for p in decode(content)]
    # Many values up to white mean compression noise or soft edges, not labels.
    return [f > (0 if len(np.unique(f)) <= _MOST_MASK_LABELS or f.max() < 64 else f.max() / 2) for f in frames]


def is_constant(picture: Picture) -> bool:
    return all(np.ptp(part) == 0 for part in (picture.levels[len(picture.levels) // 2], picture.levels))


def read_image(path: str | PathLike[str], *, frame: int = 0) -> Picture:
    """Read an image as a radiologist would see it; `.pixels` is 2-D float32 in 0..1 at the file's own size."""
    try:
        picture = next(islice(decode(Path(path).read_bytes()), frame, None), None)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnreadableImageError as error:
        raise UnreadableImageError(f"cannot read {path}: {error}") from None
    if picture is None:
        raise InputError(f"{path} has no frame {frame}")
    if is_constant(picture):
        raise UnreadableImageError(f"cannot read {path}: {CONSTANT}")
    return picture
