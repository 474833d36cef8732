"""Every change of a delivery's state. Call these inside `Database.writing`.

arriving -> waiting -> auditing -> audited -> accepted or sent_back. An audit can also end as unreadable or error.
From any state, a change of its files leads back to arriving, and a corrected delivery makes it replaced.
"""

from collections.abc import Iterable

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hilum.app.access.activity import note_activity
from hilum.app.database.tables import Delivery, Erased, Origin, Result, Review, Site, State, now
from hilum.app.deliveries.records import delivery_id, new_job_id, record_of

UNFINISHED: tuple[State, ...] = ("arriving", "waiting", "auditing")
FAILED: tuple[State, ...] = ("unreadable", "error")


def known_site(session: Session, name: str) -> Site:
    if (site := session.get(Site, name)) is None:
        session.add(site := Site(name=name))
        session.flush()
    return site


def begin(session: Session, site: str, name: str, origin: Origin) -> Delivery:
    known_site(session, site)
    moment = now()
    delivery = Delivery(id=delivery_id(site, name), site=site, name=name, origin=origin, state="arriving", version=1)
    delivery.arrived = delivery.changed = moment
    session.execute(delete(Erased).filter_by(id=delivery.id))
    session.add(delivery)
    session.flush()
    return delivery


def _reopen(delivery: Delivery, state: State) -> None:
    """Neither a running audit nor a person's decision holds any more. Their reviews of single images do."""
    delivery.state = state
    delivery.running_job = None
    delivery.is_provisional = False
    delivery.decided_by = delivery.decided = delivery.replaced_by = None
    delivery.note = delivery.remark = ""


def note_change(delivery: Delivery) -> None:
    """Its files have changed. If they had been audited, this begins a new version."""
    if delivery.version == delivery.last_version:
        delivery.version += 1
        delivery.arrived = now()
    delivery.changed = now()
    delivery.is_read = delivery.has_lost_files = False
    _reopen(delivery, "arriving")


def queue(delivery: Delivery) -> None:
    """It keeps its place in the order of arrival only if the later deliveries were compared with it."""
    if not delivery.is_read:
        delivery.completed = now()
        delivery.first_completed = delivery.first_completed or delivery.completed
    _reopen(delivery, "waiting")


def audit_as_it_is(delivery: Delivery) -> None:
    """At someone's request. If files have been removed from its folder, that makes a new version."""
    if delivery.has_lost_files:
        note_change(delivery)
    queue(delivery)


def start_audit(delivery: Delivery, *, has_waited: bool = False) -> None:
    """A provisional result stands while its audit is repeated."""
    if delivery.state == "waiting":
        delivery.state = "auditing"
    delivery.running_job = new_job_id(delivery.id)
    delivery.has_started = delivery.is_outrun = False
    delivery.has_waited = has_waited


def retry_failed(session: Session, site: str) -> None:
    """After a change of the site's settings, which may have been the fault."""
    failed = select(Delivery).where(Delivery.site == site, Delivery.state.in_(FAILED), Delivery.location != "")
    for delivery in session.scalars(failed.order_by(Delivery.arrived)):
        queue(delivery)


def compare_later_ones_again(session: Session, delivery: Delivery, *, has_gained: bool = False) -> None:
    """The images that it holds have changed. If it has only let some go, few others can be affected."""
    if delivery.first_completed is None:
        return
    is_later = (Delivery.completed > delivery.first_completed) & (Delivery.id != delivery.id)
    for other in session.scalars(select(Delivery).where(is_later, Delivery.location != "")).all():
        if other.state == "auditing":
            other.is_outrun = True
        elif other.state in {"audited", "accepted"} and not other.has_lost_files:
            shares_images = record_of(session.get_one(Result, other.last_job)).figures.delivered_before
            if has_gained or shares_images:
                other.is_provisional, other.is_read, other.running_job = True, False, None


def _withdraw(session: Session, delivery: Delivery, state: State) -> None:
    """Its images are in no training set, so they no longer count as delivered."""
    if delivery.is_compared_with:
        compare_later_ones_again(session, delivery)
    _reopen(delivery, state)
    delivery.is_read = delivery.is_compared_with = False


def decide(session: Session, delivery: Delivery, who: str, note: str, *, is_accepted: bool) -> None:
    if is_accepted:
        delivery.state = "accepted"
    else:
        _withdraw(session, delivery, "sent_back")
    delivery.decided_by, delivery.decided, delivery.note = who, now(), note
    note_activity(session, who, "accepted" if is_accepted else "sent back", delivery, note)


def inherit_reviews(session: Session, delivery: Delivery, reviews: Iterable[Review]) -> None:
    """Except on images that have been reviewed in this delivery."""
    reviewed = set(session.scalars(select(Review.image).filter_by(delivery=delivery.id)))
    fields = ("image", "flag", "ruling", "label", "by", "time")
    for review in sorted(reviews, key=lambda review: review.id):
        if review.image not in reviewed:
            session.add(Review(delivery=delivery.id, **{name: getattr(review, name) for name in fields}))


def replace(session: Session, old: Delivery, new: Delivery, who: str) -> None:
    """`new` came under another name, and becomes the next version of `old`. It has to be audited afterwards."""
    _withdraw(session, old, "replaced")
    old.replaced_by, new.replaces = new.name, old.name
    new.version = max(new.version, old.version + 1)
    inherit_reviews(session, new, session.scalars(select(Review).filter_by(delivery=old.id)).all())
    note_activity(session, who, "replaced", old)
