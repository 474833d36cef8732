"""PNG, JPEG, TIFF and their kin. Pillow decodes, because OpenCV pads a truncated JPEG in silence."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageMode, ImageOps

from hilum.domain.arrays import Array
from hilum.domain.errors import UnreadableImageError
from hilum.domain.reading_notes import FRAMES_LEFT_OUT, SHIFTED_UNITS
from hilum.imaging.codestream import block_cost, extra_passes
from hilum.imaging.hounsfield import hounsfield_offset, lung_window
from hilum.imaging.limits import Budget, check_size, most_frames
from hilum.imaging.picture import Picture, display_range, split_colour, stretch
from hilum.imaging.raster_identities import screen_raster

_DEEP_GREY = ("I;16", "I;16B", "I;16L", "I", "F")
_PNG_DEPTH_BYTE = 24
_WHITE_IS_ZERO = 0
_MOST_PREVIEWS = 16


def open_raster(content: bytes, format: str) -> Image.Image:
    """Reads the header alone. Hilum's own size limit stands in for Pillow's, so that the refusal can name it."""
    Image.init()
    image: Image.Image = Image.OPEN[format][0](io.BytesIO(content), "")
    check_size(*image.size)
    return image


def pay_for_raster(image: Image.Image, content: bytes, budget: Budget, pages: int = 1) -> None:
    mode = ImageMode.getmode("RGBA" if image.has_transparency_data else "RGB" if image.mode == "P" else image.mode)
    depth = 2 if _has_deep_colour(image, content) and image.mode not in _DEEP_GREY else np.dtype(mode.typestr).itemsize
    budget.spend_on_frames(*image.size, pages, len(mode.bands) * depth)
    if image.format == "JPEG" and image.info.get("progressive"):
        budget.spend(image.width * image.height * extra_passes(content))
    elif image.format == "JPEG2000":
        budget.spend(block_cost(content))
    elif image.format == "TIFF":
        tile_pixels = (_tag(image, "TileWidth") or 0) * (_tag(image, "TileLength") or 0)
        budget.hold(tile_pixels * len(mode.bands) * depth)
        budget.spend(max(tile_pixels - image.width * image.height, 0) * len(mode.bands) * depth * pages)


def _count_pages(image: Image.Image) -> tuple[int, bool]:
    """How many pages are slices, and whether more follow that are not mere previews."""
    if image.format != "TIFF":
        return 1, image.format != "JPEG" and bool(getattr(image, "is_animated", False))
    width, height = image.size
    for page in range(1, most_frames(width, height) + 1):
        try:
            image.seek(page)
        except EOFError:
            return page, False
        if image.size != (width, height):
            return page, _has_large_page(image, page, width, height)
    return most_frames(width, height) + 1, False


def _has_large_page(image: Image.Image, first: int, width: int, height: int) -> bool:
    for page in range(first, first + _MOST_PREVIEWS):
        try:
            image.seek(page)
        except EOFError:
            return False
        if 2 * image.width > width and 2 * image.height > height:
            return True
    return True


def decode_raster(content: bytes, format: str, budget: Budget) -> Iterator[Picture]:
    image = open_raster(content, format)
    pages, has_more = _count_pages(image)
    image.seek(0)
    pay_for_raster(image, content, budget, pages)
    offset = None
    for page in range(pages):
        image.seek(page)
        image.load()
        identifying_fields = screen_raster(image, budget)
        if image.mode in _DEEP_GREY or (pages == 1 and _has_deep_colour(image, content)):
            values = np.asarray(_upright(image)) if image.mode in _DEEP_GREY else _deep_colour_values(content, format)
            grey = values if values.ndim == 2 else values[..., 0]
            # Pillow inverts such a TIFF only when it has eight bits.
            is_negative = format == "TIFF" and _tag(image, "PhotometricInterpretation") == _WHITE_IS_ZERO
            if offset is None and not is_negative:  # the slices of one file share it
                offset = hounsfield_offset(grey)
            picture = _deep(values, format, is_negative=is_negative)
            if offset is not None:
                picture = _as_ct(picture, lung_window(grey, offset))
        else:
            picture = _eight_bit(_upright(image), format)
        notes = (*picture.notes, FRAMES_LEFT_OUT) if has_more else picture.notes
        yield replace(picture, notes=notes, identifying_fields=identifying_fields)


def _tag(image: Image.Image, name: str) -> Any:
    return image.getexif().get(ExifTags.Base[name])


def _upright(image: Image.Image) -> Image.Image:
    """Pillow would copy a picture that needs no turn."""
    return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)


def _has_deep_colour(image: Image.Image, content: bytes) -> bool:
    if image.format == "TIFF":
        return 16 in np.atleast_1d(_tag(image, "BitsPerSample") or 8)
    return image.format == "PNG" and content[_PNG_DEPTH_BYTE] == 16


def _deep_colour_values(content: bytes, format: str) -> Array:
    """Pillow would keep only the high byte, which leaves 12-bit data nearly black."""
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if values is None:
        raise UnreadableImageError(f"this kind of 16-bit colour {format} cannot be read")
    return values


def _as_ct(picture: Picture, windowed: Array) -> Picture:
    """The bits in use would differ between slices, with metal or without."""
    bits = max(picture.bits, 16)
    return Picture(windowed, picture.format, bits, is_ct=True, notes=(SHIFTED_UNITS,), uncorrected=picture.grey)


def _deep(values: Array, format: str, *, is_negative: bool) -> Picture:
    low, high = display_range(values)
    bits = 32 if values.dtype.kind == "f" else int(high - min(low, 0)).bit_length()
    shown = stretch(values, low, high)
    if shown.ndim == 2:
        return Picture(1 - shown if is_negative else shown, format, bits)
    grey, colour = split_colour(shown)
    return Picture(grey, format, bits, colour)


def _eight_bit(image: Image.Image, format: str) -> Picture:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    if image.mode in {"L", "1"}:
        return Picture(np.asarray(image if image.mode == "L" else image.convert("L")), format)
    grey, colour = split_colour(np.asarray(image.convert("RGB")))
    return Picture(grey, format, rgb=colour)
