"""The log of who viewed, decided, exported or deleted what."""

from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from hilum.app.database.connection import Database
from hilum.app.database.tables import Activity, Delivery, now
from hilum.app.logs import log

HILUM = "Hilum"
"""Who acts when nobody asked."""
VIEWED = "viewed"
_SAME_VIEW = timedelta(minutes=10)


def note_activity(
    session: Session, who: str, action: str, about: Delivery | None = None, detail: str = "", *, site: str | None = None
) -> None:
    """In the transaction that does it, so that there is never one without the other."""
    entry = Activity(who=who, action=action, detail=detail, site=site)
    if about:
        entry.site, entry.delivery, entry.name = about.site, about.id, about.name
    session.add(entry)
    log("activity", who=who, action=action, delivery=entry.delivery)


def note_view(database: Database, who: str, what: str, about: Delivery | None = None) -> None:
    """Before anything is shown. Looking at the same thing again within ten minutes is not noted."""
    same = select(Activity.id).filter_by(who=who, action=VIEWED, detail=what, delivery=about.id if about else None)
    recent = same.where(Activity.time > now() - _SAME_VIEW).limit(1)
    with database.reading() as session:
        if session.scalar(recent):
            return
    with database.writing() as session:
        if not session.scalar(recent):  # a page asks for many pictures at once
            note_activity(session, who, VIEWED, about, what)
