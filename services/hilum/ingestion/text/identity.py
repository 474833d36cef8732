"""A place in a picture where text identifies someone, and how it is painted out."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from hilum.domain.arrays import Array

Kind = Literal["name", "date", "number", "unread"]
"""`unread` is text that could not be read, and so cannot be shown to be safe."""


class Identity(NamedTuple):
    """Its edges are shares of the upright picture's width and height. What it says is never kept."""

    kind: Kind
    left: float
    top: float
    right: float
    bottom: float


def enclosing(identities: Sequence[Identity]) -> Identity:
    """One box around them all, of the first one's kind."""
    kinds, lefts, tops, rights, bottoms = zip(*identities, strict=True)
    return Identity(kinds[0], min(lefts), min(tops), max(rights), max(bottoms))


def covered(picture: Array, identities: Sequence[Identity]) -> Array:
    """A copy of the picture, of any size, depth and number of channels, with that text painted out.

    Each box takes its own median shade: a black bar would be a new mark for a model to learn.
    """
    painted = picture.copy()
    height, width = picture.shape[:2]
    for identity in identities:
        # One pixel more, since resizing smears the letters.
        rows = slice(max(math.floor(identity.top * height) - 1, 0), math.ceil(identity.bottom * height) + 1)
        columns = slice(max(math.floor(identity.left * width) - 1, 0), math.ceil(identity.right * width) + 1)
        if picture[rows, columns].size:
            painted[rows, columns] = np.median(picture[rows, columns], axis=(0, 1))
    return painted
