"""The record of each delivery, under `deliveries/`."""

import re
from typing import Literal

from pydantic import AwareDatetime

from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.domain.policy import Decision, Status, Verdict
from hilum.domain.shard import digest
from hilum.domain.values import Value
from hilum.engine import layout
from hilum.engine.records import record_if_readable
from hilum.engine.store import Store

WITHHELD = (
    "The reason may name a patient, so it is not shown here. "
    "To see it, run 'hilum audit' on the delivery, with its site's hilum.yaml, if there is one, as --config."
)


def job_id_of(site: str, name: str) -> str:
    return DELIVERY_PREFIX + digest(site, name)[:20]


class Delivery(Value):
    format_version: Literal[1] = 1
    site: str
    name: str
    arrived: AwareDatetime
    ended: AwareDatetime | None = None
    state: Literal["auditing", "audited", "unreadable", "error"] = "auditing"
    """`unreadable` is the delivery's fault, and `error` is not."""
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

    @property
    def title(self) -> str:
        return f"{self.site}/{self.name}"

    @property
    def job_id(self) -> str:
        return job_id_of(self.site, self.name)


class Deliveries:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, delivery: Delivery) -> None:
        unused = set() if delivery.anonymous_reason else {"anonymous_reason"}
        self._store.put(layout.delivery(delivery.job_id), delivery.model_dump_json(indent=1, exclude=unused).encode())

    def job_ids(self) -> set[str]:
        names = self._store.names(layout.DELIVERIES)
        return {name.removesuffix(".json") for name in names if re.fullmatch(rf"{DELIVERY_PREFIX}\w+\.json", name)}

    def find(self, job_id: str) -> Delivery | None:
        """None also if its record cannot be read."""
        delivery = record_if_readable(self._store, layout.delivery(job_id), Delivery)
        if delivery and delivery.state in {"unreadable", "error"} and not delivery.anonymous_reason:
            return delivery.model_copy(update={"summary": WITHHELD, "anonymous_reason": True})
        return delivery

    def all(self) -> list[Delivery]:
        return [delivery for delivery in map(self.find, self.job_ids()) if delivery]
