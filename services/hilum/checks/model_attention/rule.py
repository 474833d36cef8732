"""From the figures of the interventions to a status. docs/attention.md has the rule in words."""

from dataclasses import dataclass
from typing import Literal

from hilum.checks.shared.false_discovery import FALSE_ALARM_SHARE, AttentionLimits
from hilum.domain.policy import Policy, Share, Status
from hilum.stats.auc import Estimate
from hilum.stats.reliance import Reliance

Outcome = Literal[
    "no_skill",
    "reads_surroundings",
    "reads_mark",
    "reads_cause",
    "partly_surroundings",
    "swayed",
    "partly_mark",
    "mark_or_lesion",
    "follows_cause",
    "scores_only",
    "too_few",
    "cause_unsettled",
    "reads_lungs",
]
STATUS: dict[Outcome, Status] = {
    "no_skill": "not_assessed",
    "reads_surroundings": "fail",
    "reads_mark": "fail",
    "reads_cause": "fail",
    "partly_surroundings": "warn",
    "swayed": "warn",
    "partly_mark": "warn",
    "mark_or_lesion": "warn",
    "follows_cause": "warn",
    "scores_only": "not_assessed",
    "too_few": "not_assessed",
    "cause_unsettled": "not_assessed",
    "reads_lungs": "pass",
}
_TESTS = 5
_MANY_CALLS = 0.25


class Limits(AttentionLimits):
    reliance_warn: Share = 0.15
    mark_reliance_warn: Share = 0.2
    reliance_fail: Share = 0.3
    kept_without_lungs_fail: Share = 0.5
    """Release 1's limit. A policy that sets it below `reliance_fail` keeps its strictness."""


@dataclass(frozen=True)
class CauseFigures:
    dependence: Reliance | None
    against: Estimate | None


@dataclass(frozen=True)
class Figures:
    """Of one model and finding. What could not be measured is None."""

    whole: Estimate
    surroundings: Reliance | None = None
    sway: Reliance | None = None
    mark: Reliance | None = None
    mark_flips: float | None = None
    causes: tuple[CauseFigures, ...] = ()
    has_model: bool = True
    has_mark: bool = False
    may_be_lesion: bool = False
    in_lungs: bool = False
    """The dataset's trace may show in the lungs, so only the causes can clear the model of reading it."""


@dataclass(frozen=True)
class Rule:
    policy: Policy
    limits: Limits
    questions: int
    """How many models and findings share the policy's false alarms."""

    @property
    def _fail(self) -> float:
        return min(self.limits.reliance_fail, self.limits.kept_without_lungs_fail)

    def _is_significant(self, figure: Reliance) -> bool:
        return figure.p_value < self.policy.significance(FALSE_ALARM_SHARE, _TESTS * self.questions)

    def _fails(self, figure: Reliance | None) -> bool:
        return figure is not None and self._is_significant(figure) and figure.value > self._fail

    def _mark_fails(self, figures: Figures) -> bool:
        """Any bright patch shakes a weak model by much of its small gap. It must flip calls, or outweigh the gap."""
        if figures.mark is None or figures.may_be_lesion:
            return False
        return self._fails(figures.mark) and ((figures.mark_flips or 0) >= _MANY_CALLS or figures.mark.low > 1)

    def _warns(self, figure: Reliance | None, limit: float) -> bool:
        """In either direction: a model that takes the cases' stamp for a sign of health reads it too."""
        return figure is not None and self._is_significant(figure) and abs(figure.value) > limit

    def _is_small(self, figure: Reliance | None, limit: float) -> bool:
        return figure is not None and abs(figure.value) <= limit and max(figure.high, -figure.low) <= 2 * limit

    def of_cause(self, cause: CauseFigures) -> Outcome:
        """Sicker patients are filmed differently, so a score may rightly differ by a cause. The limit is doubled."""
        limit = 2 * self.limits.reliance_warn
        if not self._warns(cause.dependence, limit):
            return "reads_lungs" if self._is_small(cause.dependence, limit) else "cause_unsettled"
        is_reversed = cause.against is not None and cause.against.high < 0.5
        return "reads_cause" if is_reversed else "follows_cause"

    def outcome(self, figures: Figures) -> Outcome:
        """The first that holds."""
        if figures.whole.p_value >= self.policy.false_alarm_rate / self.questions:
            return "no_skill"
        limit, mark_limit = self.limits.reliance_warn, self.limits.mark_reliance_warn
        causes = list(map(self.of_cause, figures.causes))
        holds: dict[Outcome, bool] = {
            "reads_mark": self._mark_fails(figures),
            "reads_surroundings": self._fails(figures.surroundings),
            "reads_cause": "reads_cause" in causes,
            "mark_or_lesion": figures.may_be_lesion and self._warns(figures.mark, mark_limit),
            "partly_mark": self._warns(figures.mark, mark_limit),
            "partly_surroundings": self._warns(figures.surroundings, limit),
            "follows_cause": "follows_cause" in causes,
            "swayed": self._warns(figures.sway, 2 * limit),
            "scores_only": not figures.has_model,
            "too_few": not (
                self._is_small(figures.surroundings, limit)
                and self._is_small(figures.sway, 2 * limit)
                and (self._is_small(figures.mark, mark_limit) or not figures.has_mark)
            ),
            "cause_unsettled": figures.in_lungs and set(causes) != {"reads_lungs"},
        }
        return next((outcome for outcome, is_so in holds.items() if is_so), "reads_lungs")
