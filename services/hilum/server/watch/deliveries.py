"""The record of each delivery, under `deliveries/`."""

from datetime import datetime
from typing import Literal

from hilum.domain.report import Status, Verdict
from hilum.domain.shard import digest
from hilum.domain.steps import Value
from hilum.runtime.store import Store, read_stored
from hilum.server.jobs import DELIVERY_PREFIX


class Delivery(Value):
    format_version: Literal[1] = 1
    site: str
    name: str
    arrived: datetime
    ended: datetime | None = None
    state: Literal["auditing", "audited", "unreadable", "error"] = "auditing"
    """`unreadable` is the delivery's fault, and `error` is not."""
    verdict: Verdict | None = None
    summary: str = ""
    """The report's headline, or why there is no report."""
    checks: dict[str, Status] = {}
    images: int | None = None
    notified: bool = False
    """Or there was no webhook to notify."""

    @property
    def title(self) -> str:
        return f"{self.site}/{self.name}"

    @property
    def job_id(self) -> str:
        return DELIVERY_PREFIX + digest(self.site, self.name)[:20]


class Deliveries:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, delivery: Delivery) -> None:
        self._store.put(f"deliveries/{delivery.job_id}.json", delivery.model_dump_json(indent=1).encode())

    def job_ids(self) -> set[str]:
        return {
            name.removesuffix(".json") for name in self._store.names("deliveries") if name.startswith(DELIVERY_PREFIX)
        }

    def find(self, job_id: str) -> Delivery | None:
        return read_stored(self._store, f"deliveries/{job_id}.json", Delivery)

    def all(self) -> list[Delivery]:
        return [delivery for delivery in map(self.find, self.job_ids()) if delivery]
