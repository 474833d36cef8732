"""The remembered images that a job is compared with, read through their collections' index."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.catalogue import ANOTHER_SOURCE, PICTURE
from hilum.domain.errors import NotFoundError
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.values import Value
from hilum.engine.progress import report_progress
from hilum.engine.read_ahead import read_ahead
from hilum.engine.shards import write_shard
from hilum.engine.store import Store
from hilum.engine.workspace import Workspace
from hilum.ingestion.collection_index import Fingerprints, Index, Section, numbered, read_picture, sections_of
from hilum.ingestion.collection_parts import MissingPartError, cannot_compare
from hilum.ingestion.collections import (
    Acceptance,
    Collection,
    acceptance_of,
    all_collections,
    collection_in,
    drop_stale_index,
    folder_of,
)

Result = TypeVar("Result")
ORDER = ("collection", "image_id", "path", "frame")
"""Of remembered rows. The parts follow the cache's shards, on which no result may depend."""


class Wanted(Value):
    """Which collections. The name `*` stands for all."""

    names: tuple[str, ...]
    may_be_gone: bool = False
    but: str | None = None
    site: str | None = None
    """Whose delivery they are for. The collections of other sites then have no name."""


class _Held(NamedTuple):
    name: str
    collection: int
    """Its place among those that are wanted."""
    section: Section


def _collections(store: Store, wanted: Wanted) -> dict[str, Collection]:
    if "*" in wanted.names:
        found = all_collections(store)
    else:
        records = read_ahead(store, lambda name: collection_in(store, folder_of(name)), wanted.names)
        found = {name: each for name, each in zip(wanted.names, records, strict=True) if each}
    unknown = set(wanted.names) - {"*", *(each.name for each in found.values())}
    if unknown and not wanted.may_be_gone:
        raise NotFoundError(f"there is no collection '{min(unknown)[:128]}'")
    return {name: each for name, each in found.items() if name != wanted.but}


class History:
    """The wanted collections, as they were when it was made. Use it through `with_history`."""

    def __init__(self, workspace: Workspace, wanted: Wanted) -> None:
        self._workspace = workspace
        self._store = workspace.store
        self._index = Index(workspace)
        self._site = wanted.site
        self.collections: dict[str, Collection] = {}
        """By folder."""
        self.sections: list[_Held] = []
        for place, (name, found) in enumerate(_collections(workspace.store, wanted).items()):
            folder = folder_of(name)
            if found.images and not found.parts:
                raise cannot_compare(folder)
            self.collections[folder] = found
            self.sections += [_Held(name, place, section) for section in sections_of(folder, found.parts)]

    def build(self, section: Section) -> tuple[Fingerprints, pl.DataFrame]:
        built = self._index.build(section)
        drop_stale_index(self._workspace, section.folder)
        return built

    def _stored_fingerprints(self) -> Iterator[tuple[_Held, Fingerprints | None]]:
        stored = read_ahead(self._store, self._index.fingerprints, [held.section for held in self.sections])
        return zip(self.sections, stored, strict=True)

    def _acceptances(self) -> dict[str, Acceptance | None]:
        """By name. They count only for a delivery."""
        names = list(dict.fromkeys(held.name for held in self.sections)) if self._site else []
        return dict(zip(names, read_ahead(self._store, partial(acceptance_of, self._store), names), strict=True))

    def unindexed(self) -> list[Section]:
        return [held.section for held, stored in self._stored_fingerprints() if stored is None]

    def fingerprints(self, *, may_build: bool) -> Iterator[Fingerprints | None]:
        """For each section; None for one that must be built. `is_taken` says which images may be compared with.

        A delivery is compared only with those that their own delivery took. Else a film could be dropped from every
        delivery that has it.
        """
        acceptances = self._acceptances()
        for held, stored in self._stored_fingerprints():
            report_progress()
            found = self.build(held.section)[0] if stored is None and may_build else stored
            if found and not self._site:
                found = found._replace(is_taken=np.ones(len(found.images), bool))
            elif found and (acceptance := acceptances[held.name]):
                is_restored = np.isin(found.images, numbered(acceptance.restored))
                is_released = np.isin(found.images, numbered(acceptance.released))
                found = found._replace(is_taken=(found.is_taken | is_restored) & ~is_released)
            yield found

    def rows(self, places: Sequence[tuple[int, Array | slice]]) -> pl.DataFrame:
        """At those places of those sections, in `ORDER`. They have a catalogue's columns, but no picture yet."""
        tables, owners = [], []
        stored = read_ahead(self._store, self._index.rows, [self.sections[number].section for number, _ in places])
        for (number, within), rows in zip(places, stored, strict=True):
            report_progress()
            name, collection, section = self.sections[number]
            tables.append((self.build(section)[1] if rows is None else rows)[within])
            is_nameless = self._site and not name.startswith(f"{self._site}/")
            owners.append((ANOTHER_SOURCE if is_nameless else name, collection, section.folder))
        owner = pl.DataFrame(owners, ["dataset", "collection", "folder"], orient="row")
        of_each = np.repeat(np.arange(len(tables)), [table.height for table in tables])
        return pl.concat(tables, how="diagonal_relaxed").hstack(owner[of_each]).sort(ORDER)

    def all_rows(self) -> pl.DataFrame:
        return self.rows([(number, slice(None)) for number in range(len(self.sections))])

    def with_pictures(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Puts their pictures back into the cache."""
        addresses = []
        for part in rows.iter_slices(IMAGES_PER_SHARD):
            report_progress()
            pictures = read_ahead(self._store, partial(read_picture, self._store), part.to_dicts())
            addresses += write_shard(self._store, [picture.tobytes() for picture in pictures])
        return rows.with_columns(pl.Series(PICTURE, addresses, pl.String))


def with_history(workspace: Workspace, wanted: Wanted, work: Callable[[History], Result]) -> Result:
    """Does `work`, and does it again if a collection is replaced or expires meanwhile.

    One whose images cannot be read raises `UnreadableRecordError`, since leaving it out would hide a leak.
    """
    while True:
        history = History(workspace, wanted)
        try:
            return work(history)
        except MissingPartError as error:
            if collection_in(workspace.store, error.folder) == history.collections[error.folder]:
                raise cannot_compare(error.folder) from None
