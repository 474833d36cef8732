"""The only DICOM header fields that Hilum reads, besides those that describe the pixels."""

import io
import re
import warnings
from typing import Any

import pydicom
from pydicom import uid
from pydicom.multival import MultiValue

from hilum.domain.errors import UnreadableImageError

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
_PLACEHOLDER_WORD = (
    r"anonymi[sz](?:ed|er|e|ation)|anonymous|anonym[eo]?|anon|de.?identified|unknown|none|null|n/?a|removed|redacted"
    r"|no|patient|id"
)
_NO_IDENTIFIER = re.compile(rf"(?:{_PLACEHOLDER_WORD}|[\W_])*+|0+|x+", re.IGNORECASE)
"""Nothing but such words and punctuation. A number or a code beside them, as in ANON4810, tells people apart."""
_YEARS_PER = {"Y": 1.0, "": 1.0, "M": 1 / 12, "W": 1 / 52, "D": 1 / 365}

# pydicom quotes malformed values in its warnings, and those may be names or identifiers.
warnings.filterwarnings("ignore", module=r"pydicom\.")


def read_dataset(content: bytes, *, pixels: bool = True) -> pydicom.Dataset:
    dataset = pydicom.dcmread(io.BytesIO(content), force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return dataset


def first(dataset: pydicom.Dataset, keyword: str) -> Any:
    """A field's first value; None when it is absent, empty or malformed."""
    try:
        value = dataset.get(keyword)
    except ValueError:
        return None
    if isinstance(value, MultiValue | pydicom.Sequence | list):
        value = value[0] if value else None
    return None if value == "" else value


def number(dataset: pydicom.Dataset, keyword: str) -> float | None:
    """Some devices write a decimal comma."""
    value = first(dataset, keyword)
    return None if value is None else float(str(value).replace(",", "."))


def identifier(dataset: pydicom.Dataset, keyword: str) -> str | None:
    """None for what anonymisers leave behind, which would make everyone one patient."""
    text = str(first(dataset, keyword) or "").strip()
    return None if _NO_IDENTIFIER.fullmatch(text) else text


def join_keys(content: bytes) -> dict[str, str]:
    """The identifiers by which a label table may name this file."""
    try:
        dataset = read_dataset(content, pixels=False)
        return {keyword: value for keyword in _JOIN_KEYS if (value := identifier(dataset, keyword))}
    except Exception:
        raise UnreadableImageError("the DICOM header is damaged") from None


def attributes(dataset: pydicom.Dataset) -> dict[str, str]:
    found = {name: first(dataset, keyword) for name, keyword in _ALLOWED.items()}
    found["pixel spacing"] = first(dataset, "PixelSpacing") or first(dataset, "ImagerPixelSpacing")
    if age := re.fullmatch(r"(\d+)([YMWD]?)", str(first(dataset, "PatientAge")).strip()):
        found["age"] = min(int(int(age[1]) * _YEARS_PER[age[2]]), 90)
    if year := re.match(r"\d{4}", str(first(dataset, "StudyDate") or first(dataset, "AcquisitionDate"))):
        found["year"] = year[0]
    return {name: str(value).strip() for name, value in found.items() if value is not None}
