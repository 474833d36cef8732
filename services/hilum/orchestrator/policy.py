"""The rules that turn measurements into statuses, and statuses into a verdict."""

import re
from collections.abc import Collection, Iterable, Mapping

from scipy import stats

from hilum.domain.policy import Policy
from hilum.domain.report import Status, Verdict
from hilum.stats.auc import Estimate

SEVERITY: tuple[Status, ...] = ("fail", "warn", "not_assessed", "pass")

_FALSE_ALARM_SHARES = {"shortcuts": 0.5, "histograms": 0.15, "confounders": 0.15, "attention": 0.1, "segmentation": 0.1}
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


def judge_leakage(policy: Policy, *, usable: int, leaked: int) -> Status:
    return "fail" if leaked > policy.leaked_fail * usable else "warn" if leaked else "pass"


def judge_shortcut(policy: Policy, outside: Estimate, targets: int) -> Status:
    significant = outside.p_value < significance(policy, "shortcuts", targets)
    if significant:
        return "fail" if outside.low > policy.shortcut_fail else "warn"
    return "pass" if outside.high < policy.shortcut_pass else "not_assessed"


def images_to_settle(policy: Policy, outside: Estimate, images: int, targets: int) -> int:
    """At the AUC seen so far, about how many images would make it a pass or an alarm."""
    to_pass = (outside.high - outside.auc) / max(policy.shortcut_pass - max(outside.auc, 0.5), 1e-3)
    to_alarm = stats.t.isf(significance(policy, "shortcuts", targets), 99) / max(stats.t.isf(outside.p_value, 99), 1e-3)
    return int(float(f"{images * max(min(to_pass, to_alarm), 1.1) ** 2 * 1.1:.2g}"))


def verdict(policy: Policy, statuses: Mapping[str, Status], selected: Collection[str]) -> Verdict:
    if "fail" in statuses.values():
        return "fail"
    if any(statuses[name] == "not_assessed" for name in policy.required if name in selected):
        return "inconclusive"
    return "warn" if "warn" in statuses.values() else "pass"
