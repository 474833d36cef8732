"""Which images are one patient's, and what `leakage` may then claim."""

import gzip

import nibabel
import numpy as np
import pytest

import hilum
from hilum.domain.shard import digest

from builders import audit, column, ct_slice, dicom, film, hounsfield, put, read_rows, write_rows


def listed(folder, rows, first=0):
    """A dataset of small films, with those cells in its table."""
    names = [f"{first + n}.png" for n in range(len(rows))]
    put(folder, {name: film(first + n)[::2, ::2] for n, name in enumerate(names)})
    write_rows(
        folder / "labels.csv", [{"path": name, "label": "normal"} | row for name, row in zip(names, rows, strict=True)]
    )
    return folder


def leakage_of(*datasets, **options):
    return audit(*datasets, checks="leakage", **options)[0].checks["leakage"]


@pytest.mark.parametrize(
    "names",
    [
        ("train", "test"),
        ("chest_train", "chest_test"),
        ("a/TrainSet", "b/TestSet"),
        ("train/png", "test/png"),
        ("dev", "eval"),
    ],
)
def test_splits_given_as_datasets_share_their_patients(tmp_path, names):
    patients = [{"patient": f"P{n}"} for n in range(3)]
    leakage = leakage_of(listed(tmp_path / names[0], patients), listed(tmp_path / names[1], patients, 3))
    assert (leakage.status, leakage.metrics["patients_across_splits"]) == ("fail", 3)


@pytest.mark.parametrize(
    ("spellings", "status"), [(("007", "7"), "fail"), (("7", "7.0"), "fail"), (("P-007", "p7"), "warn")]
)
def test_an_identifier_that_two_tables_spell_differently_is_no_pass(tmp_path, spellings, status):
    train = listed(tmp_path / "train", [{"patient": spellings[0]}, {"patient": "8"}])
    test = listed(tmp_path / "test", [{"patient": spellings[1]}, {"patient": "9"}], 2)
    assert leakage_of(train, test).status == status


@pytest.mark.parametrize(("header", "status"), [("004810", "fail"), ("4810", "fail"), ("0-4810", "pass")])
def test_a_table_and_a_header_may_name_one_patient(tmp_path, header, status):
    train = listed(tmp_path / "train", [{"patient": "004810"}])
    test = put(tmp_path / "test", {"a.dcm": dicom(film(1)[::2, ::2], PatientID=header)})
    assert leakage_of(train, test).status == status


def test_two_headers_may_spell_one_patient_differently(tmp_path):
    spellings = {"train": "P-007", "test": "p7"}
    files = {f"{split}/a.dcm": dicom(film(len(split)), PatientID=name) for split, name in spellings.items()}
    assert leakage_of(put(tmp_path, files)).status == "warn"


@pytest.mark.parametrize(
    ("folders", "status"),
    [
        (("train", "val", "test1"), "fail"), (("train", "val", "held_out"), "fail"), (("tr", "va", "te"), "fail"),
        (("dev", "train", "eval"), "fail"), (("train", "val", "extra"), "warn"),
        (("train_1", "test", "train_2"), "pass"),
    ],
)  # fmt: skip
def test_the_first_and_the_last_folder_hold_the_same_patients(tmp_path, folders, status):
    files = {
        f"{folder}/{['normal', 'sick'][n]}/p{n + 2 * (place % 2)}_.png": film(2 * place + n)[::2, ::2]
        for place, folder in enumerate(folders)
        for n in range(2)
    }
    assert leakage_of(put(tmp_path, files), patient_pattern=r"(p\d)_").status == status


def test_two_sources_keep_their_patients_apart_and_say_what_was_not_compared(tmp_path):
    north = listed(tmp_path / "north", [{"patient": n, "split": "train"} for n in range(6)])
    south = listed(tmp_path / "south", [{"patient": n, "split": "test"} for n in range(4, 10)], 6)
    report, rows = audit(north, south, checks="leakage")
    leakage = report.checks["leakage"]
    assert (report.dataset.patients, leakage.status) == (12, "warn")
    assert "2 patients may be in several splits" in leakage.summary
    assert "only within each source" in leakage.summary
    assert rows["4.png"]["suggested_split"] == rows["6.png"]["suggested_split"]


def test_patients_are_not_claimed_to_be_absent_from_another_dataset(tmp_path):
    one, other = listed(tmp_path / "one", [{"patient": 1}]), listed(tmp_path / "other", [{"patient": 1}], 1)
    assert "and not patients" in leakage_of(one, against=other).summary


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (lambda n: {"sex": "FM"[n % 2]}, "both sexes"),
        (lambda n: {"Patient Age": f"0{20 + 8 * n}Y"}, "ages over 25 years"),
    ],
)
def test_an_identifier_that_cannot_be_one_person_is_treated_as_unknown(tmp_path, cells, reason):
    rows = [
        {"patient": 13 if n < 8 else 100 + n, "split": "test" if n % 4 == 0 else "train"} | cells(n) for n in range(10)
    ]
    report, written = audit(listed(tmp_path, rows), checks="leakage")
    leakage = report.checks["leakage"]
    assert (leakage.status, leakage.metrics["patients_across_splits"], report.dataset.patients) == ("warn", 0, 2)
    assert reason in leakage.summary
    assert "cannot be one person" in leakage.summary
    assert list(column(written, "patient").values()).count("") == 8


@pytest.mark.parametrize(("children", "status"), [(1, "warn"), (3, "fail")])
def test_ages_in_months_never_split_a_child(tmp_path, children, status):
    rows = [
        {"patient": child, "age": 3 + 9 * visit, "split": "train" if visit < 4 else "test"}
        for child in range(children)
        for visit in range(8)
    ]
    report, written = audit(listed(tmp_path, rows), checks="leakage")
    assert report.checks["leakage"].status == status
    assert len({(n // 8, written[f"{n}.png"]["suggested_split"]) for n in range(len(rows))}) == children


def test_one_mistyped_sex_and_age_do_not_hide_a_leak(tmp_path):
    rows = [{"patient": 1, "split": "train", "sex": "F", "age": 50 + n} for n in range(8)]
    rows[0] |= {"split": "test", "sex": "M", "age": 5}
    assert leakage_of(listed(tmp_path, rows)).status == "fail"


def test_one_identifier_on_a_whole_delivery_is_no_patient(tmp_path):
    put(tmp_path, {f"{n}.dcm": dicom(film(n)[::2, ::2], PatientID="12345") for n in range(20)})
    report, rows = audit(tmp_path, checks="leakage")
    assert (report.dataset.patients, report.checks["leakage"].status) == (None, "warn")
    assert set(column(rows, "suggested_split").values()) == {"train", "val", "test"}


@pytest.mark.parametrize(("header", "status"), [(lambda n: f"H{n // 2}", "warn"), (lambda n: "SAME", "pass")])
def test_headers_that_contradict_the_table_warn_unless_they_are_a_placeholder(tmp_path, header, status):
    put(tmp_path, {f"{n}.dcm": dicom(film(n)[::2, ::2], PatientID=header(n)) for n in range(6)})
    rows = [{"path": f"{n}.dcm", "label": "a", "patient": n, "split": ["train", "test"][n % 2]} for n in range(6)]
    write_rows(tmp_path / "labels.csv", rows)
    assert leakage_of(tmp_path).status == status


def test_volumes_without_identifiers_stay_whole_and_are_no_patients(tmp_path):
    for n in range(6):
        voxels = np.stack([hounsfield(ct_slice(3 * n + z)).T for z in range(3)], -1)
        volume = gzip.compress(nibabel.Nifti1Image(voxels, np.eye(4)).to_bytes(), 1)
        put(tmp_path, {f"{'train' if n else 'test'}/{n}.nii.gz": volume})
    out = tmp_path / ".out"
    report = hilum.audit(tmp_path, checks="leakage", out=out)
    assert (report.dataset.patients, report.checks["leakage"].status) == (None, "not_assessed")
    rows = [row for row in read_rows(out / "images.csv") if row["status"] == "usable"]
    assert (len(rows), len({(row["path"], row["suggested_split"]) for row in rows})) == (18, 6)


def test_a_series_in_two_splits_leaks_even_without_a_patient(tmp_path):
    files = {
        f"{split}/{n}.dcm": dicom(ct_slice(n), Modality="CT", SeriesInstanceUID="1.2.3", InstanceNumber=n)
        for n, split in enumerate(["train", "train", "test"])
    }
    leakage = leakage_of(put(tmp_path, files))
    assert (leakage.status, leakage.summary.partition(".")[0]) == ("fail", "1 study is in several splits")


@pytest.mark.parametrize(("unknown", "status"), [(0, "pass"), (3, "not_assessed")])
def test_leakage_passes_only_when_nearly_every_patient_is_known(tmp_path, unknown, status):
    rows = [{"patient": "" if n < unknown else n, "split": ["train", "test"][n % 2]} for n in range(6)]
    assert leakage_of(listed(tmp_path, rows)).status == status


def test_a_small_test_split_without_identifiers_is_no_pass(tmp_path):
    rows = [{"patient": n, "split": "train"} for n in range(20)] + [{"patient": "", "split": "test"}]
    assert leakage_of(listed(tmp_path, rows)).status == "not_assessed"


def test_a_record_number_cannot_be_looked_up_in_the_cache(tmp_path, store):
    put(tmp_path, {"a.dcm": dicom(film(0), PatientID="4711")})
    assert audit(tmp_path)[0].dataset.patients == 1
    cache = b"".join(path.read_bytes() for path in (store / "cache").rglob("*") if path.is_file())
    key = next((store / "secrets").iterdir()).read_bytes()
    assert digest(key, "4711").encode() in cache
    assert digest("4711").encode() not in cache
    assert key not in cache


def test_the_real_cases_of_identifiers(real_data):
    cases = real_data / "cases"
    pseudonyms = leakage_of(cases / "numbered-pseudonyms")
    assert (pseudonyms.status, pseudonyms.metrics["patients_across_splits"]) == ("fail", 6)
    assert leakage_of(cases / "split-folders/train", cases / "split-folders/test").status == "fail"
    shared = leakage_of(cases / "shared-patient-id")
    assert (shared.status, shared.metrics["patients_across_splits"]) == ("warn", 0)
    assert "cannot be one person, so the patient of 20 images is treated as unknown" in shared.summary
