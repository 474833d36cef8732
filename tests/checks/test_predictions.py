"""Tables of scores, and the figures computed from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

import hilum
from hilum.stats.performance import calibration_metrics, decision_metrics, fixed_auc, share
from hilum.stats.subsets import best_subset, members_of, score_subsets

from builders import audit, put, write_rows

IMAGES = 120
CASES = np.arange(IMAGES) % 2 == 1
SCANNER_B = np.random.default_rng(1).random(IMAGES) < np.where(CASES, 0.8, 0.2)
SCORES = (1 / (1 + np.exp(1.2 - 2.4 * CASES + np.random.default_rng(0).normal(size=IMAGES)))).round(4)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = put(tmp_path_factory.mktemp("scored"), {f"films/{n:03d}.png": n for n in range(IMAGES)})
    rows = [
        {
            "path": f"films/{n:03d}.png",
            "label": "TB" if CASES[n] else "normal",
            "scanner": "AB"[int(SCANNER_B[n])],
            "sex": "FM"[n % 4 // 2],
        }
        for n in range(IMAGES)
    ]
    write_rows(folder / "labels.csv", rows)
    return folder


def performance(dataset, folder, header, line, scores=SCORES, **options):
    lines = [header] * bool(header) + [line(n, score) for n, score in enumerate(scores)]
    table = put(folder, {"scores.csv": "\n".join(lines)}) / "scores.csv"
    return audit(dataset, checks="performance", predictions=table, **options)[0].checks["performance"]


def plain(n, score):
    return f"films/{n:03d}.png,{score}"


TABLES = {
    "plain": ("path,score", plain),
    "no header": ("", plain),
    "stems, with the label": ("id,label,probability", lambda n, s: f"{n:03d},{int(CASES[n])},{s}"),
    "lost zeros": ("id,y_pred", lambda n, s: f"{n},{s}"),
    "a column for each class": ("file,prob_normal,prob_TB", lambda n, s: f"{n:03d}.png,{1 - s:.4f},{s}"),
    "the label named as the class": (
        "file,TB,score,prediction",
        lambda n, s: f"{n:03d}.png,{int(CASES[n])},{s},{int(s > 0.5)}",
    ),
    "decimal commas": (
        "\ufeffDatei;Score",
        lambda n, s: f"C:\\export\\films\\{n:03d}.png;{s}".replace("0.", "0,").replace("0,png", "0.png"),
    ),
    "percentages": ("image,TB", lambda n, s: f"{n:03d}.png,{100 * s:.2f}%"),
    "repeated rows": ("path,score", lambda n, s: f"{plain(n, s)}\n{plain(n, s)}"),
}


@pytest.mark.parametrize("form", TABLES)
def test_every_form_of_the_table_gives_scikit_learns_figures(form, dataset, tmp_path):
    metrics, called = performance(dataset, tmp_path, *TABLES[form]).metrics, SCORES >= 0.5
    expected = {
        "auc": reference.roc_auc_score(CASES, SCORES),
        "accuracy": reference.accuracy_score(CASES, called),
        "f1": reference.f1_score(CASES, called),
        "balanced_accuracy": reference.balanced_accuracy_score(CASES, called),
        "sensitivity": reference.recall_score(CASES, called),
        "specificity": reference.recall_score(~CASES, ~called),
        "brier": reference.brier_score_loss(CASES, SCORES),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert all(metrics[f"{name}_low"] < value < metrics[f"{name}_high"] for name, value in expected.items())


def test_logits_give_an_auc_and_need_a_threshold_for_the_rest(dataset, tmp_path):
    logits = np.log(SCORES / (1 - SCORES))
    without, given_one = (
        performance(dataset, tmp_path, "path,logit", plain, logits, threshold=t).metrics for t in (None, 0)
    )
    assert without["auc"] == pytest.approx(reference.roc_auc_score(CASES, SCORES), abs=1e-3)
    assert (without["accuracy"], given_one["brier"]) == (None, None)
    assert given_one["accuracy"] == pytest.approx(((SCORES >= 0.5) == CASES).mean(), abs=1e-3)


def test_missing_scores_are_counted_by_class(dataset, tmp_path):
    finding = performance(dataset, tmp_path, "path,score", lambda n, s: plain(n, "NA" if n in (1, 3, 4) else s))
    assert finding.metrics["images"] == IMAGES - 3
    assert any("3 images have no score (2 TB and 1 normal)" in note for note in finding.notes)


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("path,a,b", lambda n, s: f"{plain(n, s)},{s}", "which column"),
        ("path,prob_normal", plain, "which column"),
        ("path,TB,score", lambda n, s: f"{plain(n, int(CASES[n]))},{int(100 * s)}", "which column"),
        (
            "path,predicted,confidence",
            lambda n, s: f"{plain(n, 'TB' if s > 0.5 else 'normal')},{max(s, 1 - s)}",
            "which column",
        ),
        (
            "path,score",
            lambda n, s: plain(n, "high" if n == 4 else s),
            "line 6 of scores.csv has a score that is not a number",
        ),
        ("path,score", lambda n, s: plain(n // 2, s), "a second, different score"),
        ("path,score", lambda n, s: f"other{n}.png,{s}", "names the dataset's images"),
    ],
)
def test_an_ambiguous_table_gets_a_message(header, line, message, dataset, tmp_path):
    with pytest.raises(hilum.InputError, match=message):
        performance(dataset, tmp_path, header, line)


def test_a_good_model_passes_and_a_reversed_one_is_told_so(dataset, tmp_path):
    assert performance(dataset, tmp_path, "path,score", plain).status == "pass"
    reversed_scores = performance(dataset, tmp_path, "path,score", plain, 1 - SCORES)
    assert (reversed_scores.status, "wrong order" in reversed_scores.advice[0]) == ("fail", True)


def test_scores_that_only_know_the_scanner_are_exposed(dataset, tmp_path):
    scores = 0.2 + 0.6 * SCANNER_B + np.random.default_rng(2).random(IMAGES) / 100
    assert "within one scanner it falls to 0." in performance(dataset, tmp_path, "path,score", plain, scores).summary


def test_a_subgroup_where_the_model_fails_is_named(dataset, tmp_path):
    scores = np.where(np.arange(IMAGES) % 4 < 2, np.random.default_rng(3).random(IMAGES), 0.1 + 0.8 * CASES)
    finding = performance(dataset, tmp_path, "path,score", plain, scores)
    assert (finding.status, "where sex is 'F'" in finding.summary) == ("warn", True)
    assert {(row["value"], row["images"]) for row in finding.attributes if row["attribute"] == "sex"} == {
        ("F", 60),
        ("M", 60),
    }


def test_intervals_cover_the_truth_when_patients_have_several_images():
    rng, groups, covered = np.random.default_rng(0), np.arange(240) // 4, []
    for _ in range(300):
        positive = np.repeat(np.arange(60) % 2 == 1, 4)
        scores = positive * 1.5 + 0.8 * rng.normal(size=60).repeat(4) + 0.6 * rng.normal(size=240)
        auc, found = fixed_auc(scores, positive, groups), decision_metrics(scores > 0.75, positive, groups)
        # Both classes are normal with a spread of 1, and lie 1.5 apart.
        covered.append([auc.low < 0.8556 < auc.high, *(i.low < 0.7734 < i.high for i in found.values())])
    assert np.mean(covered, 0).min() > 0.92


def test_a_calibrated_model_is_not_called_miscalibrated():
    rng = np.random.default_rng(0)
    risks, groups = rng.random(200), np.arange(200)
    assert calibration_metrics(risks, rng.random(200) < risks, groups, 0)["calibration_error"].low == 0
    assert calibration_metrics(risks, rng.random(200) < risks / 3, groups, 0)["calibration_error"].low > 0.15


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), min_size=1, max_size=40))
def test_a_share_lies_inside_its_interval(items):
    found = share(*map(np.array, zip(*items, strict=True)))
    assert 0 <= found.low <= found.value + 1e-9 <= found.high + 2e-9 <= 1 + 2e-9
    assert found.high > found.low


@given(st.integers(1, 6), st.integers(2, 4), st.integers(0, 1000))
def test_the_ensemble_search_equals_brute_force_and_prefers_the_smaller(models, classes, seed):
    rng = np.random.default_rng(seed)
    probabilities, truth = rng.dirichlet(np.ones(classes), (models, 12)), rng.integers(classes, size=12)
    subsets = [np.flatnonzero(members_of(subset, models)) for subset in range(1, 2**models)]
    expected = [(probabilities[members].mean(0).argmax(1) == truth).mean() for members in subsets]
    accuracies, briers = score_subsets(probabilities, np.eye(classes)[truth], multi_label=False)
    chosen = best_subset(accuracies, briers) - 1
    assert accuracies == pytest.approx(expected)
    assert (-expected[chosen], len(subsets[chosen])) == min(
        (-a, len(s)) for a, s in zip(expected, subsets, strict=True)
    )


def test_a_class_outside_the_lungs_is_scored_whichever_checks_run(tmp_path):
    classes = ["normal", "pneumonia", "cardiomegaly"]
    dataset = put(tmp_path / "d", {f"{classes[n % 3]}/{n}.png": n for n in range(30)})
    rows = [
        {"path": f"{n}.png", "prob_pneumonia": 0.9 if n % 3 else 0.1, "prob_cardiomegaly": n / 31} for n in range(30)
    ]
    options = {"predictions": write_rows(tmp_path / "s.csv", rows)}
    alone, with_masks = (
        audit(dataset, checks=c, **options)[0].checks["performance"]
        for c in ("performance", "performance,segmentation")
    )
    assert alone.models == with_masks.models
    assert {row["finding"]: row["images"] for row in alone.models} == {"pneumonia": 30, "cardiomegaly": 30}


def test_a_slice_number_beside_single_slices_changes_nothing(dataset, tmp_path):
    assert (
        performance(dataset, tmp_path, "path,score,slice", lambda n, s: f"{plain(n, s)},{n + 1}").metrics["images"]
        == IMAGES
    )


def test_many_slices_of_few_patients_are_no_evidence():
    rng, groups = np.random.default_rng(0), np.arange(240) // 40
    p_values = [
        fixed_auc(rng.normal(size=6)[groups] + rng.normal(size=240) / 5, groups % 2 == 1, groups).p_value
        for _ in range(200)
    ]
    assert min(p_values) > 0.01


def test_scores_are_joined_by_the_file_and_not_by_the_rows_number(tmp_path):
    films = put(tmp_path / "set", {f"{['normal', 'sick'][n % 2]}/{n}.png": n for n in range(24)})
    rows = [{"index": 23 - n, "filename": f"{n}.png", "score": 0.1 + 0.8 * (n % 2)} for n in range(24)]
    report, _ = audit(films, predictions=write_rows(tmp_path / "scores.csv", rows), checks="performance")
    assert report.checks["performance"].metrics["auc"] == 1


def test_the_confidence_in_a_predicted_class_is_no_score(dataset, tmp_path):
    rows = [{"file": f"{n:03d}.png", "predicted": ["normal", "TB"][n % 2], "probability": 0.9} for n in range(IMAGES)]
    with pytest.raises(hilum.InputError, match="seems to be the confidence"):
        audit(dataset, predictions=write_rows(tmp_path / "scores.csv", rows), checks="performance")
