"""A stand-in measure over a large catalogue: python benchmarks/catalogue.py [ROWS...]

The pictures are 16 bytes, so that a million fit on any disk. The other columns are as in an audit of DICOM files.
Each size runs in a process of its own: measuring every row, and then reading all values in the catalogue's order.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from hilum.domain.catalogue import SCHEMA, conforming
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.values import Table
from hilum.engine.local import LocalSteps, one_core_each
from hilum.engine.measures import Measure, measured
from hilum.engine.opening import open_store
from hilum.engine.shards import read_values, write_shard
from hilum.engine.workspace import Workspace

DIGESTS = ("image_id", "key", "pixel_digest", "study", "series", "path")
ADDRESSES = ("mask", "own_mask", "measure:fingerprint")
CONSTANTS = {
    "dataset": "archive", "source": "archive", "status": "usable", "label": "pneumonia", "split": "train",
    "format": "DICOM", "colour": "grey", "suggested_split": "train", "patient": "123456",
    "header_values": '{"vendor": "A", "view": "PA", "sex": "F", "age": "61"}', "table_values": '{"site": "north"}',
}  # fmt: skip


class StandIn(Measure):
    name = "stand_in"
    version = 1
    service = "classifier"
    title = "Measuring"

    def record(self):
        return np.dtype((np.uint64, 2))

    def compute(self, batch):
        return [np.frombuffer(value, np.uint64) for value in read_values(batch.workspace.store, batch.rows["picture"])]


class CountingStore:
    def __init__(self, store):
        self._store, self.calls = store, Counter()

    def __getattr__(self, name):
        self.calls[name] += 1
        return getattr(self._store, name)


def build(folder, rows):
    """Ordered by identity as a real one is, which scatters each shard's rows."""
    workspace = Workspace(open_store(folder))
    shards = (range(start, start + IMAGES_PER_SHARD) for start in range(0, rows, IMAGES_PER_SHARD))
    addresses = [
        at for shard in shards for at in write_shard(workspace.store, [n.to_bytes(16, "little") for n in shard])
    ]
    number = pl.int_range(pl.len())
    table = pl.DataFrame({"picture": addresses}).with_columns(
        *(number.alias(name) for name, kind in SCHEMA.items() if kind.is_numeric()),
        *(pl.lit(value=False).alias(name) for name, kind in SCHEMA.items() if kind == pl.Boolean),
        *(pl.col("picture").alias(name) for name in ADDRESSES),
        *(pl.lit(value).alias(name) for name, value in CONSTANTS.items()),
        *(
            pl.format("{}{}", number.hash(seed), number.hash(seed + 9)).str.head(32).alias(name)
            for seed, name in enumerate(DIGESTS)
        ),
    )
    Path(folder, "table.json").write_text(workspace.put_table(conforming(table.sort("image_id"))).model_dump_json())


def run(folder):
    store = CountingStore(open_store(folder))
    workspace, start = Workspace(store), time.perf_counter()
    steps = LocalSteps(lambda task: task.run(workspace), workspace.settings.workers)
    with one_core_each():
        table = steps.complete(
            measured(steps, Table.model_validate_json(Path(folder, "table.json").read_text()), StandIn())
        )
    rows = workspace.table(table)
    assert (StandIn().read(workspace, rows)[:, 0] == rows["row"].to_numpy()).all()
    seconds, megabytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{rows.height:,} rows: {seconds:.0f} s, {megabytes:.0f} MB, {store.calls.total():,} calls", dict(store.calls)
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["build"]:
        build(sys.argv[2], int(sys.argv[3]))
    elif sys.argv[1:2] == ["run"]:
        run(sys.argv[2])
    else:
        for size in sys.argv[1:] or ("100000", "1000000"):
            with tempfile.TemporaryDirectory() as scratch:
                subprocess.run([sys.executable, __file__, "build", scratch, size], check=True)
                subprocess.run([sys.executable, __file__, "run", scratch], check=True)
