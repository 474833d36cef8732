"""Decodes each file once into shards. A file seen before, under any name, is only hashed."""

import json
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.errors import NotAnImageError, UnreadableImageError
from hilum.domain.manifest import COLOURED_MARKS
from hilum.domain.reading_notes import SEPARATOR
from hilum.domain.shard import IMAGES_PER_SHARD, PICTURE, digest, pack_mask
from hilum.imaging.decode import CONSTANT, decode, decode_mask, is_constant
from hilum.imaging.filters import shrink
from hilum.imaging.limits import FREE_BYTES, MAX_FRAMES, Budget, free_bytes_of_mask
from hilum.imaging.picture import Picture, as_levels
from hilum.imaging.traces import COLOURED, measure_native
from hilum.ingestion.identity import DECODER_VERSION, FileName, pixel_digest
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.source import Source
from hilum.ingestion.trial import CRASHES, Trial
from hilum.runtime.cache import ContentCache
from hilum.runtime.progress import report_progress
from hilum.runtime.workspace import Workspace

_LARGE_PICTURE = threading.RLock()
"""They take turns, so that memory does not grow with the number of workers."""
_BLANK = "a blank slice"
_USUAL_PACKING = 4
"""An archive shrinks an ordinary image by less than this."""

FRAMES = pl.Schema(
    {
        "dataset": pl.String(), "path": pl.String(), "frame": pl.Int64(), "status": pl.String(), "reason": pl.String(),
        "key": pl.String(), "pixel_digest": pl.String(), "width": pl.Int64(), "height": pl.Int64(), "bytes": pl.Int64(),
        "format": pl.String(), "bits": pl.Int64(), "colour": pl.String(), "header_values": pl.String(),
        "header_patient": pl.String(), "series": pl.String(), "slice_place": pl.String(), "is_ct": pl.Boolean(),
        "study": pl.String(), "mask_key": pl.String(), "mask_problem": pl.String(),
        "image_id": pl.String(), "uncorrected_digest": pl.String(), "notes": pl.String(), "turn": pl.Int64(),
    }
)  # fmt: skip

Facts = dict[str, Any]


def _counted_bytes(source: Source, path: str, content: bytes) -> int:
    """The size from which a file's budget follows, so that a zip's packing does not multiply an image's own."""
    sizes = source.sizes_in_archive(path)
    return min(len(content), _USUAL_PACKING * sizes.packed) if sizes else len(content)


def _colour(picture: Picture) -> str:
    if picture.chroma is None or picture.chroma.max() < 8:
        return "grey"
    marked = np.count_nonzero(picture.chroma > COLOURED) / picture.chroma.size
    return COLOURED_MARKS if 1e-4 < marked < 0.3 else "tinted" if picture.chroma.mean() > 2 else "grey"


def _facts(picture: Picture, pseudonyms: Pseudonyms) -> Facts:
    height, width = picture.grey.shape
    return {
        "status": "usable",
        "pixel_digest": pixel_digest(picture.levels),
        "width": width,
        "height": height,
        "format": picture.format,
        "bits": picture.bits,
        "colour": _colour(picture),
        "header_values": json.dumps(picture.header),
        "header_patient": pseudonyms.of(picture.patient),
        "series": picture.series and digest(picture.series),
        "study": pseudonyms.of(picture.study),
        "slice_place": picture.position,
        "is_ct": picture.is_ct,
        "notes": SEPARATOR.join(picture.notes) or None,
        "turn": int(picture.turn),
        "uncorrected_digest": None if picture.uncorrected is None else pixel_digest(as_levels(picture.uncorrected)),
    }


def _read_mask(source: Source, path: str, image: Facts, frames: int) -> list[Array]:
    free_bytes = free_bytes_of_mask(image["width"] * image["height"] * frames)
    content = source.read_image(path, free_bytes)
    budget = Budget(_counted_bytes(source, path, content), free_bytes=free_bytes, free_frames=MAX_FRAMES)
    masks = islice(decode_mask(content, budget, image["turn"]), frames + 1)
    layer = [shrink(mask.astype(np.float32), SIDE) >= 0.5 for mask in masks]
    if len(layer) != frames:
        raise UnreadableImageError("it has another number of frames than the image")
    return layer


class ShardWriter:
    """Holds at most one shard of pictures. A file counts as known only once its pictures are stored."""

    def __init__(
        self,
        workspace: Workspace,
        known_files: ContentCache,
        pseudonyms: Pseudonyms,
        trial: Trial | None,
        *,
        traces: bool,
    ) -> None:
        self._pseudonyms, self._trial, self._traces = pseudonyms, trial, traces
        self._workspace, self._known_files = workspace, known_files
        self._pictures: dict[str, Array] = {}
        self._natives: dict[str, Array] = {}
        self._previews: dict[str, bytes] = {}
        self._masks: dict[str, Array] = {}
        self._files: dict[str, bytes] = {}

    def add_file(self, source: Source, path: str) -> list[Facts]:
        report_progress()
        try:
            content = source.read_image(path)
        except UnreadableImageError as error:
            return [{"status": "unreadable", "reason": str(error)}]
        name = FileName.of(content)
        size = _counted_bytes(source, path, content)
        note = digest(DECODER_VERSION, name.text, str(size), self._pseudonyms.name)
        # A file decoded without traces is noted under another name, so that an audit that needs them decodes it again.
        if not self._traces and not self._known_files.has(note):
            note = digest(note, "without traces")
        if note not in self._files and not self._known_files.has(note):
            self._files[note] = json.dumps(self._decode(name, content, size)).encode()
        frames: list[Facts] = json.loads(self._files.get(note) or self._known_files.get([note])[0])
        return frames

    def add_masks(self, source: Source, paths: Sequence[str], frames: list[Facts]) -> None:
        """Notes each frame's mask in `frames`, or why it has none."""
        usable = [facts for facts in frames if facts["status"] == "usable"]
        if not usable:
            return
        try:
            layers = [_read_mask(source, path, usable[0], len(frames)) for path in paths]
        except UnreadableImageError as error:
            for facts in frames:
                facts["mask_problem"] = f"the given mask is unreadable: {error}"
            return
        for facts, *parts in zip(frames, *layers, strict=True):
            record = pack_mask(np.any(parts, axis=0))
            facts["mask_key"] = digest(record.tobytes())
            self._masks[facts["mask_key"]] = record

    def flush(self) -> None:
        self._store_pictures()
        self._workspace.mask_shards.put_missing(self._masks)
        self._known_files.put(self._files)
        self._files, self._masks = {}, {}

    def _store_pictures(self) -> None:
        self._workspace.picture_shards.put_missing(self._pictures)
        self._workspace.native_shards.put(self._natives)
        self._workspace.colour_previews.put(self._previews)
        self._pictures, self._natives, self._previews = {}, {}, {}

    def _decode(self, name: FileName, content: bytes, size: int) -> list[Facts]:
        if self._trial and self._trial.is_deadly(content):
            return [{"status": "unreadable", "reason": CRASHES}]
        try:
            with ExitStack() as held:
                free_bytes = FREE_BYTES * size // max(len(content), 1)  # less for what a zip packs like a blank
                budget = Budget(
                    size, free_bytes=free_bytes, before_large_picture=lambda: held.enter_context(_LARGE_PICTURE)
                )
                pictures = enumerate(decode(content, budget))
                frames = [self._add_picture(name.key(frame), picture) for frame, picture in pictures]
        except UnreadableImageError as error:
            return [{"status": "ignored" if isinstance(error, NotAnImageError) else "unreadable", "reason": str(error)}]
        if all(facts.get("reason") == _BLANK for facts in frames):
            return [{"status": "unreadable", "reason": CONSTANT}]
        for frame, facts in enumerate(frames):
            facts |= {"frame": frame, "image_id": name.image_id(frame), "bytes": len(content) // len(frames)}
            if len(frames) > 1:  # a volume is one series, so it stays whole in folds and splits
                facts["series"] = facts.get("series") or name.text
                facts["slice_place"] = facts.get("slice_place") or str(frame)
        return frames

    def _add_picture(self, key: str, picture: Picture) -> Facts:
        if picture.view_problem:
            return {"status": "excluded", "reason": picture.view_problem}
        if is_constant(picture):
            return {"status": "excluded", "reason": _BLANK}
        self._pictures[key] = np.array((shrink(picture.levels, SIDE),), PICTURE)
        if self._traces:
            self._natives[key] = measure_native(picture)
        facts = _facts(picture, self._pseudonyms) | {"key": key}
        if picture.rgb is not None and facts["colour"] == COLOURED_MARKS:
            self._previews[key] = cv2.imencode(".jpg", shrink(picture.rgb, SIDE)[..., ::-1])[1].tobytes()
        if len(self._pictures) >= IMAGES_PER_SHARD:
            self._store_pictures()
        return facts
