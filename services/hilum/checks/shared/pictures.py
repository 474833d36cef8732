"""Draws the pictures of the evidence. Every one goes through `tile`, which covers text that identifies someone."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.evidence import Strip, Tile
from hilum.domain.model import Framing
from hilum.engine.shards import read_values
from hilum.engine.workspace import Workspace
from hilum.imaging.framing import frame_masks
from hilum.imaging.lettering import Box
from hilum.ingestion.text.identity import Identity, covered
from hilum.ingestion.text.measure import BurnedInIdentities
from hilum.ingestion.text.search import doubtful_text

Row = dict[str, Any]

# OpenCV's order: blue, green, red.
TEAL, RED, AMBER = (190, 205, 45), (70, 70, 240), (20, 170, 255)
_JPEG_QUALITY = 80
_MEASURE = BurnedInIdentities()


def original(workspace: Workspace, row: Row) -> Array:
    """In colour, where the file has coloured marks."""
    if row.get("preview"):
        (jpeg,) = read_values(workspace.store, [row["preview"]])
        return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))
    return in_colour(workspace.pictures([row["picture"]])[0])


def in_colour(grey: Array) -> Array:
    return cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2BGR)


def outlined(picture: Array, mask: Array, colour: tuple[int, int, int] = TEAL) -> Array:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(picture.copy(), contours, -1, colour, 1, cv2.LINE_AA)


def boxed(picture: Array, boxes: Iterable[Box]) -> Array:
    marked = np.zeros(picture.shape[:2], np.uint8)
    for x, y, width, height in boxes:
        cv2.rectangle(marked, (x - 4, y - 4), (x + width + 3, y + height + 3), 1, cv2.FILLED)
    return outlined(picture, marked, AMBER)


def veiled(picture: Array, shown: Array) -> Array:
    """Fades what a probe did not see."""
    return np.where(shown[..., None], picture, picture * 0.18 + np.array([58, 44, 34])).astype(np.uint8)


def heated(picture: Array, heat: Array) -> Array:
    """`heat` runs from 0, which leaves the picture alone, to 1."""
    colours = cv2.applyColorMap((90 + 150 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
    opacity = 0.85 * np.sqrt(heat)[..., None]
    blended: Array = (picture * (1 - opacity) + colours * opacity).astype(np.uint8)
    return blended


def identities_of(workspace: Workspace, row: Row) -> list[Identity]:
    """Those that were found at the file's own size. If it was not searched, all doubtful text of the small picture."""
    if address := row.get(_MEASURE.column):
        return _MEASURE.identities(workspace, pl.DataFrame({_MEASURE.column: [address]}))[0]
    return doubtful_text(original(workspace, row))


def covered_grey(workspace: Workspace, row: Row) -> Array:
    """For a picture that is to be shown without its row."""
    return covered(workspace.pictures([row["picture"]])[0], identities_of(workspace, row))


def average(workspace: Workspace, rows: pl.DataFrame) -> Array:
    """The rows' mean picture in grey, with no identity: a name on every film is legible in their mean."""
    films = workspace.pictures(rows["picture"])
    if _MEASURE.column in rows.columns:
        films = np.stack(list(map(covered, films, _MEASURE.identities(workspace, rows))))
    mean = films.mean(0).astype(np.uint8)
    return covered(mean, doubtful_text(mean))


def _as_framed(identities: list[Identity], row: Row, framing: Framing) -> list[Identity]:
    """Where they lie in a model's input, which may be cropped or padded."""
    moved = []
    rows, columns = framing.size
    for kind, left, top, right, bottom in identities:
        mask = np.zeros((SIDE, SIDE), bool)
        mask[int(top * SIDE) : int(bottom * SIDE) + 1, int(left * SIDE) : int(right * SIDE) + 1] = True
        (framed,) = frame_masks([mask], [(row["width"], row["height"])], framing)
        x, y, width, height = cv2.boundingRect(framed.astype(np.uint8))
        if width:
            moved.append(Identity(kind, x / columns, y / rows, (x + width) / columns, (y + height) / rows))
    return moved


def covered_as_framed(workspace: Workspace, picture: Array, row: Row, framing: Framing) -> Array:
    """For a model's input that shows part of this row's picture too."""
    return covered(picture, _as_framed(identities_of(workspace, row), row, framing))


def tile(
    workspace: Workspace, picture: Array, label: str = "", row: Row | None = None, framing: Framing | None = None
) -> Tile:
    """With a row, the picture regains its file's proportions and carries its name.

    It must then show the row's whole picture, or with `framing` what a model was given of it.
    """
    name = ""
    identities = identities_of(workspace, row) if row else doubtful_text(picture)
    if row and framing:
        identities = _as_framed(identities, row, framing)
        if framing.fit != "stretch":
            row = row | {"height": framing.size[0], "width": framing.size[1]}
    picture = covered(picture, identities)
    if row:
        scale = SIDE / max(row["width"], row["height"])
        picture = cv2.resize(
            picture,
            (max(round(row["width"] * scale), 1), max(round(row["height"] * scale), 1)),
            interpolation=cv2.INTER_AREA,
        )
        name = row["path"] + (f" #{row['frame']}" if row["frame"] else "")
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
    return Tile(image=workspace.put_blob(jpeg).digest, label=label, name=name)


def unmarked(workspace: Workspace, row: Row, label: str) -> Tile:
    return tile(workspace, original(workspace, row), label, row)


def one_by_one(tiles: Iterable[Tile]) -> list[Strip]:
    """For a gallery of pictures that each stand alone."""
    return [Strip(tiles=[each]) for each in tiles]
