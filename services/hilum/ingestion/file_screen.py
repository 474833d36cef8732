"""Screens a file that decoding did not: a DICOM report, a dose screen, a mask, a note, or a damaged image."""

import re
from dataclasses import dataclass, field
from itertools import islice

from hilum.domain.errors import UnavailableError
from hilum.domain.identities.signs import PARTLY_SCREENED, Sign
from hilum.domain.identities.text import Known, signs_in
from hilum.imaging.decode import decode
from hilum.imaging.limits import Budget
from hilum.imaging.raster import open_raster
from hilum.imaging.raster_identities import screen_raster
from hilum.imaging.sniff import HEAD_BYTES, RASTER_FORMATS, image_format
from hilum.ingestion.source import Source
from hilum.ingestion.text import measure

MAX_TEXT_BYTES = 2**18
MAX_FRAMES = 4
_NO_TEXT = re.compile(rb"%PDF|.*[\x00-\x08]", re.DOTALL)


@dataclass
class FileScreen:
    fields: tuple[str, ...] = ()
    """As `Picture.identifying_fields`."""
    known: Known = field(default_factory=Known)
    in_text: list[Sign] = field(default_factory=list)
    in_pixels: list[measure.Identity] = field(default_factory=list)
    is_whole: bool = True


def _header(content: bytes, format: str, screen: FileScreen) -> None:
    budget = Budget(len(content))
    if format == "DICOM":
        from hilum.imaging.dicom_file import read_dataset
        from hilum.imaging.dicom_identities import screen_header

        screen.fields, screen.known = screen_header(read_dataset(content, budget, pixels=False), budget)
    elif format in RASTER_FORMATS:
        screen.fields = screen_raster(open_raster(content, format), budget, screen.known)
    else:
        from hilum.imaging.nifti import screen_nifti

        screen.fields = screen_nifti(content, budget)
    screen.is_whole = PARTLY_SCREENED not in screen.fields


def _text(content: bytes, screen: FileScreen) -> None:
    """A README names its authors, so only what is marked as a patient's counts."""
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    is_text = is_wide or not _NO_TEXT.match(content[:HEAD_BYTES])
    if is_text:
        text = content[:MAX_TEXT_BYTES].decode("utf-16" if is_wide else "utf-8", "replace")
        screen.in_text = signs_in(re.sub(r"(?<=\w)>(?=[^<\s])", ": ", text), patients_only=True)  # also XML's fields
    screen.is_whole = is_text and len(content) <= MAX_TEXT_BYTES


def _pixels(content: bytes, screen: FileScreen) -> None:
    for frame, picture in enumerate(islice(decode(content), MAX_FRAMES + 1)):
        if frame == MAX_FRAMES:
            screen.is_whole = False
        else:
            screen.in_pixels += measure.find_identities(picture.levels)


def screen_file(source: Source, path: str, *, pixels: bool = False) -> FileScreen:
    """As far as it can be read."""
    screen = FileScreen()
    try:
        head = source.read(path, MAX_TEXT_BYTES + 1)
        if format := image_format(head[:HEAD_BYTES]):
            content = head if len(head) <= MAX_TEXT_BYTES else source.read_image(path)
            _header(content, format, screen)
            if pixels:
                _pixels(content, screen)
        else:
            _text(head, screen)
    except (MemoryError, UnavailableError):
        raise
    except Exception:  # parsers raise every kind, and their text can quote a name
        screen.is_whole = False
    return screen
