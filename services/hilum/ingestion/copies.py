"""The search for copies: its steps, and the plan that takes them in rounds."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.catalogue import PICTURE, SCHEMA, USABLE, Catalogue
from hilum.domain.specs import DatasetSpec, Job
from hilum.domain.values import Blob, Table, Value
from hilum.engine.measures import Batch, Measure, cut_by_shard
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion import steps as ingestion
from hilum.ingestion.collection_index import numbered
from hilum.ingestion.duplicates import groups, shortlist, verify
from hilum.ingestion.duplicates.fingerprint import FINGERPRINT, likely_orientations
from hilum.ingestion.duplicates.pairs import VERIFIED, Pictures, distinct_pictures
from hilum.ingestion.duplicates.shortlist import NEIGHBOURS, NOBODY, Neighbours
from hilum.ingestion.history import ORDER, Wanted
from hilum.ingestion.identity import as_decoded_now
from hilum.ingestion.measures import Fingerprint
from hilum.ingestion.recall import Recalled, recall
from hilum.ingestion.scans import identify_scans

_TITLE = "Searching for copies"
_MOST_PAIRS, _FEWEST_PAIRS = 200, 50
"""In a step, which by itself costs as much as several pairs do."""
QUERIES_PER_STEP = 4000
KEPT_NEIGHBOURS = NEIGHBOURS + 6
"""With some to spare, so that few pictures must be searched for again when copies have left."""
_ROUNDS = 5
_OF_REFERENCES = (
    "dataset",
    "path",
    "status",
    "key",
    "image_id",
    "pixel_digest",
    PICTURE,
    "is_ct",
    "series",
    "slice_place",
)
_REFERENCES = pl.Schema({**{name: SCHEMA[name] for name in _OF_REFERENCES}, Fingerprint().column: pl.String()})


class Search(Value):
    """How far the search has come. Arrays name a picture by its place in `pictures`."""

    pictures: Table
    vectors: Blob
    outlines: Blob
    references: Table | None
    background: Blob | None
    """For each own picture, the `likeness` of its nearest remembered ones that were not fetched."""
    neighbours: tuple[Blob, ...] = ()
    """`queries`, `found` and `likeness`. A later answer replaces an earlier one."""
    verified: tuple[Table, ...] = ()


class Round(Value):
    members: Blob
    """The pictures that are still in the search."""
    queries: tuple[Blob, ...]
    """For each step, own pictures whose neighbours among the members are not known."""


def _references(workspace: Workspace, against: Table | None, recalled: list[Recalled]) -> pl.DataFrame | None:
    """None if there was nowhere else to look."""
    if against is None and not any(part.neighbours for part in recalled):
        return None
    tables = [] if against is None else [workspace.table(against).filter(USABLE)]
    if fetched := [workspace.table(part.candidates) for part in recalled if part.candidates]:
        tables.append(pl.concat(fetched, how="diagonal_relaxed").sort(ORDER))
    columns = [table.select(_REFERENCES.names()).cast(_REFERENCES) for table in tables]
    return pl.concat([pl.DataFrame(schema=_REFERENCES), *columns])


def _background(workspace: Workspace, rows: pl.DataFrame, recalled: list[Recalled]) -> Blob | None:
    if not (blobs := [part.neighbours for part in recalled if part.neighbours]):
        return None
    near, pixels = workspace.stacked(blobs), numbered(rows["pixel_digest"])
    unfetched = np.where(np.isin(near["found"], pixels), -np.inf, near["likeness"])
    answer_for = dict(zip(near["asking"].tolist(), range(len(unfetched)), strict=True))
    # A step that came after the last collection had gone has no answers.
    none = np.full((1, unfetched.shape[1]), -np.inf, np.float32)
    places = [answer_for.get(number, -1) for number in pixels[rows["own"].to_numpy()].tolist()]
    return workspace.put_arrays({"likeness": np.vstack([unfetched, none])[places]})


@step("ingestion", _TITLE)
def begin_search(workspace: Workspace, images: Table, against: Table | None, recalled: list[Recalled]) -> Search:
    """Gathers what the later steps need, so that none of them reads the catalogue or every fingerprint again."""
    own, references = workspace.table(images), _references(workspace, against, recalled)
    if references is not None:
        references = as_decoded_now(references, own)
    rows = distinct_pictures(own, references)
    vectors, outlines = (np.empty(rows.height, FINGERPRINT[field]) for field in ("vector", "outline"))
    for places, records in Fingerprint().read_in_parts(workspace, rows):
        vectors[places], outlines[places] = records["vector"], records["outline"]
    return Search(
        pictures=workspace.put_table(rows),
        vectors=workspace.put_arrays({"vectors": vectors}),
        outlines=workspace.put_arrays({"outlines": outlines[rows["own"].to_numpy()]}),
        references=None if references is None else workspace.put_table(references),
        background=_background(workspace, rows, recalled),
    )


def _pictures(workspace: Workspace, search: Search) -> Pictures:
    rows = workspace.table(search.pictures)
    verified = workspace.tables(search.verified) if search.verified else pl.DataFrame(schema=VERIFIED)
    return Pictures(rows, verified.sort("first", "second"))


def _known_neighbours(workspace: Workspace, search: Search, members: Array, queries: Array) -> Neighbours:
    """Those of the queries' neighbours that are still members, with gaps where others have left."""
    known = Neighbours.none(len(search.pictures), KEPT_NEIGHBOURS, np.int32)
    for answer in map(workspace.arrays, search.neighbours):
        known.found[answer["queries"]], known.likeness[answer["queries"]] = answer["found"], answer["likeness"]
    asked = Neighbours(known.found[queries], known.likeness[queries])
    return asked.without(~np.isin(asked.found, members))


@step("ingestion", _TITLE)
def begin_round(workspace: Workspace, search: Search) -> Round:
    """At first, every picture is a member. Later, what is left, whose neighbours the copies may have hidden."""
    pictures = _pictures(workspace, search)
    members = pictures.remaining()
    own = members[pictures.own[members]]
    queries = own[_known_neighbours(workspace, search, members, own).sizes < min(NEIGHBOURS + 1, len(members))]
    parts = (queries[start : start + QUERIES_PER_STEP] for start in range(0, len(queries), QUERIES_PER_STEP))
    return Round(
        members=workspace.put_arrays({"members": members}),
        queries=tuple(workspace.put_arrays({"queries": part}) for part in parts),
    )


@step("ingestion", _TITLE)
def find_neighbours(workspace: Workspace, vectors: Blob, members: Blob, queries: Blob) -> Blob:
    everyone = workspace.arrays(vectors)["vectors"]
    among, asking = workspace.arrays(members)["members"], workspace.arrays(queries)["queries"]
    found, likeness = shortlist.nearest(everyone[among], everyone[asking], KEPT_NEIGHBOURS)
    found, likeness = shortlist.exactly(Neighbours(among[found], likeness), everyone, everyone[asking])
    return workspace.put_arrays({"queries": asking, "found": found.astype(np.int32), "likeness": likeness})


@step("ingestion", _TITLE)
def shortlist_pairs(workspace: Workspace, search: Search, members: Blob) -> Table:
    """Only pairs that are still undecided."""
    pictures, among = _pictures(workspace, search), workspace.arrays(members)["members"]
    queries = among[pictures.own[among]]
    unfetched = np.empty((len(queries), 0), np.float32)
    if search.background:
        unfetched = workspace.arrays(search.background)["likeness"][queries]
    background = Neighbours(np.full(unfetched.shape, NOBODY), unfetched)
    neighbours = _known_neighbours(workspace, search, among, queries).merged(background, NEIGHBOURS + 1)
    pairs, likeness = shortlist.candidate_pairs(queries, neighbours, len(among) + background.sizes)
    return workspace.put_table(pictures.undecided(pictures.as_table(pairs, likeness), spanning=False))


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
    pictures, outlines = _pictures(workspace, search), workspace.arrays(search.outlines)["outlines"]
    images = workspace.table(catalogue.table)
    references = None if search.references is None else workspace.table(search.references)
    rows = groups.group_copies(images, references, pictures, outlines, catalogue.labelling.targets, seed)
    return workspace.put_catalogue(catalogue, rows)


@step("ingestion", _TITLE)
def gather_verified(workspace: Workspace, tables: list[Table]) -> Table:
    """In one table, since every later step reads them."""
    return workspace.put_table(workspace.tables(tables).sort("first", "second"))


async def _search(steps: Steps, search: Search) -> Search:
    members = None
    for _ in range(_ROUNDS):
        current = await steps.run(begin_round(search))
        if current.members == members:
            break
        members = current.members
        answers = await steps.map([find_neighbours(search.vectors, members, part) for part in current.queries])
        search = search.model_copy(update={"neighbours": (*search.neighbours, *answers)})
        candidates = await steps.run(shortlist_pairs(search, members))
        if not len(candidates):
            break
        for spanning in (True, False):
            pairs = await steps.run(select_pairs(search, candidates, spanning=spanning))
            verified = await steps.map([verify_pairs(part) for part in pairs])
            if len(verified) > 1:
                verified = [await steps.run(gather_verified(verified))]
            search = search.model_copy(update={"verified": (*search.verified, *verified)})
    return search


async def find_copies(steps: Steps, catalogue: Catalogue, job: Job) -> Catalogue:
    """The catalogue with its groups of copies, `keep` and `suggested_split`."""
    options, against, recalled = job.spec(DatasetSpec), None, []
    if job.references:
        against = (await ingestion.ingest_unlabelled(steps, job.references)).table
    if options.collections:
        site = job.delivered.site if job.delivered else None
        wanted = Wanted(names=options.collections, may_be_gone=bool(site), but=job.remember_as, site=site)
        recalled = await recall(steps, wanted, catalogue.usable_rows)
    catalogue = await steps.run(identify_scans(catalogue))
    search = await _search(steps, await steps.run(begin_search(catalogue.table, against, recalled)))
    return await steps.run(group_copies(catalogue, search, options.seed))
