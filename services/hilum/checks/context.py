"""What a check sees: the catalogue's rows, the options, and the results of its needs."""

from functools import cached_property
from typing import TypeVar

import polars as pl

from hilum.checks.needs import Audit, Need, Result
from hilum.domain.catalogue import USABLE
from hilum.domain.policy import Thresholds
from hilum.domain.report import Finding
from hilum.domain.values import Table
from hilum.engine.workspace import Workspace

Own = TypeVar("Own", bound=Thresholds)


class CannotAssessError(Exception):
    """A check cannot run. The message completes "Not assessed: ..."."""

    @property
    def finding(self) -> Finding:
        return Finding(status="not_assessed", summary=f"Not assessed: {self}.")


class Context:
    def __init__(self, workspace: Workspace, audit: Audit) -> None:
        self.workspace = workspace
        self.audit = audit
        self.catalogue = audit.catalogue
        self.options = audit.options
        self.policy = audit.options.policy
        self.rows = workspace.table(self.catalogue.table)

    def get(self, need: Need[Result]) -> Result | None:
        """None if it was not prepared. Asking for a need that the check does not declare is a `KeyError`."""
        return need.adapter.validate_python(self.audit.prepared[need.name])

    def require(self, need: Need[Result], reason: str = "no image could be read") -> Result:
        result = self.get(need)
        if result is None:
            raise CannotAssessError(reason)
        return result

    def thresholds(self, kind: type[Own]) -> Own:
        return kind.model_validate(self.policy.model_dump())

    @cached_property
    def usable(self) -> pl.DataFrame:
        if not self.catalogue.usable:
            raise CannotAssessError("no image could be read")
        return self.rows.filter(USABLE)

    def require_classes(self) -> None:
        classes = self.usable["label"].drop_nulls().n_unique()
        if not self.catalogue.labelling.targets:
            raise CannotAssessError("all labelled images are of one class" if classes else "the images have no labels")

    def rows_of(self, table: Table) -> pl.DataFrame:
        """The catalogue's rows that a table names, with that table's own columns, and their `position` in it."""
        own = self.workspace.table(table)
        return self.rows[own["row"]].with_columns(own).with_columns(position=pl.int_range(pl.len()))
