"""Which columns identify people. Every person here is invented."""

import pytest

from hilum.ingestion.tables import screening
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import open_table
from hilum.ingestion.tables.screening import TableScreen

NAMES = ["Canary Alpha", "Budgie Gamma", "Parrot Delta"]
NUMBERS = ["4481923", "9017765", "2250981"]
DATES = ["1961-02-03", "1948-11-23", "2001-07-15"]


def found(cells, screen=None):
    columns = (screen or TableScreen("set")).columns(Sheet("labels.csv", cells, range(3)))
    return {column.heading: "|".join(sign.text for sign in column.signs) for column in columns}


@pytest.mark.parametrize(
    ("heading", "values", "holds"),
    [
        ("Patient's name", NAMES, "a name"), ("Nachname", ["Canary"] * 3, "a name"),
        ("patient_id", NAMES, "a name"), ("radiologist", ["Dr Canary"] * 3, "a name"),
        ("MRN", NUMBERS, "a record number"), ("患者姓名", ["王小假"] * 3, "a name"),
        ("misc", ["Jane Roe", "John Doe", "Canary Alpha"], "a name"), ("misc", NAMES, "perhaps a name"),
        ("Geburtsdatum", ["15.07.2001"] * 3, "a birth date"), ("extra", DATES, "a birth date"),
        ("patient_id", NUMBERS, "perhaps a record number"), ("address", ["1 Invented Way"] * 3, "an address"),
        ("notes", ["Clear lungs.", "No change.", "Mrs Canary, born 3 Feb 1961"], "a birth date|a name"),
    ],
)  # fmt: skip
def test_an_identifying_column(heading, values, holds):
    assert found({heading: values}) == {heading: holds}


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Patient Name", ["ANON1", "Anonymous", "Patient 3"]), ("patient", ["1", "30805", "Patient 2"]),
        ("subject_id", NUMBERS), ("patient_id", ["1000001", "1000002", "1000005"]), ("name", ["cat", "dog", "emu"]),
        ("dob", ["1961-01-01", "1900-01-01", ""]), ("birth_year", ["1961"] * 3), ("date", ["2020-02-03"] * 3),
        ("hospital", NAMES), ("authors", ["Jane Roe"] * 3), ("reader", ["R1", "R2", "R3"]),
        ("MRN", ["", "REMOVED", "0"]),
        ("notes", ["Case courtesy of Dr Jane Roe"] * 3), ("finding", ["Morbus Boeck", "Situs Inversus", "Cor Bovinum"]),
    ],
)  # fmt: skip
def test_a_harmless_column(heading, values):
    assert found({heading: values}) == {}


def test_numbers_beside_names_are_record_numbers():
    assert found({"patient_id": NUMBERS, "surname": NAMES}) == {"patient_id": "a record number", "surname": "a name"}


def test_a_heading_that_may_be_a_patients_row_is_not_repeated():
    assert found({"Jane Roe": NAMES, "1961-02-03": DATES}) == {"column 1": "a name", "column 2": "a birth date"}


def test_free_text_past_the_limit_is_said_to_be_unread(monkeypatch):
    monkeypatch.setattr(screening, "MAX_CHARACTERS", 20)
    screen = TableScreen("set")
    notes = ["Clear lungs.", "No change since last year.", "Seen on the ward at 10 with Jane Roe"]
    assert found({"notes": notes}, screen) == {}
    assert screen.partly_read == {"labels.csv"}


@pytest.mark.parametrize("name", ["cohen/metadata.csv", "nih/labels.csv", "covid-ct/labels.csv", "rsna/labels.csv"])
def test_public_tables_hold_no_identity(real_data, name):
    assert list(TableScreen("set").columns(open_table(str(real_data / name), FileIndex([])))) == []
