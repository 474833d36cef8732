"""hilum.yaml."""

import shutil

import numpy as np
import polars as pl
import pytest

import hilum

from builders import audit, labels_of, put, table

NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def test_flags_outrank_config_which_outranks_a_datasets_own_file(tmp_path):
    put(
        tmp_path,
        {"set/001.png": 0, "set/labels.csv": table("a,b,c", "1st,2nd,3rd"), "set/hilum.yaml": "label-column: a"},
    )
    config = put(tmp_path, {"c.yaml": "label_column: a\ndatasets:\n  set:\n    label_column: b"}) / "c.yaml"
    chosen = [
        labels_of(audit(tmp_path / "set", **options))
        for options in ({}, {"config": config}, {"config": config, "label_column": "c"})
    ]
    assert chosen == [["1st"], ["2nd"], ["3rd"]]


def test_yaml_keeps_labels_as_typed(tmp_path):
    put(
        tmp_path,
        {"001.png": 0, "002.png": 1, "labels.csv": table("label", "no", "yes"), "hilum.yaml": "positive: yes\nseed: 3"},
    )
    report, _ = audit(tmp_path)
    assert (report.dataset.classes, report.seed) == ({"no": 1, "yes": 1}, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lable_column: x", "no option 'lable_column'"),
        ("policy: {shortcut_fail: 2}", "policy.shortcut_fail"),
        ("a: [", "not valid YAML"),
        ("version: 2", "newer"),
        ("seed: 1\nseed: 2", "line 2 what an earlier line has set"),
        ("label-column: a\nlabel_column: b", "one option twice"),
        ("where: {view: []}", "at least one value"),
        ("masks: [a, b]", "several folders of masks"),
        ("seed: 1\n\tpositive: a", "line 2; look there for tabs"),
        ("positive: Fièvre".encode("cp1252"), "UTF-8"),
        ("where: " + "[" * 5000 + "]" * 5000, "nested past the limit"),
        ("where: &a [*a]", "limit of 50,000 values"),
        (NESTED_ALIASES, "limit of 50,000 values"),
        ("patient_pattern: '" + "(" * 2000 + "'", "at most 1000 characters"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_config_is_named(tmp_path, text, message):
    with pytest.raises(hilum.InputError, match=message):
        audit(put(tmp_path, {"a.png": 0, "hilum.yaml": text}))


def test_an_ordinary_alias_is_read(tmp_path):
    put(tmp_path, {"a.png": 0, "hilum.yaml": "checks: &wanted [files]\npolicy: {required: *wanted}"})
    assert hilum.audit(tmp_path).policy.required == ("files",)


@pytest.mark.parametrize("name", ["hilum.yml", "hilum.YAML", "hilum.yaml.txt"])
def test_the_file_is_found_as_editors_name_it(tmp_path, name):
    folder = put(tmp_path / "set", {"a.png": 0, name: "seed: 3"})
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "set")
    assert [audit(dataset)[0].seed for dataset in (folder, zipped)] == [3, 3]


def test_a_pattern_that_never_ends_is_refused(tmp_path):
    put(tmp_path, {f"{'1' * 60}.dcm.png": 0})
    with pytest.raises(hilum.InputError, match="takes too long"):
        audit(tmp_path, patient_pattern=r"((\d+_?)+)\.png")


def test_a_pattern_may_look_around(tmp_path):
    put(tmp_path, {"p1_a.png": 0, "p1_b.png": 1, "p2_a.png": 2})
    assert audit(tmp_path, patient_pattern=r"(?<=p)\d+(?=_)")[0].dataset.patients == 2


@pytest.mark.parametrize("option", ["predictions", "labels", "positive", "where", "seed", "model", "model_card"])
@pytest.mark.parametrize("value", [np.zeros(3), pl.DataFrame({"score": [0.1, 0.9]}), pl.Series([0.1, 0.9])])
def test_an_array_in_place_of_an_option_is_an_input_error(tmp_path, option, value):
    with pytest.raises(hilum.InputError):
        audit(put(tmp_path, {"a.png": 0}), **{option: value})
