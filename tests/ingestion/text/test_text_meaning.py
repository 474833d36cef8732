import numpy as np
import pytest
from burned_text import harmless_text, invented_identity
from hypothesis import given
from hypothesis import strategies as st

from hilum.ingestion.text.meaning import meaning_of

IDENTITIES = {
    "name": [
        "ZORBLAT, QUENBY",
        "Zorblat Quenby",
        "ZorblatQuenby",
        "ZORBLAT^RED",
        "Q. Zorblat",
        "Zorblat K",
        "Quenby K. Zorblat",
        "Quenby van der Zorblat",
        "Name: Zorblat",
        "Patient:Blixström",
        "Dr. Zorblat",
        "JOHN DOE",
        "DOE, J.",
        "QUENBY WRIGHT",
        "PORTABLE ZORBLAT QUENBY 120 kVp",
        "ZORBLAT^QUENBY GENERAL HOSPITAL",
        "ZORBLAT, QUENBY GENERAL HOSPITAL",
        "Stephen Porter",
        "姓名:张三",
    ],
    "date": [
        "DOB 03/04/2021",
        "D0B:03/04/21",
        "DOB 03041961",
        "geb. 3.4.1961",
        "Né le 3 février 2015",
        "03/04/1961",
        "3/4/61",
        "1961-04-03",
        "19610403",
        "03-APR-1961",
        "April 3, 1961",
        "3 de abril de 1961",
        "1961年4月3日",
    ],
    "number": [
        "MRN 48213",
        "ANONYMOUS MRN4821377",
        "MRN: 00048213",
        "ID:20190403",
        "4821377",
        "H4821377",
        "482-13-7790",
        "482 137 7901",
    ],
}
HARMLESS = [
    "L", "PORTABLE", "ORTABLE", "PORTA8LE AP", "SEMI-UPRIGHT JKA", "APPORTABLE SEMIERECT", "R ABE 12", "L SUPINE TOM",
    "Thorax im Liegen", "AP SEDUTO A LETTO", "120 kVp 3.2 mAs", "W:4096 L:2048", "2048x2500", "DAP 123456", "14:32:05",
    "03/04/2021", "20-03-05", "03/04/1999 14:32", "Study date: 03/04/1999", "DOB 01/01/1900", "ANON482137",
    "Patient: Anonymous", "Subject 004821", "Patient 0042", "ID 000042", "LIDC-IDRI-0042", "1.2.840.113619.2.55",
    "0a1b2c3d-1234-4567-89ab-123456789012", "Zorblat Quenby Hospital", "Day 5 after admission", "111111111", "ZORBLAT",
    "ground glass in both lungs", "20210403 143205", "2019-2020", "4096/2048", "MedPix",
    "14/11/202205:59", "319319", "ZORBLAT B PORT", "",
]  # fmt: skip


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in IDENTITIES.items() for text in texts])
def test_an_identity_is_told_by_its_kind(kind, text):
    assert meaning_of(text).kinds == {kind}


@pytest.mark.parametrize("text", HARMLESS)
def test_markers_settings_and_pseudonyms_are_no_identity(text):
    assert meaning_of(text).kinds == set()


def test_one_line_may_hold_every_kind():
    assert meaning_of("ZORBLAT, QUENBY DOB 03/04/1961 MRN 4821377").kinds == {"name", "date", "number"}


def test_a_recent_date_and_a_lone_word_are_only_possible():
    assert meaning_of("03/04/2021").possible == {"date"}
    assert meaning_of("ZORBLAT").possible == {"name"}


def test_invented_identities_are_told_from_harmless_text():
    rng = np.random.default_rng(1)
    texts = [(kind, invented_identity(kind, rng, labelled=n % 2)) for kind in IDENTITIES for n in range(100)]
    assert np.mean([meaning_of(text).kinds == {kind} for kind, text in texts]) >= 0.98
    assert not [text for text in (harmless_text(rng) for _ in range(200)) if meaning_of(text).kinds]


@given(st.text(max_size=60))
def test_any_text_gives_only_kinds(text):
    meaning = meaning_of(text)
    assert meaning.kinds | meaning.possible <= {"name", "date", "number"}
