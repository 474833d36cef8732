"""The steps of Silva's pixel method. Pictures that an earlier run compared are compared only with the new ones.

The cache notes each finished comparison under its lowest few pictures, some of which a grown dataset still has as its
lowest. The result is the same with any earlier comparison, and with none.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import PICTURE
from hilum.domain.shard import IMAGES_PER_SHARD, digest
from hilum.domain.values import Blob, Table, Value
from hilum.engine import layout
from hilum.engine.shards import read_values
from hilum.engine.steps import Steps, build_digest, step
from hilum.engine.store import CacheLossError, get_if_there
from hilum.engine.workspace import Workspace
from hilum.ingestion.duplicates.pixel_cosine import NO_PARTNER, PixelCosine, summarise

_TITLE = "Comparing pixel cosines"
PICTURES_PER_STEP = 1000
_NOTES = 4
_COMPARED = {"name": pl.String, "best": pl.Float64, "partner": pl.String, "summary": pl.String, "place": pl.Int64}
"""A finished comparison. Each picture's summary lies at that place of that blob."""


class PixelCosines(Value):
    histogram: tuple[int, ...]
    threshold: float
    groups: Table
    """`row` and `pixel_group`."""


class Comparison(Value):
    pictures: Table
    """The distinct ones, with `repeats` and the columns of a finished comparison, which are null for a new one."""
    known: int
    """So many have been compared with each other. They come first."""


def _notes(pictures: pl.DataFrame) -> list[str]:
    return [f"{layout.PIXEL_COSINES}/{digest(build_digest(), name)}" for name in pictures["name"].sort().head(_NOTES)]


def _compared_earlier(workspace: Workspace, pictures: pl.DataFrame) -> pl.DataFrame:
    for note in _notes(pictures):
        if noted := get_if_there(workspace.store, note):
            with suppress(CacheLossError):
                compared = pl.read_parquet(workspace.blob(Blob(digest=noted.decode())))
                for summary in compared["summary"].unique():  # a later step could not do without one
                    workspace.blob(Blob(digest=summary))
                return compared
    return pl.DataFrame(schema=_COMPARED)


@step("ingestion", _TITLE)
def begin_cosines(workspace: Workspace, usable: Table) -> Comparison:
    images = workspace.table(usable)
    distinct = images.group_by("pixel_digest", maintain_order=True).agg(pl.col(PICTURE).first(), repeats=pl.len())
    # With the picture's checksum, since another decoder may draw other pictures from the same pixels.
    distinct = distinct.with_columns(name=pl.col("pixel_digest") + pl.col(PICTURE).str.split(":").list.last())
    has_partner = pl.col("partner").is_null() | pl.col("partner").is_in(distinct["name"].implode())
    rows = distinct.join(_compared_earlier(workspace, distinct).filter(has_partner), on="name", how="left")
    rows = rows.sort("summary", "place", PICTURE, "name", nulls_last=True)
    return Comparison(pictures=workspace.put_table(rows), known=rows["summary"].count())


@step("ingestion", _TITLE)
def summarise_pictures(workspace: Workspace, pictures: Table) -> Blob:
    parts = workspace.table(pictures).iter_slices(IMAGES_PER_SHARD)
    coarse, squares = zip(*(summarise(workspace.pictures(part[PICTURE])) for part in parts), strict=True)
    return workspace.put_arrays({"coarse": np.concatenate(coarse), "squares": np.concatenate(squares)})


def _summarised(workspace: Workspace, comparison: Comparison, summaries: list[Blob]) -> pl.DataFrame:
    """The pictures, the new ones too with their `summary` and `place`."""
    rows = workspace.table(comparison.pictures)
    steps, places = np.divmod(np.arange(rows.height - comparison.known), PICTURES_PER_STEP)
    names = pl.Series([blob.digest for blob in summaries], dtype=pl.String)
    new = rows[comparison.known :].with_columns(summary=names.gather(steps), place=places)
    return pl.concat([rows[: comparison.known], new])


def _method(workspace: Workspace, rows: pl.DataFrame) -> PixelCosine:
    coarse, squares = [], []
    # By runs, since new pictures that look like known ones have a summary of the same name.
    runs = rows.group_by(run=pl.col("summary").rle_id(), maintain_order=True).agg(pl.col("summary").first(), "place")
    for _, name, places in runs.iter_rows():
        summary = workspace.arrays(Blob(digest=name))
        coarse.append(summary["coarse"][places])
        squares.append(summary["squares"][places])
    addresses = rows[PICTURE].to_list()

    def load(wanted: Sequence[int]) -> list[Array]:
        values = read_values(workspace.store, [addresses[row] for row in wanted])
        return [np.frombuffer(value, np.uint8).reshape(SIDE, SIDE) for value in values]

    return PixelCosine(np.concatenate(coarse), np.concatenate(squares), load)


@step("ingestion", _TITLE)
def highest_cosines(
    workspace: Workspace, comparison: Comparison, summaries: list[Blob], start: int, stop: int
) -> Table:
    """`best` and `partner`, for a run of known pictures or of new ones."""
    rows = _summarised(workspace, comparison, summaries)
    part, since = rows[start:stop], comparison.known if start < comparison.known else 0
    best, partners = _method(workspace, rows).highest(
        np.arange(start, stop), since, part["best"].fill_null(-1).to_numpy(), np.full(part.height, NO_PARTNER)
    )
    better = rows["name"].gather(pl.Series(partners).replace(NO_PARTNER, None))
    return workspace.put_table(part.select(best=best, partner=pl.coalesce(better, "partner")))


@step("ingestion", _TITLE)
def group_by_cosine(
    workspace: Workspace, usable: Table, comparison: Comparison, summaries: list[Blob], highest: list[Table]
) -> PixelCosines:
    rows = _summarised(workspace, comparison, summaries).with_columns(workspace.tables(highest))
    histogram, threshold, groups = _method(workspace, rows).search(rows["best"].to_numpy(), rows["repeats"].to_numpy())
    finished = workspace.put_table(rows.select(*_COMPARED))
    for note in _notes(rows):
        workspace.store.put(note, finished.digest.encode())
    images = workspace.table(usable).select("row", "pixel_digest")
    grouped = images.join(rows.select("pixel_digest", group=groups), on="pixel_digest", maintain_order="left")
    table = workspace.put_table(grouped.select("row", pixel_group=pl.col("row").min().over("group")))
    return PixelCosines(histogram=tuple(map(int, histogram)), threshold=threshold, groups=table)


async def compare_pixels(steps: Steps, usable: Table) -> PixelCosines:
    comparison = await steps.run(begin_cosines(usable))
    known, size = comparison.known, len(comparison.pictures)
    new = comparison.pictures.run(known, size).parts(PICTURES_PER_STEP)
    summaries = await steps.map([summarise_pictures(part) for part in new])
    # A known picture costs only its share of the new ones, so a step takes more of those.
    at_once = PICTURES_PER_STEP * size // max(size - known, 1)
    runs = [(start, min(start + at_once, known)) for start in range(0, known, at_once)]
    runs += [(part.start, part.stop) for part in new]
    highest = await steps.map([highest_cosines(comparison, summaries, *run) for run in runs])
    return await steps.run(group_by_cosine(usable, comparison, summaries, highest))
