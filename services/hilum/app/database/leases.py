"""Lets one process at a time do something, and another take over when that one dies."""

import time
from datetime import timedelta

from sqlalchemy import delete

from hilum.app.database.connection import Database
from hilum.app.database.tables import Lease, now


class Leases:
    """A process that restarts under the same `holder` has its leases back at once."""

    def __init__(self, database: Database, holder: str, seconds: float) -> None:
        self._database = database
        self._holder = holder
        self._seconds = seconds
        self._renewed: dict[str, float] = {}

    def _is_free(self, lease: Lease | None) -> bool:
        return lease is None or lease.holder == self._holder or lease.until < now()

    def hold(self, name: str) -> bool:
        """Takes or keeps it, unless another process has it. Ask again every few seconds."""
        if name in self._renewed and time.monotonic() - self._renewed[name] < self._seconds / 3:
            return True
        self._renewed.pop(name, None)
        with self._database.reading() as session:
            if not self._is_free(session.get(Lease, name)):
                return False
        with self._database.writing() as session:
            if not self._is_free(session.get(Lease, name)):
                return False
            session.execute(delete(Lease).where(Lease.until < now()))
            session.merge(Lease(name=name, holder=self._holder, until=now() + timedelta(seconds=self._seconds)))
        self._renewed[name] = time.monotonic()
        return True

    def release(self, name: str) -> None:
        self._renewed.pop(name, None)
        with self._database.writing() as session:
            session.execute(delete(Lease).filter_by(name=name, holder=self._holder))

    def release_all(self) -> None:
        """For a process that stops, so that its successor need not wait."""
        for name in list(self._renewed):
            self.release(name)
