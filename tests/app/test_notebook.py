"""Hilum as it is used in a notebook."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

import hilum

from builders import film, put, read_rows
from toy_models import CORNER, PLAIN, SIDE, PatchModel

IMAGES = 40
NAMES = [f"{n:02d}.png" for n in range(IMAGES)][::-1]
CASES = np.arange(IMAGES) % 3 == 1
SCORES = (CASES + np.random.default_rng(0).normal(size=IMAGES)).round(3)
LABELS = pd.DataFrame({"path": NAMES, "label": np.where(CASES, "pneumonia", "normal")})


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return put(tmp_path_factory.mktemp("films"), {name: n for n, name in enumerate(NAMES)})


FORMS = {
    "pandas": (LABELS, pd.DataFrame({"file": NAMES, "score": SCORES})),
    "polars": (pl.DataFrame(LABELS.to_dict("list")), pl.DataFrame({"file": NAMES, "pneumonia": SCORES})),
    "an index": (LABELS.set_index("path"), pd.Series(SCORES, NAMES).sort_values()),
    "a shuffled frame and an array": (LABELS.set_axis(range(IMAGES, 0, -1)), SCORES),
    "a list": (LABELS, SCORES.tolist()),
    "a column": (LABELS, torch.tensor(SCORES)[:, None]),
    "an array of labels": (CASES.astype(int), pl.DataFrame({"path": NAMES, "score": SCORES})),
    "dicts of NumPy's and torch's single values": (
        dict(zip(NAMES, CASES, strict=True)),
        dict(zip(NAMES, torch.tensor(SCORES), strict=True)),
    ),
    "dicts": (dict(zip(NAMES, CASES.astype(float), strict=True)), {"path": NAMES, "score": SCORES}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_labels_and_scores_gives_the_same_auc(form, films):
    labels, predictions = FORMS[form]
    report = hilum.audit(films, checks="performance", labels=labels, predictions=predictions)
    assert report.checks["performance"].metrics["auc"] == pytest.approx(roc_auc_score(CASES, SCORES), abs=1e-3)


def test_a_dict_gives_each_file_a_list_of_findings(films):
    labels = {name: ["Mass", "Nodule"][: 1 + number % 2] for number, name in enumerate(NAMES)}
    assert hilum.audit(films, checks="files", labels=labels).dataset.classes == {"Mass": 40, "Nodule": 20}


def test_an_array_follows_the_rows_of_a_label_file(films, tmp_path):
    LABELS.to_csv(tmp_path / "labels.csv", index=False)
    report = hilum.audit(
        films, checks="performance", labels=tmp_path / "labels.csv", predictions=SCORES, out=tmp_path / "o"
    )
    assert dict(report.predictions.select("path", "score").rows()) == dict(zip(NAMES, SCORES, strict=True))
    assert "OPTIONS" in report.next_command


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictions": SCORES}, "does not say which image"),
        ({"predictions": {"before": Path("a.csv"), "after": Path("b.csv")}}, "as a list"),
        ({"labels": LABELS, "predictions": SCORES[1:]}, "40 in 'path', 39 in 'score'"),
        ({"labels": LABELS, "predictions": np.ones((IMAGES, 2))}, "columns are named after them"),
        ({"labels": 3}, "give a path, a data frame"),
    ],
)
def test_an_array_that_could_be_misread_is_refused(options, message, films):
    with pytest.raises(hilum.InputError, match=message):
        hilum.audit(films, checks="performance", **options)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = put(tmp_path_factory.mktemp("<b>"), {"normal/=1.png": 1, "normal/2.png": 1, "<i>sick/007.png": 3})
    return hilum.audit(folder, checks="duplicates")


def test_the_tables_have_their_types_and_their_own_text(report):
    assert report.table.select("path", "keep", "weight").rows() == [
        ("<i>sick/007.png", True, 1),
        ("normal/2.png", True, 1),
        ("normal/=1.png", False, 0),
    ]
    assert report.flags.select("flag", "action").rows() == [("copy", "drop")]
    assert pickle.loads(pickle.dumps(report)).table.equals(report.table)


def test_a_report_is_short_to_print_and_safe_to_show(report):
    assert len(repr(report)) < 250
    assert report.verdict in str(report)
    assert "<i>sick" not in report._repr_html_()
    assert report.checks["files"].summary in report._repr_html_()


def test_a_report_from_a_file_equals_the_first_and_says_where_its_tables_are(report):
    read = hilum.Report.model_validate_json(report.model_dump_json())
    assert read == report
    with pytest.raises(hilum.HilumError, match="folder of its audit"):
        _ = read.table


def test_dir_lists_the_public_names():
    assert {"audit", "compare", "explain", "export", "train"} <= set(dir(hilum))
    assert all(getattr(hilum, name) for name in dir(hilum))


def test_explain_gives_maps_and_says_which_image_is_unfit(tmp_path):
    folder = put(tmp_path / "in", {"sound.png": 1, "turned.png": np.rot90(film(2))})
    found = hilum.explain(folder, model=PatchModel(**CORNER), model_card=PLAIN, methods="gradcam", out=tmp_path / "o")
    assert found.table.select("path", "unfit").rows() == [
        ("sound.png", None),
        ("turned.png", "on its side or upside down"),
    ]
    assert found.arrays("sound.png")["PatchModel/grad_cam"].shape == (SIDE, SIDE)
    assert "turned.png is unfit" in repr(found)
    assert found._repr_html_().count("<img") == len(list((tmp_path / "o").glob("*.png"))) == 2


def test_a_model_is_trained_on_a_reports_table_and_judged_on_its_test_split(films, tmp_path, weights):
    table = hilum.audit(films, checks="duplicates", labels=LABELS, out=tmp_path / "audit").table
    model = hilum.train(films, labels=table, cleaned=True, size=32, epochs=1, out=tmp_path / "model")
    options = {"labels": table, "split_column": "suggested_split", "checks": "performance"}
    judged = hilum.audit(films, model=model, **options).predictions
    suggested = {row["path"]: row["suggested_split"] for row in read_rows(tmp_path / "audit/images.csv")}
    assert {path: part.replace("held out", "test") for path, part in judged.select("path", "part").rows()} == suggested


def test_compare_is_for_hospitals(tmp_path, weights):
    for first, name in ((0, "north"), (100, "south")):
        put(tmp_path / name, {f"{['normal', 'sick'][n % 2]}/{n}.png": film(first + n, n % 2) for n in range(30)})
    assert hilum.compare(tmp_path / "north", tmp_path / "south").checks["external"].matrix
    with pytest.raises(hilum.InputError, match="to compare models"):
        hilum.compare(tmp_path / "north", model=["a", "b"])
