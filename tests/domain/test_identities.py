"""The rules that tell identities from pseudonyms and ordinary words. Every person here is invented."""

import string

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.domain.identities.names import judge_name_field
from hilum.domain.identities.numbers import judge_birth_date, judge_number
from hilum.domain.identities.paths import judge_paths
from hilum.domain.identities.signs import joined
from hilum.domain.identities.text import signs_in

NAME, BORN, NUMBER = "a name", "a birth date", "a record number"


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("CANARY^ALPHA", NAME), ("Doe^Jane^^^", NAME), ("Testerman", NAME), ("White", NAME), ("山田^太郎", NAME),
        ("Канарейкин^Альфа", NAME), ("Canary^Alpha^2", NAME), ("Jane Roe 4481923", NAME), ("ROE01", None),
        ("SMITH01", f"perhaps {NAME}"), ("LUNG1-001", None), ("Lung_Dx-A0002", None), ("Patient^001", None),
        ("Anonymous", None), ("ANONYMIZED^^", None), ("Last^First", None), ("Chest^Phantom", None), ("XKQJT", None),
        ("JD", None), ("000924cf-0f8d-42bd-9158-1af53881a557", None), ("", None), ("匿名", None),
    ],
)  # fmt: skip
def test_a_field_for_names(value, found):
    assert joined([judge_name_field(value)]) == found


@pytest.mark.parametrize(
    ("value", "alone", "beside_a_name"),
    [
        ("MRN4481923", NUMBER, NUMBER), ("078-05-1120", NUMBER, NUMBER), ("4481923", f"perhaps {NUMBER}", NUMBER),
        ("H4481923", f"perhaps {NUMBER}", NUMBER), ("485 777 3456", f"perhaps {NUMBER}", NUMBER),
        ("00030805", None, NUMBER), ("2819497684894126", None, NUMBER), ("ANON4481923", None, None),
        ("7", None, None), ("0000000", None, None), ("000924cf-0f8d-42bd-9158-1af53881a557", None, None),
    ],
)  # fmt: skip
def test_only_its_company_tells_a_bare_number_from_a_pseudonym(value, alone, beside_a_name):
    assert [joined([judge_number(value, beside_a_name=beside)]) for beside in (False, True)] == [alone, beside_a_name]


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("19610203", BORN), ("23.02.1961", BORN), ("02/23/61", BORN), ("3 Feb 2011", BORN), ("1961年2月3日", BORN),
        ("19610201", f"perhaps {BORN}"), ("19610101", None), ("19000101", None), ("18991230", None), ("1961", None),
        ("00000000", None), ("11111111", None), ("99999999", None),
    ],
)  # fmt: skip
def test_birth_dates(value, found):
    assert joined([judge_birth_date(value)]) == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("seen with jane roe today", NAME), ("Patient: Canary", NAME), ("Referred by Dr. Canary", NAME),
        ("CXR FOR CANARY JANE", NAME), ("DOB 03/02/1961", BORN), ("geb. 3.2.1961", BORN), ("MRN: 4481923", NUMBER),
        ("lives at 12 Invented Street", "an address"), ("call 0113 496 0000", "a telephone number or e-mail address"),
        ("Thorax^AThoraxRoutine (Adult)", None), ("DR Thorax liegend", None), ("Patient: stable", None),
        ("Swan-Ganz catheter, Kerley B lines", None), ("from Jane Roe Memorial Hospital", None),
        ("Case courtesy of Dr Jane Roe", None), ("On January 22, 2020, a man of 65", None), ("Patient: ANON12", None),
        ("Versamento pleurico bilaterale", None), ("胸部正位片", None),
    ],
)  # fmt: skip
def test_free_text(text, found):
    assert joined(signs_in(text)) == found


def judged(*paths, shared=()):
    return judge_paths(pl.Series([f"set/{path}" for path in (*paths, "1.png")]), shared).to_list()[:-1]


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("Roe_Jane.png", NAME), ("jane-roe/1.dcm", NAME), ("CANARY^ALPHA/1", NAME), ("JaneRoe_PA.jpg", NAME),
        ("Canary_Alpha.png", NAME), ("CANARY_ALPHA_19610203.dcm", f"{BORN}|{NAME}"), ("1961-02-03.png", BORN),
        ("mrn4481923.png", NUMBER), ("Canary Alpha/1.png", f"perhaps {NAME}"), ("2020-02-03.png", None),
        ("Jane Roe Hospital/1.png", None), ("Lung_Opacity/wong-0001.jpg", None), ("Roe_et_al_2020.png", None),
        ("1.2.840.1.19610203.5.dcm", None), ("ards-secondary-to-tiger-snake-bite.png", None), ("4481923.png", None),
    ],
)  # fmt: skip
def test_one_path(path, found):
    assert judged(path) == [found]


def test_unfamiliar_names_that_differ_in_one_place_are_patients_unless_they_are_classes():
    folders = ["canary alpha", "budgie bravo", "parrot delta"]
    paths = [f"{folder}/1.png" for folder in folders]
    assert judged(*paths) == [NAME] * 3
    assert judged(*paths, shared=folders) == [None] * 3


def test_a_serial_number_that_reads_as_a_date_is_none():
    assert not any(judged("p19610203/1.png", *(f"p{10_000_032 + 977 * n}/1.png" for n in range(20))))


def test_names_drawn_at_random_are_none():
    letters = np.random.default_rng(0).choice(list(string.ascii_letters + string.digits), (3000, 8))
    assert judged("Canary_Alpha.png", *(f"{''.join(each)}.png" for each in letters)) == [NAME, *[None] * 3000]


@given(st.lists(st.text(st.sampled_from("ab/Roe_Jane^1961-.王 "), max_size=30), min_size=1, max_size=8), st.randoms())
def test_paths_are_judged_alike_in_any_order(paths, random):
    shuffled = random.sample(paths, len(paths))
    assert dict(zip(paths, judged(*paths), strict=True)) == dict(zip(shuffled, judged(*shuffled), strict=True))


@given(st.text(max_size=80))
def test_no_text_breaks_a_rule_or_is_repeated_by_it(text):
    signs = [*signs_in(text), judge_name_field(text), judge_number(text), judge_birth_date(text)]
    assert {sign.what for sign in signs if sign} <= {
        NAME,
        BORN,
        NUMBER,
        "an address",
        "a telephone number or e-mail address",
    }


def test_no_public_path_is_flagged(real_data):
    for folder in (path for path in real_data.iterdir() if path.is_dir()):
        paths = pl.Series([str(path.relative_to(real_data)) for path in folder.rglob("*") if path.is_file()])
        assert not judge_paths(paths).count(), folder.name
