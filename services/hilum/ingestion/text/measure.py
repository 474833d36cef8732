"""Where a picture has text that identifies someone, and which markers it has."""

from functools import cache
from itertools import compress
from typing import Any, get_args

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.shard import digest
from hilum.engine.workspace import Workspace
from hilum.imaging.picture import Picture
from hilum.ingestion.measures import OriginalMeasure
from hilum.ingestion.text import lines
from hilum.ingestion.text.identity import Identity, Kind, covered, enclosing
from hilum.ingestion.text.reading import reader_version
from hilum.ingestion.text.search import find_identities, identities_in, text_in
from hilum.ingestion.text.vocabulary import POSITIONS

__all__ = ["BurnedInIdentities", "Identity", "Kind", "covered", "find_identities", "identities_in"]

_KINDS: tuple[Kind, ...] = get_args(Kind)
_MOST_OF_A_KIND = 6
_RECORD = np.dtype([("boxes", np.float32, (len(_KINDS), _MOST_OF_A_KIND, 4)), ("positions", bool, len(POSITIONS))])
"""The edges of each kind's boxes, all zero where not in use; and which of `POSITIONS` were read."""


@cache
def _networks() -> str:
    return digest(lines.WEIGHTS.read_bytes(), reader_version())


class BurnedInIdentities(OriginalMeasure):
    name = "burned_in_identities"
    version = 2
    title = "Reading text in the images"
    seconds = 0.002

    def record(self) -> np.dtype[Any]:
        return _RECORD

    def made_with(self, _: Workspace) -> str:
        return _networks()

    def of_picture(self, picture: Picture) -> Array:
        found, positions = text_in(picture)
        record = np.zeros((), _RECORD)
        record["positions"] = [word in positions for word in POSITIONS]
        for kind, boxes in zip(_KINDS, record["boxes"], strict=True):
            of_kind = [identity for identity in found if identity.kind == kind]
            if len(of_kind) > _MOST_OF_A_KIND:  # the last box takes in the rest
                of_kind[_MOST_OF_A_KIND - 1 :] = [enclosing(of_kind[_MOST_OF_A_KIND - 1 :])]
            for box, identity in zip(boxes, of_kind, strict=False):
                box[:] = identity[1:]
        return record

    def identities(self, workspace: Workspace, rows: pl.DataFrame) -> list[list[Identity]]:
        """For each row."""
        found: list[list[Identity]] = [[] for _ in range(rows.height)]
        for positions, records in self.read_in_parts(workspace, rows):
            boxes = records["boxes"]
            for row, kind, box in np.argwhere(boxes.any(-1)):
                found[positions[row]].append(Identity(_KINDS[kind], *boxes[row, kind, box].tolist()))
        return found

    def marker_words(self, workspace: Workspace, rows: pl.DataFrame) -> list[str]:
        """For each row, such as "PORTABLE SUPINE", or ""."""
        return [" ".join(compress(POSITIONS, read)) for read in self.read(workspace, rows, "positions")]
