"""How much of a file's text is screened for identities, so that a hostile header costs no more than its pixels may."""

from hilum.domain.errors import UnreadableImageError
from hilum.imaging.limits import Budget

MAX_CHARACTERS = 2**18
_CHARACTER_COST = 500
"""Screening a character takes as long as decoding this many bytes of pixels."""


class TextAllowance:
    """Raises `UnreadableImageError` when the file has had its share."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._left = MAX_CHARACTERS

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise UnreadableImageError("the header has too much text to screen")
        self._budget.spend(characters * _CHARACTER_COST)

    def take(self, text: str) -> str:
        self.spend(len(text))
        return text
