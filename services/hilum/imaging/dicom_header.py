"""The only DICOM header fields that Hilum keeps, besides those that describe the pixels."""

import math
import re
from collections.abc import Collection
from functools import cache
from typing import Any

import pydicom
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from hilum.domain.errors import UnreadableImageError
from hilum.domain.identifiers import identifies_no_one
from hilum.imaging.dicom_file import LONGEST_FIELD, read_dataset
from hilum.imaging.limits import Budget

_ALLOWED = {
    "vendor": "Manufacturer",
    "model": "ManufacturerModelName",
    "institution": "InstitutionName",
    "station": "StationName",
    "view": "ViewPosition",
    "kvp": "KVP",
    "photometric": "PhotometricInterpretation",
    "sex": "PatientSex",
}
_JOIN_KEYS = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "AccessionNumber", "PatientID")
_YEARS_PER = {"Y": 1.0, "": 1.0, "M": 1 / 12, "W": 1 / 52, "D": 1 / 365}


_tag = cache(Tag)
"""pydicom takes longer to look up a keyword than to parse its field."""


def _value(dataset: pydicom.Dataset, keyword: str) -> Any:
    tag = _tag(keyword)
    if tag not in dataset.keys():  # noqa: SIM118
        return None
    try:
        if not keyword.endswith("Sequence") and getattr(dataset.get_item(tag), "length", 0) > LONGEST_FIELD:
            return None
        return dataset[tag].value
    except (ValueError, BytesLengthException):
        return None


def first(dataset: pydicom.Dataset, keyword: str) -> Any:
    """A field's first value; None when it is absent, empty or malformed."""
    value = _value(dataset, keyword)
    if isinstance(value, MultiValue | pydicom.Sequence | list):
        value = value[0] if value else None
    return None if value == "" else value


def _as_number(value: object) -> float | None:
    """Some devices write a decimal comma, and some write words such as N/A."""
    try:
        parsed = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def number(dataset: pydicom.Dataset, keyword: str) -> float | None:
    return _as_number(first(dataset, keyword))


def numbers(dataset: pydicom.Dataset, keyword: str) -> list[float]:
    """Those of a field's values that are numbers."""
    return [parsed for value in texts(dataset, keyword) if (parsed := _as_number(value)) is not None]


def texts(dataset: pydicom.Dataset, keyword: str) -> list[str]:
    """All of a field's values."""
    value = _value(dataset, keyword)
    values = value if isinstance(value, MultiValue | list) else [value]
    return [str(each).strip() for each in values if each is not None]


def group_of(dataset: pydicom.Dataset, frame: int, macro: str) -> pydicom.Dataset:
    """What holds a frame's fields: enhanced multi-frame files keep them in functional groups."""
    per_frame = _value(dataset, "PerFrameFunctionalGroupsSequence") or []
    groups = [per_frame[frame]] if frame < len(per_frame) else []
    if shared := first(dataset, "SharedFunctionalGroupsSequence"):
        groups.append(shared)
    return next((first(group, macro) for group in groups if first(group, macro)), dataset)


def identifier(dataset: pydicom.Dataset, keyword: str) -> str | None:
    """None for what anonymisers leave behind, which would make everyone one patient."""
    text = str(first(dataset, keyword) or "").strip()
    return None if identifies_no_one(text) or re.fullmatch("0+|[xX]+", text) else text


def join_keys(content: bytes) -> dict[str, str]:
    """The identifiers by which a label table may name this file."""
    try:
        dataset = read_dataset(content, Budget(len(content)), pixels=False)
        return {keyword: value for keyword in _JOIN_KEYS if (value := identifier(dataset, keyword))}
    except Exception:
        raise UnreadableImageError("the DICOM header is damaged") from None


def attributes(dataset: pydicom.Dataset, frame: int, identifying: Collection[str] = ()) -> dict[str, str]:
    """Without the fields that were found to be `identifying`, such as a station that is named after the patient."""
    found = {name: None if keyword in identifying else first(dataset, keyword) for name, keyword in _ALLOWED.items()}
    found["kvp"] = first(group_of(dataset, frame, "CTXRayDetailsSequence"), "KVP") or found["kvp"]
    found["pixel spacing"] = (
        first(group_of(dataset, frame, "PixelMeasuresSequence"), "PixelSpacing")
        or first(dataset, "PixelSpacing")
        or first(dataset, "ImagerPixelSpacing")
    )
    if age := re.fullmatch(r"(\d+)([YMWD]?)", str(first(dataset, "PatientAge")).strip()):
        found["age"] = min(int(int(age[1]) * _YEARS_PER[age[2]]), 90)
    if year := re.match(r"\d{4}", str(first(dataset, "StudyDate") or first(dataset, "AcquisitionDate"))):
        found["year"] = year[0]
    return {name: str(value).strip() for name, value in found.items() if value is not None}
