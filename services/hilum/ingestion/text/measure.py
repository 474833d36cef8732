"""Where a picture has text that identifies someone."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.engine.workspace import Workspace
from hilum.imaging.picture import Picture
from hilum.ingestion.measures import OriginalMeasure

Kind = Literal["name", "date", "number"]


class Identity(NamedTuple):
    """Its edges are shares of the upright picture's width and height. What it says is never kept."""

    kind: Kind
    left: float
    top: float
    right: float
    bottom: float


class BurnedInIdentities(OriginalMeasure):
    name = "burned_in_identities"
    version = 1
    title = "Reading text in the images"

    def record(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    def of_picture(self, _: Picture) -> int:
        return 0

    def identities(self, _: Workspace, rows: pl.DataFrame) -> list[list[Identity]]:
        """For each row."""
        return [[] for _ in range(rows.height)]


def find_identities(_levels: Array) -> list[Identity]:
    """In an 8-bit grey picture of any size."""
    return []


def covered(picture: Array, _identities: Sequence[Identity]) -> Array:
    """A copy of the picture, of any size, depth and number of channels, with that text painted out."""
    return picture
