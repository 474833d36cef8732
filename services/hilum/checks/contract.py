"""What every check is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from hilum.checks import earlier_remedy
from hilum.checks.context import CannotAssessError, Context
from hilum.checks.needs import Need
from hilum.domain.policy import Thresholds
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.engine.measures import Measure


@dataclass(frozen=True)
class Answer:
    """A finding, with what the check has to say of single images."""

    finding: Finding
    flags: Sequence[pl.DataFrame] = ()
    columns: pl.DataFrame | None = None
    """`row`, and columns for `images.csv`."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """What an anonymous report prints for texts of the finding that are not from this dataset."""


@dataclass(frozen=True)
class Check:
    name: str
    question: str
    trouble: str
    """Completes the headline when the check warns or fails."""
    assess: Callable[[Context], Finding | Answer]
    metrics: tuple[str, ...]
    """Null in the report unless measured."""
    lists: tuple[str, ...] = ()
    """Empty in the report unless measured."""
    needs: tuple[Need[Any] | Measure, ...] = ()
    builds_on: tuple[str, ...] = ()
    """Checks that are reported whenever this one is."""
    thresholds: type[Thresholds] = Thresholds
    screens: bool = False
    """It runs before the search for copies, and the images that it drops are in no other check's sample."""
    applies: Callable[[AuditSpec], object] = lambda _: True
    """Whether it runs without being named."""
    subject: Literal["dataset", "model"] = "dataset"
    doubt: str | None = None
    """In place of `trouble`, if that would claim too much when the check only warns."""

    def _answer(self, context: Context) -> Answer:
        earlier_remedy.require_judgeable(self.name, context.catalogue)
        answer = self.assess(context)
        if isinstance(answer, Finding):
            answer = Answer(answer)
        if self.subject == "dataset":
            earlier_remedy.qualify(self.name, answer.finding, context.catalogue)
        else:
            earlier_remedy.qualify_for_model(self.name, answer.finding, context.catalogue)
        return answer

    def run(self, context: Context) -> Answer:
        """With every metric and list that the check declares."""
        try:
            answer = self._answer(context)
        except CannotAssessError as error:
            answer = Answer(error.finding)
        finding = answer.finding
        finding.title = self.question
        finding.metrics = dict.fromkeys(self.metrics) | finding.metrics
        for name in self.lists:
            setattr(finding, name, getattr(finding, name, []))
        return answer
