"""The search for identities in one picture: find the lines, read those long enough, and judge what they say."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.imaging.picture import Picture
from hilum.imaging.traces import COLOURED
from hilum.ingestion.text.identity import Identity, Kind
from hilum.ingestion.text.lines import Line, TooMuchTextError, find_lines
from hilum.ingestion.text.meaning import Meaning, meaning_of
from hilum.ingestion.text.reading import TURNS, Turn, read_line, strip_width

_SURE = 0.95
"""The reader's confidence from which a line counts as read. Two readings that agree need only `_GUESSED`."""
_SURE_WITH_LABEL = 0.7
_GUESSED = 0.85
"""Below this, a reading that looks harmless shows nothing."""
_LEGIBLE_HEIGHT = 4.5
_MOST_READ = 15_000
"""The width of all strips that are read in one picture: about 700 characters, and a second."""

# Lengths are in heights of a capital.
_SHORTEST_IDENTITY = 3.5
_SHORTEST_WORD = 2.0
_SHORTEST_UNREAD = 5.5
_WIDEST_LETTER = 1.7

_PLAIN_HEIGHT = 9
"""In pixels. A person can read such type, whatever the reader makes of it."""
# How sure the finder must be that a line which cannot be read is text at all.
_FAINT_SCORE = 0.6
_LIKELY_SCORE = 0.7
_PLAIN_SCORE = 0.85


@dataclass(frozen=True)
class _Judged:
    """`meaning` is None where there was no time to read the line."""

    line: Line
    meaning: Meaning | None
    confidence: float = 0

    @property
    def identities(self) -> set[Kind]:
        if self.meaning is None or self.confidence < _SURE_WITH_LABEL:
            return set()
        return self.meaning.kinds if self.confidence >= _SURE else self.meaning.labelled

    @property
    def guesses(self) -> set[Kind]:
        return self.meaning.kinds if self.meaning else set()

    @property
    def is_settled(self) -> bool:
        """No further reading is needed, or there is no time for one."""
        if self.meaning is None or self.identities or self.confidence >= _SURE:
            return True
        return self.meaning.has_marker and not self.guesses

    @property
    def is_lone_word(self) -> bool:
        return self.confidence >= _SURE and self.meaning is not None and self.meaning.is_lone_word

    def kinds(self, *, is_beside_identity: bool, is_shrunk: bool) -> set[Kind]:
        """Beside an identity, and in a shrunk picture, less evidence is enough to cover a line."""
        if self.meaning is None:
            return {"unread"}
        if self.identities:
            return self.identities
        if self.confidence >= _SURE:
            if is_beside_identity:
                return self.meaning.possible
            return self.meaning.possible & {"number"} if is_shrunk else set()
        is_marker = self.meaning.resembles_marker and not self.guesses
        if is_marker or self.line.length < _SHORTEST_UNREAD * self.line.height:
            return set()
        if is_beside_identity or is_shrunk:
            is_text = self.line.score >= (_FAINT_SCORE if self.line.height < _PLAIN_HEIGHT else _LIKELY_SCORE)
            return {"unread"} if is_text else set()
        is_plain_text = self.line.height >= _PLAIN_HEIGHT and self.line.score >= _PLAIN_SCORE
        return {"unread"} if is_plain_text and (self.confidence < _GUESSED or self.guesses) else set()


class _Reader:
    """Reads the lines of one picture, until it has read as much as one picture may cost."""

    def __init__(self, levels: Array) -> None:
        self._levels = levels
        self._width_left = _MOST_READ

    def _read(self, line: Line, turn: Turn, *, closely: bool = False) -> _Judged:
        self._width_left -= strip_width(line, closely=closely)
        if self._width_left < 0:
            return _Judged(line, None)
        reading = read_line(self._levels, line, turn, closely=closely)
        # The reader can be sure of two characters in a line that has twenty.
        fullness = min(len(reading.text) * _WIDEST_LETTER * line.height / line.length, 1)
        return _Judged(line, meaning_of(reading.text), reading.confidence * fullness)

    def judge(self, line: Line) -> _Judged:
        attempts = {}
        for turn in TURNS:
            attempts[turn] = self._read(line, turn)
            if attempts[turn].is_settled:
                return attempts[turn]
        likeliest = max(attempts, key=lambda turn: attempts[turn].confidence)
        first = attempts[likeliest]
        if first.confidence < _SURE_WITH_LABEL:
            return first
        second = self._read(line, likeliest, closely=True)
        if second.is_settled:
            return second
        is_confirmed = first.guesses & second.guesses and min(first.confidence, second.confidence) >= _GUESSED
        may_be_marker = first.meaning is not None and first.meaning.resembles_marker
        return replace(first, confidence=_SURE) if is_confirmed and not may_be_marker else first


def _judge_lines(levels: Array, lines: list[Line]) -> list[_Judged]:
    """The longest first. Short words are read only where there is reason for suspicion."""
    reader = _Reader(levels)
    judged = []
    shortest = _SHORTEST_IDENTITY
    for line in sorted(lines, key=lambda line: -line.length / line.height):
        if line.height >= _LEGIBLE_HEIGHT and line.length >= shortest * line.height:
            judged.append(reader.judge(line))
            if judged[-1].identities or judged[-1].is_lone_word:
                shortest = _SHORTEST_WORD
    return judged


def _has_name_on_two_lines(judged: list[_Judged]) -> bool:
    words = [each.line for each in judged if each.is_lone_word]
    return any(
        math.dist(one.middle, other.middle) < 3 * one.height + abs(one.length - other.length) / 2
        for number, one in enumerate(words)
        for other in words[:number]
    )


def _identity(kind: Kind, line: Line, levels: Array) -> Identity:
    height, width = levels.shape
    edges = np.clip(line.bounds() / (width, height, width, height), 0, 1)
    return Identity(kind, *edges.tolist())


class Text(NamedTuple):
    identities: list[Identity]
    positions: set[str]
    """The markers' words that say how the film was taken, such as PORTABLE."""


def _search(levels: Array, *, is_shrunk: bool) -> Text:
    if is_shrunk:  # enlarged, so that type of three pixels is found
        levels = cv2.resize(levels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    try:
        judged = _judge_lines(levels, find_lines(levels))
    except TooMuchTextError:
        return Text([Identity("unread", 0, 0, 1, 1)], set())
    has_identity = any(each.identities for each in judged) or _has_name_on_two_lines(judged)
    identities = [
        _identity(kind, each.line, levels)
        for each in judged
        for kind in sorted(each.kinds(is_beside_identity=has_identity, is_shrunk=is_shrunk))
    ]
    harmless = [each.meaning for each in judged if each.meaning and not each.guesses]
    return Text(identities, {word for meaning in harmless for word in meaning.positions})


def find_identities(levels: Array) -> list[Identity]:
    """In an 8-bit grey picture of any size."""
    return _search(levels, is_shrunk=False).identities


def _planes(picture: Picture) -> list[Array]:
    """Coloured text may be exactly as bright as the film behind it."""
    if picture.chroma is None or picture.chroma.max() <= COLOURED:
        return [picture.levels]
    return [picture.levels, picture.chroma]


def text_in(picture: Picture) -> Text:
    """In a file's picture, at its own size."""
    planes = [_search(plane, is_shrunk=False) for plane in _planes(picture)]
    return Text([identity for plane in planes for identity in plane.identities], planes[0].positions)


def identities_in(picture: Picture) -> list[Identity]:
    return text_in(picture).identities


def doubtful_text(shown: Array) -> list[Identity]:
    """All that may be an identity in a shrunk 8-bit picture, grey or in colour.

    There a person reads more than the network does, so whatever is not known to be harmless is returned.
    """
    channels = np.atleast_3d(shown)
    colour = channels if channels.shape[2] == 3 else None
    picture = Picture(channels.mean(2).astype(np.uint8), "", rgb=colour)
    return [identity for plane in _planes(picture) for identity in _search(plane, is_shrunk=True).identities]
