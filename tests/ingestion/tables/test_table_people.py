"""Columns that name people."""

import pytest
from table_reading import by_path, read

import hilum
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.people import patient_columns

from builders import dicom, film, put, table

NAMES = ["Canary Alpha", "Canary Alpha", "Canary Beta", "Canary Beta"]
FILMS = {f"{number:03d}.png": b"" for number in range(1, 5)}


@pytest.mark.parametrize(
    "heading",
    [
        *("Paciente", "Nome", "Patientenname", "Naam", "Hospital patient name", "Nom du patient", "Patiënt"),
        *("Nombre del paciente", "Site_PatientName", "Clinic patient", "Pacjent", "Hasta Adi", "ФИО", "患者姓名"),
        *("환자명", "ID Paciente", "Patientennummer", "Nombre y apellidos", "Cognome", "Hospital patient ID", "Name"),
    ],
)
def test_a_word_for_a_person_is_withheld_and_gives_the_patient(tmp_path, heading):
    rows = [f"{label},{name}" for label, name in zip("abab", NAMES, strict=True)]
    reading = read(put(tmp_path, FILMS | {"labels.csv": table(f"label,{heading}", *rows)}))
    assert (reading.withheld, list(by_path(reading, "patient").values())) == ([heading], NAMES)
    assert not columns.is_acquisition(heading)
    assert not any(entry.attributes for entry in reading.entries)


@pytest.mark.parametrize(
    "heading",
    ["Hospital name", "Patient Age", "Patient location", "Edad del paciente", "Inpatient", "Scanner name", "Pathology"],
)
def test_a_trait_of_the_patient_or_the_site_stays_an_attribute(heading):
    assert not columns.is_identifying(heading)


def test_a_person_is_never_guessed_to_be_the_label(tmp_path):
    reading = read(put(tmp_path, FILMS | {"labels.csv": table("Paciente", *NAMES)}))
    assert set(by_path(reading).values()) == {""}


@pytest.mark.parametrize(
    ("headings", "chosen"),
    [
        (["Vorname", "Nachname"], ["Vorname", "Nachname"]),
        (["Nome", "Cognome"], ["Nome", "Cognome"]),
        (["Nome", "ID Paciente"], ["ID Paciente"]),
        (["First name"], []),
        (["Doctor name"], []),
    ],
)
def test_the_surest_columns_tell_patients_apart(headings, chosen):
    assert patient_columns(headings) == chosen


def test_identifiers_in_a_column_or_in_headers_outrank_names(tmp_path):
    text = table("label,Paciente,patient_id", "a,Canary Alpha,1", "b,Canary Alpha,2")
    assert by_path(read(put(tmp_path / "a", FILMS | {"labels.csv": text})), "patient")["002.png"] == "2"
    files = {f"{n}.dcm": dicom(film(0), PatientID=f"X{n}") for n in range(2)}
    text = "path,label,Paciente\n0.dcm,a,Canary Alpha\n1.dcm,b,Canary Alpha"
    assert set(by_path(read(put(tmp_path / "b", files | {"labels.csv": text})), "patient").values()) == {None}


def test_a_column_of_classes_called_name_is_no_patient(tmp_path):
    text = table("label,name", "0,Normal", "1,Pneumonia", "0,Normal", "1,Pneumonia")
    assert set(by_path(read(put(tmp_path, FILMS | {"labels.csv": text})), "patient").values()) == {None}


@pytest.mark.parametrize(
    ("header", "options", "declared"),
    [("diagnosis", {}, True), ("Edema", {}, True), ("kind", {}, False), ("kind", {"label_column": "kind"}, True)],
)
def test_labels_are_declared_by_a_heading_or_an_option(tmp_path, header, options, declared):
    reading = read(put(tmp_path, FILMS | {"labels.csv": table(header, *"0101")}), **options)
    assert (reading.labels_are_declared, reading.quoted) == (declared, {"labels.csv"})


def test_a_first_row_with_no_familiar_heading_counts_as_quoted(tmp_path):
    text = "Canary Alpha,odd\n001.png,a\n002.png,b\n003.png,a\n004.png,b"
    assert read(put(tmp_path, FILMS | {"labels.csv": text})).quoted == {"labels.csv", "Canary Alpha", "odd"}


def test_real_names_in_columns_are_patients_and_not_attributes(real_data):
    report = hilum.audit(real_data / "cases/names-in-columns", checks="files")
    assert 1 < report.dataset.patients < report.dataset.usable
    assert "Canary" not in report.model_dump_json()
