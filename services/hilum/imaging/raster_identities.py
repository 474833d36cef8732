"""Which of the texts that a PNG, JPEG, TIFF or NIfTI file carries identify a person."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from PIL import ExifTags, Image

from hilum.domain.identities.names import Evidence, evidence_in, judge_name_field
from hilum.domain.identities.numbers import judge_birth_date, judge_number
from hilum.domain.identities.signs import NAME, PARTLY_SCREENED, Sign, in_field, strongest
from hilum.domain.identities.text import Known, signs_in
from hilum.imaging.limits import Budget
from hilum.imaging.text_allowance import TextAllowance

Text = tuple[str, str, str]
"""What to call a field, its own key, and its value. A key is the file's own text, and so is never printed."""

_USUAL_KEYS = {"title", "author", "description", "comment", "source", "warning", "disclaimer", "xmp"}
_NO_TEXT = re.compile(r"icc|exif|photoshop|raw profile|copyright|software|transparency|^mp|xml:com|extension")
_EXIF_TEXTS = (
    "ImageDescription", "DocumentName", "PageName", "Artist", "UserComment", "CameraOwnerName", "XPTitle", "XPComment",
    "XPAuthor", "XPKeywords", "XPSubject",
)  # fmt: skip
_IPTC = 0x0404
_MAKERS = re.compile(r"author|artist|owner|creator")
_PATIENTS_NAME = re.compile(r".*(patients?name|patient$|physiciansname|physicianname|operatorsname)|name")
_XML_FIELD = re.compile(r"<rdf:li[^<>]{0,80}>([^<]{1,2000})<|(?:Patient\w{0,20}|Headline|Title)(?:=\"|>)[^<\"]{1,200}")
_XMP_CREDIT = re.compile(r"<dc:(creator|rights)>.{0,1000}?</dc:\1>", re.DOTALL)


def _as_text(value: Any, *, wide: bool = False) -> str:
    if isinstance(value, bytes):
        is_wide = wide or value.startswith(b"UNICODE\0")
        value = value.removeprefix(b"UNICODE\0").removeprefix(b"ASCII\0\0\0")
        value = value.decode(("utf-16-be" if value[:1] == b"\0" else "utf-16-le") if is_wide else "utf-8", "replace")
    return re.sub(r"[\0-\x09]+", "\n", value).strip() if isinstance(value, str) else ""


def _texts(image: Image.Image) -> Iterator[Text]:
    for key, value in list(image.info.items()):
        name = str(key).casefold()
        if name == "xmp":
            fields = _XML_FIELD.finditer(_XMP_CREDIT.sub("", _as_text(value[: 2**18])))
            yield from (("XMP", "", match[1] or re.sub('="|>', ": ", match[0])) for match in fields)
        elif not _NO_TEXT.search(name) and (text := _as_text(value)):
            yield f"{image.format} {name if name in _USUAL_KEYS else 'text'}", str(key), text
    # Pillow joins none of a JPEG's comments, and keeps only the last in `info`.
    yield from (("JPEG comment", "", _as_text(value)) for kind, value in getattr(image, "applist", ()) if kind == "COM")
    if image.format == "JPEG" and (iptc := image.info.get("photoshop", {}).get(_IPTC)):
        yield "IPTC", "author", _as_text(iptc)
    exif = Image.Image.getexif(image)  # a PNG's own method would decode the picture
    tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    for name in _EXIF_TEXTS:
        if text := _as_text(tags.get(ExifTags.Base[name]), wide=name.startswith("XP")):
            yield f"EXIF {name}", name, text


def _judge(key: str, text: str) -> list[Sign | None]:
    name = re.sub(r"[\W_]", "", key.casefold())
    if _PATIENTS_NAME.fullmatch(name):
        return [judge_name_field(text)]
    if "birth" in name or name == "dob":
        return [judge_birth_date(text)]
    if _MAKERS.search(name):  # of a figure or a photograph, or else the patient
        is_person = evidence_in(text) >= Evidence.ONE_COMMON
        return [*signs_in(text, patients_only=True), Sign(NAME, sure=False) if is_person else None]
    if re.search("patientid|accession", name):
        return [judge_number(text), *signs_in(text)]
    is_written_as_dicom = bool(re.fullmatch(r"[^\W\d_][^\d^]{1,40}\^[^\d]{2,40}", text)) and evidence_in(text)
    is_unfamiliar_name = len(text) < 64 and text.istitle() and len(text.split()) <= 3 and evidence_in(text)
    return [
        *signs_in(f"{key}: {text}"),
        Sign(NAME, bool(is_written_as_dicom)) if is_written_as_dicom or is_unfamiliar_name else None,
    ]


def screen_texts(texts: Iterable[Text], budget: Budget, known: Known | None = None) -> tuple[str, ...]:
    """The texts of the signs, which name fields. The patient's name is added to `known`."""
    allowance, found = TextAllowance(budget), []
    unscreened = []
    try:
        for label, key, text in texts:
            allowance.spend(len(key) + len(text))
            signs = _judge(key, text)
            found.append(in_field(label, signs))
            if known is not None and Sign(NAME) in signs and len(text) < 64:
                known.add(text, Sign(NAME))
    except MemoryError:
        raise
    except Exception:  # past the limit, or damaged in any of the ways that Pillow raises for
        unscreened = [PARTLY_SCREENED]
    return (*(sign.text for sign in strongest(found)), *unscreened)


def screen_raster(image: Image.Image, budget: Budget, known: Known | None = None) -> tuple[str, ...]:
    """A PNG's text after its pixels is seen only once those are loaded."""
    return screen_texts(_texts(image), budget, known)
