"""What a screen may say of an identity: its kind or its place, and whether that is sure. Never its text."""

from collections.abc import Iterable
from typing import NamedTuple

from hilum.domain.reading_notes import SEPARATOR

NAME = "a name"
BIRTH_DATE = "a birth date"
RECORD_NUMBER = "a record number"
ADDRESS = "an address"
CONTACT = "a telephone number or e-mail address"

PERHAPS = "perhaps "
"""Starts the text of a sign that cannot be told from a pseudonym or an ordinary word."""
PARTLY_SCREENED = "not screened in full"
"""Stands among a file's identifying fields when some of its header could not be read."""


class Sign(NamedTuple):
    what: str
    sure: bool = True

    @property
    def text(self) -> str:
        return self.what if self.sure else PERHAPS + self.what


def strongest(signs: Iterable[Sign | None]) -> list[Sign]:
    """Each kind once and in order, as sure as the surest of its signs."""
    found = {sign for sign in signs if sign}
    return sorted(sign for sign in found if sign.sure or Sign(sign.what) not in found)


def in_field(field: str, signs: Iterable[Sign | None]) -> Sign | None:
    """One sign that names the field in place of what it holds."""
    found = strongest(signs)
    return Sign(field, any(sign.sure for sign in found)) if found else None


def joined(signs: Iterable[Sign | None]) -> str | None:
    """As a cell of the catalogue."""
    return SEPARATOR.join(sign.text for sign in strongest(signs)) or None
