"""All that goes on for deliveries without anyone asking."""

import threading
import time
from collections.abc import Callable

from sqlalchemy import ColumnElement, func, select

from hilum.app import metrics
from hilum.app.app import App
from hilum.app.database.leases import Leases
from hilum.app.database.tables import Delivery, Result, Trouble
from hilum.app.deliveries.erasure import sweep_again
from hilum.app.deliveries.index import Index
from hilum.app.deliveries.ledger import Ledger, claim_store
from hilum.app.deliveries.notifier import Notifier
from hilum.app.deliveries.scheduler import Scheduler
from hilum.app.deliveries.watcher import Watcher
from hilum.app.logs import log_error
from hilum.domain.errors import OutageError
from hilum.engine.places import Place

_TURN_SECONDS = 0.5
_PAGE_SECONDS = 2
_BOOKS, _INCOMING, _WEBHOOK = "keeping the books", "watching the incoming folder", "calling the webhook"
"""Duties that one process at a time has."""


class Routine:
    """Each part has its own thread, so a slow share or webhook holds up no audit."""

    def __init__(self, app: App, leases: Leases, incoming: Place | None) -> None:
        claim_store(app.store, app.database)
        self._app = app
        self._leases = leases
        self._ledger = Ledger(app.store, app.database)
        self._index = Index(app)
        self._notifier = Notifier(app.settings, app.database)
        self._watcher = Watcher(app, incoming) if incoming else None
        self._duties = [_BOOKS]
        if incoming:
            self._duties.append(_INCOMING)
        if app.settings.webhook_url:
            self._duties.append(_WEBHOOK)
        self._held: set[str] = set()

    def _repeat(self, work: Callable[[], None], seconds: float, duty: str | None = None) -> None:
        def loop() -> None:
            while not self._app.stopping.is_set():
                is_ours = duty is None or duty in self._held
                began = time.monotonic()
                try:
                    if is_ours:
                        work()
                except Exception as error:
                    log_error("deliveries will be tried again", error)
                pause = max(seconds, time.monotonic() - began)  # never busy for more than half the time
                self._app.stopping.wait(pause if is_ours else min(seconds, _TURN_SECONDS))

        threading.Thread(target=loop, daemon=True).start()

    def _hold_duties(self) -> None:
        try:
            self._held = set(filter(self._leases.hold, self._duties))
        except OutageError:
            metrics.DATABASE_UP.set(0)
            raise
        metrics.DATABASE_UP.set(1)

    def _count(self) -> None:
        def size(table: type, *conditions: ColumnElement[bool]) -> int:
            return session.scalar(select(func.count()).select_from(table).where(*conditions)) or 0

        with self._app.database.reading() as session:
            metrics.DELIVERIES_WAITING.set(size(Delivery, Delivery.state.in_(("arriving", "waiting"))))
            metrics.DELIVERIES_UNDECIDED.set(size(Delivery, Delivery.state == "audited"))
            metrics.WEBHOOKS_WAITING.set(size(Result, ~(Result.is_notified & Result.is_recorded)))
            metrics.INCOMING_TROUBLES.set(size(Trouble))

    def _keep_books(self) -> None:
        self._ledger.read_changes()
        sweep_again(self._app)

    def start(self) -> None:
        """Earlier records are taken in first. Else the watcher would take their deliveries for new ones."""
        self._ledger.read_changes()
        self._hold_duties()
        scan_seconds = self._app.settings.scan_seconds
        turn_seconds = min(_TURN_SECONDS, scan_seconds)
        self._index.write()
        self._repeat(self._hold_duties, _TURN_SECONDS)
        self._repeat(Scheduler(self._app, self._leases).turn, turn_seconds)
        self._repeat(self._count, turn_seconds)
        self._repeat(self._notifier.turn, turn_seconds, _WEBHOOK)
        self._repeat(self._ledger.write_new, turn_seconds, _BOOKS)
        self._repeat(self._index.write, min(_PAGE_SECONDS, scan_seconds), _BOOKS)
        self._repeat(self._keep_books, scan_seconds, _BOOKS)
        if self._watcher:
            self._repeat(self._watcher.scan, scan_seconds, _INCOMING)
