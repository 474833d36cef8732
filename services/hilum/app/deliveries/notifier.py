"""Keeps calling the webhook until it has accepted every delivery's end."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from hilum.app import metrics
from hilum.app.deliveries.records import Delivery
from hilum.app.deliveries.webhook import start_notifying
from hilum.app.logs import log
from hilum.engine.settings import Settings

_LONGEST_RETRY_SECONDS = 3600


class Notifier:
    """One call at a time. Nobody waits for it: a later turn collects its answer."""

    def __init__(self, settings: Settings, save: Callable[[Delivery], None]) -> None:
        self._settings = settings
        self._save = save
        self._failures: dict[str, int] = {}
        self._not_before: dict[str, float] = {}
        self._call: tuple[Delivery, Future[bool]] | None = None

    def _collect(self, delivery: Delivery, *, accepted: bool) -> None:
        job_id = delivery.job_id
        if accepted:
            self._save(delivery.model_copy(update={"notified": True}))
            self._failures.pop(job_id, None)
            self._not_before.pop(job_id, None)
        else:
            failures = self._failures.get(job_id, 0)
            self._not_before[job_id] = time.monotonic() + min(2**failures, _LONGEST_RETRY_SECONDS)
            self._failures[job_id] = failures + 1
        metrics.WEBHOOKS.labels("accepted" if accepted else "failed").inc()
        log("webhook", job=job_id, accepted=accepted)

    def turn(self, deliveries: Iterable[Delivery]) -> None:
        waiting = [delivery for delivery in deliveries if delivery.ended and not delivery.notified]
        if self._call and self._call[1].done():
            delivery, answer = self._call
            if delivery in waiting:  # else its record has been deleted meanwhile
                self._collect(delivery, accepted=answer.result())
                if answer.result():
                    waiting.remove(delivery)
            self._call = None
        metrics.WEBHOOKS_WAITING.set(len(waiting))
        url = self._settings.webhook_url
        secret = self._settings.webhook_secret
        due = [delivery for delivery in waiting if self._not_before.get(delivery.job_id, 0) <= time.monotonic()]
        if url and secret and due and not self._call:
            delivery = min(due, key=lambda delivery: (self._failures.get(delivery.job_id, 0), delivery.arrived))
            self._call = delivery, start_notifying(url, secret.get_secret_value(), delivery)
