"""Fits a picture, and its mask, to a model's input."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np
from PIL import Image

from hilum.domain.arrays import Array
from hilum.domain.model import Framing, Model
from hilum.domain.specs import Modality
from hilum.imaging.picture import Picture
from hilum.imaging.remedies import WHITE_16, remedied, sixteen_bits

# Pillow's filters are the ones that torchvision and timm train with.
_FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
    "nearest": Image.Resampling.NEAREST,
}


def _scaled_size(width: int, height: int, framing: Framing) -> tuple[int, int]:
    rows, columns = framing.size
    if framing.fit == "stretch":
        return int(columns / framing.crop_share), int(rows / framing.crop_share)
    if framing.fit == "pad":
        scale = min(columns / width, rows / height)
    else:
        scale = max(int(columns / framing.crop_share) / width, int(rows / framing.crop_share) / height)
    return max(int(width * scale + 1e-6), 1), max(int(height * scale + 1e-6), 1)


def _centred(image: Image.Image, framing: Framing) -> Array:
    """Cropped, or padded with black."""
    rows, columns = framing.size
    left, top = round((image.width - columns) / 2), round((image.height - rows) / 2)
    return np.asarray(image.crop((left, top, left + columns, top + rows)))


def _with_remedy(picture: Picture, framing: Framing, lungs: Array | None) -> Picture:
    """In grey, as an export has it."""
    if picture.grey.dtype == np.uint8:
        return Picture(remedied(picture.grey, framing.remedy, lungs), picture.format)
    return Picture(remedied(sixteen_bits(picture), framing.remedy, lungs) / np.float32(WHITE_16), picture.format)


def frame_picture(picture: Picture, framing: Framing, lungs: Array | None = None) -> Array:
    """Channel, row, column, with one channel unless colour is both there and wanted. As deep as the file.

    A framing that crops needs the mask of the `lungs`.
    """
    if framing.remedy:
        picture = _with_remedy(picture, framing, lungs)
    size = _scaled_size(picture.grey.shape[1], len(picture.grey), framing)
    in_colour = framing.channels == 3 and picture.rgb is not None and picture.chroma is not None
    image = Image.fromarray(np.asarray(picture.rgb) if in_colour else picture.grey)
    framed = np.atleast_3d(_centred(image.resize(size, _FILTERS[framing.interpolation]), framing)).transpose(2, 0, 1)
    return framed if framed.dtype == np.uint8 else np.rint(framed.clip(0, 1) * 65535).astype(np.uint16)


def frame_for(model: Model, picture: Picture, lungs: Mapping[Modality, Array] | None) -> Array:
    """`lungs` has the picture's mask by each segmenter that the model needs."""
    return frame_picture(picture, model.framing, (lungs or {}).get(model.framing.modality))


def frame_masks(masks: Iterable[Array], sizes: Iterable[tuple[int, int]], framing: Framing) -> Array:
    """`sizes` has the width and height of each mask's file."""
    scaled = (
        cv2.resize(mask.astype(np.float32), _scaled_size(*size, framing)) >= 0.5
        for mask, size in zip(masks, sizes, strict=True)
    )
    return np.stack([_centred(Image.fromarray(mask.view(np.uint8)), framing) > 0 for mask in scaled])
