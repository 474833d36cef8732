"""The evidence for a reviewer, `predictions.csv`, and two models side by side."""

import hashlib
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from sklearn import metrics as reference

import hilum
from hilum.stats.paired import paired_aucs, paired_means

from builders import film, put, read_rows, write_rows
from toy_models import CORNER, PLAIN, PatchModel, Wrapped, save_onnx

IMAGES = 90
NAMES = [f"{n}.png" for n in range(IMAGES)]
CASES = np.arange(IMAGES) % 2 == 1
TESTED = np.arange(IMAGES) >= 30
SCORES = 1 / (1 + np.exp(1 - 2 * CASES + np.random.default_rng(0).normal(size=IMAGES)))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    files = {name: n for n, name in enumerate(NAMES)} | {"89.png": 255 - film(89), "bad.png": b"\x89PNG", "new.png": 99}
    rows = [
        {
            "path": name,
            "label": "case" if CASES[n] else "control",
            "split": "test" if TESTED[n] else "train",
            "patient": f"P{n // 2:03d}",
            "age": 90 if n == 0 else 30 + n % 20,
            "sex": "" if n >= 80 else "FM"[n % 4 // 2],
        }
        for n, name in enumerate(NAMES)
    ]
    rows += [rows[0] | {"path": "bad.png"}, rows[0] | {"path": "gone.png"}, rows[0] | {"path": "new.png", "label": ""}]
    folder = put(tmp_path_factory.mktemp("tested"), files)
    write_rows(folder / "labels.csv", rows)
    return folder


def judged(dataset, scores=SCORES, **options):
    return hilum.audit(dataset, checks="performance", predictions=dict(zip(NAMES, scores, strict=True)), **options)


@pytest.fixture(scope="module")
def report(dataset):
    return judged(dataset, np.where(np.arange(IMAGES) == 30, np.nan, SCORES))


def test_every_file_is_accounted_for_once(report):
    counts = {each.reason: each.images for each in report.evidence.exclusions}
    assert sum(counts.values()) == report.table.height
    assert counts["Tested"] == report.checks["performance"].metrics["images"] == 59
    assert counts["For training"] == 30
    assert counts["The file cannot be read"] == counts["Listed, but the file is not there"] == 1


def test_the_cohort_counts_patients_labels_and_missing_values(report):
    counts = {(each.split, each.trait, each.value): each.count for each in report.evidence.cohort}
    assert counts["Training", "patients", None] == 15
    assert (counts["Test", "label", "case"], counts["Test", "label", "control"]) == (30, 29)
    assert (counts["Test", "sex", None], counts["Training", "sex", None]) == (10, 0)
    assert counts["Training", "age", "other (rare values)"] == 1
    assert ("Training", "age", "80 or more") not in counts


def test_the_confusion_matrix_and_the_predictions_agree_with_scikit_learn(report):
    tested = report.predictions.filter(part="held out")
    assert dict(tested.select("path", "score").rows()) == pytest.approx(dict(zip(NAMES[31:], SCORES[31:], strict=True)))
    (found,) = report.evidence.confusion
    counts = [found.true_negatives, found.false_positives, found.false_negatives, found.true_positives]
    assert counts == reference.confusion_matrix(CASES[31:], SCORES[31:] >= 0.5).ravel().tolist()
    missed = next(exhibit for exhibit in report.evidence.exhibits if "missed cases" in exhibit.title)
    assert missed.strips[0].tiles[0].name == tested.filter(truth=1).sort("score")["path"][0]


def test_a_prediction_for_an_unfit_image_says_so(report):
    assert report.predictions.drop_nulls("unfit").select("path", "unfit").rows() == [
        ("89.png", "black and white are swapped")
    ]


def test_three_classes_get_a_whole_matrix(dataset):
    truth, calls = np.arange(IMAGES) % 3, np.random.default_rng(0).integers(3, size=IMAGES)
    classes = ["covid", "normal", "tb"]
    labels = pl.DataFrame({"path": NAMES, "label": np.array(classes)[truth]})
    scores = pl.DataFrame({"path": NAMES} | {name: 0.1 + 0.7 * (calls == n) for n, name in enumerate(classes)})
    evidence = hilum.audit(dataset, checks="performance", labels=labels, predictions=scores).evidence
    matrix = next(exhibit for exhibit in evidence.exhibits if "Confusion" in exhibit.title)
    assert [row[1:] for row in matrix.rows] == reference.confusion_matrix(truth, calls).tolist()


def test_an_image_that_is_called_a_third_class_is_not_said_to_be_called_a_control(dataset):
    card = PLAIN | {"classes": ["control", "case", "tb"]}
    model = Wrapped(PatchModel(**CORNER), after=lambda logits: torch.cat([logits * 0, logits, logits * 0 + 9], 1))
    evidence = hilum.audit(dataset, checks="performance", model=model, model_card=card).evidence
    matrix = next(exhibit for exhibit in evidence.exhibits if "Confusion" in exhibit.title)
    assert matrix.columns[1:] == ["Called case", "Not called case"]
    assert matrix.rows == [["case", 0, 30], ["control", 0, 30]]


def hashes(report):
    return {each.kind: each.sha256 for each in report.evidence.hashes}


def test_each_hash_changes_with_its_own_input_alone(dataset, tmp_path):
    usual = hashes(judged(dataset))

    def changed(other):
        return {kind for kind, value in hashes(other).items() if value != usual[kind]}

    moved = shutil.copytree(dataset, tmp_path / "moved")
    assert changed(judged(moved)) == set()
    assert changed(judged(dataset, SCORES[::-1])) == {"scores"}
    assert changed(judged(dataset, threshold=0.3)) == {"settings"}
    rows = read_rows(moved / "labels.csv")
    write_rows(moved / "labels.csv", [*rows[:5], rows[5] | {"label": "control"}, *rows[6:]])
    assert changed(judged(moved)) == {"labels"}


def test_a_models_hash_is_that_of_its_file_and_claim_says_only_what_is_there(dataset, tmp_path):
    model = save_onnx(PatchModel(**CORNER), tmp_path / "m.onnx", PLAIN)
    report = hilum.audit(dataset, checks="performance", model=model, anonymous=True)
    assert hashes(report)["onnx"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert not report.images
    claim = {each.item: each.status for each in report.evidence.claim}
    assert list(claim) == list(range(1, 45))
    assert [claim[item] for item in (25, 31, 36, 37)] == ["not answered", "not answered", "answered", "answered"]


def test_a_users_own_predictions_file_is_never_replaced(dataset, tmp_path):
    own = write_rows(
        tmp_path / "predictions.csv", [{"path": n, "score": s} for n, s in zip(NAMES, SCORES, strict=True)]
    )
    before = own.read_bytes()
    first = hilum.audit(dataset, checks="performance", predictions=own, out=tmp_path)
    again = hilum.audit(dataset, checks="performance", predictions=tmp_path / "hilum-predictions.csv")
    assert again.checks["performance"].metrics["auc"] == first.checks["performance"].metrics["auc"]
    hilum.audit(dataset, checks="files", out=tmp_path)
    assert own.read_bytes() == before
    assert not (tmp_path / "hilum-predictions.csv").exists()


def test_two_models_are_compared_on_the_images_that_both_scored(dataset):
    better = pl.DataFrame({"path": NAMES, "score": SCORES / 2 + CASES / 2.5})[:80]
    tables = {"before": pl.DataFrame({"path": NAMES, "score": SCORES}), "after": better}
    finding = hilum.audit(dataset, checks="performance", predictions=tables).checks["performance"]
    rows = {row["measure"]: row for row in finding.comparisons}
    assert (rows["auc"]["first"], rows["auc"]["second"], rows["auc"]["images"]) == ("before.csv", "after.csv", 50)
    assert rows["auc"]["first_value"] == pytest.approx(reference.roc_auc_score(CASES[30:80], SCORES[30:80]), abs=1e-3)
    assert (rows["brier"]["result"], rows["brier"]["difference"] < 0) == ("better", True)


def test_the_advice_on_two_models_says_which_it_is_for_and_no_image_is_called_unseen(dataset):
    scores = {"sound": CASES / 2 + SCORES / 2, "upside down": 1 - SCORES}
    tables = {name: pl.DataFrame({"path": NAMES, "score": values}) for name, values in scores.items()}
    finding = hilum.audit(dataset, checks="performance", predictions=tables).checks["performance"]
    assert finding.advice[0].startswith("For 'upside down.csv': ")
    assert "on the same 60 images" in finding.summary


def test_paired_intervals_hold_no_difference_between_equal_models():
    held, groups = [], np.arange(IMAGES) // 3
    for seed in range(300):
        rng = np.random.default_rng(seed)
        shared = CASES + rng.normal(size=IMAGES)
        first, second = shared + rng.normal(0, 0.5, (2, IMAGES))
        pairs = paired_aucs(first, second, CASES, groups), paired_means(first > 0.5, second > 0.5, groups)
        held.append([pair.difference.low < 0 < pair.difference.high for pair in pairs])
    assert (np.mean(held, 0) > 0.93).all()
