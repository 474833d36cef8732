"""Datasets that the store remembers under `fingerprints/`, so that later ones can be checked against them.

A match is verified on the 256 px pictures, so those are what is kept; they outlive both the files and the cache.
"""

import io
import re
from typing import Literal

import cv2
import numpy as np
import polars as pl

from hilum.domain.catalogue import ANOTHER_SOURCE, USABLE
from hilum.domain.errors import MissingObjectError, NotFoundError, UnreadableRecordError
from hilum.domain.shard import IMAGES_PER_SHARD, digest
from hilum.domain.values import Table, Value
from hilum.engine import layout
from hilum.engine.measures import Batch
from hilum.engine.progress import report_progress
from hilum.engine.records import log_unreadable, read_record
from hilum.engine.shards import write_shard
from hilum.engine.steps import step
from hilum.engine.store import CacheLossError, Store, get_if_there
from hilum.engine.workspace import Workspace
from hilum.ingestion.measures import Fingerprint

_COLUMNS = ("path", "frame", "status", "key", "pixel_digest", "is_ct", "series", "slice_place", "label", "group")
_FILE_FACTS = ("width", "height", "format", "bits")
_ACCEPTANCE = "accepted.json"
_UNKNOWN = -1
_NAMELESS = re.compile(rf"the damaged collection ({layout.COLLECTIONS}/[0-9a-f]{{32}})")
"""Stands in for a name that cannot be read."""


class Collection(Value):
    """`collection.json`. It is written last, so a collection that has one is whole."""

    format_version: Literal[1] = 1
    name: str
    images: int
    parts: tuple[str, ...]


class Acceptance(Value):
    """`accepted.json`, once a person has accepted the collection's delivery. It lists images by their ids."""

    format_version: Literal[1] = 1
    restored: tuple[str, ...] = ()
    """Taken, though the audit dropped them."""
    released: tuple[str, ...] = ()
    """Left out, though the audit kept them."""


def folder_of(name: str) -> str:
    nameless = _NAMELESS.fullmatch(name)
    return nameless[1] if nameless else f"{layout.COLLECTIONS}/{digest(name)}"


def _collection(store: Store, folder: str) -> Collection | None:
    """If its record cannot be read, its parts are still there to compare with."""
    try:
        return read_record(store, f"{folder}/collection.json", Collection)
    except UnreadableRecordError:
        parts = tuple(sorted(name for name in store.names(folder) if name.endswith(".parquet")))
        return Collection(name=f"the damaged collection {folder}", images=_UNKNOWN, parts=parts)


def collection_names(store: Store) -> list[str]:
    found = (_collection(store, f"{layout.COLLECTIONS}/{name}") for name in store.names(layout.COLLECTIONS))
    return sorted(collection.name for collection in found if collection)


def is_remembered(store: Store, name: str) -> bool:
    return store.exists(f"{folder_of(name)}/collection.json")


def forget_if_damaged(store: Store, name: str) -> None:
    """Before it is remembered anew. Having lost its name, it would pass for another dataset with the same images."""
    if (found := _collection(store, folder_of(name))) and found.images == _UNKNOWN:
        forget(store, name)


def forget(store: Store, name: str, *, dry_run: bool = False) -> bool:
    """Answers whether there was such a collection."""
    known = is_remembered(store, name)
    if not dry_run:
        store.delete(f"{folder_of(name)}/collection.json")
        store.delete_folder(folder_of(name))
    return known


def _write_part(store: Store, folder: str, rows: pl.DataFrame) -> str:
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression="uncompressed")
    name = f"{digest(buffer.getvalue())}.parquet"
    store.put(f"{folder}/{name}", buffer.getvalue())
    return name


@step("ingestion", "Keeping fingerprints", pure=False)
def remember(workspace: Workspace, name: str, catalogue: Table) -> None:
    """Replaces what had that name."""
    store, folder, parts = workspace.store, folder_of(name), []
    rows = workspace.table(catalogue).filter(USABLE)
    not_taken = [pl.col(column).is_not_null() for column in ("screened_out", "elsewhere") if column in rows.columns]
    rows = rows.with_columns(
        group=pl.col("group" if "group" in rows.columns else "row"),
        is_taken=~pl.any_horizontal(pl.lit(value=False), *not_taken),
    )
    for part in rows.sort("picture").iter_slices(IMAGES_PER_SHARD):
        report_progress()
        pngs = [cv2.imencode(".png", picture)[1].tobytes() for picture in workspace.pictures(part["picture"])]
        kept = part.select(*_COLUMNS, *_FILE_FACTS, "image_id", "is_taken")
        parts.append(_write_part(store, folder, kept.with_columns(png=pl.Series(pngs, dtype=pl.Binary))))
    collection = Collection(name=name, images=rows.height, parts=tuple(parts))
    store.put(f"{folder}/collection.json", collection.model_dump_json().encode())
    for stale in set(store.names(folder)) - {"collection.json", _ACCEPTANCE, *parts}:
        store.delete(f"{folder}/{stale}")


def _cannot_compare(folder: str) -> UnreadableRecordError:
    log_unreadable(folder)
    message = (
        f"the images remembered in {folder} of the store cannot be compared with: they are damaged, or were written "
        "by a newer Hilum; restore that folder from a backup, or delete it"
    )
    return UnreadableRecordError.naming_nobody(message)


def _read_part(store: Store, key: str) -> pl.DataFrame:
    """A part is named by its content."""
    folder, _, name = key.rpartition("/")
    content = store.get(key)
    if name != f"{digest(content)}.parquet" or not {*_COLUMNS, "png"} <= set(pl.read_parquet_schema(content)):
        raise _cannot_compare(folder)
    return pl.read_parquet(content)


def acceptance_of(store: Store, name: str) -> Acceptance | None:
    return read_record(store, f"{folder_of(name)}/{_ACCEPTANCE}", Acceptance)


def note_acceptance(store: Store, name: str, acceptance: Acceptance | None) -> None:
    key = f"{folder_of(name)}/{_ACCEPTANCE}"
    if acceptance is None:
        store.delete(key)
    elif is_remembered(store, name):
        store.put(key, acceptance.model_dump_json().encode())


def _as_accepted(rows: pl.DataFrame, acceptance: Acceptance | None) -> pl.DataFrame:
    """With `image_id` and `is_taken`. Release 1 wrote neither: its key was the id, and it took every image."""
    image_id = pl.col("image_id" if "image_id" in rows.columns else "key")
    is_taken = pl.col("is_taken") if "is_taken" in rows.columns else pl.lit(value=True)
    if acceptance:
        is_taken = (is_taken | image_id.is_in(acceptance.restored)) & ~image_id.is_in(acceptance.released)
    return rows.with_columns(image_id=image_id, is_taken=is_taken)


def keep_accepted_images(store: Store, name: str, lasting_name: str) -> None:
    """Before a new version takes its name. If it was accepted, its images may be in a training set for good."""
    folder, lasting_folder = folder_of(name), folder_of(lasting_name)
    if (acceptance := acceptance_of(store, name)) is None or (found := _collection(store, folder)) is None:
        return
    lasting = _collection(store, lasting_folder) or Collection(name=lasting_name, images=0, parts=())
    sizes = dict[str, int]()
    for part in found.parts:
        taken = _as_accepted(_read_part(store, f"{folder}/{part}"), acceptance).filter("is_taken")
        if taken.height and (written := _write_part(store, lasting_folder, taken)) not in lasting.parts:
            sizes[written] = taken.height
    grown = Collection(name=lasting_name, images=lasting.images + sum(sizes.values()), parts=(*lasting.parts, *sizes))
    store.put(f"{lasting_folder}/collection.json", grown.model_dump_json().encode())
    note_acceptance(store, name, None)


def _recall_part(workspace: Workspace, key: str) -> pl.DataFrame:
    """Puts its pictures back into the cache. The cache notes that it has, so each part is read once."""
    note = f"{layout.RECALLED}/{digest(key, 'addressed')}"
    if (noted := get_if_there(workspace.store, note)) is None:
        part = _read_part(workspace.store, key)
        pictures = [cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) for png in part["png"]]
        addresses = write_shard(workspace.store, [np.asarray(picture).tobytes() for picture in pictures])
        buffer = io.BytesIO()
        part.drop("png").with_columns(picture=pl.Series(addresses)).write_parquet(buffer)
        noted = buffer.getvalue()
        workspace.store.put(note, noted)
    return Fingerprint().apply(Batch(workspace, pl.read_parquet(noted)))


def _recall_collection(workspace: Workspace, name: str) -> list[pl.DataFrame]:
    folder = folder_of(name)
    if (found := _collection(workspace.store, folder)) is None:
        return []
    if found.images and not found.parts:
        raise _cannot_compare(folder)
    tables, acceptance = [], acceptance_of(workspace.store, name)
    for part in found.parts:
        report_progress()
        try:
            rows = _recall_part(workspace, f"{folder}/{part}")
        except CacheLossError:  # no fault of the collection's
            raise
        except MissingObjectError:
            if _collection(workspace.store, folder) == found:
                raise _cannot_compare(folder) from None
            return _recall_collection(workspace, name)  # it has just been replaced, or has expired
        tables.append(_as_accepted(rows, acceptance).with_columns(pl.col("group").cast(pl.Int64), dataset=pl.lit(name)))
    # The parts follow the cache's shards, on which no result may depend.
    return [pl.concat(tables, how="diagonal_relaxed").sort("image_id", "path", "frame")] if tables else []


def _as_seen_from(site: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Only the images that their own delivery took. Else a film could be dropped from every delivery that has it."""
    rows = rows.filter("is_taken")
    is_own = pl.col("dataset").str.starts_with(f"{site}/")
    return rows.with_columns(dataset=pl.when(is_own).then("dataset").otherwise(pl.lit(ANOTHER_SOURCE)))


@step("ingestion", "Recalling earlier images", pure=False)
def recall(
    workspace: Workspace,
    names: tuple[str, ...],
    *,
    may_be_gone: bool = False,
    but: str | None = None,
    beside: Table | None = None,
    site: str | None = None,
) -> Table | None:
    """The collections' rows as a catalogue has them, after those `beside`. The name `*` stands for all.

    With a `site`, they are for its delivery: those of other sites have no name.
    One whose images cannot be read raises `UnreadableRecordError`, since leaving it out would hide a leak.
    """
    known = collection_names(workspace.store)
    unknown = set(names) - {"*", *known}
    if unknown and not may_be_gone:
        raise NotFoundError(f"there is no collection '{min(unknown)[:128]}'")
    wanted = [name for name in (known if "*" in names else names) if name != but]
    tables = [table for name in wanted for table in _recall_collection(workspace, name)]
    if site:
        tables = [seen for table in tables if (seen := _as_seen_from(site, table)).height]
    if not tables:
        return beside
    if beside is not None:
        tables.insert(0, workspace.table(beside))
    return workspace.put_table(pl.concat(tables, how="diagonal_relaxed"))
