"""Decodes each file once into shards. A file seen before, under any name, is only hashed."""

import json
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import polars as pl
from xxhash import xxh3_128_digest

from hilum.domain.arrays import SIDE, Array
from hilum.domain.errors import NotAnImageError, UnreadableImageError
from hilum.domain.manifest import COLOURED_MARKS
from hilum.domain.shard import IMAGES_PER_SHARD, PICTURE, digest, pack_mask
from hilum.imaging.decode import CONSTANT, decode, decode_mask, is_constant
from hilum.imaging.filters import shrink
from hilum.imaging.picture import Picture
from hilum.imaging.traces import COLOURED, measure_native
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.source import Source
from hilum.ingestion.trial import CRASHES, Trial
from hilum.runtime.cache import ContentCache
from hilum.runtime.progress import report_progress
from hilum.runtime.workspace import Workspace

DECODER_VERSION = "4"
"""Part of every image's key: raise it when a file would decode to other pixels, traces or facts."""

FRAMES = pl.Schema(
    {
        "dataset": pl.String(), "path": pl.String(), "frame": pl.Int64(), "status": pl.String(), "reason": pl.String(),
        "key": pl.String(), "pixel_digest": pl.String(), "width": pl.Int64(), "height": pl.Int64(), "bytes": pl.Int64(),
        "format": pl.String(), "bits": pl.Int64(), "colour": pl.String(), "header_values": pl.String(),
        "header_patient": pl.String(), "series": pl.String(), "slice_place": pl.String(), "is_ct": pl.Boolean(),
        "study": pl.String(), "mask_key": pl.String(), "mask_problem": pl.String(),
    }
)  # fmt: skip

Facts = dict[str, Any]


def file_name(content: bytes) -> str:
    return digest(DECODER_VERSION, content)


def frame_key(name: str, frame: int) -> str:
    return digest(name, str(frame))


def pixel_digest(levels: Array) -> str:
    """Models and collections store it, so it must never change. SHA-256 of every pixel would cost half a decoding."""
    return digest(str(levels.shape[1]), xxh3_128_digest(np.ascontiguousarray(levels).data))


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
    }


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
            content = source.read(path)
        except UnreadableImageError as error:
            return [{"status": "unreadable", "reason": str(error)}]
        name = file_name(content)
        note = digest(name, self._pseudonyms.name)
        # A file decoded without traces is noted under another name, so that an audit that needs them decodes it again.
        if not self._traces and not self._known_files.has(note):
            note = digest(note, "without traces")
        if note not in self._files and not self._known_files.has(note):
            self._files[note] = json.dumps(self._decode(name, content)).encode()
        frames: list[Facts] = json.loads(self._files.get(note) or self._known_files.get([note])[0])
        return frames

    def add_masks(self, source: Source, paths: Sequence[str], frames: list[Facts]) -> None:
        """Notes each frame's mask in `frames`, or why it has none."""
        try:
            layers = [
                [shrink(mask.astype(np.float32), SIDE) >= 0.5 for mask in decode_mask(source.read(p))] for p in paths
            ]
            if any(len(layer) != len(frames) for layer in layers):
                raise UnreadableImageError("it has another number of frames than the image")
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

    def _decode(self, name: str, content: bytes) -> list[Facts]:
        if self._trial and self._trial.is_deadly(content):
            return [{"status": "unreadable", "reason": CRASHES}]
        try:
            frames = [
                self._add_picture(frame_key(name, frame), picture) for frame, picture in enumerate(decode(content))
            ]
        except UnreadableImageError as error:
            return [{"status": "ignored" if isinstance(error, NotAnImageError) else "unreadable", "reason": str(error)}]
        if not any(facts["status"] == "usable" for facts in frames):
            return [{"status": "unreadable", "reason": CONSTANT}]
        for frame, facts in enumerate(frames):
            facts |= {"frame": frame, "bytes": len(content) // len(frames)}
            if len(frames) > 1:  # a volume is one series, so it stays whole in folds and splits
                facts["series"] = facts.get("series") or name
                facts["slice_place"] = facts.get("slice_place") or str(frame)
        return frames

    def _add_picture(self, key: str, picture: Picture) -> Facts:
        if is_constant(picture):
            return {"status": "excluded", "reason": "a blank slice"}
        self._pictures[key] = np.array((shrink(picture.levels, SIDE),), PICTURE)
        if self._traces:
            self._natives[key] = measure_native(picture)
        facts = _facts(picture, self._pseudonyms) | {"key": key}
        if picture.rgb is not None and facts["colour"] == COLOURED_MARKS:
            self._previews[key] = cv2.imencode(".jpg", shrink(picture.rgb, SIDE)[..., ::-1])[1].tobytes()
        if len(self._pictures) >= IMAGES_PER_SHARD:
            self._store_pictures()
        return facts
