"""Which file a row names. No row is ever joined to another patient's file."""

import random
from dataclasses import dataclass

import pytest
from table_reading import by_path, paths_of, read

import hilum

from builders import put


def dataset(folder, files, *rows, header="path,label"):
    return put(folder, dict.fromkeys(files, b"") | {"labels.csv": "\n".join([header, *rows])})


@dataclass(frozen=True)
class Film:
    patient: int
    study: int
    view: int
    serial: int

    @property
    def split(self):
        return "test" if self.patient % 3 == 0 else "train"


LAYOUTS = [
    lambda f: f"{f.split}/patient{f.patient:05d}/study{f.study}/view{f.view}_frontal",
    lambda f: f"p{f.patient}/{f.study}{f.view}",
    lambda f: f"{f.patient}/{f.study}/{f.view}",
    lambda f: f"{f.patient}/{f.view}" if f.study == 1 else f"{f.patient}/{f.study}/{f.view}",
    lambda f: f"images/{f.patient:08d}_{f.study}{f.view}",
    lambda f: f"{f.serial}",
    lambda f: f"{f.split}/images/{f.serial}",
    lambda f: f"files/p{f.patient % 2}/p{f.patient}/s{f.patient}{f.study}/IM{f.view}",
    lambda f: f"Invented {chr(65 + f.patient)}/DICOM/IM{f.study}{f.view}",
]
SPELLINGS = [
    lambda stem: f"{stem}.png",
    lambda stem: f"{stem}.dcm",
    lambda stem: stem,
    lambda stem: f"{stem}.png".upper(),
    lambda stem: f"Release-v1.0/{stem}.png",
    lambda stem: f"/mnt/old/data/{stem}.jpg",
    lambda stem: f"D:/export/{stem}.png".replace("/", "\\"),
]


@pytest.mark.parametrize("seed", range(30))
def test_no_row_is_joined_to_another_patients_file(tmp_path, seed):
    rng = random.Random(seed)
    for trial in range(10):
        places = [(p, s, v) for p in range(1, rng.randint(5, 14)) for s in (1, 2) for v in (1, 2) if rng.random() < 0.6]
        films = [Film(*place, serial) for serial, place in enumerate(places, 1)]
        layout, spell = rng.choice(LAYOUTS), rng.choice(SPELLINGS)
        wrapper = rng.choice(["", "", "delivery/", "png/"])
        absent, unlisted = rng.choice([0, 0.1, 0.5]), rng.choice([0, 0.1, 0.5])
        # Whole patients are absent or unlisted as often as single films are.
        unit = rng.choice([lambda f: f.patient, lambda f: f.serial])
        fate = {unit(f): rng.random() for f in films}
        present = {f"{wrapper}{layout(f)}.png": f for f in films if fate[unit(f)] >= absent / 2}
        listed = [f for f in films if fate[unit(f)] <= 1 - unlisted / 2]
        rows = [f"{spell(layout(f))},of {f.patient}" for f in listed]
        expected = {path: f"of {f.patient}" if f in listed else "" for path, f in present.items()}
        if len(set(expected.values())) < 3:
            continue
        labels = by_path(read(dataset(tmp_path / f"set{trial}", present, *rows)))
        assert {path: label for path, label in labels.items() if label not in {"", expected[path]}} == {}, rows
        if not wrapper:
            assert labels == expected, rows


@pytest.mark.parametrize("seed", range(10))
def test_a_name_that_recurs_is_placed_by_the_patient_column(tmp_path, seed):
    rng = random.Random(seed)
    spell = rng.choice(["p{}".format, str, "{:04d}".format])
    films = [(patient, view) for patient in range(1, 9) for view in range(1, 4)]
    present, listed = rng.sample(films, 18), rng.sample(films, 18)
    rows = [f"{view}.png,{spell(patient)},of {patient}" for patient, view in listed]
    reading = read(dataset(tmp_path, [f"p{p}/{v}.png" for p, v in present], *rows, header="file,patient_id,label"))
    assert by_path(reading) == {f"p{p}/{v}.png": f"of {p}" if (p, v) in listed else "" for p, v in present}
    assert len(paths_of(reading, "missing")) > 0


def test_an_absent_file_is_missing_and_its_namesake_unlisted(tmp_path):
    path = "train/patient{:05d}/study1/view1_frontal.jpg".format
    rows = [f"{path(n)},normal" for n in range(5)] + [f"{path(99)},pneumonia"]
    reading = read(dataset(tmp_path, map(path, range(6)), *rows))
    assert paths_of(reading, "missing") == [path(99)]
    assert [(entry.path, entry.findings) for entry in reading.entries if entry.unlisted] == [(path(5), ())]


@pytest.mark.parametrize(
    ("name", "files", "cells", "stranger"),
    [
        ("set", ["a/1.png", "a/2.png", "3.png"], ["a/1.png", "a/2.png", "b/3.png"], "3.png"),
        ("set", ["1.png", "2.png", "p5/3.png"], ["1.png", "2.png", "3.png"], "p5/3.png"),
        ("set", ["1.png", "1.jpg", "2.jpg"], ["1.png", "1.jpg", "2.png"], "2.jpg"),
        ("set", ["7.png", "008.png", "009.png"], ["7", "008", "9"], "009.png"),
        ("set", ["train/1.png", "train/2.png", "test/3.png"], ["train/1", "train/2", "train/3"], "test/3.png"),
        ("set", ["a/1.png", "a/2.png", "b/3.png"], ["old/a/1.png", "old/a/2.png", "old/c/3.png"], "b/3.png"),
        ("p05", ["1.png", "2.png"], ["p05/1.png", "p06/2.png"], "2.png"),
        ("test", ["1.png", "2.png"], ["test/1.png", "train/2.png"], "2.png"),
    ],
)
def test_a_loose_fit_is_refused_where_the_difference_tells_images_apart(tmp_path, name, files, cells, stranger):
    reading = read(dataset(tmp_path / name, files, *(f"{cell},sick" for cell in cells)))
    assert by_path(reading) == {file: "" if file == stranger else "sick" for file in files}
    assert len(paths_of(reading, "missing")) == 1


@pytest.mark.parametrize(
    ("files", "cells"),
    [
        (["p05/1.png", "p05/2.png", "p05/3.png"], ["p06/1.png", "p06/2.png", "p06/3.png"]),
        (["test/1.png", "test/2.png", "test/3.png"], ["train/1.png", "train/2.png", "train/3.png"]),
    ],
)
def test_the_table_of_another_patient_or_split_is_refused(tmp_path, files, cells):
    with pytest.raises(hilum.InputError, match="names a file of the dataset"):
        read(dataset(tmp_path, files, *(f"{cell},sick" for cell in cells)))


@pytest.mark.parametrize(
    ("key", "cell", "file"),
    [
        ("path", "originals/{}.dcm", "resized/{}.png"),
        ("path", "p{0}/x{0}.png", "x{}.png"),
        ("path", "{}.dcm", "{}.dcm.png"),
        ("path", "validation/{}.png", "val/{}.png"),
        ("image_id", "{}", "img_{}.png"),
        ("image_id", "4410{}_image", "4410{}.png"),
        ("study_id", "8000020{}", "files/s8000020{}/a.png"),
        ("subject", "0{}", "sub-0{}/anat/a.png"),
    ],
)
def test_keys_that_differ_in_one_constant_way_match(tmp_path, key, cell, file):
    rows = [f"{cell.format(n)},of {n}" for n in range(1, 5)]
    reading = read(dataset(tmp_path, map(file.format, range(1, 5)), *rows, header=f"{key},label"))
    assert by_path(reading) == {file.format(n): f"of {n}" for n in range(1, 5)}


def test_a_patients_number_is_not_a_study_of_that_number(tmp_path):
    with pytest.raises(hilum.InputError, match="names a file of the dataset"):
        read(dataset(tmp_path, ["study1/a.png", "study2/b.png"], "1,sick", "2,normal", header="patient_id,label"))


def test_joined_tables_must_agree_on_every_identifier(tmp_path):
    rows = ["a.png,P1,1", "b.png,P2,1", "c.png,P3,2"]
    folder = dataset(tmp_path, ["a.png", "b.png", "c.png"], *rows, header="file,patient_id,study_id")
    put(folder, {"studies.csv": "patient_id,study_id,label\nP1,1,sick\nP2,1,normal\nP2,2,sick"})
    assert by_path(read(folder, labels=["labels.csv", "studies.csv"])) == {
        "a.png": "sick",
        "b.png": "normal",
        "c.png": "",
    }


def numbered(numbers, *more):
    return "".join(",".join([f"\n{n}.png", ["normal", "sick"][n % 2], *more]) for n in numbers)


@pytest.mark.parametrize(
    "tables",
    [
        {"train.csv": "file,label" + numbered(range(1, 10))},
        {"labels.csv": "file,label,split" + numbered(range(1, 10), "train")},
    ],
)
def test_a_training_row_never_takes_a_test_image_of_its_number(tmp_path, tables):
    files = {f"train/{n}.png": b"" for n in range(1, 9)} | {"test/9.png": b""}
    reading = read(put(tmp_path, files | tables))
    assert (by_path(reading)["test/9.png"], by_path(reading, "split")["test/9.png"]) == ("", "test")
    assert paths_of(reading, "missing") == ["9.png"]


@pytest.mark.parametrize(("key", "prefix"), [("patient_id", "patient_"), ("image_id", "img_")])
def test_a_rows_number_gives_way_to_any_other_key(tmp_path, key, prefix):
    rows = [f"{n},{7 - n},class {7 - n}" for n in range(1, 7)]
    files = {f"{prefix}{n}.png": b"" for n in range(1, 7)} | {"labels.csv": "\n".join([f"id,{key},label", *rows])}
    assert by_path(read(put(tmp_path, files))) == {f"{prefix}{n}.png": f"class {n}" for n in range(1, 7)}


def test_a_row_that_contradicts_its_files_class_folder_is_reported(tmp_path):
    files = {"normal/2.png": b"", "sick/1.png": b"", "normal/3.png": b""}
    reading = read(put(tmp_path, files | {"labels.csv": "file,label" + numbered(range(1, 4))}))
    assert reading.warnings[0].startswith("1 image lies in the folder of another class")


@pytest.mark.parametrize(
    ("tables", "splits"),
    [
        ({"trainLabels.csv": "file,label", "testLabels.csv": "file,label"}, ["train", "test"]),
        ({"train.csv": "file,label", "external.csv": "file,label"}, ["train", "external"]),
        ({"train.csv": "file,label,split", "test.csv": "file,label"}, ["val", "test"]),
        ({"train_test/train.csv": "file,label", "train_test/test.csv": "file,label"}, ["train", "test"]),
    ],
)
def test_each_of_several_tables_gives_its_rows_a_split(tmp_path, tables, splits):
    files = {"1.png": b"", "2.png": b""}
    for n, (name, header) in enumerate(tables.items(), 1):
        files[name] = header + numbered([n], *["val"] * header.count("split"))
    assert list(by_path(read(put(tmp_path, files), labels=tables), "split").values()) == splits


def test_lists_of_files_give_the_splits_of_a_table_beside_them(tmp_path):
    files = {f"images/{n}.png": b"" for n in range(1, 5)} | {
        "Data_Entry.csv": "Image Index,label" + numbered(range(1, 5))
    }
    reading = read(put(tmp_path, files | {"train_val_list.txt": "1.png\n2.png", "test_list.txt": "3.png\n4.png"}))
    assert list(by_path(reading, "split").values()) == ["train", "train", "test", "test"]
    assert all(by_path(reading).values())
