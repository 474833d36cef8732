"""The search for identities in one picture: find the lines, read those long enough, and judge what they say."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.imaging.picture import Picture
from hilum.imaging.traces import COLOURED
from hilum.ingestion.text.identity import Identity, Kind
from hilum.ingestion.text.lines import Line, TooMuchTextError, find_lines
from hilum.ingestion.text.meaning import Meaning, meaning_of
from hilum.ingestion.text.reading import Reading, readings, strip_width

SURE = 0.9
"""The reader's confidence from which a line counts as read."""
_SURE_WITH_LABEL = 0.7
_LEGIBLE_HEIGHT = 4.5
# Lengths are in heights of a capital.
_SHORTEST_IDENTITY = 3.5
_SHORTEST_WORD = 2.0
_MOST_READ = 15_000
"""The width of all strips that are read in one picture: about 700 characters, and a second."""
_PLAIN_TO_SEE = 9
"""The height from which a line that cannot be read is still legible to a person who knows its script."""


@dataclass(frozen=True)
class _Judged:
    """`meaning` is None where there was no time to read the line."""

    line: Line
    meaning: Meaning | None
    confidence: float = 0

    @property
    def is_read(self) -> bool:
        return self.confidence >= SURE

    @property
    def kinds(self) -> set[Kind]:
        if self.meaning is None:
            return {"unread"}
        if self.is_read:
            return self.meaning.kinds
        return self.meaning.labelled if self.confidence >= _SURE_WITH_LABEL else set()

    @property
    def doubts(self) -> set[Kind]:
        """What it may be, if there is reason for suspicion."""
        if self.meaning is None or self.kinds:
            return set()
        if self.is_read:
            return self.meaning.possible
        return set() if self.meaning.has_marker or self.line.length < _SHORTEST_IDENTITY * self.line.height else {"unread"}

    @property
    def is_lone_word(self) -> bool:
        return "name" in self.doubts


def _fullness(reading: Reading, line: Line) -> float:
    """The reader's confidence, but less where it found too few characters to fill the line."""
    return reading.confidence * min(len(reading.text) * 1.7 * line.height / line.length, 1)


def _judge_lines(levels: Array, lines: list[Line], legible_height: float) -> list[_Judged]:
    judged: list[_Judged] = []
    width_left = _MOST_READ
    for line in sorted(lines, key=lambda line: -line.length / line.height):
        is_suspect = any(each.kinds or each.is_lone_word for each in judged)
        shortest = _SHORTEST_WORD if is_suspect else _SHORTEST_IDENTITY
        if line.height < legible_height or line.length < shortest * line.height:
            continue
        best = _Judged(line, None)
        attempts = readings(levels, line)
        while width_left >= strip_width(line) and (reading := next(attempts, None)):
            width_left -= strip_width(line)
            attempt = _Judged(line, meaning_of(reading.text), _fullness(reading, line))
            if best.meaning is None or attempt.confidence > best.confidence:
                best = attempt
            if best.kinds or best.confidence >= 0.97 or (attempt.meaning and attempt.meaning.has_marker):
                break
        judged.append(best)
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


def _search(levels: Array, *, legible_height: float, is_suspect: bool) -> list[Identity]:
    try:
        judged = _judge_lines(levels, find_lines(levels), legible_height)
    except TooMuchTextError:
        return [Identity("unread", 0, 0, 1, 1)]
    # Beside an identity, the rest of the label is likely to be one too.
    is_suspect = is_suspect or any(each.kinds - {"unread"} for each in judged) or _has_name_on_two_lines(judged)
    return [
        _identity(kind, each.line, levels)
        for each in judged
        for kind in sorted(each.kinds | each.doubts if is_suspect else each.kinds)
    ]


def find_identities(levels: Array) -> list[Identity]:
    """In an 8-bit grey picture of any size."""
    return _search(levels, legible_height=_LEGIBLE_HEIGHT, is_suspect=False)


def _planes(picture: Picture) -> list[Array]:
    """Coloured text may be exactly as bright as the film behind it."""
    if picture.chroma is None or picture.chroma.max() <= COLOURED:
        return [picture.levels]
    return [picture.levels, picture.chroma]


def identities_in(picture: Picture) -> list[Identity]:
    """In a file's picture, at its own size."""
    return [identity for plane in _planes(picture) for identity in find_identities(plane)]


def doubtful_text(shown: Array) -> list[Identity]:
    """All that may be an identity in a shrunk 8-bit picture, grey or in colour.

    There a person reads more than the network does, so whatever is not known to be harmless is returned.
    """
    channels = np.atleast_3d(shown)
    colour = channels if channels.shape[2] == 3 else None
    picture = Picture(channels.mean(2).astype(np.uint8), "", rgb=colour)
    found = []
    for plane in _planes(picture):
        enlarged = cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        found += _search(enlarged, legible_height=6, is_suspect=True)
    return found
