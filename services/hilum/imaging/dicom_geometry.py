"""Where a CT frame lies in the patient, and how it was acquired and reconstructed. See `domain/geometry.py`."""

import re

import numpy as np
import pydicom

from hilum.domain.geometry import Geometry
from hilum.domain.shard import digest
from hilum.imaging.dicom_header import first, group_of, number, numbers, texts
from hilum.imaging.orientation import plane_and_turn

_FARTHEST = 1e6
"""A number beyond this is a placeholder or damage."""


def geometry(dataset: pydicom.Dataset, frame: int) -> Geometry:
    """Without what the header lacks, and empty if it does not say where the frame lies."""
    place = _in_patient(dataset, frame) or _along_series(dataset, frame)
    if not place or max(map(abs, place.values())) > _FARTHEST:
        return {}
    content = group_of(dataset, frame, "FrameContentSequence")
    is_single = (number(dataset, "NumberOfFrames") or 1) == 1
    # A kernel's name is free text, and is only ever compared.
    kernel = "".join(texts(group_of(dataset, frame, "CTReconstructionSequence"), "ConvolutionKernel"))
    measures = place | {
        "thickness": number(group_of(dataset, frame, "PixelMeasuresSequence"), "SliceThickness"),
        "instance": number(dataset, "InstanceNumber") if is_single else number(content, "InStackPositionNumber"),
        "series_number": number(dataset, "SeriesNumber"),
        "acquisition": number(content, "FrameAcquisitionNumber") or number(dataset, "AcquisitionNumber"),
        "seconds": _seconds(dataset, content),
        "contrast": float(bool(first(dataset, "ContrastBolusAgent"))),
    }
    known: Geometry = {
        name: round(value, 3) for name, value in measures.items() if value is not None and abs(value) <= _FARTHEST
    }
    return known | {"kernel": digest(kernel.upper())[:8]} if kernel else known


def _in_patient(dataset: pydicom.Dataset, frame: int) -> dict[str, float]:
    holder = group_of(dataset, frame, "PlanePositionSequence")
    corner = numbers(holder, "ImagePositionPatient")
    # Outside the functional groups, one position stands for all the frames of a file.
    if len(corner) != 3 or (holder is dataset and (number(dataset, "NumberOfFrames") or 1) > 1):
        return {}
    cosines = numbers(group_of(dataset, frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    spacing = numbers(group_of(dataset, frame, "PixelMeasuresSequence"), "PixelSpacing")
    place = {"z": corner[2], "z_is_up": 1.0}
    if len(spacing) != 2 or min(spacing) <= 0 or plane_and_turn(cosines)[0] is None:
        return place
    across = np.array(cosines[:3]) * spacing[1]
    down = np.array(cosines[3:]) * spacing[0]
    x, y, z = corner + (across * (dataset.Columns - 1) + down * (dataset.Rows - 1)) / 2
    width, depth, _ = np.abs(across * dataset.Columns + down * dataset.Rows)
    return place | {
        "x": float(x),
        "y": float(y),
        "z": float(z),
        "field_width": float(width),
        "field_depth": float(depth),
    }


def _along_series(dataset: pydicom.Dataset, frame: int) -> dict[str, float]:
    """Slice Location and the order of frames do not say which way the head is."""
    if (number(dataset, "NumberOfFrames") or 1) > 1:
        step = number(dataset, "SpacingBetweenSlices") or number(dataset, "SliceThickness")
        return {"z": frame * step} if step else {}
    location = number(dataset, "SliceLocation")
    return {} if location is None else {"z": location}


def _seconds(dataset: pydicom.Dataset, content: pydicom.Dataset) -> float | None:
    """The time of day only, since a date helps to identify a person."""
    stamp = str(first(content, "FrameAcquisitionDateTime") or first(dataset, "AcquisitionDateTime") or "")
    time = re.match(r"(\d\d):?(\d\d):?(\d\d(\.\d+)?)", stamp[8:] or str(first(dataset, "AcquisitionTime")))
    return 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3]) if time else None
