"""Decodes each file once into shards. A file seen before, under any name, is only hashed."""

import json
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import COLOURED_MARKS
from hilum.domain.errors import NotAnImageError, UnreadableImageError
from hilum.domain.reading_notes import SEPARATOR
from hilum.domain.shard import IMAGES_PER_SHARD, digest
from hilum.engine import layout
from hilum.engine.progress import report_progress
from hilum.engine.shards import write_shard
from hilum.engine.store import get_if_there
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import CONSTANT, decode, decode_mask, is_constant
from hilum.imaging.filters import shrink
from hilum.imaging.limits import FREE_BYTES, MAX_FRAMES, Budget, free_bytes_of_mask
from hilum.imaging.picture import Picture, as_levels
from hilum.imaging.traces import COLOURED
from hilum.ingestion.guard import CRASHES, CrashGuard
from hilum.ingestion.identity import DECODER_VERSION, FileName, pixel_digest
from hilum.ingestion.measures import OriginalMeasure
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.source import Source

_LARGE_PICTURE = threading.RLock()
"""They take turns, so that memory does not grow with the number of workers."""
_BLANK = "a blank slice"
_NOTES_AT_ONCE = 8
_USUAL_PACKING = 4
"""An archive shrinks an ordinary image by less than this."""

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
        "geometry": json.dumps(picture.geometry) if picture.geometry else None,
        "identifying_fields": SEPARATOR.join(picture.identifying_fields) or None,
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


@dataclass
class _Unstored:
    facts: Facts
    picture: bytes
    preview: bytes | None
    values: list[Any]


class ShardWriter:
    """Holds at most one shard of pictures. Each file's facts are noted under its hash, once its pictures are stored.

    The facts that it returns get their addresses at the latest in `flush`.
    """

    def __init__(
        self,
        workspace: Workspace,
        pseudonyms: Pseudonyms,
        guard: CrashGuard | None,
        measures: Sequence[OriginalMeasure],
    ) -> None:
        self._workspace = workspace
        self._pseudonyms = pseudonyms
        self._guard = guard
        self._measures = measures
        self._unstored: list[_Unstored] = []
        self._unnoted: dict[str, list[Facts]] = {}
        self._masks: list[tuple[Facts, bytes]] = []

    def add_file(self, source: Source, path: str) -> list[Facts]:
        report_progress()
        try:
            content = source.read_image(path)
        except UnreadableImageError as error:
            return [{"status": "unreadable", "reason": str(error)}]
        name = FileName.of(content)
        size = _counted_bytes(source, path, content)
        file = digest(DECODER_VERSION, name.text, str(size), self._pseudonyms.name)
        note = f"{layout.KNOWN_FILES}/{file[:2]}/{file}"
        if note not in self._unnoted:
            if (noted := get_if_there(self._workspace.store, note)) is not None:
                return json.loads(noted)
            self._unnoted[note] = self._decode(name, content, size)
        return self._unnoted[note]

    def add_masks(self, source: Source, paths: Sequence[str], frames: list[Facts]) -> list[Facts]:
        """For each frame, its given mask or why it has none."""
        usable = [facts for facts in frames if facts["status"] == "usable"]
        if not (usable and paths):
            return [{}] * len(frames)
        try:
            layers = [_read_mask(source, path, usable[0], len(frames)) for path in paths]
        except UnreadableImageError as error:
            return [{"mask_problem": f"the given mask is unreadable: {error}"}] * len(frames)
        masks = [(Facts(), np.packbits(np.any(parts, axis=0)).tobytes()) for parts in zip(*layers, strict=True)]
        self._masks += masks
        return [facts for facts, _ in masks]

    def flush(self) -> None:
        self._store_pictures()
        self._store("given_mask", self._masks)
        with ThreadPoolExecutor(_NOTES_AT_ONCE) as pool:  # each waits for the disk or the network
            list(pool.map(self._note, self._unnoted))
        self._unnoted = {}
        self._masks = []

    def _note(self, note: str) -> None:
        frames = self._unnoted[note]
        if (noted := get_if_there(self._workspace.store, note)) is None:
            self._workspace.store.put(note, json.dumps(frames).encode())
        else:  # another step had the same file, and later jobs will find its addresses
            frames[:] = json.loads(noted)

    def _store(self, column: str, values: Sequence[tuple[Facts, bytes]]) -> None:
        addresses = write_shard(self._workspace.store, [value for _, value in values])
        for (facts, _), address in zip(values, addresses, strict=True):
            facts[column] = address

    def _store_pictures(self) -> None:
        frames, self._unstored = self._unstored, []
        self._store("picture", [(frame.facts, frame.picture) for frame in frames])
        self._store("preview", [(frame.facts, frame.preview) for frame in frames if frame.preview])
        rows = pl.DataFrame([frame.facts for frame in frames], {"key": pl.String, "picture": pl.String})
        for number, measure in enumerate(self._measures):
            measure.keep(self._workspace, rows, [frame.values[number] for frame in frames])

    def _decode(self, name: FileName, content: bytes, size: int) -> list[Facts]:
        if self._guard and self._guard.is_deadly(content):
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
        facts = _facts(picture, self._pseudonyms) | {"key": key}
        preview = None
        if picture.rgb is not None and facts["colour"] == COLOURED_MARKS:
            preview = cv2.imencode(".jpg", shrink(picture.rgb, SIDE)[..., ::-1])[1].tobytes()
        values = [measure.of_picture(picture) for measure in self._measures]
        self._unstored.append(_Unstored(facts, shrink(picture.levels, SIDE).tobytes(), preview, values))
        if len(self._unstored) >= IMAGES_PER_SHARD:
            self._store_pictures()
        return facts
