import csv
import io

import polars as pl
import pytest
from archive_builders import IMAGES, NAMES, as_parquet, embedded, zipped

from hilum.domain.errors import InputError
from hilum.ingestion.archives import parquet
from hilum.ingestion.archives.parquet_table import split_in_name
from hilum.ingestion.source import Source

from builders import put


def opened(tmp_path, columns, features=None):
    return Source(put(tmp_path, {"d.parquet": as_parquet(columns, features)}))


def table_of(source, folder="d.parquet"):
    return list(csv.DictReader(io.StringIO(source.read(f"{folder}/metadata.csv").decode())))


@pytest.mark.parametrize("in_zip", [False, True])
def test_a_parquet_file_is_a_folder_of_images_and_their_table(tmp_path, in_zip):
    classes = {"names": ["normal", "tb"], "_type": "ClassLabel"}
    columns = {
        "image": embedded(),
        "label": [1, 0, -1, 1, 0],
        "findings": [[0], [0, 1], [], None, [1]],
        "remark": ['a "b", c', None, "", "x\ny", "é"],
    }
    name = "test-00000-of-00002.parquet"
    files = {name: as_parquet(columns, {"label": classes, "findings": {"feature": classes, "_type": "List"}})}
    folder = f"all.zip/{name}" if in_zip else name
    source = Source(put(tmp_path, {"all.zip": zipped(files)} if in_zip else files))
    assert source.paths() == [f"{folder}/{member}" for member in [*sorted(NAMES), "metadata.csv"]]
    assert [source.read(f"{folder}/{member}") for member in NAMES] == IMAGES
    assert [list(row.values()) for row in table_of(source, folder)] == [
        ["e.png", "tb", "normal", 'a "b", c', "test"],
        ["d.png", "normal", "normal|tb", "", "test"],
        ["c.png", "", "", "", "test"],
        ["b.png", "tb", "", "x\ny", "test"],
        ["a.png", "normal", "tb", "é", "test"],
    ]


@pytest.mark.parametrize("names", [[None] * 5, ["x/a.png", "y/a.png", "../b.png", "metadata.csv", ".c.png"]])
def test_images_keep_their_own_rows_whatever_their_names(tmp_path, names):
    source = opened(tmp_path, {"image": embedded(names), "number": range(5)})
    rows = table_of(source)
    assert [source.read(f"d.parquet/{row['file_name']}") for row in rows] == IMAGES
    assert [row["number"] for row in rows] == list("01234")
    assert len(source.paths()) == 6


def test_a_plain_binary_column_and_a_column_of_masks(tmp_path):
    source = opened(tmp_path, {"image": IMAGES, "file_name": NAMES, "lung_mask": embedded(images=IMAGES[::-1])})
    assert table_of(source)[0] == {"file_name": "e.png"}
    assert source.read("d.parquet/e.png") == IMAGES[0]
    assert source.read("d.parquet/lung_mask masks/e.png") == IMAGES[-1]


@pytest.mark.parametrize("columns", [{"path": NAMES, "label": range(5)}, {"image": embedded(images=[None] * 5)}])
def test_without_images_it_stays_a_plain_file(tmp_path, columns):
    source = opened(tmp_path, columns)
    assert (source.paths(), source.unreadable_folders()) == (["d.parquet"], {})


def test_each_row_group_is_unpacked_once(tmp_path, monkeypatch):
    source = opened(tmp_path, {"image": embedded()})
    paths = source.paths()[:-1]
    assert source.in_stored_order(paths) == [4, 3, 2, 1, 0]
    source.close()
    scans, scan = [], pl.scan_parquet
    monkeypatch.setattr(pl, "scan_parquet", lambda file: scans.append(file) or scan(file))
    assert [source.read(path) for path in paths] == IMAGES[::-1]
    assert len(scans) == 3


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train-00000-of-00001.parquet", "train"),
        ("validation-00001-of-00004-9f3a.parquet", "validation"),
        ("chest-test.parquet", "test"),
        ("data-00000-of-00001.parquet", None),
        ("latest.parquet", None),
        ("0000.parquet", None),
    ],
)
def test_the_name_gives_the_split(name, split):
    assert split_in_name(name) == split


def test_damage_gives_a_reason_or_the_files(tmp_path):
    whole = as_parquet({"image": embedded(images=[b"x" * 20] * 5), "label": range(5)})
    assert Source(put(tmp_path, {"d.parquet": whole[:-20]})).paths() == ["d.parquet/"]
    for at in range(4, len(whole), 23):
        source = Source(put(tmp_path, {"d.parquet": whole[:at] + b"\xff" + whole[at + 1 :]}))
        try:
            assert source.paths() != ["d.parquet/"] or "Parquet" in source.unreadable_folders()["d.parquet/"]
        except InputError as error:
            assert "the limit of" in error.anonymous


@pytest.mark.parametrize("limit", ["MAX_ROW_GROUP_BYTES", "MAX_TABLE_BYTES"])
def test_a_file_past_a_limit_is_listed(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(parquet, limit, 3000)
    source = opened(tmp_path, {"image": embedded(), "remark": ["x" * 700] * 5})
    assert source.paths() == ["d.parquet/"]
    assert "over the limit" in source.unreadable_folders()["d.parquet/"]
