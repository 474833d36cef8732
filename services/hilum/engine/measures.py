"""Measures: computations on single images. This is the one mechanism that schedules, batches and caches them.

Work is cut by the shard that holds each image's picture. For each measure and shard, one note in the cache has the
addresses of the values computed so far. So a lookup is one read for a shard, and nothing is ever listed.
"""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.catalogue import MASK, MEASURE_PREFIX, PICTURE
from hilum.domain.shard import IMAGES_PER_SHARD, digest
from hilum.domain.specs import Dataset
from hilum.domain.values import Table, Value
from hilum.engine import layout
from hilum.engine.progress import report_progress
from hilum.engine.shards import content_of, read_values, shard_of, write_shard
from hilum.engine.steps import Service, Step, Steps, step
from hilum.engine.store import get_if_there
from hilum.engine.workspace import Workspace

_FEWEST_STEPS = 16
"""Small jobs are cut finer, to keep every worker busy to the end."""
_PLACE = "place in table"


@dataclass(frozen=True)
class Batch:
    """Some images, as rows that have the columns which the measure reads."""

    workspace: Workspace
    rows: pl.DataFrame
    datasets: tuple[Dataset, ...] = ()

    def pictures(self) -> Array:
        return self.workspace.pictures(self.rows[PICTURE])

    def masks(self) -> Array:
        return self.workspace.masks(self.rows[MASK])


class Measure(Value):
    """Subclass it, and set the first four variables. Its fields, if it has any, are its settings."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Raise it when a value would change."""
    service: ClassVar[Service]
    title: ClassVar[str]
    batch_size: ClassVar[int] = IMAGES_PER_SHARD
    seconds: ClassVar[float] = 0
    """For each image, on one core. Only estimates of an audit's time use it."""
    reads_files: ClassVar[bool] = False
    looks_at: ClassVar[tuple[str, ...]] = ()
    """Further columns that it is given, which change no stored value."""
    step: ClassVar[Step[[dict[str, Any], Table, tuple[Dataset, ...]], Table]]

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        def run(workspace: Workspace, settings: dict[str, Any], rows: Table, datasets: tuple[Dataset, ...]) -> Table:
            measure = cls.model_validate(settings)
            batch = Batch(workspace, measure.apply(Batch(workspace, workspace.table(rows), datasets)))
            return workspace.put_table(batch.rows.select(_PLACE, measure.column).hstack(measure.summarise(batch)))

        if "name" in vars(cls):
            cls.step = Step(run, cls.name, cls.service, cls.title, pure=not cls.reads_files)

    def reads(self) -> Sequence["str | Measure"]:
        """What decides a value: the picture, the mask, or other measures, which are then computed first."""
        return (PICTURE,)

    @abstractmethod
    def record(self) -> np.dtype[Any]:
        """The type of one image's value."""

    @abstractmethod
    def compute(self, batch: Batch) -> Iterable[Any]:
        """A value for each image, in order."""

    def summarise(self, batch: Batch) -> pl.DataFrame:  # noqa: ARG002
        """Small columns for the table itself, from a batch that has been measured."""
        return pl.DataFrame()

    def made_with(self, workspace: Workspace) -> str:  # noqa: ARG002
        """Names the weights, if there are any."""
        return ""

    def identity(self) -> str:
        """Names the settings, if there are any."""
        return digest(self.model_dump_json()) if type(self).model_fields else ""

    def pack(self, value: Any) -> bytes:
        return np.array(value, self.record().base).tobytes()

    @property
    def column(self) -> str:
        """Of a measured table. It has the address of each row's value."""
        return f"{MEASURE_PREFIX}{self.name} {self.identity()[:12]}".strip()

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(read if isinstance(read, str) else read.column for read in self.reads()))

    def read_in_parts(self, workspace: Workspace, rows: pl.DataFrame) -> Iterator[tuple[Array, Array]]:
        """Positions in `rows` and their values, in the order of the store. For more values than memory holds."""
        addresses = rows[self.column]
        order = addresses.arg_sort().to_numpy()
        for start in range(0, len(order), IMAGES_PER_SHARD):
            positions = order[start : start + IMAGES_PER_SHARD]
            content = b"".join(read_values(workspace.store, addresses.gather(positions)))
            yield positions, np.frombuffer(content, self.record())

    def read(self, workspace: Workspace, rows: pl.DataFrame, field: str | None = None) -> Array:
        """The values of rows that have been measured, or one field of them."""
        values = np.empty(rows.height, self.record()[field] if field else self.record())
        for positions, part in self.read_in_parts(workspace, rows):
            values[positions] = part[field] if field else part
        return values

    def _filed(self, workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, each with the `note` that would have its value, and its `entry` there."""
        kind = digest(str(self.version), str(self.record()), self.identity(), self.made_with(workspace))
        inputs = rows.select("key", *self.inputs).iter_rows()
        entries = [digest(*(content_of(str(value)) for value in values)) for values in inputs]
        note = pl.lit(f"{layout.MEASURES}/{self.name}/{kind}/") + shard_of(PICTURE)
        return rows.with_columns(note=note, entry=pl.Series(entries, dtype=pl.String))

    def keep(self, workspace: Workspace, rows: pl.DataFrame, values: Iterable[Any]) -> dict[str, str]:
        """Stores the rows' values, and returns their addresses by entry."""
        addresses = write_shard(workspace.store, list(map(self.pack, values)))
        filed = self._filed(workspace, rows).select("note", "entry", address=pl.Series(addresses, dtype=pl.String))
        # A note is written after its values, so a value that can be found can be read.
        for part in filed.partition_by("note"):
            known = _read_note(workspace, part["note"][0]) | dict(part.select("entry", "address").rows())
            workspace.store.put(part["note"][0], json.dumps(known).encode())
        return dict(filed.select("entry", "address").rows())

    def apply(self, batch: Batch) -> pl.DataFrame:
        """The batch's rows with this measure's column. Only values that the cache lacks are computed."""
        filed = self._filed(batch.workspace, batch.rows)
        known: dict[str, str] = {}
        for note in filed["note"].unique().sort():
            known |= _read_note(batch.workspace, note)
        unseen = filed.filter(~pl.col("entry").is_in(list(known)), pl.col("entry").is_first_distinct())
        for rows in unseen.iter_slices(self.batch_size):
            report_progress()
            known |= self.keep(batch.workspace, rows, self.compute(replace(batch, rows=rows)))
        return batch.rows.with_columns(pl.Series(self.column, [known[entry] for entry in filed["entry"]], pl.String))


def _read_note(workspace: Workspace, key: str) -> dict[str, str]:
    return json.loads(get_if_there(workspace.store, key) or b"{}")


def cut_by_shard(workspace: Workspace, rows: pl.DataFrame, most_rows: int, fewest_rows: int = 1) -> list[Table]:
    """A table for each step. A shard is never divided, so that no two steps write one note."""
    size = min(most_rows, max(rows.height // _FEWEST_STEPS + 1, fewest_rows))
    rows = rows.sort(PICTURE, maintain_order=True)
    tables = []
    start = 0
    for end in rows.group_by(shard_of(PICTURE), maintain_order=True).len()["len"].cum_sum():
        if end - start >= size or end == rows.height:
            tables.append(workspace.put_table(rows[start:end]))
            start = end
    return tables


@step("orchestrator", "Sharing out the work")
def cut(workspace: Workspace, table: Table, columns: list[str], batch_size: int) -> list[Table]:
    rows = workspace.table(table).select(columns).with_row_index(_PLACE)
    return cut_by_shard(workspace, rows.drop_nulls(PICTURE), batch_size)


@step("orchestrator", "Gathering the results")
def join(workspace: Workspace, table: Table, column: str, parts: list[Table]) -> Table:
    rows = workspace.table(table)
    if not parts:
        return workspace.put_table(rows.with_columns(pl.lit(None, pl.String).alias(column)))
    results = workspace.tables(parts)
    rows = rows.drop(results.columns, strict=False).with_row_index(_PLACE)
    return workspace.put_table(rows.join(results, on=_PLACE, how="left", maintain_order="left").drop(_PLACE))


async def measured(
    steps: Steps, table: Table, measure: Measure, datasets: tuple[Dataset, ...] = (), title: str = ""
) -> Table:
    """The table with the measure's columns, which are null where a row has no picture."""
    if measure.column in table.measured:
        return table
    for read in measure.reads():
        if isinstance(read, Measure):
            table = await measured(steps, table, read, datasets)
    title = title or measure.title
    columns = list(dict.fromkeys(["key", PICTURE, *measure.inputs, *measure.looks_at]))
    parts = await steps.run(cut(table, columns, measure.batch_size), title)
    settings = measure.model_dump(mode="json")
    sources = datasets if measure.reads_files else ()
    results = await steps.map([measure.step(settings, part, sources) for part in parts], title)
    return await steps.run(join(table, measure.column, results), title)
