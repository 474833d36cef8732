"""The result of an audit, as `report.json` holds it."""

import datetime
from collections.abc import Mapping
from html import escape
from textwrap import shorten
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, PrivateAttr

from hilum.domain.audit_files import AuditFiles
from hilum.domain.dossier import Dossier
from hilum.domain.evidence import Evidence
from hilum.domain.outputs import PREDICTIONS
from hilum.domain.policy import Decision, Policy, Status, Verdict
from hilum.domain.specs import Modality

Metrics = dict[str, bool | int | float | str | None]
NextAction = Literal["export", "train", "audit_again", "audit_in_full", "audit_with_labels", "audit_elsewhere"]
_COLOURS = {"pass": "#1c7c4a", "warn": "#9a6700", "fail": "#c0392b", "not_assessed": "#5b6670"}


class Finding(BaseModel):
    """One check's answer. Some checks add lists of their own, such as `ranking`."""

    model_config = ConfigDict(extra="allow")

    status: Status
    title: str = ""
    summary: str
    metrics: Metrics = {}
    advice: list[str] = []
    notes: list[str] = []
    evidence: list[Evidence] = []

    def __repr__(self) -> str:
        return f"<Finding: {self.status}. {self.summary}>"

    __str__ = __repr__


class DatasetSummary(BaseModel):
    names: list[str]
    modality: Modality
    usable: int
    patients: int | None
    classes: dict[str, int]
    splits: dict[str, int]
    understanding: list[str]


class Report(BaseModel):
    schema_version: Literal[1] = 1
    hilum_version: str
    date: datetime.date | None = None
    """The day of the audit, where it ran. Release 1 wrote none."""
    decision: Decision | None = None
    """About the delivery itself. None if a check that it rests on did not run."""
    decision_reason: str = ""
    verdict: Verdict
    headline: str
    cost: str = ""
    """What a shortcut does to a model that is trained on the dataset. Empty if none was found."""
    next_step: str = ""
    next_action: NextAction | None = None
    """What `next_command` does. None if there is nothing to run."""
    next_command: str = ""
    """For a POSIX shell. Words in capitals stand for what the report does not know, or may not print."""
    dataset: DatasetSummary
    checks: dict[str, Finding]
    seed: int
    anonymous: bool
    policy: Policy
    evidence: Dossier | None = None
    """For a journal or a regulator. None unless a model was judged."""
    images: dict[str, str] = {}
    """The evidence's pictures as base64 JPEG, by key."""
    _files: AuditFiles = PrivateAttr(default_factory=AuditFiles)

    @property
    def table(self) -> pl.DataFrame:
        """`images.csv`. Like the next two, it is there only on a report that an audit returned."""
        return self._files.table("images.csv")

    @property
    def flags(self) -> pl.DataFrame:
        return self._files.table("flags.csv")

    @property
    def predictions(self) -> pl.DataFrame:
        return self._files.table(PREDICTIONS)

    def __repr__(self) -> str:
        about = f"{shorten(' + '.join(self.dataset.names), 60)}: {self.verdict}, {self.decision or 'no decision'}"
        return f"<Report of {about}. {self.headline.partition('. ')[0]}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """The conclusion and each check's answer. The whole page folds out below, where its style cannot leak."""
        parts = [f"<h3>{escape(self.headline)}</h3>"]
        parts += [f"<p>{escape(text)}</p>" for text in (self.decision_reason, self.cost, self.next_step) if text]
        rows = []
        for name, finding in self.checks.items():
            status = f'<b style="color: {_COLOURS[finding.status]}">{finding.status.replace("_", "&nbsp;")}</b>'
            cells = (status, escape(name), escape(finding.summary))
            rows.append("<tr>" + "".join(f'<td style="text-align: left">{cell}</td>' for cell in cells) + "</tr>")
        parts.append(f"<table>{''.join(rows)}</table>")
        if page := self._files.contents.get("report.html"):
            parts.append(
                '<details><summary>The whole report</summary><iframe sandbox title="The whole report" '
                f'style="width: 100%; height: 80vh; border: 0" srcdoc="{escape(page.decode())}"></iframe></details>'
            )
        return "\n".join(parts)


def with_files(content: Mapping[str, bytes]) -> Report:
    """From the files of an audit, which it keeps for its tables."""
    report = Report.model_validate_json(content["report.json"])
    report._files = AuditFiles(content)
    return report
