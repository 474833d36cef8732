"""Bytes to pictures, whatever the format."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError, UnreadableImageError
from hilum.imaging.limits import Budget, free_bytes_of_mask
from hilum.imaging.mask_levels import mask_threshold
from hilum.imaging.orientation import Turn, turned
from hilum.imaging.picture import Picture
from hilum.imaging.raster import decode_raster, open_raster, pay_for_raster
from hilum.imaging.sniff import HEAD_BYTES, RASTER_FORMATS, describe_other, image_format

CONSTANT = "every pixel has the same value"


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


def decode(content: bytes, budget: Budget | None = None) -> Iterator[Picture]:
    """Each frame in turn. Raises `UnreadableImageError` with the reason."""
    budget = budget or Budget(len(content))
    with _decoding(content) as format:
        if format == "DICOM":
            from hilum.imaging.dicom import decode_dicom

            yield from decode_dicom(content, budget)
        elif format == "NIfTI":
            from hilum.imaging.nifti import decode_nifti

            yield from decode_nifti(content, budget)
        else:
            yield from decode_raster(content, format, budget)


def decode_mask(content: bytes, budget: Budget | None = None, turn: int = Turn.NONE) -> Iterator[Array]:
    """A boolean array for each frame. Every label but 0 is lung.

    `turn` made its image upright. A mask that states no orientation of its own lies as its image is stored.
    """
    budget = budget or Budget(len(content), free_bytes=free_bytes_of_mask(0))
    with _decoding(content) as format:
        if format == "NIfTI":
            from hilum.imaging.nifti import decode_nifti_mask

            yield from decode_nifti_mask(content, budget)
        elif format == "DICOM":
            from hilum.imaging.dicom import decode_dicom_labels

            for labels, own_turn in decode_dicom_labels(content, budget):
                yield turned(labels > mask_threshold(float(labels.max()), len(np.unique(labels))), own_turn or turn)
        elif format in RASTER_FORMATS and (drawn := _palette_or_alpha_mask(content, format, budget)) is not None:
            yield turned(drawn, turn)
        else:
            for picture in decode(content, budget):
                yield turned(_labelled(picture), turn)


def _palette_or_alpha_mask(content: bytes, format: str, budget: Budget) -> Array | None:
    image = open_raster(content, format)
    if image.mode != "P" and "A" not in image.mode:
        return None
    pay_for_raster(image, content, budget)
    if image.mode == "P":
        labels = np.asarray(image)
        # Palettes may be shuffled, or all black; the background is the first of the darkest entries.
        brightness = np.asarray(image.convert("L"))
        return labels != labels[brightness == brightness.min()].min()
    alpha = np.asarray(image.getchannel("A"))
    return alpha > alpha.max() / 2 if np.ptp(alpha) else None


def _labelled(picture: Picture) -> Array:
    levels = picture.levels if picture.chroma is None else np.maximum(picture.levels, picture.chroma)
    distinct = int(np.count_nonzero(cv2.calcHist([levels], [0], None, [256], [0, 256])))
    return levels > int(mask_threshold(int(levels.max()), distinct))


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


class Extent(NamedTuple):
    """What a file's header claims."""

    frames: int
    pixels: int
    """Of each frame."""
    is_slow: bool = False
    """Its compression takes far longer to undo than JPEG's or PNG's."""


def extent_of(content: bytes) -> Extent:
    """No pixel is decoded. Raises `UnreadableImageError`."""
    with _decoding(content) as format:
        if format == "DICOM":
            from hilum.imaging.dicom_file import read_dataset

            header = read_dataset(content, Budget(len(content)), pixels=False)
            is_slow = "JPEG 2000" in header.file_meta.TransferSyntaxUID.name
            return Extent(int(header.get("NumberOfFrames") or 1), header.Rows * header.Columns, is_slow)
        if format == "NIfTI":
            from hilum.imaging.nifti import read_header

            width, height, *others = read_header(content)[0].get_data_shape()
            return Extent(math.prod(others), width * height)
        return Extent(1, math.prod(open_raster(content, format).size))
