import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.checks.labels.judging import Limits, judge_suspects
from hilum.imaging.phantom import draw_film, draw_slice, opacities

from builders import put, read_rows, write_rows

FILMS = 120
NAMES = [f"{number:03d}.png" for number in range(FILMS)]
TRUTH = ["pneumonia" if number % 2 else "normal" for number in range(FILMS)]
OTHER = {"pneumonia": "normal", "normal": "pneumonia"}


@pytest.fixture(scope="module")
def films(tmp_path_factory, weights):
    """Every other film has opacities. Half of those also have a white lower left lung."""
    rng = np.random.default_rng(0)
    pictures = {}
    for number, name in enumerate(NAMES):
        film = draw_film(rng, diseased=number % 2 == 1)
        fluid = np.zeros(film.lungs.shape, np.uint8)
        fluid[140:, 128:] = 45 * film.lungs[140:, 128:] * (number % 4 == 3)
        pictures[name] = cv2.add(film.pixels, fluid)
    return put(tmp_path_factory.mktemp("films"), pictures)


def judged(folder, rows, out, **options):
    """The finding, each image's score if it has one, and the check's flags by path."""
    table = write_rows(out / "table.csv", rows)
    finding = hilum.audit(folder, labels=table, checks="labels", out=out / "audit", **options).checks["labels"]
    images = read_rows(out / "audit/images.csv")
    scores = {row["path"]: float(row["label_score"]) for row in images if row["label_score"]}
    flags = {row["path"]: row for row in read_rows(out / "audit/flags.csv") if row["check"] == "labels"}
    assert all(row["keep"] == "true" for row in images if row["path"] in flags and not row["duplicate_group"])
    return finding, scores, flags


def rows_of(labels, names=NAMES):
    return [{"path": name, "label": label} for name, label in zip(names, labels, strict=True)]


def test_sound_labels_pass_with_a_ranking_and_no_suspect(films, tmp_path):
    finding, scores, flags = judged(films, rows_of(TRUTH), tmp_path)
    assert (finding.status, finding.metrics["suspects"], flags) == ("pass", 0, {})
    assert len(scores) == FILMS
    assert max(scores.values()) < 1


def test_flipped_labels_come_first_and_are_only_for_review(films, tmp_path):
    wrong = NAMES[:8]
    labels = [OTHER[label] if name in wrong else label for name, label in zip(NAMES, TRUTH, strict=True)]
    finding, scores, flags = judged(films, rows_of(labels), tmp_path)
    assert finding.status == "warn"
    assert set(sorted(scores, key=scores.get)[-12:]) >= set(wrong)
    assert set(flags) <= set(wrong)
    assert finding.metrics["suspects"] == len(flags) >= 5
    for name, found in flags.items():
        truth = TRUTH[NAMES.index(name)]
        assert (found["flag"], found["action"]) == ("suspect_label", "review")
        assert found["detail"] == f"labelled '{OTHER[truth]}', but looks like '{truth}'"
    assert {strip.tiles[0].name for strip in finding.evidence[0].strips} == set(flags)


def test_random_labels_are_not_assessed(films, tmp_path):
    finding, scores, flags = judged(films, rows_of(np.random.default_rng(1).permutation(TRUTH)), tmp_path)
    assert (finding.status, finding.metrics["suspects"], scores, flags) == ("not_assessed", None, {}, {})
    assert "do not predict the labels" in finding.summary


def test_copies_that_disagree_are_named_even_among_few_images(weights, tmp_path):
    folder = put(tmp_path / "set", {"a.png": 0, "b.png": 0, "c.png": 1, "d.png": 2})
    rows = rows_of(["normal", "pneumonia"] * 2, ["a.png", "b.png", "c.png", "d.png"])
    finding, scores, flags = judged(folder, rows, tmp_path)
    assert finding.status == "warn"
    assert "The other labels were not assessed" in finding.summary
    assert scores == {"a.png": 2, "b.png": 2}
    assert {found["detail"] for found in flags.values()} == {"a copy of this image has a different label"}


def test_with_several_classes_a_suspect_is_told_its_likely_class(films, tmp_path):
    labels = ["effusion" if number % 4 == 3 else label for number, label in enumerate(TRUTH)]
    labels[3] = "normal"
    labels[1] = labels[5] = "abscess"
    finding, scores, flags = judged(films, rows_of(labels), tmp_path)
    assert max(scores, key=scores.get) == NAMES[3]
    assert flags[NAMES[3]]["detail"] == "labelled 'normal', but looks like 'effusion'"
    assert NAMES[1] not in scores
    assert finding.summary.startswith("Of 61 images, 1 does not")  # the other classes are too small
    assert {each["label"]: each["status"] for each in finding.by_label}["abscess"] == "not_assessed"


def test_of_several_findings_an_unknown_one_is_not_doubted(films, tmp_path):
    rows = [{"path": name, "Pneumonia": n % 2, "Effusion": int(n % 4 == 3)} for n, name in enumerate(NAMES)]
    rows[3]["Effusion"] = 0
    rows[7]["Effusion"] = -1
    _, scores, flags = judged(films, rows, tmp_path, label_column=["Pneumonia", "Effusion"])
    assert flags[NAMES[3]]["detail"] == "not labelled 'Effusion', but looks like it"
    assert scores[NAMES[7]] < 1


def test_films_that_go_against_an_unrecorded_shortcut_are_not_favoured(weights, tmp_path):
    """Scanner B stamps its films and brightens them, lungs and all. It took 80% of the cases, which are faint."""
    rng = np.random.default_rng(2)
    against = {name for number, name in enumerate(NAMES) if number % 10 < 2}
    pictures = {}
    for name, label in zip(NAMES, TRUTH, strict=True):
        film = draw_film(rng)
        levels = (film.pixels / 255 + 0.2 * opacities(rng, film.lungs) * (label == "pneumonia")).clip(0, 1)
        if (label == "pneumonia") != (name in against):
            levels = levels**0.4
            levels[8:16, 8:30] = 1
        pictures[name] = (255 * levels).astype(np.uint8)
    finding, scores, flags = judged(put(tmp_path / "set", pictures), rows_of(TRUTH), tmp_path)
    top_fifth = sorted(scores, key=scores.get)[-24:]
    assert len(top_fifth) == 24
    assert len(against.intersection(top_fifth)) <= 8  # 5 by chance
    assert finding.status != "warn"
    assert len(against & set(flags)) <= 1  # a few hard films are named in any set, and a fifth of all go against


def test_a_patients_slices_are_judged_together(weights, tmp_path):
    """One of patient 1's three slices misses the disease. Patient 0 is healthy, and labelled a case."""
    rng = np.random.default_rng(3)
    pictures, rows = {}, []
    for patient in range(40):
        for position in range(3 if patient < 4 else 1):
            name = f"{patient}-{position}.png"
            pictures[name] = draw_slice(rng, diseased=patient % 2 == 1 and position < 2).pixels
            rows.append(
                {"path": name, "label": "covid" if patient % 2 or not patient else "normal", "patient": patient}
            )
    _, scores, _ = judged(put(tmp_path / "set", pictures), rows, tmp_path)
    assert set(sorted(scores, key=scores.get)[-3:]) == {"0-0.png", "0-1.png", "0-2.png"}
    assert scores["1-0.png"] == scores["1-2.png"] < 1


@given(st.floats(0, 1), st.integers(1, 10**6), st.floats(0, 1))
def test_a_pass_needs_enough_patients_and_a_chance_of_noticing(share, patients, catches):
    status = judge_suspects(Limits(), share=share, patients=patients, catches=catches)
    assert status != "fail"
    assert status != "pass" or (patients > 30 and catches > 10 * share)


def test_flipped_labels_of_real_films_lie_in_the_most_suspect_tenth(real_data, weights, tmp_path):
    rows = read_rows(real_data / "nih/opacity.csv")
    flipped = [rows[at] for at in np.random.default_rng(1000).permutation(len(rows))[:43]]
    for row in flipped:
        row["label"] = "normal" if row["label"] == "opacity" else "opacity"
    folder = put(tmp_path / "set", {row["path"]: (real_data / "nih" / row["path"]).read_bytes() for row in rows})
    finding, scores, _ = judged(folder, rows, tmp_path)
    tenth = sorted(scores, key=scores.get)[-86:]
    assert finding.status == "warn"
    assert sum(row["path"] in tenth for row in flipped) >= 0.8 * 43
