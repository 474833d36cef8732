"""Runs a model on films that were given part of another film.

Each row of a table of swaps names three films: a host and two donors. The host takes the same region from each donor in
turn. So both pictures have the same seam and the same outline, and differ only in what the donors show there.
"""

from functools import partial

import numpy as np
import polars as pl

from hilum.classifier.measures import predict
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MASK
from hilum.domain.model import Framing, Model
from hilum.domain.values import Blob, Table
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.framing import frame_masks
from hilum.imaging.swapping import lung_fields, mark_pixels, pasted, surroundings
from hilum.ingestion.marks import Marks
from hilum.ingestion.measures import Framed

HOST, FIRST, SECOND = "host", "first", "second"
"""The table's columns. Each holds a whole row of the catalogue, with the measures `Marks` and `Framed`."""


def _framed(regions: list[Array], films: pl.DataFrame, framing: Framing) -> Array:
    return frame_masks(regions, films.select("width", "height").rows(), framing)


def _regions(workspace: Workspace, swaps: pl.DataFrame, framing: Framing, landing: Array | None) -> list[Array]:
    fields, lungs, marks = [], [], []
    for role in (HOST, FIRST, SECOND):
        films = swaps[role].struct.unnest()
        cells = Marks().read(workspace, films)
        marks.append(_framed(list(map(mark_pixels, cells if landing is None else cells & landing)), films, framing))
        if landing is None:
            masks = list(workspace.masks(films[MASK]))
            lungs.append(_framed(masks, films, framing))
            fields.append(_framed(list(map(lung_fields, masks)), films, framing))
    if landing is not None:
        return list(np.any(marks, 0))
    return list(surroundings(fields, lungs, marks))


def swapped(workspace: Workspace, landing: Array | None, donor: str, swaps: pl.DataFrame, framing: Framing) -> Array:
    """The hosts with that donor's surroundings; or with `landing`, with what it shows at the marks in those cells."""
    hosts, donors = (Framed(framing=framing).pixels(workspace, swaps[role].struct.unnest()) for role in (HOST, donor))
    return np.stack(list(map(pasted, hosts, donors, _regions(workspace, swaps, framing, landing))))


@step("classifier", "Swapping parts of the images")
def predict_swapped(workspace: Workspace, model: Model, swaps: Table, landing: Blob | None) -> Blob:
    """The model's probabilities for each host, with the `first` donor's part and with the `second`'s."""
    rows = workspace.table(swaps)
    cells = workspace.arrays(landing)["cells"] if landing else None
    return workspace.put_arrays(
        {donor: predict(workspace, model, rows, partial(swapped, workspace, cells, donor)) for donor in (FIRST, SECOND)}
    )
