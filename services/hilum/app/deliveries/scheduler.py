"""Gives waiting deliveries their turns. Every turn starts from the database, so any number of processes may run it."""

import threading
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from hilum.app.app import App
from hilum.app.database.leases import Leases
from hilum.app.database.tables import Delivery, Site, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.audit import DeliveryAudit
from hilum.app.deliveries.comparisons import unread_before
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.domain.errors import NotFoundError, UnreadableRecordError
from hilum.engine.settings import Settings

_DICOM_QUIET_SECONDS = 30
"""Where only markers complete a folder. DICOM has none."""
_LONGEST_TRANSFER = timedelta(days=1)
"""An archive that forwards every film as it is taken never falls quiet."""


def dicom_quiet(settings: Settings) -> timedelta:
    return timedelta(seconds=settings.quiet_seconds or _DICOM_QUIET_SECONDS)


def _running(session: Session) -> list[Delivery]:
    return list(session.scalars(select(Delivery).where(Delivery.running_job.is_not(None))))


def _next_in_line(session: Session, most_at_once: int) -> list[Delivery]:
    """Each site has one audit at a time, in the order of arrival. The site that has waited longest goes first."""
    running = _running(session)
    first_of: dict[str, Delivery] = {}
    wanting = (Delivery.state == "waiting") | Delivery.is_provisional
    for delivery in session.scalars(select(Delivery).where(wanting).order_by(Delivery.completed)):
        if delivery.state == "waiting" or not unread_before(session, delivery):
            first_of.setdefault(delivery.site, delivery)
    for delivery in running:
        first_of.pop(delivery.site, None)

    def waiting_since(delivery: Delivery) -> datetime:
        return max(filter(None, [delivery.arrived, delivery.completed, session.get_one(Site, delivery.site).last_turn]))

    return sorted(first_of.values(), key=waiting_since)[: max(most_at_once - len(running), 0)]


class Scheduler:
    def __init__(self, app: App, leases: Leases) -> None:
        self._app = app
        self._database = app.database
        self._leases = leases
        self._started = now()
        self._threads: dict[str, threading.Thread] = {}

    def _quiet_transfers(self, session: Session) -> list[Delivery]:
        """Time in which this process was down does not count, since no sender could have been heard."""
        since = now() - dicom_quiet(self._app.settings)
        if self._started > since:
            return []
        arriving = select(Delivery).filter_by(origin="dicom", state="arriving")
        is_complete = (Delivery.changed <= since) | (Delivery.arrived < now() - _LONGEST_TRANSFER)
        return list(session.scalars(arriving.where(is_complete).order_by(Delivery.changed)))

    def _hand_out_turns(self) -> None:
        most_at_once = self._app.settings.running_deliveries
        with self._database.reading() as session:
            if not self._quiet_transfers(session) and not _next_in_line(session, most_at_once):
                return
        with self._database.writing() as session:
            for delivery in self._quiet_transfers(session):
                lifecycle.queue(delivery)
            for delivery in _next_in_line(session, most_at_once):
                lifecycle.start_audit(delivery)
                session.get_one(Site, delivery.site).last_turn = now()

    def _cancel_unwanted(self) -> None:
        """The jobs of deliveries that have changed or gone. The database knows of a job before the store does."""
        pending = {job_id for job_id in self._app.jobs.pending() if job_id.startswith(DELIVERY_PREFIX)}
        if not pending:
            return
        with self._database.reading() as session:
            for column in (Delivery.running_job, Delivery.export_job):
                pending -= set(session.scalars(select(column).where(column.in_(pending))))
        for job_id in pending:
            try:
                self._app.jobs.cancel(job_id)
            except (NotFoundError, UnreadableRecordError):
                continue
            self._app.wake()

    def _advance_audits(self) -> None:
        """Each on a thread of its own, since opening one sender's files may take very long."""
        self._threads = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
        with self._database.reading() as session:
            running = _running(session)
        for delivery in running:
            if delivery.running_job and self._leases.hold(delivery.id) and delivery.id not in self._threads:
                audit = DeliveryAudit(self._app, delivery, delivery.running_job)
                self._threads[delivery.id] = threading.Thread(target=audit.advance, daemon=True)
                self._threads[delivery.id].start()

    def turn(self) -> None:
        self._hand_out_turns()
        self._cancel_unwanted()
        self._advance_audits()
