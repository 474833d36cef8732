"""The rules of docs/policy.md, on each side of every threshold."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.checks import duplicates, files, histograms, leakage
from hilum.checks.confounders import diagnosis as confounders
from hilum.checks.external import check as external
from hilum.checks.performance import check as performance
from hilum.checks.performance import subgroups
from hilum.checks.registry import select_checks
from hilum.checks.segmentation import check as segmentation
from hilum.checks.shared import false_discovery
from hilum.checks.shared import outside as shortcuts
from hilum.domain import policy
from hilum.domain.policy import Policy
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.report.headline import headline
from hilum.stats.auc import Estimate
from hilum.stats.gaps import Gap
from hilum.stats.performance import Interval

from builders import audit, put

USUAL = Policy()


def auc(value, spread=0.05, p_value=0.5):
    return Estimate(auc=value, low=value - spread, high=value + spread, error=spread / 2, p_value=p_value)


@pytest.mark.parametrize(
    ("usable", "lost", "irregular", "status"),
    [
        (100, 0, False, "pass"),
        (100, 0, True, "warn"),
        (80, 20, False, "warn"),
        (79, 21, False, "fail"),
        (0, 0, False, "fail"),
    ],
)
def test_files(usable, lost, irregular, status):
    assert files.judge_files(files.Limits(), usable=usable, lost=lost, irregular=irregular) == status


@pytest.mark.parametrize(
    ("removable", "conflicts", "status"), [(0, 0, "pass"), (30, 2, "warn"), (31, 0, "fail"), (3, 3, "fail")]
)
def test_duplicates(removable, conflicts, status):
    assert (
        duplicates.judge_duplicates(duplicates.Limits(), usable=100, removable=removable, label_conflicts=conflicts)
        == status
    )


@pytest.mark.parametrize(
    ("found", "allowed", "status"),
    [
        ({}, 0, "pass"),
        ({"leaked": 1}, 0, "fail"),
        ({"leaked": 2}, 0.02, "warn"),
        ({"leaked": 3}, 0.02, "fail"),
        ({"doubtful": 1}, 0, "warn"),
        ({"unidentified_share": 0.05}, 0, "pass"),
        ({"unidentified_share": 0.06}, 0, "not_assessed"),
        ({"unidentified_share": 1, "leaked": 1}, 0, "fail"),
        ({"compared": False}, 0, "not_assessed"),
    ],
)
def test_leakage(found, allowed, status):
    clean = {"usable": 100, "leaked": 0, "doubtful": 0, "unidentified_share": 0, "compared": True}
    assert leakage.judge_leakage(leakage.Limits(leaked_fail=allowed), **clean | found) == status


@pytest.mark.parametrize(
    ("outside", "findings", "status"),
    [
        (auc(0.66, p_value=0.004), 1, "fail"),
        (auc(0.64, p_value=0.004), 1, "warn"),
        (auc(0.55, 0.02, p_value=0.004), 1, "warn"),
        (auc(0.66, p_value=0.006), 1, "not_assessed"),
        (auc(0.66, p_value=0.004), 2, "not_assessed"),
        (auc(0.59), 1, "pass"),
        (auc(0.61), 1, "not_assessed"),
        (auc(0.5, 0.2), 1, "not_assessed"),
        (auc(0.25, 0.2), 1, "not_assessed"),
        (auc(0.45, 0.1), 1, "pass"),
    ],
)
def test_shortcuts(outside, findings, status):
    significance = USUAL.significance(shortcuts.FALSE_ALARM_SHARE, findings)
    assert shortcuts.judge_shortcut(shortcuts.ShortcutLimits(), outside, significance) == status


def test_the_checks_share_the_false_alarm_rate():
    owners = (shortcuts, histograms, confounders, false_discovery, segmentation)
    assert sum(owner.FALSE_ALARM_SHARE for owner in owners) == pytest.approx(1)


@pytest.mark.parametrize(("value", "status"), [(0.59, "fail"), (0.61, "warn"), (0.74, "warn"), (0.76, "pass")])
def test_performance(value, status):
    assert performance.judge_performance(performance.Limits(), auc(value)) == status


@pytest.mark.parametrize(("value", "p_value", "weak"), [(0.75, 0.001, True), (0.81, 0.001, False), (0.75, 0.1, False)])
def test_a_subgroup_is_weak_by_a_gap_that_is_both_large_and_significant(value, p_value, weak):
    assert subgroups.is_worse(performance.Limits(), Gap("auc", value, 0.9, p_value), 0.01) == weak


@pytest.mark.parametrize(
    ("drop", "learnt", "status"),
    [
        (Interval(0.11, 0.01, 0.2), True, "fail"),
        (Interval(0.09, 0.01, 0.2), True, "warn"),
        (Interval(0.02, -0.05, 0.1), True, "pass"),
        (Interval(0.02, -0.05, 0.11), True, "not_assessed"),
        (Interval(0, -0.05, 0.05), False, "not_assessed"),
    ],
)
def test_transfer(drop, learnt, status):
    assert external.judge_transfer(external.Limits(), drop, learnt=learnt) == status


def judged(statuses, named=(), decision=None, **thresholds):
    """The verdict and headline of an audit in which every other check passes."""
    options = AuditSpec(checks=named, policy=Policy(**thresholds))
    statuses = {check.name: "pass" for check in select_checks(options)} | statuses
    verdict = policy.verdict(options.policy, statuses, named)
    findings = {name: Finding(status=status, summary="") for name, status in statuses.items()}
    return verdict, headline(options, verdict, findings, decision)


@pytest.mark.parametrize(
    ("statuses", "named", "verdict", "words"),
    [
        ({}, (), "pass", "found nothing that would mislead"),
        ({"duplicates": "warn"}, (), "warn", "Usable with care: some images are copies."),
        ({"leakage": "fail", "shortcuts": "not_assessed"}, (), "fail", "Do not rely on this dataset"),
        ({"shortcuts": "not_assessed", "files": "warn"}, (), "inconclusive", "not assess clues outside the lungs"),
        ({"leakage": "not_assessed"}, (), "pass", "Could not be assessed: overlap between training and test images."),
        ({}, ("files",), "pass", "Not checked: patients' identities, unusable images, clues outside the lungs, how"),
        ({"files": "warn"}, ("files",), "warn", "Not checked: patients' identities, unusable images"),
        ({"leakage": "not_assessed"}, ("leakage",), "inconclusive", "could not assess overlap"),
        ({"shortcuts": "not_assessed"}, ("confounders",), "inconclusive", "could not assess clues"),
    ],
)
def test_the_verdict_and_its_headline(statuses, named, verdict, words):
    outcome = judged(statuses, named)
    assert outcome[0] == verdict
    assert words in outcome[1]


@pytest.mark.parametrize(
    ("statuses", "decision", "words"),
    [
        ({"shortcuts": "fail"}, "accept", "Keep the delivery, but do not train on it as it is: the label can be read"),
        ({"files": "warn", "content": "warn"}, "send_back", "Send this delivery back: too many images are missing"),
        ({"privacy": "fail", "shortcuts": "fail"}, "send_back", "identified. It has other faults too: the label"),
        ({"shortcuts": "not_assessed"}, "accept", "Keep the delivery, but Hilum cannot vouch for it as training data"),
    ],
)
def test_the_headline_and_the_decision_are_one_message(statuses, decision, words):
    assert words in judged(statuses, decision=decision)[1]


def test_a_required_check_that_had_nothing_to_run_on_is_no_pass():
    assert judged({}, required=("performance",))[0] == "inconclusive"


@given(
    st.dictionaries(st.sampled_from(["files", "duplicates", "shortcuts", "leakage"]), st.sampled_from(policy.SEVERITY))
)
def test_only_a_full_clean_audit_says_that_nothing_would_mislead(statuses):
    assert ("mislead" in judged(statuses)[1]) == (set(statuses.values()) <= {"pass"})


def test_an_audit_of_files_alone_says_what_it_did_not_check(tmp_path):
    report, _ = audit(put(tmp_path, {"normal/a.png": 0, "sick/b.png": 1}), checks="files")
    assert "Not checked: patients' identities, unusable images, clues" in report.headline
    assert "mislead" not in report.headline
