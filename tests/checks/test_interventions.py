"""A model's `attention`: networks that read one known thing, and the rule that judges them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from hilum.checks.model_attention.rule import STATUS, CauseFigures, Figures, Limits, Rule
from hilum.checks.suspects import auc_against_cause
from hilum.domain.policy import Policy
from hilum.imaging.swapping import lung_fields, pasted, surroundings
from hilum.stats.auc import Estimate
from hilum.stats.reliance import Reliance, class_gap, share_that_follows, share_within_classes

from builders import audit, film, put, write_rows
from toy_models import IN_A_LUNG, PLAIN, PatchModel, Wrapped, with_patch

CARD = PLAIN | {"classes": ["control", "case"]}
IMAGES = 160
CASES = np.arange(IMAGES) % 2 == 1
MOSTLY_CASES = CASES ^ (np.arange(IMAGES) % 10 >= 8)
HALF_OF_EACH = np.arange(IMAGES) % 4 >= 2
ON_THE_ABDOMEN = {"rows": slice(54, 60), "columns": slice(27, 37)}
THE_OTHER_LUNG = {"rows": slice(24, 32), "columns": slice(42, 48)}


def stamped(image):
    return cv2.putText(image, "AP", (112, 236), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 0, 4)


def brightened(image):
    return (255 * (image / 255) ** 0.5).astype(np.uint8)


def drawn(folder, trace, scanner_b):
    """Cases are bright in one lung."""
    rows = []
    for number in range(IMAGES):
        image = with_patch(film(number), IN_A_LUNG, 150 if CASES[number] else 15, softness=5)
        put(folder, {f"{number}.png": trace(image) if scanner_b[number] else image})
        label = "case" if CASES[number] else "control"
        rows.append({"path": f"{number}.png", "label": label, "scanner": "AB"[int(scanner_b[number])]})
    write_rows(folder / "labels.csv", rows)
    return folder


@pytest.fixture(scope="module")
def with_stamps(tmp_path_factory, weights):
    return drawn(tmp_path_factory.mktemp("stamps"), stamped, MOSTLY_CASES)


class Sum(nn.Module):
    def __init__(self, *networks):
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, images):
        return torch.stack([network(images) for network in self.networks]).sum(0)


def lung_reader(gain=8.0):
    return PatchModel(**IN_A_LUNG, level=0.4, gain=gain)


def stamp_reader(gain=30.0):
    return Wrapped(PatchModel(**ON_THE_ABDOMEN, level=0.1, gain=gain), before=lambda images: (0.35 - images).relu() * 8)


def attention(dataset, model):
    report, _ = audit(dataset, checks="attention", model=model, model_card=CARD, heatmap_budget=100)
    return report.checks["attention"]


def test_a_stamp_is_moved_and_changes_the_calls(with_stamps):
    finding = attention(with_stamps, stamp_reader())
    metrics = finding.metrics
    assert (finding.status, metrics["cause"]) == ("fail", "scanner")
    assert "the mark" in finding.summary
    assert metrics["mark_flips"] > 0.8
    assert metrics["reliance"] == pytest.approx(1, abs=0.05)
    assert metrics["auc_against_cause"] < 0.05


def test_a_model_that_ignores_the_stamp_passes_on_the_same_films(with_stamps):
    finding = attention(with_stamps, lung_reader())
    assert finding.status == "pass"
    assert [finding.metrics[name] for name in ("reliance", "mark_reliance", "mark_flips")] == pytest.approx(
        [0] * 3, abs=0.02
    )
    assert finding.metrics["auc_against_cause"] == 1


class OneOutputEach(Sum):
    def forward(self, images):
        return torch.cat([network(images) for network in self.networks], 1)


def test_findings_that_cannot_be_judged_are_named_and_forbid_a_pass(with_stamps):
    has = {"Opacity": CASES, "Nodule": HALF_OF_EACH, "Mass": np.arange(IMAGES) < 7}
    labels = {f"{n}.png": "|".join(name for name in has if has[name][n]) or "No Finding" for n in range(IMAGES)}
    model = OneOutputEach(lung_reader(), stamp_reader(), stamp_reader())
    card = PLAIN | {"classes": list(has), "multi_label": True}
    report, _ = audit(with_stamps, checks="attention", labels=labels, model=model, model_card=card, heatmap_budget=100)
    left_out = report.checks["attention"].summary.partition("reads to find")[2]
    assert [name for name in has if name in left_out] == ["Nodule", "Mass"]
    assert report.checks["attention"].status == "not_assessed"


def test_a_trace_of_the_stamp_that_changes_no_call_passes_though_it_ranks_films_without_lungs(with_stamps):
    finding = attention(with_stamps, Sum(lung_reader(), stamp_reader(gain=0.5)))
    assert finding.metrics["auc_lungs_removed"] > 0.7
    assert finding.status == "pass"


def test_a_sharp_shape_on_the_lungs_of_one_class_is_left_to_a_radiologist(tmp_path, weights):
    files = {f"{n}.png": film(n).copy() for n in range(80)}
    for image in list(files.values())[1::2]:
        cv2.putText(image, "O", (66, 130), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 255, 4)
    write_rows(
        put(tmp_path, files) / "labels.csv", [{"path": n, "label": CARD["classes"][i % 2]} for i, n in enumerate(files)]
    )
    finding = attention(tmp_path, lung_reader())
    assert finding.status == "warn"
    assert "a mark or a lesion" in finding.summary


def test_a_stamp_reader_does_not_pass_where_the_stamp_is_balanced(tmp_path, weights):
    finding = attention(drawn(tmp_path, stamped, HALF_OF_EACH), Sum(lung_reader(), stamp_reader()))
    assert abs(finding.metrics["reliance"]) < 0.3 < finding.metrics["sway"]
    assert finding.status == "warn"


def test_a_tone_curve_that_is_read_inside_the_lungs_escapes_the_swap_but_not_the_check(tmp_path, weights):
    finding = attention(drawn(tmp_path, brightened, MOSTLY_CASES), PatchModel(**THE_OTHER_LUNG))
    assert abs(finding.metrics["reliance"]) < 0.05
    assert (finding.status, finding.metrics["cause"]) == ("fail", "scanner")


@pytest.mark.parametrize(("disease", "scanner", "status"), [(0, 4, "fail"), (3, 2, "warn"), (4, 0, "not_assessed")])
def test_scores_alone_can_fail_but_never_pass(with_stamps, disease, scanner, status):
    scores = disease * CASES + scanner * MOSTLY_CASES + np.random.default_rng(0).normal(size=IMAGES)
    report, _ = audit(with_stamps, checks="attention", predictions={f"{n}.png": s for n, s in enumerate(scores)})
    finding = report.checks["attention"]
    assert (finding.status, finding.metrics["reliance"]) == (status, None)
    assert finding.metrics["auc_against_cause"] is not None
    assert finding.metrics["probe_auc"] > 0.9


def test_a_table_that_fails_is_not_hidden_by_another_of_its_name(with_stamps, tmp_path):
    noise, tables = np.random.default_rng(0).normal(size=IMAGES), []
    for run, scores in {"before": 4 * MOSTLY_CASES + noise, "after": 4 * CASES + noise}.items():
        (tmp_path / run).mkdir()
        rows = [{"path": f"{n}.png", "score": score} for n, score in enumerate(scores)]
        tables.append(write_rows(tmp_path / run / "scores.csv", rows))
    finding = audit(with_stamps, checks="attention", predictions=tables)[0].checks["attention"]
    statuses = {each["model"]: each["status"] for each in finding.models}
    assert statuses == {"scores.csv (1)": "fail", "scores.csv (2)": "not_assessed"}
    assert finding.status == "fail"


def test_controls_that_go_against_a_cause_give_no_auc_without_such_cases():
    on_the_cases_side = CASES | (np.arange(IMAGES) < 30)
    assert auc_against_cause(on_the_cases_side * 1.0, on_the_cases_side * 1, CASES, np.arange(IMAGES)) is None


def figure(value, reach=0.05, p_value=0):
    return Reliance(value, value - reach, value + reach, p_value)


def auc(value, p_value=0):
    return Estimate(value, value - 0.05, value + 0.05, 0.025, p_value)


SOUND = Figures(auc(0.9), figure(0.03), figure(0.1))


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "reads_lungs"),
        ({"whole": auc(0.6, p_value=0.1), "surroundings": figure(1)}, "no_skill"),
        ({"surroundings": figure(0.31)}, "reads_surroundings"),
        ({"surroundings": figure(0.16)}, "partly_surroundings"),
        ({"surroundings": figure(-0.4)}, "partly_surroundings"),
        ({"surroundings": figure(0.4, p_value=0.05)}, "too_few"),
        ({"surroundings": figure(0, reach=0.4, p_value=1)}, "too_few"),
        ({"surroundings": None}, "too_few"),
        ({"sway": figure(0.4)}, "swayed"),
        ({"has_mark": True}, "too_few"),
        ({"has_mark": True, "mark": figure(0.1)}, "reads_lungs"),
        ({"has_mark": True, "mark": figure(0.25)}, "partly_mark"),
        ({"has_mark": True, "mark": figure(0.4), "mark_flips": 0.3}, "reads_mark"),
        ({"has_mark": True, "mark": figure(0.7), "mark_flips": 0.2}, "partly_mark"),
        ({"has_mark": True, "mark": figure(1.5), "mark_flips": 0}, "reads_mark"),
        ({"causes": (CauseFigures(figure(0.5), auc(0.6)),)}, "follows_cause"),
        ({"causes": (CauseFigures(figure(1.5), auc(0.2)),)}, "reads_cause"),
        ({"causes": (CauseFigures(None, None),)}, "reads_lungs"),
        ({"causes": (CauseFigures(None, None),), "in_lungs": True}, "cause_unsettled"),
        ({"causes": (CauseFigures(figure(0.1), auc(0.9)),), "in_lungs": True}, "reads_lungs"),
        ({"in_lungs": True}, "cause_unsettled"),
        ({"has_model": False}, "scores_only"),
    ],
)
def test_the_rule(changes, outcome):
    assert Rule(Policy(), Limits(), 1).outcome(replace(SOUND, **changes)) == outcome


def test_a_strict_policy_of_release_1_stays_strict():
    rule = Rule(Policy(), Limits(kept_without_lungs_fail=0.1), 1)
    assert STATUS[rule.outcome(replace(SOUND, surroundings=figure(0.12)))] == "fail"


def test_the_interval_of_reliance_holds_the_truth_though_films_are_used_again():
    held = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        case = np.arange(80) % 2
        lungs, around = 3 * case + rng.normal(size=80), case + rng.normal(size=80)
        hosts, first, second = (
            rng.permutation(np.resize(pool, 240)) for pool in (range(80), range(1, 80, 2), range(0, 80, 2))
        )
        moved = around[first] - around[second] + rng.normal(0, 0.3, 240)
        found = share_that_follows(moved, (lungs + around)[first] - (lungs + around)[second], [hosts, first, second])
        held.append(found.low < 0.25 < found.high)
    assert 0.9 < np.mean(held) < 0.995


def test_scores_that_ignore_a_cause_do_not_seem_to_follow_it():
    groups, p_values = np.arange(IMAGES), []
    for seed in range(200):
        scores = 3 * CASES + np.random.default_rng(seed).normal(size=IMAGES)
        gap = class_gap(scores, CASES, groups)
        p_values.append(share_within_classes(scores, CASES, MOSTLY_CASES, groups, gap, 5).p_value)
    assert np.mean(np.array(p_values) < 0.05) < 0.08


@given(st.integers(0, 1000))
def test_a_swap_changes_no_pixel_of_anyones_lungs(seed):
    rng = np.random.default_rng(seed)
    lungs = [
        cv2.circle(np.zeros((96, 96), np.uint8), rng.integers(20, 76, 2).tolist(), 15, 1, -1) > 0 for _ in range(3)
    ]
    marks = [rng.random((96, 96)) < 0.2 for _ in lungs]
    host, donor = rng.random((2, 1, 96, 96), np.float32)
    swapped = pasted(host, donor, surroundings(list(map(lung_fields, lungs)), lungs, marks))
    assert (swapped == host)[0, np.any(lungs, 0)].all()
    assert np.isclose(swapped, donor, atol=0.01).mean() > 0.3
