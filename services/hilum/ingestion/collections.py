"""Datasets that the store remembers under `fingerprints/`, so that later ones can be checked against them.

A match is verified on the 256 px pictures, so those are what is kept; they outlive both the files and the cache.
An index beside them has their fingerprints.
"""

import re
from functools import partial
from typing import Annotated, Literal

import polars as pl
from pydantic import Field

from hilum.domain.errors import UnreadableRecordError
from hilum.domain.shard import digest
from hilum.domain.values import Value
from hilum.engine import layout
from hilum.engine.read_ahead import read_ahead
from hilum.engine.records import read_record
from hilum.engine.store import Store
from hilum.engine.workspace import Workspace
from hilum.ingestion.collection_index import PREFIX, Index, sections_of
from hilum.ingestion.collection_parts import read_part, write_part

_ACCEPTANCE = "accepted.json"
_UNKNOWN = -1
_NAMELESS = re.compile(rf"the damaged collection ({layout.COLLECTIONS}/[0-9a-f]{{32}})")
"""Stands in for a name that cannot be read."""
_ImageId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Collection(Value):
    """`collection.json`. It is written last, so a collection that has one is whole."""

    format_version: Literal[1] = 1
    name: str
    images: int
    parts: tuple[str, ...]


class Acceptance(Value):
    """`accepted.json`, once a person has accepted the collection's delivery. It lists images by their ids."""

    format_version: Literal[1] = 1
    restored: tuple[_ImageId, ...] = ()
    """Taken, though the audit dropped them."""
    released: tuple[_ImageId, ...] = ()
    """Left out, though the audit kept them."""


def folder_of(name: str) -> str:
    nameless = _NAMELESS.fullmatch(name)
    return nameless[1] if nameless else f"{layout.COLLECTIONS}/{digest(name)}"


def collection_in(store: Store, folder: str) -> Collection | None:
    """If its record cannot be read, its parts are still there to compare with."""
    try:
        return read_record(store, f"{folder}/collection.json", Collection)
    except UnreadableRecordError:
        parts = tuple(sorted(name for name in store.names(folder) if name.endswith(".parquet")))
        return Collection(name=f"the damaged collection {folder}", images=_UNKNOWN, parts=parts)


def all_collections(store: Store) -> dict[str, Collection]:
    """By name, in order."""
    folders = [f"{layout.COLLECTIONS}/{name}" for name in store.names(layout.COLLECTIONS)]
    found = read_ahead(store, partial(collection_in, store), folders)
    return {each.name: each for each in sorted(filter(None, found), key=lambda each: each.name)}


def collection_names(store: Store) -> list[str]:
    return list(all_collections(store))


def is_remembered(store: Store, name: str) -> bool:
    return store.exists(f"{folder_of(name)}/collection.json")


def forget_if_damaged(store: Store, name: str) -> None:
    """Before it is remembered anew. Having lost its name, it would pass for another dataset with the same images."""
    if (found := collection_in(store, folder_of(name))) and found.images == _UNKNOWN:
        forget(store, name)


def forget(store: Store, name: str, *, dry_run: bool = False) -> bool:
    """Answers whether there was such a collection."""
    known = is_remembered(store, name)
    if not dry_run:
        store.delete(f"{folder_of(name)}/collection.json")
        store.delete_folder(folder_of(name))
    return known


def put_collection(workspace: Workspace, collection: Collection) -> None:
    """Once its parts are stored. It replaces what had that name."""
    store, folder = workspace.store, folder_of(collection.name)
    store.put(f"{folder}/collection.json", collection.model_dump_json().encode())
    indexed = Index(workspace).names(sections_of(folder, collection.parts))
    for stale in set(store.names(folder)) - {"collection.json", _ACCEPTANCE, *collection.parts, *indexed}:
        store.delete(f"{folder}/{stale}")


def drop_stale_index(workspace: Workspace, folder: str) -> None:
    """The sections of another network, or of parts that have gone, also with their whole collection."""
    found = collection_in(workspace.store, folder)
    current = Index(workspace).names(sections_of(folder, found.parts if found else ()))
    for name in set(workspace.store.names(folder)) - current:
        if name.startswith(PREFIX):
            workspace.store.delete(f"{folder}/{name}")


def acceptance_of(store: Store, name: str) -> Acceptance | None:
    return read_record(store, f"{folder_of(name)}/{_ACCEPTANCE}", Acceptance)


def note_acceptance(store: Store, name: str, acceptance: Acceptance | None) -> None:
    key = f"{folder_of(name)}/{_ACCEPTANCE}"
    if acceptance is None:
        store.delete(key)
    elif is_remembered(store, name):
        store.put(key, acceptance.model_dump_json().encode())


def _as_accepted(rows: pl.DataFrame, acceptance: Acceptance) -> pl.DataFrame:
    image_id = pl.col("image_id")
    is_taken = (pl.col("is_taken") | image_id.is_in(acceptance.restored)) & ~image_id.is_in(acceptance.released)
    return rows.with_columns(is_taken=is_taken)


def keep_accepted_images(store: Store, name: str, lasting_name: str) -> None:
    """Before a new version takes its name. If it was accepted, its images may be in a training set for good."""
    folder, lasting_folder = folder_of(name), folder_of(lasting_name)
    if (acceptance := acceptance_of(store, name)) is None or (found := collection_in(store, folder)) is None:
        return
    lasting = collection_in(store, lasting_folder) or Collection(name=lasting_name, images=0, parts=())
    sizes = dict[str, int]()
    for part in found.parts:
        taken = _as_accepted(read_part(store, folder, part)[0], acceptance).filter("is_taken")
        if taken.height and (written := write_part(store, lasting_folder, taken)[0]) not in lasting.parts:
            sizes[written] = taken.height
    grown = Collection(name=lasting_name, images=lasting.images + sum(sizes.values()), parts=(*lasting.parts, *sizes))
    store.put(f"{lasting_folder}/collection.json", grown.model_dump_json().encode())
    note_acceptance(store, name, None)
