import io
import os
import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from archive_builders import IMAGES, as_parquet, embedded, zipped
from hypothesis import given
from hypothesis import strategies as st

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.specs import Dataset
from hilum.engine.places import locate
from hilum.ingestion import source as source_module
from hilum.ingestion import sources
from hilum.ingestion.source import Source

from builders import audit, column, encoded, film, put

PNG = encoded(film()[::4, ::4])
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def open_files():
    return len(os.listdir("/dev/fd"))


@pytest.mark.parametrize("method", METHODS)
def test_a_damaged_entry_has_a_reason_and_its_neighbour_is_read(tmp_path, method):
    content = bytearray(zipped({"bad.png": PNG, "good.png": PNG}, method))
    content[60:90] = bytes(30)
    source = Source(put(tmp_path, {"d.zip": bytes(content)}))
    assert (source.read("d.zip/good.png"), source.read("d.zip/good.png", 4)) == (PNG, PNG[:4])
    with pytest.raises(UnreadableImageError, match="the zip entry is damaged"):
        source.read("d.zip/bad.png")


@given(st.sampled_from(METHODS), st.integers(0, 260), st.binary(min_size=1, max_size=4))
def test_damage_to_a_zip_never_gives_other_bytes(tmp_path_factory, method, offset, noise):
    original = bytes(range(99))
    whole = zipped({"é.png": original}, method)
    source = Source(
        put(tmp_path_factory.mktemp("zip"), {"d.zip": whole[:offset] + noise + whole[offset + len(noise) :]})
    )
    try:
        assert all(source.read(path) == original for path in source.paths() if path != "d.zip")
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize("method", METHODS[1:])
def test_an_entry_that_understates_its_size_is_not_unpacked(tmp_path, method):
    content = bytearray(zipped({"a.png": bytes(2**24)}, method))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 100)
    source = Source(put(tmp_path, {"d.zip": bytes(content)}))
    tracemalloc.start()
    with pytest.raises(UnreadableImageError, match="damaged"):
        source.read("d.zip/a.png")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def test_names_that_are_not_utf8_stop_nothing(tmp_path):
    falsely_marked = zipped({"é.png": PNG, "b.png": PNG}).replace("é".encode(), b"\xe9\xe9")
    unmarked = zipped({"XX.png": PNG}).replace(b"XX.png", b"\xe9\xe9.png")
    _, rows = audit(put(tmp_path, {"a.zip": falsely_marked, os.fsdecode(b"\xe9/\xe9.zip"): unmarked}))
    assert set(column(rows, "status")) == {"a.zip/b.png", "\\xe9/\\xe9.zip/%e9%e9.png"}
    assert "marked as UTF-8" in rows["a.zip/%e9%e9.png"]["reason"]


def test_a_thousand_zips_hold_no_file_open(tmp_path):
    source = Source(put(tmp_path, {f"{n}.zip": zipped({"a.png": str(n)}) for n in range(1100)}))
    before = open_files()
    assert sorted(int(source.read(path)) for path in source.paths()) == list(range(1100))
    assert open_files() == before


def test_zips_within_a_zip_hold_few_files_open_and_none_when_idle(tmp_path, monkeypatch):
    put(tmp_path, {"all.zip": zipped({f"{n}.zip": zipped({"a.png": str(n)}) for n in range(60)})})
    before = open_files()
    kept = sources.Sources()
    source = kept.open(Dataset(name="all", location=str(tmp_path / "all.zip")))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(map(int, pool.map(source.read, source.paths()))) == list(range(60))
    assert 0 < open_files() - before <= 16
    monkeypatch.setattr(sources, "IDLE_SECONDS", 0)
    kept._drop_idle()
    assert open_files() == before


def test_archives_in_a_bucket_are_read(bucket):
    root = locate(bucket)
    root.bucket.put("a.zip", io.BytesIO(zipped({"in.zip": zipped({"x.png": PNG})})))
    root.bucket.put("b.parquet", io.BytesIO(as_parquet({"image": embedded()})))
    source = Source(root)
    assert len(source.paths()) == 7
    assert (source.read("a.zip/in.zip/x.png"), source.read("b.parquet/a.png")) == (PNG, IMAGES[-1])


def test_zips_share_one_limit_on_their_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "SPARE_BYTES", 2**20)
    zeros = zipped({"a.png": bytes(2**20)})
    assert Source(put(tmp_path, {"1.zip": zeros})).paths() == ["1.zip/a.png"]
    with pytest.raises(InputError, match="200 times its size") as refusal:
        Source(put(tmp_path, {"2.zip": zeros})).paths()
    assert str(tmp_path) not in refusal.value.anonymous


def test_nested_zips_are_measured_against_the_outermost(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "SPARE_BYTES", 2**20)
    inner = zipped({"a.png": bytes(2**21)}, zipfile.ZIP_STORED)
    with pytest.raises(InputError, match="200 times its size"):
        Source(put(tmp_path, {"d.zip": zipped({"in.zip": inner})})).paths()


def test_too_many_entries_are_refused_unparsed_whatever_number_the_zip_states(tmp_path, monkeypatch):
    content = bytearray(zipped({f"{n}.png": PNG for n in range(5)}))
    struct.pack_into("<HH", content, len(content) - 14, 1, 1)
    monkeypatch.setattr(source_module, "MAX_ENTRIES", 4)
    monkeypatch.delattr(zipfile, "ZipFile")
    with pytest.raises(InputError, match="the limit of 4 files"):
        Source(put(tmp_path, {"d.zip": bytes(content)})).paths()


def test_a_zip_of_very_many_tiny_files_is_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(source_module, "MAX_TINY_ENTRIES", 3)
    files = {"tiny.zip": zipped(dict.fromkeys("abcd", b"")), "sound.zip": zipped(dict.fromkeys("abcd", PNG))}
    source = Source(put(tmp_path, files))
    assert source.paths() == [*(f"sound.zip/{name}" for name in "abcd"), "tiny.zip/"]
    assert "too small to be images" in source.unreadable_folders()["tiny.zip/"]
    assert [path for path, _ in source.files_on_disk()] == ["sound.zip", "tiny.zip"]


def test_a_small_file_is_found_near_the_root_of_a_zip(tmp_path):
    put(tmp_path, {"d.zip": zipped({"a/b/x.yaml": "deep", "./a/x.yaml": "0123456789"}), "cut.zip": b"PK"})
    assert Source(tmp_path / "d.zip").find_near_root("x.yaml", 4) == ("a/x.yaml", b"0123")
    assert Source(tmp_path / "d.zip").find_near_root("y.yaml", 4) is None
    assert Source(tmp_path / "cut.zip").find_near_root("x.yaml", 4) is None


@pytest.fixture
def locked_folders(tmp_path, monkeypatch):
    """Permissions do not bind root, so the listing itself is refused."""
    scandir = os.scandir

    def refusing(folder):
        if not isinstance(folder, int) and Path(folder).name in {"lost+found", "covid"}:
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    put(tmp_path, {"normal/a.png": PNG, "covid/b.png": PNG, "lost+found/c.png": PNG})
    monkeypatch.setattr(os, "scandir", refusing)
    return tmp_path


def test_an_unreadable_folder_is_listed(locked_folders):
    source = Source(locked_folders)
    assert source.paths() == ["covid/", "lost+found/", "normal/a.png"]
    assert source.unreadable_folders() == {"covid/": "the folder cannot be opened: Permission denied"}


def test_a_zip_is_passed_over_in_silence_only_beside_all_of_its_images(tmp_path):
    files = {"a.zip": zipped({"1.png": IMAGES[0], "2.png": IMAGES[1]}), "a/1.png": IMAGES[0]}
    report, rows = audit(put(tmp_path, files))
    assert (report.checks["files"].status, "fewer images" in rows["a.zip"]["reason"]) == ("fail", True)
    assert audit(put(tmp_path, {"a/2.png": IMAGES[1]}))[0].checks["files"].status == "pass"


def test_a_locked_zip_in_a_dataset_is_listed(tmp_path):
    locked = bytearray(zipped({"notes.txt": b"text"}))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    _, rows = audit(put(tmp_path, {"docs.zip": bytes(locked), "a.png": 0}))
    assert (rows["a.png"]["status"], "password" in rows["docs.zip/"]["reason"]) == ("usable", True)
