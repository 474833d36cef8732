"""A pass needs an interval that rules the fault out."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.checks import attention, drift, embeddings, histograms, occlusion
from hilum.checks.performance import check as performance
from hilum.checks.performance import subgroups
from hilum.checks.shared.false_discovery import AttentionLimits
from hilum.checks.shared.figures import partial
from hilum.checks.shared.outside import ShortcutLimits
from hilum.domain.report import Finding
from hilum.report.appendix import in_line_with_shortcuts
from hilum.stats.auc import Estimate
from hilum.stats.gaps import Gap
from hilum.stats.performance import Interval

from builders import audit, ct_slice, film, put


def auc(value, spread=0.05, p_value=0.5):
    return Estimate(auc=value, low=value - spread, high=value + spread, error=spread / 2, p_value=p_value)


@pytest.mark.parametrize(
    ("whole", "hidden", "status"),
    [
        (auc(0.9), auc(0.55), "pass"),
        (auc(0.9), auc(0.66), "warn"),
        (auc(0.73, 0.12), auc(0.70, 0.12), "not_assessed"),
        (auc(0.9), auc(0.5, 0.2), "not_assessed"),
        (auc(0.52), auc(0.5), "not_assessed"),
    ],
)
def test_occlusion(whole, hidden, status):
    assert occlusion.judge_occlusion(ShortcutLimits(), whole, hidden) == status


@pytest.mark.parametrize(
    ("background", "status"), [(auc(0.55), "pass"), (auc(0.55, 0.15), "not_assessed"), (auc(0.9, p_value=0), "warn")]
)
def test_histograms(background, status):
    assert histograms.judge_background(ShortcutLimits(), background, 0.001) == status


@pytest.mark.parametrize(
    ("value", "high", "status"), [(0.4, 0.6, "pass"), (0.4, 0.7, "not_assessed"), (0.65, 0.7, "warn")]
)
def test_the_probes_attention(value, high, status):
    assert attention.judge_rate(AttentionLimits(), Interval(value, 0.2, high), 0.7) == status


@pytest.mark.parametrize(
    ("figures", "status"),
    [
        ({"copied_share": 0.02}, "pass"),
        ({"copied_share": 0.2}, "not_assessed"),
        ({"copied_share": 0.2, "drop": 0.01, "error": 0.005}, "pass"),
        ({"copied_share": 0.2, "drop": 0.01, "error": 0.02}, "not_assessed"),
        ({"copied_share": 0.2, "drop": 0.07, "error": 0.02}, "warn"),
    ],
)
def test_embeddings(figures, status):
    assert embeddings.judge_inflation(embeddings.Limits(), **figures) == status


@pytest.mark.parametrize(
    ("told_apart", "shifts", "possible_shift", "status"),
    [
        (auc(0.52), 0, 0.1, "pass"),
        (auc(0.52), 0, 0.2, "not_assessed"),
        (auc(0.52, 0.2), 0, 0.1, "not_assessed"),
        (auc(0.52), 1, 0.4, "warn"),
        (auc(0.7, p_value=0), 0, 0.1, "warn"),
    ],
)
def test_drift(told_apart, shifts, possible_shift, status):
    assert drift.judge_drift(drift.Limits(), told_apart, 0.005, shifts=shifts, possible_shift=possible_shift) == status


@pytest.mark.parametrize(("subgroup", "unsettled"), [(auc(0.7, 0.2), True), (auc(0.8), False), (auc(0.9, 0.3), False)])
def test_a_small_subgroup_that_lags_is_unsettled(subgroup, unsettled):
    gap = Gap("auc", subgroup.auc, 0.95, 0.5)
    assert subgroups.may_be_worse(performance.Limits(), gap, SimpleNamespace(auc=subgroup)) == unsettled


@given(st.sampled_from(["fail", "warn", "not_assessed", "pass"]))
def test_no_analysis_of_shortcuts_passes_beside_one_that_was_found(status):
    findings = {name: Finding(status="pass", summary="") for name in ("occlusion", "histograms", "embeddings")}
    findings["attention"] = Finding(status="pass", summary="", models=[])
    checked = in_line_with_shortcuts(findings | {"shortcuts": Finding(status=status, summary="")})
    refuted = [name for name in findings if checked[name].status != "pass"]
    assert refuted == (["occlusion", "histograms"] if status in {"fail", "warn"} else [])


def test_a_partial_list_says_so():
    assert partial(12, 85, listed_in="flags.csv") == "12 of 85; flags.csv has all."
    assert partial(12, 12, listed_in="flags.csv") == ""


def test_masks_that_one_small_class_loses_are_no_pass(tmp_path):
    files = {f"{['normal', 'sick'][n % 2]}/{n}.png": film(n) for n in range(12)} | {"sick/ct.png": ct_slice()}
    finding = audit(put(tmp_path, files), checks="segmentation")[0].checks["segmentation"]
    assert (finding.status, "too few to tell" in finding.summary) == ("not_assessed", True)


@pytest.mark.integration
def test_a_small_dataset_is_told_that_it_is_too_small(tmp_path, weights):
    put(tmp_path, {f"{['normal', 'sick'][n % 2]}/{n}.png": film(n, n % 2 == 1) for n in range(24)})
    report, _ = audit(tmp_path, checks=[])
    assert (report.verdict, report.next_action) == ("inconclusive", "audit_again")
    assert "too few to tell" in report.headline
    for name in ("occlusion", "histograms"):
        assert (report.checks[name].status, "too few to tell" in report.checks[name].summary) == ("not_assessed", True)
