"""Screens a file that decoding did not: a DICOM report, a dose screen, a mask, a note, or a damaged image."""

import codecs
import re
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from hilum.domain.errors import UnavailableError
from hilum.domain.identities.numbers import RECORD_WORDS
from hilum.domain.identities.signs import PARTLY_SCREENED, Sign, strongest
from hilum.domain.identities.text import BIRTH_WORDS, Known, signs_in
from hilum.imaging.decode import decode
from hilum.imaging.limits import FREE_BYTES, Budget
from hilum.imaging.raster import open_raster
from hilum.imaging.raster_identities import screen_raster
from hilum.imaging.sniff import HEAD_BYTES, RASTER_FORMATS, image_format
from hilum.ingestion.source import Source
from hilum.ingestion.text import measure

MAX_TEXT_BYTES = 2**25
MAX_MARKED_CHARACTERS = 2**20
MAX_FRAMES = 4
_FIRST_BYTES = 2**18
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MARKED = (
    r"(?i)pa[tcz]ient|\bpa?t\b|name|acc|\^|\d-\d\d|\d{17}|[a-z]{6}\d\d[a-z]|\P{ascii}"
    rf"|{RECORD_WORDS}|{BIRTH_WORDS}"
)
"""Lines without any of this mark nothing as a patient's."""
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
    text = content.decode("utf-16" if content.startswith(_WIDE) else "utf-8", "replace")
    lines = pl.Series([text]).str.extract_all(r"[^\n{}]{1,2000}").explode().drop_nulls()
    marked = lines.filter(lines.str.contains(_MARKED)).unique().sort()
    affordable = marked.filter(marked.str.len_chars().cum_sum() <= MAX_MARKED_CHARACTERS)
    as_fields = affordable.str.replace_all(r"(\w)>([^<\s])", "$1: $2")  # as XML's are
    screen.in_text = strongest(sign for line in as_fields for sign in signs_in(line, patients_only=True))
    screen.is_whole = len(affordable) == len(marked)


def _pixels(content: bytes, screen: FileScreen) -> None:
    for frame, picture in enumerate(islice(decode(content), MAX_FRAMES + 1)):
        if frame == MAX_FRAMES:
            screen.is_whole = False
        else:
            screen.in_pixels += measure.identities_in(picture)


def screen_file(source: Source, path: str, *, pixels: bool = False) -> FileScreen:
    """As far as it can be read."""
    screen = FileScreen()
    try:
        head = source.read(path, _FIRST_BYTES + 1)
        format = image_format(head[:HEAD_BYTES])
        if not format and _NO_TEXT.match(head[:HEAD_BYTES]) and not head.startswith(_WIDE):
            return FileScreen(is_whole=False)
        if not format and len(head) > _FIRST_BYTES and source.size(path) > MAX_TEXT_BYTES:
            return FileScreen(is_whole=False)
        content = head if len(head) <= _FIRST_BYTES else source.read_image(path, FREE_BYTES if format else _FIRST_BYTES)
        if format:
            _header(content, format, screen)
        else:
            _text(content, screen)
        if pixels:
            _pixels(content, screen)
    except (MemoryError, UnavailableError):
        raise
    except Exception:  # parsers raise every kind, and their text can quote a name
        screen.is_whole = False
    return screen
