"""DICOM pixels: the modality transform, then the VOI table or first window, then at most one inversion."""

from collections.abc import Iterator

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, iter_pixels

from hilum.domain.arrays import Array
from hilum.domain.errors import NotAnImageError, UnreadableImageError
from hilum.imaging import dicom_jpeg
from hilum.imaging.dicom_header import attributes, first, identifier, number, read_dataset
from hilum.imaging.picture import LUNG_WINDOW, Picture, check_size, display_range, split_colour, stretch

_AIR = -1000.0


def decode_dicom(content: bytes) -> Iterator[Picture]:
    dataset = read_dataset(content)
    _require_pixels(dataset)
    check_size(int(dataset.Columns), int(dataset.Rows), int(first(dataset, "NumberOfFrames") or 1))
    modality = first(dataset, "Modality")
    # A CT scanner's scout view is a projection, not a slice in Hounsfield units.
    is_ct = modality == "CT" and "LOCALIZER" not in (dataset.get("ImageType") or [])
    header = attributes(dataset)
    place = dataset.get("ImagePositionPatient") or first(dataset, "SliceLocation") or first(dataset, "InstanceNumber")
    plugin = dicom_jpeg.PLUGIN if dicom_jpeg.is_available(dataset.file_meta.TransferSyntaxUID) else ""
    for frame, stored in enumerate(iter_pixels(dataset, decoding_plugin=plugin)):
        colour = None
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            stored = apply_color_lut(stored, dataset)  # noqa: PLW2901
        if stored.ndim == 3:
            rgb = stored[..., :3]
            grey, colour = split_colour(rgb if rgb.dtype == np.uint8 else stretch(rgb, *display_range(rgb)))
        else:
            grey = _grey(stored, dataset, frame, is_ct=is_ct)
        yield Picture(
            grey,
            "DICOM",
            int(first(dataset, "BitsStored") or 32),
            colour,
            header,
            patient=identifier(dataset, "PatientID"),
            series=identifier(dataset, "SeriesInstanceUID"),
            study=identifier(dataset, "StudyInstanceUID"),
            position=f"{place}:{frame}",
            is_ct=is_ct if modality in {"CT", "CR", "DX"} else None,
        )


def _require_pixels(dataset: pydicom.Dataset) -> None:
    if any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        if first(dataset, "Modality") in {"SEG", "RTDOSE"}:
            raise NotAnImageError("a DICOM segmentation or dose map")
        return
    kind = getattr(
        first(dataset, "SOPClassUID") or first(dataset.file_meta, "MediaStorageSOPClassUID"), "name", "Image"
    )
    if "Rows" in dataset or "Image" in kind:
        raise UnreadableImageError("a DICOM image whose pixel data is missing")
    raise NotAnImageError("a DICOM document without pixels")


def _holder(dataset: pydicom.Dataset, frame: int, macro: str) -> pydicom.Dataset:
    """Enhanced multi-frame files keep their transforms in functional groups."""
    per_frame = list(dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    groups = [*per_frame, *(dataset.get("SharedFunctionalGroupsSequence") or [])]
    return next((first(group, macro) for group in groups if first(group, macro)), dataset)


def _grey(stored: Array, dataset: pydicom.Dataset, frame: int, *, is_ct: bool) -> Array:
    values = _modality_values(stored, _holder(dataset, frame, "PixelValueTransformationSequence"))
    padding = _padding(stored, dataset)
    # A CT exported as an 8-bit picture has no negative values, and no Hounsfield units.
    if is_ct and values.min() < 0:
        return stretch(np.where(padding, _AIR, values), *LUNG_WINDOW)
    shown = _apply_voi(values, _holder(dataset, frame, "FrameVOILUTSequence"))
    if shown is None:
        bits = None if values is not stored else int(first(dataset, "BitsStored") or 0)
        shown = stretch(values, *display_range(values[~padding], bits))
    if dataset.PhotometricInterpretation == "MONOCHROME1" or first(dataset, "PresentationLUTShape") == "INVERSE":
        shown = 1 - shown
    return shown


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
    if centre is None or not width or width <= 1 < float(np.ptp(values)):
        return None
    function = first(holder, "VOILUTFunction")
    if function == "SIGMOID":
        sigmoid: Array = 0.5 + 0.5 * np.tanh(2 * (values.astype(np.float32) - centre) / width)
        return sigmoid
    return stretch(values, centre - width / 2, centre + width / 2 - (function != "LINEAR_EXACT"))
