"""The yes-or-no questions that get a cause and a cost: each finding, and any finding against none."""

from functools import cached_property

import polars as pl

from hilum.checks.needs import Audit
from hilum.checks.shared.cohort import FIT_SAMPLE, draw, too_few
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import Sample
from hilum.domain.catalogue import Target
from hilum.engine.workspace import Workspace

ANY_FINDING = Target(positive="any finding", negative="no finding")


class CauseContext(ProbeContext):
    def __init__(self, workspace: Workspace, audit: Audit) -> None:
        super().__init__(workspace, audit)
        labelling = self.catalogue.labelling
        self.multi_label = labelling.multi_label
        self.targets = labelling.targets
        if self.multi_label and len(self.targets) > 1 and ANY_FINDING.column not in self.rows.columns:
            has_any = pl.max_horizontal(target.column for target in self.targets).fill_null(0)
            self.rows = self.rows.with_columns(
                pl.when(pl.col("label").is_not_null()).then(has_any).alias(ANY_FINDING.column)
            )
            self.targets = (ANY_FINDING, *self.targets)

    @cached_property
    def skipped(self) -> dict[Target, str]:
        """Why a question has no answer. A finding outside the lungs has one, unless it is a class of its own."""
        reasons = {}
        for target in self.targets:
            if target in self.cohort.targets:
                continue
            if not self.multi_label:
                reasons[target] = self.cohort.skipped[target.positive]
            elif reason := too_few(self.scored, target, self.catalogue, self.options):
                reasons[target] = reason
        return reasons

    @property
    def questions(self) -> list[Target]:
        return [target for target in self.targets if target not in self.skipped]

    def fit_of(self, target: Target) -> OutsideFit | None:
        return next((fit for fit in self.fits if fit.target == target), None)

    def sample(self, target: Target) -> Sample:
        if target in self.cohort.targets:
            return self.fitted(target)
        return Sample(self, target, draw(self.scored, target, FIT_SAMPLE))
