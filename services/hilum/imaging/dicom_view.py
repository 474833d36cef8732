"""Tells a scan's axial slices from the other pictures that an export of its study holds."""

import re

import pydicom
from pydicom import uid

from hilum.domain.reading_notes import LOCALISER, OTHER_MODALITY, PROJECTION, REFORMAT, SAVED_SCREEN
from hilum.imaging.dicom_header import first, group_of, numbers, texts
from hilum.imaging.orientation import Turn, plane_and_turn

_CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
_OTHER_MODALITIES = {"MR", "PT", "NM", "US"}
_SCREEN = re.compile(r"SCREEN ?(SAVE|SHOT|CAPTURE)|DOSE[ _]?(INFO|REPORT|RECORD)|\bPROT(OCOL)?\b")
_SCREEN_SERIES = re.compile(r"dose[ _]?(info|report|record)|patient protocol|exam summary|screen ?save", re.IGNORECASE)
_PROJECTION = re.compile(r"(?<![A-Z])(MIP|MINIP|MIN ?IP|MAX_IP|MIN_IP|VRT|VOLUME[ _]RENDER\w*|PJN)(?![A-Z])")
_OTHER_PART = re.compile(
    r"ABDOMEN|PELVIS|HIP|SKULL|HEAD|BRAIN|SINUS|[CL]SPINE|SHOULDER|HUMERUS|ELBOW|FOREARM|ARM|WRIST|HAND|FINGER"
    r"|FEMUR|THIGH|KNEE|LEG|ANKLE|FOOT|EXTREMITY|BREAST"
)

OTHER_PART = "its header names another part of the body than the chest"
"""A note and no reason to exclude, since the field is often wrong."""


def _image_type(dataset: pydicom.Dataset, frame: int) -> list[str]:
    frame_type = texts(group_of(dataset, frame, "CTImageFrameTypeSequence"), "FrameType")
    return [value.upper() for value in frame_type or texts(dataset, "ImageType")]


def modality_of(dataset: pydicom.Dataset) -> str | None:
    """An anonymiser or a converter may blank the field, and leave the file's class."""
    stated: str | None = first(dataset, "Modality")
    return "CT" if stated in {None, "OT"} and first(dataset, "SOPClassUID") in _CT_CLASSES else stated


def view_of(dataset: pydicom.Dataset, frame: int) -> tuple[str | None, Turn]:
    """Why the frame is not to be judged, if it is not; and what makes it upright."""
    modality = modality_of(dataset)
    if modality in _OTHER_MODALITIES:
        return OTHER_MODALITY, Turn.NONE
    if modality != "CT":
        return None, Turn.NONE
    kinds = _image_type(dataset, frame)
    cosines = numbers(group_of(dataset, frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    plane, turn = plane_and_turn(cosines)
    is_capture = str(first(dataset, "SOPClassUID")).startswith(uid.SecondaryCaptureImageStorage)
    if {"LOCALIZER", "SCOUT", "TOPOGRAM"}.intersection(kinds):
        return LOCALISER, Turn.NONE
    named_as_screen = is_capture and _SCREEN_SERIES.search(str(first(dataset, "SeriesDescription")))
    if named_as_screen or ((is_capture or plane is None) and _SCREEN.search("\\".join(kinds))):
        return SAVED_SCREEN, Turn.NONE
    if plane not in {"axial", None}:
        return REFORMAT, Turn.NONE
    if _PROJECTION.search("\\".join(kinds)):
        return PROJECTION, turn
    return None, turn


def body_part_notes(dataset: pydicom.Dataset) -> tuple[str, ...]:
    """Only the standard's own terms count: the field is free text, in any language."""
    stated = str(first(dataset, "BodyPartExamined")).strip().upper()
    return (OTHER_PART,) if _OTHER_PART.fullmatch(stated) else ()
