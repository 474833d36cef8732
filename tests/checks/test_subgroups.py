"""A model must work for everyone, and chance must not say that it does not."""

import shutil

import numpy as np
import pytest
import scipy
from browser import CHROMIUM, Browser
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score

import hilum
from hilum.stats.gaps import Calls, gaps_of
from hilum.stats.performance import calibration_error, calibration_metrics

from builders import audit, put, write_rows

IMAGES = 240
NUMBERS = np.arange(IMAGES)
CASES, WOMEN, WEST = NUMBERS % 2 == 1, NUMBERS // 2 % 2 == 1, NUMBERS // 4 % 2 == 1
FAIR = 2.4 * CASES - 1.2 + np.random.default_rng(0).normal(size=IMAGES)
WARD = "^w.*$"  # as a pattern, it would name no column


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = put(tmp_path_factory.mktemp("groups"), {f"{n}.png": n for n in range(IMAGES)})
    rows = [
        {
            "path": f"{n}.png",
            "label": "TB" if CASES[n] else "normal",
            "sex": "MF"[int(WOMEN[n])],
            WARD: "Zorblatt" if WEST[n] else "east",
            "Patient Age": 85 if n < 8 else 18 + n * 7 % 61,
        }
        for n in range(IMAGES)
    ]
    write_rows(folder / "labels.csv", rows)
    return folder


@pytest.fixture
def judged(dataset, tmp_path):
    def performance(logits, squash=scipy.special.expit, **options):
        rows = [{"path": f"{n}.png", "score": score} for n, score in enumerate(squash(logits))]
        table = write_rows(tmp_path / "scores.csv", rows)
        return audit(dataset, checks="performance", predictions=table, **options)[0].checks["performance"]

    return performance


def test_fair_scores_pass_with_predictive_values_and_clinical_ages(judged):
    finding = judged(FAIR)
    assert (finding.status, finding.metrics["worst_group"]) == ("pass", None)
    assert finding.metrics["ppv"] == pytest.approx(precision_score(CASES, FAIR >= 0), abs=1e-3)
    assert finding.metrics["npv"] == pytest.approx(precision_score(~CASES, FAIR < 0), abs=1e-3)
    ages = {row["value"]: row["standing"] for row in finding.attributes if row["attribute"] == "Patient Age"}
    assert list(ages) == ["18 to 39", "40 to 64", "65 to 79", "80 or more"]
    assert ages["80 or more"] == "too few to tell"
    assert any("too few" in note and "80 or more" in note for note in finding.notes)


@pytest.mark.parametrize("squash", [scipy.special.expit, np.asarray])
def test_equal_aucs_do_not_hide_missed_cases_even_in_logits(judged, squash):
    finding = judged(FAIR - 1.3 * WOMEN, squash)
    assert (finding.status, finding.metrics["worst_group"]) == ("warn", "sex: F")
    assert "where sex is 'F' its sensitivity is" in finding.summary
    assert "threshold of its own" in finding.advice[0]


def test_false_alarms_in_one_group_are_named(judged):
    finding = judged(FAIR + 2 * (WEST & ~CASES))
    assert finding.status == "warn"
    assert f"where {WARD} is 'Zorblatt' its specificity is" in finding.summary
    assert "learnt from more such images" in finding.advice[0]


def test_a_gap_that_only_a_pair_shows_is_found(judged):
    finding = judged(FAIR - 1.8 * (WOMEN == WEST) * CASES)
    assert finding.status == "warn"
    assert "worse" not in {row["standing"] for row in finding.attributes}
    assert finding.metrics["worst_group"] in {f"{WARD}: Zorblatt, sex: F", f"{WARD}: east, sex: M"}


def test_an_anonymous_report_has_the_same_figures_and_names_no_ward(judged):
    plain, anonymous = (judged(FAIR - 1.3 * WEST, anonymous=each) for each in (False, True))
    assert (anonymous.status, "Zorblatt" in anonymous.model_dump_json()) == ("warn", False)
    assert sorted(row["auc"] for row in anonymous.attributes) == sorted(row["auc"] for row in plain.attributes)


@pytest.fixture
def judged_with(dataset, tmp_path):
    """The same images with other columns."""

    def performance(columns, scores):
        folder = shutil.copytree(dataset, tmp_path / "set")
        columns = {"label": np.where(CASES, "TB", "normal")} | columns
        for table, named in ((folder / "labels.csv", columns), (tmp_path / "scores.csv", scores)):
            write_rows(table, [{"path": f"{n}.png"} | {name: named[name][n] for name in named} for n in NUMBERS])
        return audit(folder, checks="performance", predictions=tmp_path / "scores.csv")[0].checks["performance"]

    return performance


def test_infants_are_compared_by_age_though_one_band_holds_them_all(judged_with):
    years = (1 + NUMBERS // 2 % 20) / 12
    finding = judged_with({"age": years.round(2)}, {"score": scipy.special.expit(FAIR - 2.5 * (years < 0.4))})
    assert finding.status == "warn"
    assert finding.metrics["worst_group"].startswith("age: under 0.")


@pytest.mark.parametrize(("name", "values"), [("portable", np.full(IMAGES, "yes")), ("age", 18 + NUMBERS * 7 % 61)])
def test_the_images_that_lack_a_value_are_a_group(judged_with, name, values):
    column = np.where(WEST, "", values.astype(str))
    finding = judged_with({name: column}, {"score": scipy.special.expit(FAIR - 2 * WEST)})
    assert (finding.status, finding.metrics["worst_group"]) == ("warn", f"{name}: unknown")


def test_scores_of_minus_one_and_one_are_cut_between_the_two(judged):
    finding = judged(FAIR - 1.2 * WOMEN, np.sign)
    assert (finding.status, finding.metrics["worst_group"]) == ("warn", "sex: F")
    assert "where sex is 'F' its sensitivity is" in finding.summary


def test_the_advice_names_every_group_that_does_worse(judged):
    finding = judged(FAIR + CASES * (1.5 - 2.2 * WOMEN - 2.2 * WEST))
    assert "where sex is 'F' until" in finding.advice[0]
    assert finding.advice[0].endswith(f"It also does worse for '{WARD}: Zorblatt' in sensitivity.")


def test_bare_calls_are_not_told_to_move_their_threshold(judged):
    finding = judged(FAIR - 1.6 * WOMEN + 0.8, lambda logits: (logits > 0).astype(int))
    assert finding.metrics["worst_group"] == "sex: F"
    assert "threshold of its own" not in finding.advice[0]


def test_a_gap_in_one_finding_is_told_though_another_finding_is_weaker(judged_with):
    labels = [
        ("|".join(["TB"] * int(tb) + ["Effusion"] * int(wet)) or "No Finding")
        for tb, wet in zip(CASES, WEST, strict=True)
    ]
    scores = {"TB": scipy.special.expit(FAIR - 2 * WOMEN), "Effusion": np.random.default_rng(1).random(IMAGES)}
    finding = judged_with({"label": labels, "sex": np.where(WOMEN, "F", "M")}, scores)
    assert finding.metrics["finding"] == "Effusion"
    assert any("TB where sex is 'F': its sensitivity is" in note for note in finding.notes)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_tables_fit_a_desktop_and_a_printed_page(dataset, tmp_path):
    rows = [{"path": f"{n}.png", "score": score} for n, score in enumerate(scipy.special.expit(FAIR - 1.3 * WOMEN))]
    hilum.audit(dataset, checks="performance", predictions=write_rows(tmp_path / "s.csv", rows), out=tmp_path / "out")
    too_wide = "[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth).length"
    with Browser() as browser:
        for media, width in (("screen", 1280), ("print", 720)):
            browser.call("Emulation.setEmulatedMedia", media=media)
            browser.open(tmp_path / "out/report.html", width, 900)
            assert browser.value(too_wide) == 0


def gaps(logits, positive, members, patients=None):
    patients = np.arange(len(logits)) if patients is None else patients
    calls = Calls(scipy.special.expit(logits), logits >= 0, positive, patients)
    return {gap.measure: gap for gap in gaps_of(calls, members, 10, are_probabilities=True, seed=0)}


def test_overconfidence_in_one_group_is_a_gap_in_calibration_alone():
    rng, numbers = np.random.default_rng(0), np.arange(4000)
    positive, members = numbers % 2 == 1, numbers < 2000
    found = gaps((positive - 0.5 + rng.normal(size=4000)) * np.where(members, 5, 1), positive, members)
    assert [name for name, gap in found.items() if gap.size > 0.1 and gap.p_value < 0.001] == ["calibration_error"]


def test_a_group_with_more_cases_is_not_blamed_for_that():
    rng, members = np.random.default_rng(0), np.arange(4000) < 2000
    positive = rng.random(4000) < np.where(members, 0.9, 0.4)
    found = gaps(positive - 0.5 + rng.normal(size=4000), positive, members)
    assert max(abs(gap.size) for gap in found.values()) < 0.06


def test_many_slices_of_a_patient_raise_no_more_alarms_than_chance():
    rng, patients, alarms = np.random.default_rng(0), np.arange(1200) // 10, []
    for _ in range(100):
        logits = 2 * (patients % 2) - 1 + rng.normal(size=120)[patients] + rng.normal(size=1200) / 3
        alarms += [gap.p_value < 0.05 for gap in gaps(logits, patients % 2 == 1, patients < 30, patients).values()]
    assert np.mean(alarms) <= 0.05


@given(st.integers(0, 1000), st.sampled_from([0, 1, 50]))
def test_every_gap_has_a_p_value_even_with_tied_scores(seed, spread):
    rng, numbers = np.random.default_rng(seed), np.arange(60)
    found = gaps(np.sign(rng.normal(size=60)) * spread, numbers % 2 == 1, numbers < 24)
    assert len(found) == 4
    assert all(0 <= gap.p_value <= 1 and -1 <= gap.size <= 1 for gap in found.values())


def test_the_calibration_error_is_the_same_without_its_interval():
    scores, weights = scipy.special.expit(FAIR), 1 + WOMEN * 2.0
    with_interval = calibration_metrics(scores, CASES, NUMBERS // 3, 0, weights)["calibration_error"]
    assert calibration_error(scores, CASES, weights) == pytest.approx(with_interval.value)
