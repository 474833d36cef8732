"""Finds the few remembered images that may be copies of a job's own, and fetches only those.

The search for copies then decides as it would among all of them. Of the others it needs only how alike the nearest
are, since a candidate must stand out from those.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.values import Blob, Table, Value
from hilum.engine.measures import Batch
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion.collection_index import Fingerprints, Index, Section, numbered
from hilum.ingestion.collection_parts import MissingPartError
from hilum.ingestion.collections import drop_stale_index
from hilum.ingestion.duplicates.shortlist import ENOUGH_TO_JUDGE, NEIGHBOURS, Neighbours, is_promising, nearest
from hilum.ingestion.history import History, Wanted, with_history
from hilum.ingestion.identity import as_decoded_now
from hilum.ingestion.measures import Fingerprint

_TITLE = "Recalling earlier images"
IMAGES_PER_STEP = 2000
_SEARCHED_AT_ONCE = 8000


class Recalled(Value):
    """For some of the job's images."""

    unindexed: tuple[Section, ...] | None = None
    """If it is given, nothing was searched."""
    neighbours: Blob | None = None
    """`asking`, `found` and `likeness`, with pictures as `numbered` digests. None if nothing is remembered."""
    candidates: Table | None = None


class _UnindexedError(Exception):
    pass


def _is_among(numbers: Array, others: Array) -> Array:
    """By hashing, where NumPy would sort."""
    return pl.Series(numbers).is_in(pl.Series(others).implode()).to_numpy()


def _in_blocks(sections: Iterator[Fingerprints | None], sizes: list[int]) -> Iterator[Fingerprints]:
    """Small sections are searched together. `sizes` gets the size of each."""
    block, size = list[Fingerprints](), 0
    for section in sections:
        if section is None:
            raise _UnindexedError
        block.append(section)
        sizes.append(len(section.pixels))
        size += sizes[-1]
        if size >= _SEARCHED_AT_ONCE:
            yield Fingerprints(*map(np.concatenate, zip(*block, strict=True)))
            block, size = [], 0
    if block:
        yield Fingerprints(*map(np.concatenate, zip(*block, strict=True)))


def _with_nearest(best: Neighbours, block: Fingerprints, wanted: Array, queries: Array) -> Neighbours:
    """Each picture counts once, in however many collections it is."""
    places = np.flatnonzero(wanted)
    places = places[pl.Series(block.pixels[places]).is_first_distinct().to_numpy()]
    if not len(places):
        return best
    vectors = block.vectors if len(places) == len(wanted) else block.vectors[places]
    found, likeness = nearest(vectors, queries, ENOUGH_TO_JUDGE)
    pixels = block.pixels[places[found]]
    is_known = (pixels[:, :, None] == best.found[:, None, :]).any(2)
    return best.merged(Neighbours(pixels, likeness).without(is_known), ENOUGH_TO_JUDGE)


def _promising(neighbours: Neighbours) -> Array:
    """Those that would be candidates if the job had no other image. More images only make a neighbour less so."""
    likeness = np.column_stack([np.ones(len(neighbours.found)), neighbours.likeness[:, :NEIGHBOURS]])
    return neighbours.found[:, :NEIGHBOURS][is_promising(likeness, neighbours.sizes + 1)[:, 1:]]


def _search(
    workspace: Workspace, history: History, images: pl.DataFrame, asking: pl.DataFrame, *, may_build: bool
) -> Recalled:
    queries = Fingerprint().read(workspace, asking, "vector")
    own_pixels, own_images = numbered(images["pixel_digest"]), numbered(images["image_id"])
    best = Neighbours.none(len(queries), ENOUGH_TO_JUDGE, np.uint64)
    sizes, seen = list[int](), []
    for block in _in_blocks(history.fingerprints(may_build=may_build), sizes):
        # One that the job has too is no neighbour: its own picture stands for it.
        is_own = _is_among(block.pixels, own_pixels) | _is_among(block.images, own_images)
        best = _with_nearest(best, block, block.is_taken & ~is_own, queries)
        seen.append((block.pixels, block.images, block.is_taken))
    if not any(is_taken.any() for *_, is_taken in seen):
        return Recalled()
    pixels, ids, is_taken = map(np.concatenate, zip(*seen, strict=True))
    asked = numbered(asking["pixel_digest"])
    neighbours = workspace.put_arrays({"asking": asked, **best._asdict()})
    is_wanted = _is_among(pixels, np.r_[asked, _promising(best)]) | _is_among(ids, numbered(asking["image_id"]))
    wanted = np.flatnonzero(is_wanted & is_taken)
    if not len(wanted):
        return Recalled(neighbours=neighbours)
    starts = np.cumsum([0, *sizes])
    section_of = np.searchsorted(starts, wanted, side="right") - 1
    rows = history.rows([(number, wanted[section_of == number] - starts[number]) for number in np.unique(section_of)])
    rows = as_decoded_now(rows, images).unique("pixel_digest", keep="first", maintain_order=True)
    rows = Fingerprint().apply(Batch(workspace, history.with_pictures(rows)))
    return Recalled(neighbours=neighbours, candidates=workspace.put_table(rows))


@step("ingestion", _TITLE, pure=False)
def search_history(workspace: Workspace, wanted: Wanted, usable: Table, start: int, *, may_build: bool) -> Recalled:
    """For the images from `start` on, in the order of the store."""
    images = workspace.table(usable).select("status", "image_id", "pixel_digest", Fingerprint().column)
    asking = images.sort(Fingerprint().column, maintain_order=True).slice(start, IMAGES_PER_STEP)

    def search(history: History) -> Recalled:
        try:
            return _search(workspace, history, images, asking, may_build=may_build)
        except _UnindexedError:
            return Recalled(unindexed=tuple(history.unindexed()))

    return with_history(workspace, wanted, search)


@step("ingestion", "Indexing earlier images", pure=False)
def index_section(workspace: Workspace, section: Section) -> None:
    with suppress(MissingPartError):  # the search will tell whether its collection is damaged, or has gone
        Index(workspace).build(section)
    drop_stale_index(workspace, section.folder)


async def recall(steps: Steps, wanted: Wanted, usable: Table) -> list[Recalled]:
    """Sections that have no index get it first, in steps of their own."""
    starts = range(0, len(usable), IMAGES_PER_STEP)
    done = [await steps.run(search_history(wanted, usable, 0, may_build=False))]
    if (unindexed := done[0].unindexed) is not None:
        await steps.map([index_section(section) for section in unindexed])
        done = []
    return done + await steps.map([search_history(wanted, usable, at, may_build=True) for at in starts[len(done) :]])
