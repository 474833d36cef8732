"""The policy, and the rules that turn the checks' statuses into a verdict. docs/policy.md explains both."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from hilum.domain.values import Value

Status = Literal["pass", "warn", "fail", "not_assessed"]
Verdict = Literal["pass", "warn", "fail", "inconclusive"]
Decision = Literal["accept", "accept_in_part", "send_back"]
SEVERITY: tuple[Status, ...] = ("fail", "warn", "not_assessed", "pass")

Share = Annotated[float, Field(ge=0, le=1)]
Auc = Annotated[float, Field(ge=0.5, le=1)]

_OUTSIDE_THE_LUNGS = re.compile(
    r"cardiomegaly|cardiomediastin|mediastin|fracture|hernia|device|pacemaker|aort|scoliosis|pneumoperitoneum|subcutaneous"
    r"|goit(er|re)|catheter|\btube\b"
)


class Thresholds(Value):
    """A check's own part of the policy. Users set its fields under `policy` in `hilum.yaml`."""

    model_config = ConfigDict(extra="ignore")


class Policy(Value):
    """What concerns all checks. It carries each check's `Thresholds` as further fields."""

    model_config = ConfigDict(extra="allow")

    required: tuple[str, ...] = ("files", "duplicates", "shortcuts")
    accepted_confounders: tuple[str, ...] = ()
    regions: dict[str, Literal["lungs", "elsewhere"]] = {}
    false_alarm_rate: float = Field(default=0.01, gt=0, le=0.5)

    def significance(self, share: float, tests: int = 1) -> float:
        """The p-value below which a test may raise an alarm, in a check with that share of the false alarms."""
        return self.false_alarm_rate * share / max(tests, 1)


def lies_in_lungs(policy: Policy, finding: str) -> bool:
    stated = {name.casefold(): region for name, region in policy.regions.items()}.get(finding.casefold())
    return stated == "lungs" if stated else not _OUTSIDE_THE_LUNGS.search(finding.casefold())


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=SEVERITY.index)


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
