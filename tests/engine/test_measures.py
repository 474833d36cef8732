"""The one mechanism behind all measures."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.domain.catalogue import conforming
from hilum.engine.local import LocalSteps
from hilum.engine.measures import Measure, measured
from hilum.engine.shards import read_values, write_shard
from hilum.engine.store import FolderStore
from hilum.engine.workspace import Workspace

computed = Counter()


class Level(Measure):
    name = "level"
    version = 1
    service = "classifier"
    title = "Measuring"
    batch_size = 3

    gain: int = 1

    def record(self):
        return np.dtype(np.int64)

    def compute(self, batch):
        computed[self.name] += batch.rows.height
        return batch.pictures()[:, 0, 0].astype(int) * self.gain


class NextLevel(Measure):
    name = "next_level"
    version = 1
    service = "classifier"
    title = "Measuring"

    def reads(self):
        return (Level(),)

    def record(self):
        return np.dtype(np.int64)

    def compute(self, batch):
        return Level().read(batch.workspace, batch.rows) + 1


class UnlistedStore(FolderStore):
    def names(self, folder):
        raise AssertionError("a lookup must list nothing")


def stored(folder, shards):
    """Each picture is flat, at the level that is its key."""
    workspace = Workspace(UnlistedStore(folder))
    keys = [str(level) for levels in shards for level in levels]
    addresses = [at for levels in shards for at in write_shard(workspace.store, [bytes([n]) * 256**2 for n in levels])]
    computed.clear()
    return workspace, pl.DataFrame({"key": keys, "picture": addresses})


def values(workspace, rows, measure):
    """Without the cache of whole steps."""
    steps = LocalSteps(lambda task: task.step.function(workspace, **dict(task.request)), 1)
    found = workspace.table(steps.complete(measured(steps, workspace.put_table(rows), measure)))
    return measure.read(workspace, found.drop_nulls("picture")).tolist()


@given(st.lists(st.lists(st.binary(max_size=5), min_size=1, max_size=6), min_size=1, max_size=3), st.data())
def test_values_come_back_in_the_order_asked_from_any_shards(tmp_path_factory, shards, data):
    store = FolderStore(tmp_path_factory.mktemp("shards"))
    pairs = [pair for shard in shards for pair in zip(write_shard(store, shard), shard, strict=True)]
    asked = data.draw(st.lists(st.sampled_from(pairs)))
    assert read_values(store, [address for address, _ in asked]) == [value for _, value in asked]


@given(st.lists(st.lists(st.integers(0, 11), max_size=12), min_size=1, max_size=3))
def test_each_image_is_computed_once_whatever_is_asked_in_whatever_order(tmp_path_factory, selections):
    workspace, rows = stored(tmp_path_factory.mktemp("store"), [range(5), range(5, 6), range(6, 12)])
    for levels in selections:
        assert values(workspace, rows[np.array(levels, int)], Level()) == levels
    assert computed["level"] == len({level for levels in selections for level in levels})


def test_settings_and_versions_have_values_of_their_own(tmp_path, monkeypatch):
    workspace, rows = stored(tmp_path, [[1, 2]])
    assert (values(workspace, rows, Level()), values(workspace, rows, Level(gain=10))) == ([1, 2], [10, 20])
    monkeypatch.setattr(Level, "version", 2)
    values(workspace, rows, Level())
    assert computed["level"] == 6


def test_a_measure_that_another_reads_comes_first_and_a_row_without_a_picture_is_passed_over(tmp_path):
    workspace, rows = stored(tmp_path, [[1, 2]])
    unreadable = pl.DataFrame({"key": [None], "picture": [None]}, rows.schema)
    assert values(workspace, pl.concat([unreadable, rows]), NextLevel()) == [2, 3]


def test_the_catalogue_refuses_a_column_that_it_does_not_declare_or_that_does_not_fit():
    with pytest.raises(TypeError, match="no column 'lable'"):
        conforming(pl.DataFrame({"lable": ["a"]}))
    with pytest.raises(pl.exceptions.InvalidOperationError):
        conforming(pl.DataFrame({"width": ["wide"]}))
