"""The result of an audit, as `report.json` holds it."""

import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from hilum.domain.evidence import Evidence
from hilum.domain.policy import Decision, Policy, Status, Verdict
from hilum.domain.specs import Modality

Metrics = dict[str, bool | int | float | str | None]
NextAction = Literal["export", "train", "audit_again", "audit_in_full", "audit_with_labels", "audit_elsewhere"]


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
    images: dict[str, str] = {}
    """The evidence's pictures as base64 JPEG, by key."""
