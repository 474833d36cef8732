"""Whatever happens to the cache, a result equals that of a clean run."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hilum
from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.engine.opening import open_store
from hilum.engine.repair import MOST_REPAIRS, with_repairs
from hilum.engine.shards import read_values, write_shard
from hilum.engine.store import CacheLossError, get_if_there
from hilum.engine.workspace import Workspace

from builders import audit, put

DAMAGE = {
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "removed": Path.unlink,
}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A dataset, the store after its audit, and the result."""
    dataset = put(tmp_path_factory.mktemp("films"), {"a/1.png": 1, "a/2.png": 2, "b/3.png": 3, "b/copy.png": 1})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HILUM_STORE", str(store := tmp_path_factory.mktemp("clean")))
        return dataset, store, audit(dataset, checks="duplicates")


@pytest.mark.parametrize(
    ("objects", "damage"),
    [
        ("blobs/*", "halved"),
        ("blobs/*", "removed"),
        ("steps/*", "emptied"),
        ("files/*/*", "halved"),
        ("shards/*", "emptied"),
        ("shards/*", "removed"),
        ("measures/*/*/*", "halved"),
        ("**/*", "halved"),
    ],
)
def test_an_audit_recomputes_what_is_damaged(objects, damage, audited, store):
    dataset, clean, expected = audited
    shutil.copytree(clean, store, dirs_exist_ok=True)
    if objects.startswith("shards"):  # with the steps' answers at hand, nothing would read a picture
        shutil.rmtree(store / "cache/steps")
    damaged = [path for path in (store / "cache").glob(objects) if path.is_file()]
    assert damaged
    for path in damaged:
        DAMAGE[damage](path)
    assert audit(dataset, checks="duplicates") == expected
    assert not list(store.glob("cache/repairs/*"))


def test_a_repair_leaves_the_cache_sound_and_decodes_nothing_for_a_lost_blob(audited, store, monkeypatch):
    dataset, clean, expected = audited
    shutil.copytree(clean, store, dirs_exist_ok=True)
    shutil.rmtree(store / "cache/blobs")
    monkeypatch.setattr("hilum.ingestion.decoding.decode", None)
    assert audit(dataset, checks="duplicates") == expected
    monkeypatch.setattr("hilum.engine.repair.RepairingStore", None)
    assert audit(dataset, checks="duplicates") == expected


def test_training_starts_again_from_a_damaged_checkpoint(tmp_path, store):
    dataset = put(tmp_path, {f"{'ab'[n % 2]}/{n}.png": n for n in range(20)})
    job = build_job("train", [dataset], {"arch": "test_resnet", "from_scratch": True, "size": 32, "epochs": 2})

    def interrupt(*_):
        if list(store.glob("cache/training/*/checkpoint")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), embedded(interrupt) as running:
        list(running.run(job))
    DAMAGE["halved"](next(store.glob("cache/training/*/checkpoint")))
    with embedded() as running:
        repaired = dict(running.run(job))
    shutil.rmtree(store / "cache")
    with embedded() as running:
        assert dict(running.run(job))["model.safetensors"] == repaired["model.safetensors"]


@settings(max_examples=30)
@given(st.lists(st.binary(min_size=1, max_size=9), min_size=1, max_size=4), st.data())
def test_a_damaged_object_is_never_read_as_another_value(tmp_path_factory, values, data):
    root = tmp_path_factory.mktemp("cache")
    store = open_store(str(root))
    addresses = write_shard(store, values)
    blob = Workspace(store).put_blob(values[0])
    store.put("cache/training/checkpoint", values[0])

    victim = data.draw(st.sampled_from(sorted(path for path in (root / "cache").rglob("*") if path.is_file())))
    content = victim.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    victim.write_bytes(data.draw(st.sampled_from([content[:at], flipped])))

    losses = 0
    for read, expected in (
        (lambda: read_values(store, addresses), values),
        (lambda: Workspace(store).blob(blob), values[0]),
        (lambda: store.get("cache/training/checkpoint"), values[0]),
    ):
        try:
            assert read() == expected
        except CacheLossError:
            losses += 1
    assert losses == 1


def test_a_note_without_a_checksum_counts_as_absent(tmp_path):
    assert get_if_there(open_store(str(put(tmp_path, {"cache/steps/x": '{"digest": "a"}'}))), "cache/steps/x") is None


def test_a_cache_that_keeps_nothing_ends_in_an_error(tmp_path):
    tries = []

    def work(store):
        tries.append(store)
        store.get("cache/blobs/absent")

    with pytest.raises(hilum.HilumError, match="keeps losing"):
        with_repairs(open_store(str(tmp_path)), work)
    assert len(tries) == 1 + MOST_REPAIRS


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_copy_of_a_buckets_shard_is_read_from_the_bucket(damage, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    store = open_store(f"{bucket}/store", 2**30)
    store.put("cache/shards/a", b"0123456789")
    (copy,) = tmp_path.glob("hilum-*/*")
    DAMAGE[damage](copy)
    assert store.get("cache/shards/a", 6, 4) == b"6789"


def test_an_object_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    store = open_store(str(tmp_path))
    target = tmp_path / "audits/a/job.json"
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, target.exists())))
    store.put("audits/a/job.json", b"{}")
    inodes = [path.stat().st_ino for path in (tmp_path, tmp_path / "audits", target, target.parent)]
    assert synced == list(zip(inodes, [False, False, False, True], strict=True))


@pytest.mark.parametrize("key", ["cache/files/ab/c", "cache/measures/a/b/c", "cache/steps/a", "cache/shards/a"])
def test_whatever_is_not_synced_reads_as_absent_when_cut_short(tmp_path, monkeypatch, key):
    store, synced = open_store(str(tmp_path)), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    store.put(key, b"0123456789")
    is_synced, stored = (tmp_path / key).stat().st_ino in synced, (tmp_path / key).read_bytes()
    assert is_synced == ("shards" in key)
    for left in () if is_synced else (b"", stored[:9], bytes(len(stored))):
        (tmp_path / key).write_bytes(left)
        assert get_if_there(store, key) is None


def test_an_empty_layout_version_is_no_newer_store(tmp_path):
    assert open_store(str(put(tmp_path, {"layout-version": ""}))).get("layout-version") == b"1\n"
