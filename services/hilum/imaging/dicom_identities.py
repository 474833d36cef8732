"""Which fields of a DICOM header identify a person. PS3.15 Annex E lists those that may; their values decide."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import pydicom
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import get_entry
from pydicom.dataelem import RawDataElement
from pydicom.valuerep import PN_DELIMS

from hilum.domain.identities.names import Evidence, evidence_in, judge_name_field, name_words
from hilum.domain.identities.numbers import judge_birth_date, judge_number
from hilum.domain.identities.signs import (
    ADDRESS,
    BIRTH_DATE,
    CONTACT,
    NAME,
    PARTLY_SCREENED,
    RECORD_NUMBER,
    Sign,
    in_field,
    strongest,
)
from hilum.domain.identities.text import Known, signs_in
from hilum.domain.identities.words import may_be_name, words_of
from hilum.imaging.dicom_file import pay_for_sequences
from hilum.imaging.dicom_header import first
from hilum.imaging.limits import Budget
from hilum.imaging.text_allowance import TextAllowance

_PATIENTS_NAMES = {"PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName"}
_OTHER_NAMES = {"CameraOwnerName", "TopicAuthor"}
"""Besides every field whose VR is PN."""
_BIRTH_DATES = {"PatientBirthDate", "PatientBirthDateInAlternativeCalendar"}
_NUMBERS = {
    "PatientID", "OtherPatientIDs", "AccessionNumber", "AdmissionID", "ServiceEpisodeID", "MedicalRecordLocator",
    "InsurancePlanIdentification", "PlacerOrderNumberImagingServiceRequest", "FillerOrderNumberImagingServiceRequest",
}  # fmt: skip
_NEVER_PSEUDONYMS = {"MedicalRecordLocator", "InsurancePlanIdentification"}
_ADDRESSES = {"PatientAddress", "PersonAddress", "ReferringPhysicianAddress", "DistributionAddress", "AddressTrial"}
_CONTACTS = re.compile("Telephone|Telecom|PhoneNumber")
_NAMED_AFTER_PEOPLE = re.compile("Institution|Manufactur|Issuer|Organization|Sponsor|Site|Center|Software|^Cod|Kernel")
"""Hospitals, makers and coded terms. Only the patient's own name counts there."""
_STAFF_CODES = re.compile("Person|Performer|Physician|Operator|Observer|Creator")
_TEXT = {"PN", "LO", "SH", "ST", "LT", "UT", "UC", "UR", "AE"}
_BINARY = {"UN", "OB"}

_DEEPEST = 16
_FIELD_COST = 200
_BINARY_BYTES = 2**18
"""A maker's own header starts its block. What follows is raw data."""
_STRING = re.compile(rb"[\x20-\x7e\xa0-\xff]{6,200}")
_PLAIN_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1a\x1c-\x1f]*\x00?")
_ITEM = b"\xfe\xff\x00\xe0"
_AS_A_NAME = re.compile(r"[^\W\d_][^\d^]+\^[^\d]+")


class _Field(NamedTuple):
    label: str
    """Its keyword or tag, after that of the outermost sequence around it."""
    keyword: str
    vr: str
    text: str
    parent: str


class Screened(NamedTuple):
    fields: tuple[str, ...]
    """The texts of the signs, which name fields."""
    known: Known


@lru_cache(2**12)
def _described(tag: int) -> tuple[str, str, str]:
    """Its VR, its keyword, and what to call it."""
    try:
        vr, *_, keyword = get_entry(tag)
    except KeyError:
        return "UN", "", f"private field ({tag >> 16:04X},{tag & 0xFFFF:04X})"
    return vr, keyword, keyword


def _decoded(value: Any, encodings: list[str]) -> str:
    if not isinstance(value, bytes):
        return "\\".join(map(str, value)) if isinstance(value, list | pydicom.multival.MultiValue) else str(value)
    if b"\x1b" not in value:
        try:
            return value.decode()  # it is often written without saying so, and other text is hardly ever valid UTF-8
        except UnicodeDecodeError:
            pass
    return decode_bytes(value, encodings, PN_DELIMS)


class _Reader:
    """Collects a header's text without converting its other fields, which would take longer than decoding a slice."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._allowance = TextAllowance(budget)
        self.fields: set[_Field] = set()
        self.is_whole = True

    def read(self, dataset: pydicom.Dataset, encodings: list[str], around: tuple[str, ...] = ()) -> None:
        self._budget.spend(len(dataset) * _FIELD_COST)
        if "SpecificCharacterSet" in dataset:
            encodings = convert_encodings(dataset.SpecificCharacterSet)
        sequences = []
        for element in list(dataset.values()):
            tag = int(element.tag)
            usual_vr, keyword, name = _described(tag)
            vr = usual_vr if element.VR in {None, "UN"} else str(element.VR)
            if vr == "SQ":
                sequences.append((element, name))
            elif keyword == "EncapsulatedDocument":
                self.is_whole = False
            elif vr in _TEXT or vr in {"DA", "UI"} or (not keyword and vr in _BINARY):
                is_private_creator = not keyword and tag & 0xFFFF < 0x100
                if element.value and not is_private_creator:
                    label = f"{around[0]} > {name}" if around else name
                    for kind, text in self._texts(element.value, vr, encodings):
                        self.fields.add(_Field(label, keyword, kind, text.strip(" \0"), around[-1] if around else ""))
        # They come last, so that a vast one leaves the patient's own fields read.
        for element, name in sequences:
            if len(around) >= _DEEPEST:
                self.is_whole = False
                continue
            if isinstance(element, RawDataElement) and not around:
                pay_for_sequences(dataset, [element.tag], self._budget)
            for item in dataset[element.tag].value:
                self.read(item, encodings, (*around, name))

    def _texts(self, value: Any, vr: str, encodings: list[str]) -> Iterator[tuple[str, str]]:
        if vr in _BINARY and not _PLAIN_TEXT.fullmatch(value[:_BINARY_BYTES]):
            # A private sequence that its file does not mark as one holds ordinary fields.
            kind = "LO" if value.startswith(_ITEM) else "OB"
            strings = set(_STRING.findall(value[:_BINARY_BYTES]))
            yield from (
                (kind, self._allowance.take(each.decode("latin-1")))
                for each in strings
                if each.isascii() or kind == "LO"
            )
        else:
            self._allowance.spend(len(value) if isinstance(value, bytes) else 0)
            yield "LO" if vr in _BINARY else vr, _decoded(value, encodings)


def _is_stated(value: str) -> bool:
    return any(map(may_be_name, name_words(value))) or len(set(re.findall(r"\d", value))) > 1


def _judge_own_field(field: _Field, value: str) -> Sign | None:
    """Of a field that is meant for a name, a birth date, an address or a telephone number."""
    if field.vr == "PN" or field.keyword in _OTHER_NAMES:
        return judge_name_field(value)
    if field.keyword == "CodeMeaning" and _STAFF_CODES.search(field.parent) and "Role" not in field.parent:
        return judge_name_field(value)
    if field.keyword in _BIRTH_DATES:
        return judge_birth_date(value)
    if field.keyword in _ADDRESSES:
        return Sign(ADDRESS) if _is_stated(value) else None
    if _CONTACTS.search(field.keyword):
        return Sign(CONTACT) if "@" in value or len(set(re.findall(r"\d", value))) > 1 else None
    return None


def _judge_text(field: _Field) -> list[Sign]:
    if field.vr in {"DA", "UI", "PN"}:
        return []
    if field.vr == "OB" or _NAMED_AFTER_PEOPLE.search(field.keyword):
        return signs_in(field.text, patients_only=True)
    is_open = not field.keyword or "Comments" in field.keyword or field.keyword in _NUMBERS
    if is_open and len(field.text) < 64:
        words = words_of(field.text)
        if 2 <= len(words) <= 4 and all(may_be_name(word) or len(word) == 1 for word in words):
            if _AS_A_NAME.fullmatch(field.text) or evidence_in(field.text) >= Evidence.ONE_COMMON:
                return [Sign(NAME)]
            if field.keyword and field.text.istitle() and not re.search(r"\d", field.text) and evidence_in(field.text):
                return [Sign(NAME, sure=False), *signs_in(field.text)]
    return signs_in(field.text)


def _judge(fields: set[_Field], *, says_deidentified: bool) -> tuple[list[Sign], Known]:
    known, found = Known(), list[Sign | None]()
    is_named = False
    for field in fields:
        for value in field.text.split("\\"):
            sign = _judge_own_field(field, value)
            if sign and sign.what == BIRTH_DATE and says_deidentified:  # it may have been shifted
                sign = Sign(BIRTH_DATE, sure=False)
            if sign and (field.keyword in _PATIENTS_NAMES or sign.what == BIRTH_DATE):
                known.add(value, sign)
                is_named |= sign.sure and sign.what == NAME
            found.append(in_field(field.label, [sign]))
    # An anonymiser that writes one code as both name and number has replaced both.
    codes = {field.text.strip("^") for field in fields if field.label == "PatientName"}
    for field in fields:
        for value in field.text.split("\\") if field.keyword in _NUMBERS else ():
            sign = judge_number(value, beside_a_name=is_named or field.keyword in _NEVER_PSEUDONYMS)
            if sign and (sign.sure or not (value in codes or (says_deidentified and not field.parent))):
                known.add(value, Sign(RECORD_NUMBER, sign.sure))
                found.append(Sign(field.label, sign.sure))
    for field in fields:
        # A newborn's film is taken on its birth date.
        repeated = known.repeated_in(field.text) if field.vr != "DA" or not field.keyword else []
        is_uid = field.vr == "UI"
        repeated = [sign for sign in repeated if sign.sure and not (is_uid and sign.what != RECORD_NUMBER)]
        found.append(in_field(field.label, [*_judge_text(field), *repeated]))
    return strongest(found), known


def screen_header(dataset: pydicom.Dataset, budget: Budget) -> Screened:
    """A header that is damaged or past a limit is screened as far as it goes, and its image is still read."""
    reader = _Reader(budget)
    try:
        reader.read(dataset, convert_encodings(None))
    except MemoryError:
        raise
    except Exception:  # pydicom raises every kind
        reader.is_whole = False
    says_deidentified = first(dataset, "PatientIdentityRemoved") == "YES"
    signs, known = _judge(reader.fields, says_deidentified=says_deidentified)
    fields = [sign.text for sign in signs]
    return Screened(tuple(fields if reader.is_whole else [*fields, PARTLY_SCREENED]), known)
