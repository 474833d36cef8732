"""The frames of a DICOM file."""

from collections.abc import Iterator

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, iter_pixels

from hilum.domain.arrays import Array
from hilum.domain.errors import NotAnImageError, UnreadableImageError
from hilum.domain.reading_notes import LOCALISER, TURNED
from hilum.imaging import dicom_jpeg, dicom_jpeg2000
from hilum.imaging.codestream import block_cost, extra_passes, stated_samples
from hilum.imaging.dicom_file import pay_for_sequences, read_dataset
from hilum.imaging.dicom_geometry import geometry
from hilum.imaging.dicom_grey import Shown, grey_levels
from hilum.imaging.dicom_header import attributes, first, identifier, numbers
from hilum.imaging.dicom_identities import screen_header
from hilum.imaging.dicom_view import body_part_notes, modality_of, view_of
from hilum.imaging.limits import Budget, check_size
from hilum.imaging.orientation import Turn, turned
from hilum.imaging.picture import Picture, display_range, split_colour, stretch

_SEQUENCES_READ = (
    "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence", "ModalityLUTSequence", "VOILUTSequence",
)  # fmt: skip
_COMPRESSED = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes, uid.RLELossless}
_RLE_HEADER_BYTES = 64


def _open(content: bytes, budget: Budget) -> tuple[pydicom.Dataset, Iterator[Array]]:
    """The header, and each frame's stored values."""
    dataset = read_dataset(content, budget)
    _require_pixels(dataset)
    pay_for_sequences(dataset, _SEQUENCES_READ, budget)
    _pay_for_pixels(dataset, budget)
    return dataset, iter_pixels(dataset, decoding_plugin=_plugin(dataset))


def _plugin(dataset: pydicom.Dataset) -> str:
    """Empty where pydicom may choose."""
    if dicom_jpeg.is_available(dataset.file_meta.TransferSyntaxUID):
        return dicom_jpeg.PLUGIN
    return dicom_jpeg2000.PLUGIN if dicom_jpeg2000.suits(dataset) else ""


def decode_dicom_labels(content: bytes, budget: Budget) -> Iterator[tuple[Array, Turn]]:
    """A mask's stored values, since one saved with its image's header has that image's rescale and window."""
    dataset, frames = _open(content, budget)
    for frame, stored in enumerate(frames):
        labels = stored.max(axis=2) if stored.ndim == 3 else stored
        yield labels.astype(np.float32) - labels.min(), view_of(dataset, frame)[1]


def decode_dicom(content: bytes, budget: Budget) -> Iterator[Picture]:
    dataset, frames = _open(content, budget)
    identifying_fields = screen_header(dataset, budget).fields
    modality = modality_of(dataset)
    place = (
        numbers(dataset, "ImagePositionPatient") or first(dataset, "SliceLocation") or first(dataset, "InstanceNumber")
    )
    for frame, stored in enumerate(frames):
        view_problem, turn = view_of(dataset, frame)
        # A CT scanner's scout view is a projection, not a slice in Hounsfield units.
        is_ct = modality == "CT" and view_problem != LOCALISER
        values = apply_color_lut(stored, dataset) if dataset.PhotometricInterpretation == "PALETTE COLOR" else stored
        colour = None
        if values.ndim == 3:
            rgb = values[..., :3]
            grey, colour = split_colour(rgb if rgb.dtype == np.uint8 else stretch(rgb, *display_range(rgb)))
            shown = Shown(grey)
        else:
            shown = grey_levels(values, dataset, frame, is_ct=is_ct)
        uncorrected = shown.grey if turn and shown.uncorrected is None else shown.uncorrected
        yield Picture(
            turned(shown.grey, turn),
            "DICOM",
            int(first(dataset, "BitsStored") or 32),
            None if colour is None else turned(colour, turn),
            attributes(dataset, frame, identifying_fields),
            patient=identifier(dataset, "PatientID"),
            series=identifier(dataset, "SeriesInstanceUID"),
            study=identifier(dataset, "StudyInstanceUID"),
            position=f"{place}:{frame}",
            geometry=geometry(dataset, frame) if is_ct else {},
            identifying_fields=identifying_fields,
            is_ct=is_ct if modality in {"CT", "CR", "DX"} else None,
            notes=(*shown.notes, *([TURNED] if turn else []), *body_part_notes(dataset)),
            view_problem=view_problem,
            turn=turn,
            uncorrected=uncorrected,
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


def _pay_for_pixels(dataset: pydicom.Dataset, budget: Budget) -> None:
    width, height = int(dataset.Columns), int(dataset.Rows)
    frames = int(first(dataset, "NumberOfFrames") or 1)
    samples = int(first(dataset, "SamplesPerPixel") or 1)
    channels = 3 if dataset.PhotometricInterpretation == "PALETTE COLOR" else samples
    bytes_per_pixel = channels * max(int(dataset.BitsAllocated) // 8, 1)
    check_size(width, height, frames)
    syntax = dataset.file_meta.TransferSyntaxUID
    # Decoders go by the compressed frames, which may be more, or far larger, than the header says.
    if syntax in _COMPRESSED:
        found = 0
        for stream in generate_frames(dataset.PixelData, number_of_frames=frames):
            found += 1
            check_size(width, height, found)
            if syntax == uid.RLELossless:
                if len(stream) > 2 * width * height * bytes_per_pixel + _RLE_HEADER_BYTES:
                    raise ValueError("the frame is longer than its pixels can make it")
            elif stated_samples(stream) > width * height * samples:
                raise ValueError("the frame is larger than the header says")
            elif syntax in uid.JPEGTransferSyntaxes:
                budget.spend(width * height * extra_passes(stream))
            elif syntax in uid.JPEG2000TransferSyntaxes:
                budget.spend(block_cost(stream))
        if found < frames:
            raise ValueError("frames are missing")
        frames = found
    budget.spend_on_frames(width, height, frames, bytes_per_pixel)
