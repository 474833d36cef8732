"""The end of a delivery's audit, as the webhook hears of it and as `deliveries/JOB_ID.json` keeps it."""

import secrets
from typing import Literal

from pydantic import AwareDatetime, ConfigDict

from hilum.app.database.tables import Origin, Result
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.domain.policy import Decision, Status, Verdict
from hilum.domain.shard import digest
from hilum.domain.values import Value
from hilum.engine import layout
from hilum.engine.store import Store

WITHHELD = (
    "The reason may name a patient, so it is not shown here. To see it, open the delivery in the console, or run "
    "'hilum audit' on it, with its site's hilum.yaml, if there is one, as --config."
)
_ID_DIGITS = 20


def delivery_id(site: str, name: str) -> str:
    return DELIVERY_PREFIX + digest(site, name)[:_ID_DIGITS]


def new_job_id(delivery: str) -> str:
    """It starts with the delivery's id, which in release 1 was that of its only job."""
    return delivery + secrets.token_hex(4)


def delivery_of_job(job_id: str) -> str:
    return job_id[: len(DELIVERY_PREFIX) + _ID_DIGITS]


class Figures(Value):
    """What an audit found, in numbers of images. One that it did not measure is null."""

    model_config = ConfigDict(extra="ignore")

    kept: int | None = None
    unfit: int | None = None
    """Dropped by `content`, unreadable or missing."""
    delivered_before: int | None = None
    identifying: int | None = None
    """Files, and not images."""
    auc_outside: float | None = None
    auc_outside_low: float | None = None
    auc_outside_high: float | None = None
    drift_auc: float | None = None
    drift_auc_low: float | None = None
    drift_auc_high: float | None = None


class DeliveryRecord(Value):
    model_config = ConfigDict(extra="ignore")

    format_version: Literal[1] = 1
    site: str
    name: str
    arrived: AwareDatetime
    ended: AwareDatetime | None = None
    state: Literal["auditing", "audited", "unreadable", "error"] = "auditing"
    """`unreadable` is the delivery's fault, and `error` is not. Only release 1 recorded `auditing`."""
    decision: Decision | None = None
    verdict: Verdict | None = None
    summary: str = ""
    """The report's headline, or why there is no report."""
    anonymous_reason: bool = False
    """Why there is no report is worded without anything of the delivery. Other reasons are never shown."""
    checks: dict[str, Status] = {}
    images: int | None = None
    notified: bool = False
    """Or there was no webhook to notify."""

    job_id: str = ""
    version: int = 1
    replaces: str | None = None
    figures: Figures = Figures()

    # With these, a database that starts empty can go on where the last one was.
    origin: Origin = "folder"
    location: str = ""
    labels: str | None = None
    contents: str = ""
    files: int = 0
    completed: AwareDatetime | None = None
    is_provisional: bool = False

    @property
    def title(self) -> str:
        return f"{self.site}/{self.name}"

    @property
    def may_name_other_sites(self) -> bool:
        """Its report is of release 1, in which sites had no boundary."""
        return self.job_id == delivery_id(self.site, self.name)


def record_of(result: Result) -> DeliveryRecord:
    return DeliveryRecord.model_validate(result.record | {"notified": result.is_notified})


def located(store: Store, location: str) -> str:
    """Of a delivery's files or labels."""
    return f"{store.location}/{location}" if location.startswith(f"{layout.RECEIVED}/") else location


def accepted_collection(title: str) -> str:
    """Has the images of a delivery's earlier versions that were accepted. No delivery's name has a slash."""
    return f"{title}/accepted"
