"""The rules that turn measurements into statuses, and statuses into a verdict."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import scipy

from hilum.domain.policy import Policy
from hilum.domain.report import Status, Verdict
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval

SEVERITY: tuple[Status, ...] = ("fail", "warn", "not_assessed", "pass")
Attention = Literal[
    "no_skill", "reads_surroundings", "looks_away", "partly_surroundings", "no_heatmaps", "uncertain", "looks_at_lungs"
]

_FALSE_ALARM_SHARES = {"shortcuts": 0.5, "histograms": 0.15, "confounders": 0.15, "attention": 0.1, "segmentation": 0.1}
_MOST_UNIDENTIFIED = 0.05
_OUTSIDE_THE_LUNGS = re.compile(
    r"cardiomegaly|cardiomediastin|mediastin|fracture|hernia|device|pacemaker|aort|scoliosis|pneumoperitoneum|subcutaneous"
    r"|goit(er|re)|catheter|\btube\b"
)


def significance(policy: Policy, check: str, tests: int = 1) -> float:
    """The p-value below which one of a check's tests may raise an alarm."""
    return policy.false_alarm_rate * _FALSE_ALARM_SHARES[check] / max(tests, 1)


def lies_in_lungs(policy: Policy, finding: str) -> bool:
    stated = {name.casefold(): region for name, region in policy.regions.items()}.get(finding.casefold())
    return stated == "lungs" if stated else not _OUTSIDE_THE_LUNGS.search(finding.casefold())


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=SEVERITY.index)


def judge_files(policy: Policy, *, usable: int, lost: int, irregular: bool) -> Status:
    if not usable or lost > policy.lost_files_fail * (usable + lost):
        return "fail"
    return "warn" if lost or irregular else "pass"


def judge_duplicates(policy: Policy, *, usable: int, removable: int, label_conflicts: int) -> Status:
    if removable > policy.removable_fail * usable or label_conflicts > policy.label_conflicts_fail * usable:
        return "fail"
    return "warn" if removable else "pass"


def judge_leakage(
    policy: Policy, *, usable: int, leaked: int, doubtful: int, unidentified_share: float, compared: bool
) -> Status:
    """In images. `doubtful` ones may leak, and those without an identifier could cross a split unseen."""
    if leaked > policy.leaked_fail * usable:
        return "fail"
    if leaked or doubtful:
        return "warn"
    return "pass" if compared and unidentified_share <= _MOST_UNIDENTIFIED else "not_assessed"


def judge_shortcut(policy: Policy, outside: Estimate, targets: int) -> Status:
    significant = outside.p_value < significance(policy, "shortcuts", targets)
    if significant:
        return "fail" if outside.low > policy.shortcut_fail else "warn"
    return "pass" if outside.high < policy.shortcut_pass else "not_assessed"


def images_to_settle(policy: Policy, outside: Estimate, images: int, targets: int) -> int:
    """At the AUC seen so far, about how many images would make it a pass or an alarm."""
    to_pass = (outside.high - outside.auc) / max(policy.shortcut_pass - max(outside.auc, 0.5), 1e-3)
    to_alarm = scipy.stats.t.isf(significance(policy, "shortcuts", targets), 99) / max(
        scipy.stats.t.isf(outside.p_value, 99), 1e-3
    )
    return int(float(f"{images * max(min(to_pass, to_alarm), 1.1) ** 2 * 1.1:.2g}"))


def unsettled(policy: Policy, statuses: Mapping[str, Status], named: Sequence[str]) -> list[str]:
    """The checks without which there is no verdict. `named` are those of `--checks`, which waives the rest."""
    if named and all(statuses[name] == "not_assessed" for name in named):
        return list(named)
    required = [name for name in policy.required if name in statuses or not named]
    return [name for name in required if statuses.get(name, "not_assessed") == "not_assessed"]


def verdict(policy: Policy, statuses: Mapping[str, Status], named: Sequence[str]) -> Verdict:
    if "fail" in statuses.values():
        return "fail"
    if unsettled(policy, statuses, named):
        return "inconclusive"
    return "warn" if "warn" in statuses.values() else "pass"


def judge_performance(policy: Policy, auc: Estimate) -> Status:
    return "fail" if auc.high < policy.model_auc_fail else "warn" if auc.low < policy.model_auc_warn else "pass"


def is_weak_subgroup(policy: Policy, subgroup: Estimate, rest: Estimate, tests: int) -> bool:
    gap, error = rest.auc - subgroup.auc, math.hypot(subgroup.error, rest.error)
    return gap > max(policy.subgroup_gap_warn, error * scipy.stats.norm.isf(policy.false_alarm_rate / tests))


def judge_attention(
    policy: Policy, whole: Estimate, removed: Estimate, rate: tuple[Interval, float] | None, targets: int
) -> Attention:
    """`rate` is the false discovery rate of a faithful method, and its chance level."""
    # A model without skill raises a false alarm only by passing this test first.
    level = policy.false_alarm_rate / targets
    if whole.p_value >= level:
        return "no_skill"
    if removed.p_value < level and removed.auc - 0.5 > policy.kept_without_lungs_fail * (whole.auc - 0.5):
        return "reads_surroundings"
    survives = removed.p_value < significance(policy, "attention", targets)
    if rate and rate[0].value > policy.fdr_of_chance_warn * rate[1]:
        return "looks_away"
    if survives or rate is None:
        return "partly_surroundings" if survives else "no_heatmaps"
    return "looks_at_lungs" if rate[0].high < policy.fdr_of_chance_warn * rate[1] else "uncertain"


def judge_transfer(policy: Policy, drop: Interval, *, learnt: bool) -> Status:
    """`learnt` says that the classifier beats chance at home."""
    if learnt and drop.low > 0:
        return "fail" if drop.value > policy.external_drop_fail else "warn"
    return "pass" if learnt and drop.high <= policy.external_drop_fail else "not_assessed"
