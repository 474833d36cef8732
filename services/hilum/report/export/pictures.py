"""From an original file to PNG files that hold grey levels, and nothing that identifies anyone."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import cv2
import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.errors import UnreadableImageError
from hilum.domain.export import CHANGED, GONE, NO_MASK, TEXT_REMAINS
from hilum.domain.remedy import PixelRemedy
from hilum.domain.shard import digest
from hilum.domain.specs import ExportOptions, Modality
from hilum.domain.values import Value
from hilum.engine import layout
from hilum.engine.progress import report_progress
from hilum.engine.steps import build_digest
from hilum.engine.store import get_if_there
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import decode
from hilum.imaging.limits import Budget
from hilum.imaging.picture import Picture
from hilum.imaging.remedies import WHITE_16, lungs_at, remedied, sixteen_bits
from hilum.imaging.traces import COLOURED
from hilum.ingestion.identity import FileName
from hilum.ingestion.source import Source
from hilum.ingestion.text import measure as text
from hilum.report.export.folder import Folder
from hilum.segmentation.cropping import crop_mask

_MOST_COVERED = 0.25
"""Of the picture's area."""
_LARGE_PICTURE = threading.RLock()
"""They take turns, so that memory does not grow with the number of workers."""


class Rendering(ExportOptions):
    """All that decides a picture's pixels, besides its file."""

    remedy: tuple[PixelRemedy, ...]
    modality: Modality


class Wanted(NamedTuple):
    """One frame of a file."""

    row: int
    frame: int
    image_id: str
    file: str
    has_identity: bool
    """The audit, or a person, saw identifying text in it."""


class Outcome(Value):
    problem: str | None = None
    """Why the image is left out."""
    png_digest: str | None = None
    covered: bool = False
    shows_box: bool = False
    """Cropping takes most boxes away."""
    is_deep: bool = False
    is_dim: bool = False
    """It has 16 bits and leaves the highest unused, so Hilum would read it back brighter."""
    is_ct: bool = False


def _eight_bits(grey: Array) -> Array:
    return grey if grey.dtype == np.uint8 else cv2.convertScaleAbs(grey, alpha=255 / WHITE_16)


def _identities(grey: Array) -> list[text.Identity]:
    return text.find_identities(_eight_bits(grey))


def _shrunk(grey: Array, size: int) -> Array:
    scale = size / max(grey.shape)
    height, width = (max(round(side * scale), 1) for side in grey.shape)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def _coloured_identities(picture: Picture) -> list[text.Identity]:
    """In grey, coloured text may be too faint for the reader and still legible to a person."""
    if picture.chroma is None or picture.chroma.max() <= COLOURED:
        return []
    return text.find_identities(picture.chroma)


def _area(identities: list[text.Identity]) -> float:
    boxes = {(each.left, each.top, each.right, each.bottom) for each in identities}
    return sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)


def _without(grey: Array, identities: list[text.Identity]) -> Array | None:
    """None if that spoils the picture, or some text can still be read."""
    if not identities:
        return grey
    if _area(identities) > _MOST_COVERED:
        return None
    painted = text.covered(grey, identities)
    return None if _identities(painted) else painted


def _as_exported(grey: Array, rendering: Rendering, lungs: Array | None) -> Array:
    """The remedy comes at the file's own size and depth, as it does when a model predicts."""
    grey = remedied(grey, rendering.remedy, lungs)
    if rendering.bits == 8:
        grey = _eight_bits(grey)
    return _shrunk(grey, rendering.size) if rendering.size and rendering.size < max(grey.shape) else grey


def _rendered(
    picture: Picture, rendering: Rendering, lungs: Array | None, *, has_identity: bool
) -> tuple[Outcome, bytes | None]:
    """Text is sought in the original, where it is most legible, and again in the pixels that are exported.

    Equalising can bring out text that was too faint to be found.
    """
    needs_depth = rendering.bits == 16 or (rendering.remedy and picture.grey.dtype != np.uint8)
    whole = sixteen_bits(picture) if needs_depth else picture.levels
    found = text.find_identities(picture.levels) + _coloured_identities(picture)
    painted = _without(whole, found)
    if painted is None:
        return Outcome(problem=TEXT_REMAINS), None
    exported = _as_exported(painted, rendering, lungs)
    remaining = _identities(exported) if rendering.remedy or exported.shape != whole.shape else []
    grey = _without(exported, remaining)
    if grey is None or (has_identity and not found + remaining):
        return Outcome(problem=TEXT_REMAINS), None
    shows_box = bool(found) and (lungs is None or (painted != whole)[lungs_at(lungs, whole.shape)].any())
    png = cv2.imencode(".png", grey)[1].tobytes()
    outcome = Outcome(
        png_digest=digest(png),
        covered=bool(found + remaining),
        shows_box=bool(shows_box or remaining),
        is_deep=picture.bits > 8,
        is_dim=rendering.bits == 16 and bool(grey.max() <= WHITE_16 // 2),
        is_ct=bool(picture.is_ct),
    )
    return outcome, png


class PictureWriter:
    """Notes each outcome in the store's cache. A file that is there, and is what its note says, is finished."""

    def __init__(self, workspace: Workspace, out: Folder, rendering: Rendering) -> None:
        self._workspace = workspace
        self._store = workspace.store
        self._out = out
        self._rendering = rendering

    def _note(self, image: Wanted) -> str:
        settings = f"{self._rendering.model_dump_json()} {image.has_identity}"
        return f"{layout.STEP_ANSWERS}/{digest(build_digest(), 'export', image.image_id, settings)}"

    def _finished(self, image: Wanted) -> Outcome | None:
        noted = get_if_there(self._store, self._note(image))
        if noted is None:
            return None
        outcome = Outcome.model_validate_json(noted)
        return outcome if outcome.problem or outcome.png_digest == digest(self._out.read(image.file) or b"") else None

    def _render(self, image: Wanted, picture: Picture) -> tuple[Outcome, bytes | None]:
        lungs = None
        if "cropping" in self._rendering.remedy:
            lungs = crop_mask(self._workspace, picture, self._rendering.modality)
            if not lungs.any():
                return Outcome(problem=NO_MASK), None
        return _rendered(picture, self._rendering, lungs, has_identity=image.has_identity)

    def _write(self, image: Wanted, picture: Picture) -> Outcome:
        outcome, png = self._render(image, picture)
        self._store.put(self._note(image), outcome.model_dump_json().encode())
        if png and png != self._out.read(image.file):  # the cache may have been emptied
            self._out.write(image.file, png)
        return outcome

    def _write_frames(self, content: bytes, to_do: dict[int, Wanted]) -> Iterator[tuple[int, Outcome]]:
        with ExitStack() as held:
            budget = Budget(len(content), before_large_picture=lambda: held.enter_context(_LARGE_PICTURE))
            for frame, picture in zip(range(max(to_do) + 1), decode(content, budget), strict=False):
                report_progress()
                if frame in to_do:
                    yield to_do[frame].row, self._write(to_do[frame], picture)

    def write_file(self, source: Source, path: str, images: list[Wanted]) -> dict[int, Outcome]:
        """The outcome of each row. The original is hashed on every run, so a resumed export equals a fresh one."""
        report_progress()
        outcomes = {image.row: Outcome(problem=GONE) for image in images}
        to_do = {}
        try:
            content = source.read_image(path)
            name = FileName.of(content)
            for image in images:
                if name.image_id(image.frame) != image.image_id:
                    outcomes[image.row] = Outcome(problem=CHANGED)
                elif finished := self._finished(image):
                    outcomes[image.row] = finished
                else:
                    to_do[image.frame] = image
            if to_do:
                outcomes.update(self._write_frames(content, to_do))
        except UnreadableImageError:
            pass
        return outcomes
