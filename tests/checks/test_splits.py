"""The split that Hilum suggests, and the split that judges a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.domain.splits import role_of
from hilum.stats.grouping import seeded_ranks
from hilum.stats.splitting import FREE, TEST, TRAIN, VAL, stable_split

from builders import audit, column, film, put, write_rows


def drawn(seed, images, *, findings):
    """Patients with one film or several; and two classes, or overlapping findings of which some are rare."""
    rng = np.random.default_rng(seed)
    groups = np.sort(rng.integers(images * 2 // 3, size=images))[rng.permutation(images)]
    cases = rng.random((images, findings)) < 0.4 / np.arange(1, findings + 1)
    return groups, np.column_stack([cases, ~cases.any(1)]), seeded_ranks(map(str, range(images)), seed)


@given(st.integers(0, 10**6), st.sampled_from([1, 14]))
def test_one_more_image_moves_hardly_any_other(seed, findings):
    groups, strata, ranks = drawn(seed, 2001, findings=findings)
    before = stable_split(groups[:-1], strata[:-1], ranks[:-1], np.full(2000, FREE))
    after = stable_split(groups, strata, ranks, np.full(2001, FREE))
    assert (before != after[:-1]).mean() <= 0.01
    assert len(set(zip(groups, after, strict=True))) == len(set(groups))
    assert np.bincount(after) / 2001 == pytest.approx([0.7, 0.1, 0.2], abs=0.03)
    for members in strata.T:  # a rare finding shares many of its patients with other strata
        assert (after[members] == TEST).mean() == pytest.approx(0.2, abs=0.05 if findings == 1 else 0.15)


@given(st.integers(0, 10**6), st.sampled_from([9, 99, 999]))
def test_nor_does_the_image_that_makes_a_class_a_round_number(seed, cases):
    is_case = np.r_[np.random.default_rng(seed).permutation(2000) < cases, True]
    groups, strata, ranks = np.arange(2001) // 4, np.c_[is_case, ~is_case], seeded_ranks(map(str, range(2001)), seed)
    before = stable_split(groups[:-1], strata[:-1], ranks[:-1], np.full(2000, FREE))
    after = stable_split(groups, strata, ranks, np.full(2001, FREE))
    assert (before != after[:-1]).mean() <= 0.01


@given(st.integers(0, 10**6), st.integers(1, 300))
def test_with_the_earlier_split_no_image_moves_and_new_ones_fill_it_up(seed, added):
    groups, strata, ranks = drawn(seed, 300 + added, findings=1)
    before = stable_split(groups[:300], strata[:300], ranks[:300], np.full(300, FREE))
    after = stable_split(groups, strata, ranks[::-1], np.r_[before, np.full(added, FREE)])
    assert (after[:300] == before).all()
    assert np.bincount(after) / len(after) == pytest.approx([0.7, 0.1, 0.2], abs=0.06)


def test_a_test_image_that_turns_out_to_be_a_training_patients_leaves_the_test_set():
    parts = stable_split(np.zeros(3), np.ones((3, 1)), seeded_ranks("abc", 0), np.array([TEST, TRAIN, VAL]))
    assert parts.tolist() == [TRAIN] * 3


@pytest.mark.parametrize("patients", range(3, 12))
def test_three_patients_of_a_class_fill_every_split(patients):
    groups = np.arange(patients).repeat(5)
    ranks = seeded_ranks(map(str, range(len(groups))), 0)
    assert set(stable_split(groups, np.ones((len(groups), 1)), ranks, np.full(len(groups), FREE))) == {TRAIN, VAL, TEST}


def test_an_earlier_images_csv_keeps_every_image_in_its_split(tmp_path):
    def films(numbers):
        return {f"{['normal', 'sick'][n % 2]}/{n}.png": film(n)[::2, ::2] for n in numbers}

    dataset = put(tmp_path / "set", films(range(20)))
    hilum.audit(dataset, checks="duplicates", out=tmp_path / "first")
    before = column(audit(dataset, checks="duplicates")[1], "suggested_split")
    _, rows = audit(
        put(dataset, films(range(20, 30))), labels=tmp_path / "first/images.csv", checks="duplicates", seed=5
    )
    assert {path: rows[path]["suggested_split"] for path in before} == before
    assert (rows["sick/21.png"]["label"], rows["sick/21.png"]["keep"]) == ("sick", "true")


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("te", "test"), ("test 2", "test"), ("external", "test"), ("external validation", "val"), ("tuning", "val"),
        ("train val", "train"), ("trainval", "train"), ("test|train", "train"), ("test|val", "val"),
        ("not test", None), ("b", None), ("0", None), ("b|test", None),
    ],
)  # fmt: skip
def test_the_role_of_a_split(name, role):
    assert role_of(name) == role


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return put(tmp_path_factory.mktemp("films"), {f"{n}.png": film(n)[::2, ::2] for n in range(48)})


def performance(films, folder, splits, score, *, scored=range(48), patient=lambda n: n):
    """The last 24 films are in the second split."""
    rows = [
        {"path": f"{n}.png", "label": ["normal", "sick"][n % 2], "patient": patient(n), "split": splits[n // 24]}
        for n in range(48)
    ]
    scores = write_rows(folder / "scores.csv", [{"path": f"{n}.png", "score": score(n)} for n in scored])
    report, _ = audit(films, labels=write_rows(folder / "table.csv", rows), predictions=scores, checks="performance")
    return report.checks["performance"]


def right(n):
    return 0.1 + 0.8 * (n % 2)


@pytest.mark.parametrize(
    "splits", [("tr", "te"), ("tr", "ts"), ("train_val", "test"), ("Training", "external"), ("train", "")]
)
def test_a_model_that_knows_only_its_training_images_is_judged_on_the_others(films, tmp_path, splits):
    judged = performance(films, tmp_path, splits, lambda n: right(n) if n < 24 else 0.5)
    assert (judged.metrics["images"], judged.metrics["auc"], judged.status != "pass") == (24, 0.5, True)


@pytest.mark.parametrize(
    "splits", [("A", "B"), ("train", "B"), ("0", "1"), ("", "x"), ("TS", "VS"), ("dev", "val"), ("dev", "eval")]
)
def test_splits_that_cannot_be_placed_are_an_error_that_asks(films, tmp_path, splits):
    with pytest.raises(hilum.InputError, match="Rename the splits to train, val and test"):
        performance(films, tmp_path, splits, right)


def test_perfect_scores_pass_only_on_a_fair_test(films, tmp_path):
    splits = ("train", "test")
    assert performance(films, tmp_path, splits, right).status == "pass"
    unfair = {
        "training split": performance(films, tmp_path, splits, right, scored=range(24)),
        "4 more images have no score": performance(films, tmp_path, splits, right, scored=range(44)),
        "a patient in training": performance(films, tmp_path, splits, right, patient=lambda n: n % 24),
    }
    for reason, judged in unfair.items():
        assert (judged.status, reason in judged.summary) == ("warn", True)


def test_the_real_case_of_partition_codes(real_data):
    case = real_data / "cases/partition-codes"
    judged = audit(case / "data", predictions=case / "scores.csv", checks="performance")[0].checks["performance"]
    assert (judged.metrics["auc"], judged.status != "pass") == (0.5, True)
    assert "of the test split" in " ".join(judged.notes)


def test_a_later_film_of_a_patient_joins_the_split_of_the_earlier_ones(films, tmp_path):
    rows = [{"path": f"{n}.png", "label": ["normal", "sick"][n % 2], "patient": 24 - n % 24} for n in range(48)]
    first = write_rows(tmp_path / "first.csv", rows[:24])
    dataset = put(tmp_path / "set", {f"{n}.png": (films / f"{n}.png").read_bytes() for n in range(24)})
    hilum.audit(dataset, labels=first, checks="duplicates", out=tmp_path / "first")
    tables = [tmp_path / "first/images.csv", write_rows(tmp_path / "second.csv", rows)]
    splits = column(audit(films, labels=tables, checks="duplicates", seed=3)[1], "suggested_split")
    assert [splits[f"{n}.png"] for n in range(24)] == [splits[f"{n}.png"] for n in range(24, 48)]


def test_options_apply_to_earlier_and_new_images_alike(films, tmp_path):
    rows = [{"path": f"{n}.png", "label": ["normal", "sick"][n % 2], "view": "AP"} for n in range(48)]
    dataset = put(tmp_path / "set", {f"{n}.png": (films / f"{n}.png").read_bytes() for n in range(6)})
    hilum.audit(dataset, labels=write_rows(tmp_path / "a.csv", rows[:6]), checks="duplicates", out=tmp_path / "first")
    tables = [tmp_path / "first/images.csv", write_rows(tmp_path / "b.csv", rows)]
    assert audit(films, labels=tables, class_map={"sick": "TB"})[0].dataset.classes == {"normal": 24, "TB": 24}
    with pytest.raises(hilum.InputError, match="other classes than the earlier"):
        audit(films, labels=tables, label_column="view")
