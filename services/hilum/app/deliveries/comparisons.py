"""Which other deliveries one is compared with."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from hilum.app.database.tables import Delivery, Erased
from hilum.app.deliveries.records import accepted_collection
from hilum.ingestion.collections import folder_of

_HISTORY = 10
"""The latest deliveries of a site that stand for its past."""


def unread_before(session: Session, delivery: Delivery) -> list[Delivery]:
    """Those that arrived first, and whose images are not known yet."""
    is_unread = (Delivery.state.in_(("waiting", "auditing")) | Delivery.is_provisional) & ~Delivery.is_read
    return list(session.scalars(select(Delivery).where(is_unread, Delivery.completed < delivery.completed)))


@dataclass(frozen=True)
class Comparisons:
    """As the names of collections."""

    collections: list[str]
    """Earlier deliveries, accepted versions of others, and whatever callers have had the store remember."""
    history: list[str]
    of_other_sites: set[str]
    unread: int


def comparisons_for(session: Session, delivery: Delivery, remembered: list[str]) -> Comparisons:
    """List the `remembered` collections first: else one of a later delivery could pass for a caller's."""
    unread = len(unread_before(session, delivery))  # before the rest, so that none is missed as it ends
    deliveries = list(session.scalars(select(Delivery).order_by(Delivery.first_completed)))
    # A later version of an earlier delivery counts too. It holds no image that this one had first.
    earlier = [
        other
        for other in deliveries
        if other.is_compared_with
        and other.id != delivery.id
        and other.first_completed
        and delivery.completed
        and other.first_completed < delivery.completed
    ]
    left_out = {folder_of(other.title) for other in deliveries} | {folder_of(accepted_collection(delivery.title))}
    left_out.update(*session.scalars(select(Erased.collections)))
    of_callers = [name for name in remembered if folder_of(name) not in left_out]
    return Comparisons(
        collections=[*(other.title for other in earlier), *of_callers],
        history=[other.title for other in earlier if other.site == delivery.site][-_HISTORY:],
        of_other_sites={other.title for other in deliveries if other.site != delivery.site},
        unread=unread,
    )
