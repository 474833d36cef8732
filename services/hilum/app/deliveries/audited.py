"""Keeps the tables of the audits that people are looking at. An audit's files never change."""

import threading

import polars as pl
from cachetools import LRUCache
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from hilum.app.app import App
from hilum.app.database.tables import Review
from hilum.app.deliveries.lookup import Audit
from hilum.app.reviews.rulings import Reviewed, with_reviews
from hilum.app.reviews.tables import read_tables
from hilum.domain.errors import NotReadyError
from hilum.domain.report import Report

_AUDITS_KEPT = 8


def last_review(session: Session, delivery_id: str) -> int:
    return session.scalar(select(func.max(Review.id)).filter_by(delivery=delivery_id)) or 0


class AuditedTables:
    def __init__(self, app: App) -> None:
        self._app = app
        self._lock = threading.Lock()
        self._tables = LRUCache[str, tuple[pl.DataFrame, pl.DataFrame]](_AUDITS_KEPT)
        self._reports = LRUCache[str, Report](_AUDITS_KEPT)
        self._reviewed = LRUCache[str, Reviewed](_AUDITS_KEPT)

    def _file(self, audit: Audit, name: str) -> bytes:
        return self._app.jobs.read_file(audit.job_id, audit.outcome, name)

    def report(self, audit: Audit) -> Report:
        """Without its pictures."""
        with self._lock:
            report = self._reports.get(audit.job_id)
        report = report or Report.model_validate_json(self._file(audit, "report.json")).model_copy(
            update={"images": {}}
        )
        with self._lock:
            self._reports[audit.job_id] = report
        return report

    def reviewed(self, audit: Audit) -> Reviewed:
        if "flags.csv" not in audit.outcome.files:
            raise NotReadyError("an earlier Hilum audited the delivery, and flagged no image; have it audited again")
        with self._lock:
            tables, known = self._tables.get(audit.job_id), self._reviewed.get(audit.job_id)
        with self._app.database.reading() as session:
            if known and known.last_review == last_review(session, audit.delivery.id):
                return known
            reviews = list(session.scalars(select(Review).filter_by(delivery=audit.delivery.id)))
        tables = tables or read_tables(self._file(audit, "images.csv"), self._file(audit, "flags.csv"))
        reviewed = with_reviews(*tables, reviews)
        with self._lock:
            self._tables[audit.job_id], self._reviewed[audit.job_id] = tables, reviewed
        return reviewed
