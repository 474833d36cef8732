"""Datasets that the store remembers under `fingerprints/`, so that later ones can be checked against them.

A match is verified on the 256 px pictures, so those are what is kept; they outlive both the files and the cache.
"""

import io
import re
from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
import polars as pl

from hilum.domain.errors import MissingObjectError, UnreadableRecordError
from hilum.domain.manifest import USABLE
from hilum.domain.shard import IMAGES_PER_SHARD, PICTURE, digest
from hilum.domain.steps import Value
from hilum.runtime.progress import report_progress
from hilum.runtime.records import log_unreadable, read_record
from hilum.runtime.store import Store, get_if_there
from hilum.runtime.workspace import Workspace

_COLUMNS = ("path", "frame", "status", "key", "pixel_digest", "is_ct", "series", "slice_place", "label", "group")
_FILE_FACTS = ("width", "height", "format", "bits")
_UNKNOWN = -1
_NAMELESS = re.compile(r"the damaged collection (fingerprints/[0-9a-f]{32})")
"""Stands in for a name that cannot be read."""


class Collection(Value):
    """`collection.json`. It is written last, so a collection that has one is whole."""

    format_version: Literal[1] = 1
    name: str
    images: int
    parts: tuple[str, ...]


def _folder(name: str) -> str:
    nameless = _NAMELESS.fullmatch(name)
    return nameless[1] if nameless else f"fingerprints/{digest(name)}"


def _collection(store: Store, folder: str) -> Collection | None:
    """If its record cannot be read, its parts are still there to compare with."""
    try:
        return read_record(store, f"{folder}/collection.json", Collection)
    except UnreadableRecordError:
        parts = tuple(sorted(name for name in store.names(folder) if name.endswith(".parquet")))
        return Collection(name=f"the damaged collection {folder}", images=_UNKNOWN, parts=parts)


def collection_names(store: Store) -> list[str]:
    return sorted(c.name for name in store.names("fingerprints") if (c := _collection(store, f"fingerprints/{name}")))


def is_remembered(store: Store, name: str) -> bool:
    return store.exists(f"{_folder(name)}/collection.json")


def forget_if_damaged(store: Store, name: str) -> None:
    """Before it is remembered anew. Having lost its name, it would pass for another dataset with the same images."""
    if (found := _collection(store, _folder(name))) and found.images == _UNKNOWN:
        forget(store, name)


def forget(store: Store, name: str, *, dry_run: bool = False) -> bool:
    """Answers whether there was such a collection."""
    known = is_remembered(store, name)
    if not dry_run:
        store.delete(f"{_folder(name)}/collection.json")
        store.delete_folder(_folder(name))
    return known


def remember(workspace: Workspace, name: str, rows: pl.DataFrame) -> None:
    """Replaces what had that name."""
    store, folder, parts = workspace.store, _folder(name), []
    rows = rows.filter(USABLE).with_columns(group=pl.col("group") if "group" in rows.columns else pl.col("row"))
    for part in rows.select(*_COLUMNS, *_FILE_FACTS, "image_id").iter_slices(IMAGES_PER_SHARD):
        report_progress()
        pngs = [cv2.imencode(".png", picture)[1].tobytes() for picture in workspace.pictures(part["key"])]
        buffer = io.BytesIO()
        part.with_columns(png=pl.Series(pngs, dtype=pl.Binary)).write_parquet(buffer, compression="uncompressed")
        parts.append(f"{digest(buffer.getvalue())}.parquet")
        store.put(f"{folder}/{parts[-1]}", buffer.getvalue())
    collection = Collection(name=name, images=rows.height, parts=tuple(parts))
    store.put(f"{folder}/collection.json", collection.model_dump_json().encode())
    for stale in set(store.names(folder)) - {"collection.json", *parts}:
        store.delete(f"{folder}/{stale}")


def _cannot_compare(folder: str) -> UnreadableRecordError:
    log_unreadable(folder)
    message = (
        f"the images remembered in {folder} of the store cannot be compared with: they are damaged, or were written "
        "by a newer Hilum; restore that folder from a backup, or delete it"
    )
    return UnreadableRecordError(message, anonymous=message)


def _read_part(store: Store, key: str) -> pl.DataFrame:
    """A part is named by its content."""
    folder, _, name = key.rpartition("/")
    content = store.get(key)
    if name != f"{digest(content)}.parquet" or not {*_COLUMNS, "png"} <= set(pl.read_parquet_schema(content)):
        raise _cannot_compare(folder)
    return pl.read_parquet(content)


def _recall_part(workspace: Workspace, key: str) -> pl.DataFrame:
    """Puts its pictures back into the cache. The cache notes that it has, so each part is read once."""
    note = f"cache/recalled/{digest(key, 'checked')}"
    if (noted := get_if_there(workspace.store, note)) is not None:
        return pl.read_parquet(noted)
    part = _read_part(workspace.store, key)
    unseen = part.filter(pl.col("key").is_in(workspace.picture_shards.missing(part["key"]))).select("key", "png").rows()
    pictures = {name: cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) for name, png in unseen}
    workspace.picture_shards.put({name: np.array((picture,), PICTURE) for name, picture in pictures.items()})
    buffer = io.BytesIO()
    part.drop("png").write_parquet(buffer)
    workspace.store.put(note, buffer.getvalue())
    return part.drop("png")


def _recall_collection(workspace: Workspace, name: str) -> list[pl.DataFrame]:
    folder = _folder(name)
    if (found := _collection(workspace.store, folder)) is None:
        return []
    if found.images and not found.parts:
        raise _cannot_compare(folder)
    tables = []
    for part in found.parts:
        report_progress()
        try:
            rows = _recall_part(workspace, f"{folder}/{part}")
        except MissingObjectError:
            if _collection(workspace.store, folder) == found:
                raise _cannot_compare(folder) from None
            return _recall_collection(workspace, name)  # it has just been replaced, or has expired
        image_id = pl.col("image_id" if "image_id" in rows.columns else "key")  # in release 1 they were the same
        tables.append(rows.with_columns(pl.col("group").cast(pl.Int64), image_id=image_id, dataset=pl.lit(name)))
    return tables


def recall(workspace: Workspace, names: Sequence[str]) -> pl.DataFrame | None:
    """Rows as a manifest has them. A collection that has since expired is passed over.

    One whose images cannot be read raises `UnreadableRecordError`, since leaving it out would hide a leak.
    """
    tables = [table for name in names for table in _recall_collection(workspace, name)]
    return pl.concat(tables) if tables else None
