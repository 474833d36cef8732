"""Keeps calling the webhook until it has accepted every result."""

import time
from concurrent.futures import Future

from sqlalchemy import select, update

from hilum.app import metrics
from hilum.app.database.connection import Database
from hilum.app.database.tables import Result
from hilum.app.deliveries.records import record_of
from hilum.app.deliveries.webhook import start_notifying
from hilum.app.logs import log
from hilum.engine.settings import Settings

_LONGEST_RETRY_SECONDS = 3600


class Notifier:
    """One call at a time. Nobody waits for it: a later turn collects its answer."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._failures: dict[str, int] = {}
        self._not_before: dict[str, float] = {}
        self._call: tuple[str, Future[bool]] | None = None

    def _collect(self, job_id: str, *, accepted: bool) -> None:
        if accepted:
            with self._database.writing() as session:
                session.execute(update(Result).filter_by(job_id=job_id).values(is_notified=True, is_recorded=False))
            self._failures.pop(job_id, None)
            self._not_before.pop(job_id, None)
        else:
            failures = self._failures.get(job_id, 0)
            self._not_before[job_id] = time.monotonic() + min(2**failures, _LONGEST_RETRY_SECONDS)
            self._failures[job_id] = failures + 1
        metrics.WEBHOOKS.labels("accepted" if accepted else "failed").inc()
        log("webhook", job=job_id, accepted=accepted)

    def turn(self) -> None:
        if self._call and self._call[1].done():
            self._collect(self._call[0], accepted=self._call[1].result())
            self._call = None
        url = self._settings.webhook_url
        secret = self._settings.webhook_secret
        if self._call or not (url and secret):
            return
        with self._database.reading() as session:
            waiting = list(map(record_of, session.scalars(select(Result).where(~Result.is_notified))))
        # One delivery's results go in their order, so that the last to be heard is the one that holds.
        oldest = {record.title: record for record in sorted(waiting, key=lambda r: r.ended or r.arrived, reverse=True)}
        due = [record for record in oldest.values() if self._not_before.get(record.job_id, 0) <= time.monotonic()]
        if due:
            record = min(due, key=lambda record: (self._failures.get(record.job_id, 0), record.arrived))
            self._call = record.job_id, start_notifying(url, secret.get_secret_value(), record)
