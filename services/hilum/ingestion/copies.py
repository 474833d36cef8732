"""The search for copies: its steps, and the plan that takes them in rounds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hilum.domain.catalogue import PICTURE, Catalogue
from hilum.domain.specs import DatasetSpec, Job
from hilum.domain.values import Table, Value
from hilum.engine.measures import Batch, Measure, cut_by_shard
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion import steps as ingestion
from hilum.ingestion.collections import recall
from hilum.ingestion.duplicates import groups, verify
from hilum.ingestion.duplicates.fingerprint import likely_orientations
from hilum.ingestion.duplicates.pairs import VERIFIED, Pictures
from hilum.ingestion.duplicates.pixel_cosine import PixelCosine
from hilum.ingestion.duplicates.shortlist import shortlist
from hilum.ingestion.identity import as_decoded_now
from hilum.ingestion.measures import Fingerprint
from hilum.ingestion.scans import identify_scans

_TITLE = "Searching for copies"
_MOST_PAIRS, _FEWEST_PAIRS = 200, 50
"""In a step, which by itself costs as much as several pairs do."""
_ROUNDS = 5


class Search(Value):
    """How far the search has come."""

    images: Table
    references: Table | None = None
    verified: tuple[Table, ...] = ()


def _references(workspace: Workspace, search: Search) -> pl.DataFrame | None:
    if search.references is None:
        return None
    return as_decoded_now(workspace.table(search.references), workspace.table(search.images))


def _pictures(workspace: Workspace, search: Search) -> Pictures:
    verified = workspace.tables(search.verified) if search.verified else pl.DataFrame(schema=VERIFIED)
    return Pictures(workspace.table(search.images), _references(workspace, search), verified.sort("first", "second"))


@step("ingestion", _TITLE, spreads=True)
def shortlist_pairs(workspace: Workspace, search: Search) -> Table:
    """At first, every picture's neighbours. Later, those of what is left, which the copies may have hidden."""
    pictures = _pictures(workspace, search)
    members = pictures.remaining()
    unchanged = bool(search.verified) and len(members) == pictures.rows.height
    queries = np.flatnonzero(pictures.own[members] & (not unchanged))
    pairs, likeness = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    if len(queries):
        pairs, likeness = shortlist(Fingerprint().read(workspace, pictures.rows[members], "vector"), queries)
    return workspace.put_table(pictures.as_table(members[pairs], likeness))


@step("ingestion", _TITLE)
def select_pairs(workspace: Workspace, search: Search, candidates: Table, *, spanning: bool) -> list[Table]:
    """Each pair is its first image's row, with `second`, `second_picture` and `second_fingerprint`.

    With `spanning`, there are only as few as would connect the candidates if all were copies.
    """
    pictures = _pictures(workspace, search)
    pairs = pictures.undecided(workspace.table(candidates), spanning=spanning)
    first, second = (pictures.rows[positions] for positions in pictures.positions(pairs).T)
    rows = first.select("key", PICTURE, Fingerprint().column).with_columns(
        pairs["is_ct"],
        second=second["key"],
        second_picture=second[PICTURE],
        second_fingerprint=second[Fingerprint().column],
    )
    return cut_by_shard(workspace, rows, _MOST_PAIRS, _FEWEST_PAIRS)


class Match(Measure):
    """Whether an image is a copy of the one that it is paired with."""

    name = "match"
    version = verify.VERSION
    service = "ingestion"
    title = _TITLE

    def reads(self) -> Sequence[str | Measure]:
        return PICTURE, Fingerprint(), "second", "second_fingerprint", "is_ct"

    def record(self) -> np.dtype[Any]:
        return np.dtype([("is_copy", np.bool_), ("score", np.float32), ("differences", np.int32)])

    def compute(self, batch: Batch) -> Iterable[Any]:
        workspace, rows = batch.workspace, batch.rows
        ours = Fingerprint().read(workspace, rows)
        theirs = Fingerprint().read(workspace, rows.select(pl.col("second_fingerprint").alias(Fingerprint().column)))
        pairs = zip(batch.pictures(), workspace.pictures(rows["second_picture"]), strict=True)
        for at, (first, second) in enumerate(pairs):
            match = verify.compare(first, second, likely_orientations(ours[at], theirs[at]), is_ct=rows["is_ct"][at])
            yield match.is_copy, match.score, match.differences


@step("ingestion", _TITLE)
def verify_pairs(workspace: Workspace, pairs: Table) -> Table:
    rows = Match().apply(Batch(workspace, workspace.table(pairs)))
    return workspace.put_table(
        rows.select(first="key", second="second").hstack(pl.DataFrame(Match().read(workspace, rows)))
    )


@step("ingestion", _TITLE)
def group_copies(workspace: Workspace, catalogue: Catalogue, search: Search, seed: int) -> Catalogue:
    pictures = _pictures(workspace, search)
    outlines = Fingerprint().read(workspace, pictures.rows.filter("own"), "outline")
    images, references = workspace.table(catalogue.table), _references(workspace, search)
    rows = groups.group_copies(images, references, pictures, outlines, catalogue.labelling.targets, seed)
    return workspace.put_catalogue(catalogue, rows)


async def find_copies(steps: Steps, catalogue: Catalogue, job: Job) -> Catalogue:
    """The catalogue with its groups of copies, `keep` and `suggested_split`."""
    options, references = job.spec(DatasetSpec), None
    if job.references:
        references = (await ingestion.ingest_unlabelled(steps, job.references)).table
    if options.collections:
        site = job.delivered.site if job.delivered else None
        references = await steps.run(
            recall(options.collections, may_be_gone=bool(site), but=job.remember_as, beside=references, site=site)
        )
    catalogue = await steps.run(identify_scans(catalogue))
    search = Search(images=catalogue.table, references=references)
    for _ in range(_ROUNDS):
        before = search
        candidates = await steps.run(shortlist_pairs(search))
        for spanning in (True, False):
            pairs = await steps.run(select_pairs(search, candidates, spanning=spanning))
            verified = await steps.map([verify_pairs(part) for part in pairs])
            search = search.model_copy(update={"verified": (*search.verified, *verified)})
        if search == before:
            break
    return await steps.run(group_copies(catalogue, search, options.seed))


class PixelCosines(Value):
    histogram: tuple[int, ...]
    threshold: float
    groups: Table
    """`row` and `pixel_group`."""


@step("ingestion", "Comparing pixel cosines", spreads=True)
def pixel_cosine(workspace: Workspace, usable: Table) -> PixelCosines:
    images = workspace.table(usable)
    distinct = images.group_by("pixel_digest", maintain_order=True).agg(pl.col(PICTURE).first(), repeats=pl.len())
    addresses = distinct[PICTURE].to_list()
    search = PixelCosine(len(addresses), lambda rows: workspace.pictures([addresses[row] for row in rows]))
    histogram, threshold, found = search.search(distinct["repeats"].to_numpy())
    grouped = images.join(distinct.with_columns(pixel_group=found), on="pixel_digest", maintain_order="left")
    table = workspace.put_table(grouped.select("row", "pixel_group"))
    return PixelCosines(histogram=tuple(map(int, histogram)), threshold=threshold, groups=table)
