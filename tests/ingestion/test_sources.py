import io
import os
import zipfile

import numpy as np
import pytest
from pydicom import uid

import hilum
from hilum.ingestion import source

from builders import as_bytes, audit, column, dicom, dicom_dataset, encoded, film, put


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, encoded(film(content)) if isinstance(content, int) else content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("first", "second", "labels", "splits"),
    [
        ("covid/a.png", "normal/b.png", ["covid", "normal"], ["", ""]),
        ("Training/covid/a.png", "valid/normal/b.png", ["covid", "normal"], ["train", "val"]),
        ("covid/test/a.png", "normal/train/b.png", ["covid", "normal"], ["test", "train"]),
        ("export/covid/images/a.png", "export/normal/images/b.png", ["covid", "normal"], ["", ""]),
        ("covid/patient1/a.png", "normal/patient2/b.png", ["covid", "normal"], ["", ""]),
        ("east/covid/a.png", "west/normal/b.png", ["covid", "normal"], ["", ""]),
        ("x/train/normal/a.png", "x/x/eval/normal/b.png", ["normal", "normal"], ["train", "val"]),
        ("covid/0/a.png", "tb/1/b.png", ["covid", "tb"], ["", ""]),
        ("Lung Segmentation/covid/a.png", "Lung Segmentation/tb/b.png", ["covid", "tb"], ["", ""]),
        ("Viral Pneumonia/a.png", "Lung Opacity/b.png", ["Viral Pneumonia", "Lung Opacity"], ["", ""]),
        ("John Smith/a.png", "Jane Doe/b.png", ["", ""], ["", ""]),
        ("patient001/a.png", "patient002/b.png", ["", ""], ["", ""]),
        ("normal/a.png", "unknown/b.png", ["normal", ""], ["", ""]),
    ],
)
def test_folders_give_class_and_split(tmp_path, first, second, labels, splits):
    _, rows = audit(put(tmp_path, {first: 0, second: 1}))
    assert [rows[path]["label"] for path in (first, second)] == labels
    assert [rows[path]["split"] for path in (first, second)] == splits


def test_clutter_is_ignored_and_counted(tmp_path):
    report_file = as_bytes(dicom_dataset(None, SOPClassUID=uid.BasicTextSRStorage, Modality="SR"))
    clutter = {
        "__MACOSX/._a.png": b"x",
        "._a.png": b"x",
        ".DS_Store": b"x",
        "Thumbs.db": b"x",
        "DICOMDIR": b"x",
        "notes.txt": "BMI 30",
    }
    report, _ = audit(put(tmp_path, {"a.png": 0, "IM0001": dicom(film(1)), "report.dcm": report_file} | clutter))
    assert (report.dataset.usable, report.checks["files"].status) == (2, "pass")
    assert report.checks["files"].metrics["ignored"] == len(clutter) + 1


def test_awkward_names_and_links_work(tmp_path):
    names = ["a b%20.png", "é.png", "胸部.png", os.fsdecode(b"caf\xe9.png")]
    dataset = put(tmp_path / "set", dict(zip(names, range(4), strict=True)))
    (dataset / "outside").symlink_to(put(tmp_path / "elsewhere", {"x.png": 5}))
    (dataset / "loop").symlink_to(dataset)
    (dataset / "up").symlink_to(tmp_path)
    (dataset / "dangling.png").symlink_to(tmp_path / "gone")
    report, rows = audit(dataset)
    assert report.dataset.usable == 5
    assert rows["dangling.png"]["status"] == "unreadable"


def test_a_zip_reads_as_its_folder_would(tmp_path):
    files = {
        "d/images/é.png": 0,
        "d/images/b.png": 1,
        "d/t.csv": "path,label\né.png,x\nb.png,y\n",
        "./d/hilum.yaml": "labels: t.csv",
    }
    _, rows = audit(put(tmp_path, {"d.zip": zipped(files | {"__MACOSX/d/._t.csv": "x"})}) / "d.zip")
    assert column(rows, "label") == {"d/images/é.png": "x", "d/images/b.png": "y"}


def test_zips_within_are_folders_unless_already_unpacked(tmp_path):
    files = {
        "covid.zip": zipped({"a.png": 0, "more.zip": zipped({"b.png": 1})}),
        "normal/c.png": 2,
        "normal.zip": zipped({"c.png": 2}),
    }
    _, rows = audit(put(tmp_path, files | {"cut.zip": zipped({"d.png": 3})[:99]}))
    assert column(rows, "label") == {
        "covid.zip/a.png": "covid",
        "covid.zip/more.zip/b.png": "covid",
        "normal/c.png": "normal",
    }
    assert rows["cut.zip"]["status"] == "unreadable"


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_ENTRIES", 2), ("MAX_UNPACKED_BYTES", 1000), ("MAX_FOLDER_DEPTH", 1), ("MAX_ZIP_DEPTH", 1)],
)
def test_input_past_a_limit_is_refused_by_name(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(source, limit, value)
    put(tmp_path, {"d.zip": zipped({"a.png": 0, "x/y/b.png": 1, "in.zip": zipped({"c.png": 2})})})
    with pytest.raises(hilum.InputError, match="the limit of"):
        audit(tmp_path / "d.zip")


def test_a_zip_that_claims_to_unpack_enormously_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("a.png", b"x")
        archive.infolist()[0].file_size = 3 * 2**30
    with pytest.raises(hilum.InputError, match="200 times its size"):
        audit(tmp_path / "d.zip")


def half(side, value, size=64):
    mask = np.zeros((size, size), np.uint8)
    mask[size // 4 : -size // 4, side * size // 2 : side * size // 2 + size // 4] = value
    return mask


@pytest.mark.parametrize(
    "masks",
    [
        {"covid/a_mask.png": half(0, 1) + half(1, 1)},
        {"covid/masks/a.png": half(0, 255, 512) + half(1, 255, 512)},
        {"masks/a.png": half(0, 1) + half(1, 2)},
        {"masks/a.png": np.dstack([half(0, 0)] * 3 + [half(0, 255) + half(1, 255)])},
        {"covid/lung masks/a.png": half(0, 1) + half(1, 1), "covid/infection masks/a.png": 255 - half(0, 255)},
        {"masks/covid/a.jpg": encoded(half(0, 255) + half(1, 255), ".jpg")},
        {"ManualMask/leftMask/a.png": half(0, 255), "ManualMask/rightMask/a.png": half(1, 255)},
    ],
)
def test_masks_inside_a_dataset_are_masks_and_never_a_class(tmp_path, store, masks):
    report, _ = audit(put(tmp_path, {"covid/a.png": 0, "normal/b.png": 1} | masks), checks="segmentation")
    assert report.dataset.classes == {"covid": 1, "normal": 1}
    assert (
        report.checks["segmentation"].metrics | {"masks_given": 1, "valid_share": 1}
        == report.checks["segmentation"].metrics
    )
    both_lungs = np.packbits(half(0, 1, 256) + half(1, 1, 256) > 0).tobytes()
    assert any(both_lungs == shard.read_bytes() for shard in store.glob("cache/shards/*"))


def test_an_empty_or_broken_mask_is_named_and_not_used(tmp_path):
    masks = put(tmp_path / "drawn", {"a.png": np.zeros((64, 64), np.uint8), "b.png": b""})
    _, rows = audit(put(tmp_path / "set", {"a.png": 0, "b.png": 1}), masks=masks, checks="segmentation")
    assert column(rows, "mask_fault") == {"a.png": "empty", "b.png": "unreadable"}
    assert column(rows, "mask_problem") == {"a.png": "", "b.png": ""}


def test_a_stated_modality_overrules_the_judged_one(tmp_path):
    report, rows = audit(put(tmp_path, {"a.png": 0}), modality="ct", checks="segmentation")
    assert report.dataset.modality == "ct"
    assert "among" not in rows["a.png"]["mask_problem"]


def test_a_mask_that_fits_two_images_is_refused(tmp_path):
    with pytest.raises(hilum.InputError, match="fits both"):
        audit(put(tmp_path, {"covid/a.png": 0, "normal/a.png": 1, "masks/a.png": half(0, 1)}))


def test_datasets_named_for_splits_merge_as_splits(tmp_path):
    put(tmp_path, {"train/a.png": 0, "test/b.png": 0})
    report, _ = audit(tmp_path / "train", tmp_path / "test", checks="leakage")
    assert (report.dataset.classes, report.checks["leakage"].metrics["images_across_splits"]) == ({}, 2)


def test_unlabelled_folders_merge_as_classes_with_their_own_patients(tmp_path):
    put(tmp_path, {"covid/p1.png": 0, "normal/p1.png": 1})
    dataset = audit(tmp_path / "covid", tmp_path / "normal", patient_pattern=r"p(\d)")[0].dataset
    assert (dataset.classes, dataset.patients) == ({"covid": 1, "normal": 1}, 2)
