"""Erases deliveries: from the database at once, and then from the store."""

from datetime import datetime, timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from hilum.app.app import App
from hilum.app.database.tables import Activity, Delivery, Erased, Result, now
from hilum.app.deliveries.ledger import recorded_jobs
from hilum.app.deliveries.lifecycle import compare_later_ones_again
from hilum.app.deliveries.records import accepted_collection, delivery_of_job
from hilum.engine import layout
from hilum.ingestion.collections import folder_of

_STRAGGLERS = timedelta(minutes=2)
"""A step of a cancelled audit may still write something. So the store is swept again after this long."""


def mark_erased(session: Session, delivery: Delivery) -> Erased:
    """The log keeps who did what and when, but no longer the delivery's name or anyone's notes."""
    collections = [folder_of(delivery.title), folder_of(accepted_collection(delivery.title))]
    erased = Erased(id=delivery.id, contents=delivery.contents, collections=collections)
    session.add(erased)
    session.execute(update(Activity).filter_by(delivery=delivery.id).values(name=None, detail=""))
    of_its_site = update(Delivery).filter_by(site=delivery.site)
    session.execute(of_its_site.filter_by(replaced_by=delivery.name).values(replaced_by=None))
    session.execute(of_its_site.filter_by(replaces=delivery.name).values(replaces=None))
    for result in session.scalars(select(Result).join(Delivery).where(Delivery.site == delivery.site)).all():
        if result.record["replaces"] == delivery.name:
            result.record, result.is_recorded = result.record | {"replaces": None}, False
    compare_later_ones_again(session, delivery)
    session.delete(delivery)
    return erased


def sweep(app: App, erased: list[Erased]) -> None:
    """The cache goes whole, since its shards mix the pictures of many deliveries. Running jobs compute theirs again."""
    store, ids = app.store, {each.id for each in erased}
    if not ids:
        return
    for job_id in {*app.jobs.ids(), *recorded_jobs(store), *store.names(layout.EXPORTS)}:
        if delivery_of_job(job_id) in ids:
            app.jobs.remove(job_id)
            store.delete(layout.delivery(job_id))
    app.wake()
    for each in erased:
        for folder in each.collections:
            store.delete(f"{folder}/collection.json")
            store.delete_folder(folder)
        store.delete_folder(layout.received(each.id))
    store.delete_folder(layout.CACHE)
    store.delete(layout.GENERATION)
    app.database.drop_deleted_rows()


def sweep_again(app: App) -> None:
    """This also finishes an erasure that a crash or an outage cut short."""
    due = select(Erased).where(~Erased.is_swept, Erased.time < now() - _STRAGGLERS)
    with app.database.reading() as session:
        erased = list(session.scalars(due))
    if erased:
        sweep(app, erased)
        with app.database.writing() as session:
            session.execute(update(Erased).where(Erased.id.in_([each.id for each in erased])).values(is_swept=True))


def was_swept_since(app: App, moment: datetime) -> bool:
    """A job recovers from the loss of its cache only a few times."""
    with app.database.reading() as session:
        return session.scalar(select(Erased.id).where(Erased.time > moment - _STRAGGLERS).limit(1)) is not None
