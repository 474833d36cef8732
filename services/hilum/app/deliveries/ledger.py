"""Keeps a record of each result in the store, and takes in those that the database does not know.

That is how release 1's deliveries are migrated, and how a watcher on a bucket does without a lasting database.
"""

import re

from sqlalchemy import select
from sqlalchemy.orm import Session

from hilum.app.access.activity import HILUM, note_activity
from hilum.app.database.connection import Database
from hilum.app.database.tables import Delivery, Erased, Result
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.records import WITHHELD, DeliveryRecord, delivery_id, delivery_of_job, record_of
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.domain.errors import InputError
from hilum.engine import layout
from hilum.engine.records import record_if_readable
from hilum.engine.store import Store, get_if_there


def recorded_jobs(store: Store) -> set[str]:
    names = store.names(layout.DELIVERIES)
    return {name.removesuffix(".json") for name in names if re.fullmatch(rf"{DELIVERY_PREFIX}\w+\.json", name)}


def read_records(store: Store, job_ids: set[str]) -> list[DeliveryRecord]:
    """Those that can be read, the oldest first."""
    found = {job_id: record_if_readable(store, layout.delivery(job_id), DeliveryRecord) for job_id in job_ids}
    records = [record.model_copy(update={"job_id": job_id}) for job_id, record in found.items() if record]
    return sorted(records, key=lambda record: record.ended or record.arrived)


def claim_store(store: Store, database: Database) -> None:
    """Two databases on one store would cancel each other's audits."""
    if not database.is_temporary:
        store.put_if_absent(layout.DATABASE_ID, database.constant("id").encode())
    check_is_its_database(store, database)


def check_is_its_database(store: Store, database: Database) -> None:
    """A new one would have lost every decision. With no token in it, it might also let everyone in."""
    if get_if_there(store, layout.DATABASE_ID) not in {None, database.constant("id").encode()}:
        raise InputError(
            "this store's deliveries are kept in another database; set HILUM_DATABASE to that one, or restore it. "
            "To go on without its tokens, sites' settings and people's decisions, "
            f"delete {layout.DATABASE_ID} in the store"
        )


def _restore(session: Session, delivery: Delivery, record: DeliveryRecord) -> None:
    for name in (
        "state",
        "arrived",
        "version",
        "replaces",
        "location",
        "labels",
        "contents",
        "files",
        "is_provisional",
    ):
        setattr(delivery, name, getattr(record, name))
    delivery.changed = record.arrived
    delivery.completed = record.completed or record.arrived
    delivery.first_completed = delivery.first_completed or delivery.completed
    delivery.last_job, delivery.last_version = record.job_id, record.version
    delivery.is_read = record.state == "audited"
    delivery.is_compared_with = delivery.is_compared_with or delivery.is_read
    delivery.replaced_by = None
    if record.replaces and (old := session.get(Delivery, delivery_id(record.site, record.replaces))):
        lifecycle.replace(session, old, delivery, HILUM)


def _import(session: Session, record: DeliveryRecord, restored: set[str]) -> None:
    key = delivery_id(record.site, record.name)
    if session.get(Result, record.job_id) or session.get(Erased, key):
        return
    if (delivery := session.get(Delivery, key)) is None:
        delivery = lifecycle.begin(session, record.site, record.name, record.origin)
        delivery.arrived = record.arrived
        restored.add(key)
    if record.ended is None:  # release 1 was auditing it. The watcher finds its files again
        return
    reason = record.summary if record.state != "audited" and not record.anonymous_reason else ""
    if reason:
        record = record.model_copy(update={"summary": WITHHELD, "anonymous_reason": True})
    result = Result(job_id=record.job_id, delivery=key, record=record.model_dump(mode="json"), full_reason=reason)
    result.is_notified, result.is_recorded = record.notified, not reason
    session.add(result)
    if key in restored:
        _restore(session, delivery, record)


class Ledger:
    def __init__(self, store: Store, database: Database) -> None:
        self._store = store
        self._database = database

    def write_new(self) -> None:
        with self._database.reading() as session:
            results = list(session.scalars(select(Result).where(~Result.is_recorded)))
        for result in results:
            self._store.put(layout.delivery(result.job_id), record_of(result).model_dump_json(indent=1).encode())
            with self._database.writing() as session:
                if current := session.get(Result, result.job_id):
                    current.is_recorded = current.is_notified == result.is_notified

    def _audit_again(self, job_ids: set[str]) -> None:
        """Deleting a delivery's record asks for that."""
        for job_id in job_ids:
            with self._database.writing() as session:
                delivery = session.get(Delivery, delivery_of_job(job_id))
                if delivery and delivery.last_job == job_id and delivery.state in {"audited", *lifecycle.FAILED}:
                    note_activity(session, HILUM, "saw its record deleted", delivery)
                    lifecycle.queue(delivery)

    def read_changes(self) -> None:
        with self._database.reading() as session:  # first, since a result is written here before it is in the store
            known = dict(session.execute(select(Result.job_id, Result.is_recorded)).tuples().all())
            is_undecided = Delivery.state.in_(("audited", *lifecycle.FAILED)) & (Delivery.location != "")
            current = set(session.scalars(select(Delivery.last_job).where(is_undecided)))
        stored = recorded_jobs(self._store)
        if records := read_records(self._store, stored - known.keys()):
            restored = set[str]()
            with self._database.writing() as session:
                for record in records:
                    _import(session, record, restored)
            for record in records:
                if record.ended is None:
                    self._store.delete(layout.delivery(record.job_id))
        self._audit_again({job_id for job_id in current if job_id and known.get(job_id)} - stored)
