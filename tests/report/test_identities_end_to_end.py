"""What the privacy check finds must reach the sender, and stay out of reports and exports. Everyone is invented."""

import numpy as np
import pytest
from burned_text import burn

import hilum
from hilum.domain.errors import InputError
from hilum.ingestion.text.measure import BurnedInIdentities, Identity

from builders import as_bytes, dicom, dicom_dataset, film, put, read_rows, run, write_rows

NAME = "Quillfeather^Zebedee"
FOLDER = "Quillfeather Zebedee"


def flags_of(out):
    return {(row["path"], row["flag"]) for row in read_rows(out / "flags.csv") if row["check"] == "privacy"}


def test_headers_and_tables_are_screened_though_no_image_is_usable(tmp_path):
    files = {"a.dcm": dicom(film(0), Modality="MR", PatientName=NAME), "t.csv": f"path,Patient name\na.dcm,{NAME}"}
    report = hilum.audit(put(tmp_path / "in", files), out=tmp_path / "out", checks="privacy")
    assert report.checks["privacy"].status == "fail"
    assert flags_of(tmp_path / "out") == {("a.dcm", "identity_in_header"), ("t.csv", "identity_in_table")}


def test_coloured_text_is_found_on_an_excluded_picture(tmp_path):
    # As bright as the grey behind it.
    coloured, _ = burn(np.full((256, 256, 3), 76, np.uint8), "ZORBLAT, QUENBY", (8, 6), 9, shade=(0, 0, 255))
    scan = dicom_dataset(coloured[..., ::-1], "RGB", 8, Modality="US")
    hilum.audit(put(tmp_path / "in", {"a.png": 0, "b.dcm": as_bytes(scan)}), out=tmp_path / "out", checks="privacy")
    assert flags_of(tmp_path / "out") == {("b.dcm", "identity_in_pixels")}


def test_a_dataset_that_is_named_after_its_patient_is_withheld(tmp_path):
    named = put(tmp_path / FOLDER, {"a.dcm": dicom(film(0), PatientName=NAME)})
    other = put(tmp_path / "Northmoor Zenbridge", {"b.dcm": dicom(film(1), PatientName=NAME)})
    printed = run("audit", named, other, "--checks", "privacy", "--out", tmp_path / "out").stdout
    for name in ("report.html", "report.json", "for-the-sender.csv"):
        printed += (tmp_path / "out" / name).read_text()
    assert "Quillfeather" not in printed
    assert "Northmoor Zenbridge" in printed


def test_a_class_that_the_report_withholds_is_not_exported(tmp_path):
    files = {f"{FOLDER}/{number}.dcm": dicom(film(number), PatientName=NAME) for number in range(3)}
    dataset = put(tmp_path / "in", files | {f"normal/Roe_Jane_{number}.png": number for number in range(3, 6)})
    hilum.audit(dataset, out=tmp_path / "out", checks="privacy,duplicates")
    with pytest.raises(InputError, match="folder which may identify someone"):
        hilum.export(dataset, audit=tmp_path / "out", out=tmp_path / "export")
    rows = read_rows(tmp_path / "out/images.csv")
    write_rows(tmp_path / "out/images.csv", [row | {"label": row["label"].replace(FOLDER, "sick")} for row in rows])
    summary = hilum.export(dataset, audit=tmp_path / "out", out=tmp_path / "export")
    assert summary.classes == {"normal": 3, "sick": 3}


def test_a_doctors_name_among_the_sites_gets_a_stand_in(tmp_path):
    sites = ("Dr Peter Quillfeather", "St Mary's Hospital")
    rows = "".join(f"{number}.png,normal,{number},{sites[number % 2]}\n" for number in range(12))
    files = {f"{number}.png": number for number in range(12)} | {"t.csv": f"path,label,patient,site\n{rows}"}
    hilum.audit(put(tmp_path / "in", files), out=tmp_path / "out", checks="files")
    levels = {row["attribute:site"] for row in read_rows(tmp_path / "out/images.csv") if row["status"] == "usable"}
    assert levels == {"[value 1]", sites[1]}


def test_the_sender_is_not_asked_to_mend_an_earlier_audits_table(tmp_path):
    dataset = put(tmp_path / "in", {"Mary_Smith.png": 0, "John_Brown.png": 1, "Susan_Jones.png": 2})
    hilum.audit(dataset, out=tmp_path / "first", checks="files")
    metrics = hilum.audit(dataset, labels=tmp_path / "first/images.csv", checks="privacy").checks["privacy"].metrics
    assert (metrics["in_names"], metrics["columns"]) == (3, 0)


def test_text_that_cannot_be_read_is_not_called_a_pseudonym(tmp_path, monkeypatch):
    monkeypatch.setattr(BurnedInIdentities, "identities", lambda *_: [[Identity("unread", 0, 0, 0.3, 0.1)]])
    report = hilum.audit(put(tmp_path / "in", {"a.png": 0}), out=tmp_path / "out", checks="privacy")
    assert any("pictures whose text could not be read" in line for line in report.checks["privacy"].advice)
    (request,) = read_rows(tmp_path / "out/for-the-sender.csv")
    assert request["What to do"].startswith("If it does, remove it")
