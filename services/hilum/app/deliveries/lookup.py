"""Finds the delivery that a caller names, if it is theirs to see."""

from typing import NamedTuple

from sqlalchemy.orm import Session

from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.database.tables import Delivery, Role
from hilum.app.deliveries.lifecycle import UNFINISHED
from hilum.app.deliveries.records import DeliveryRecord, delivery_id, located, record_of
from hilum.app.deliveries.results import last_result
from hilum.app.deliveries.views import OF_RELEASE_1, DeliveryView, views_of
from hilum.app.jobs.records import Outcome
from hilum.domain.errors import ForbiddenError, InputError, NotFoundError, NotReadyError
from hilum.domain.specs import Dataset

LONGEST_NAME = 128


def checked_title(name: str, of: str) -> str:
    """A new site's or delivery's name. It becomes part of addresses, and may be in any script."""
    is_plain = name.isprintable() and name == name.strip() and not name.startswith(".")
    if not (0 < len(name) <= LONGEST_NAME and is_plain) or {"/", "\\"} & set(name):
        raise InputError.naming_nobody(
            f"the name of {of} has 1 to {LONGEST_NAME} characters and no slash, and starts with no dot or space"
        )
    return name


class Named(NamedTuple):
    site: str
    name: str

    @property
    def id(self) -> str:
        return delivery_id(self.site, self.name)


def delivery_in(session: Session, caller: Caller, named: Named, role: Role) -> Delivery:
    caller.require(role, named.site)
    if (delivery := session.get(Delivery, named.id)) is None:
        raise NotFoundError(f"the site has no delivery '{named.name[:LONGEST_NAME]}'")
    return delivery


def find_delivery(app: App, caller: Caller, named: Named, role: Role) -> Delivery:
    with app.database.reading() as session:
        return delivery_in(session, caller, named, role)


def view_of(app: App, caller: Caller, delivery: Delivery) -> DeliveryView:
    return views_of(app, [delivery], sees_all_sites=caller.role == "admin")[0]


class Audit(NamedTuple):
    """A delivery, with the finished audit of its present version."""

    delivery: Delivery
    job_id: str
    outcome: Outcome
    record: DeliveryRecord


def find_audit(app: App, caller: Caller, named: Named, role: Role) -> Audit:
    with app.database.reading() as session:
        delivery = delivery_in(session, caller, named, role)
        result = last_result(session, delivery)
    if delivery.state in UNFINISHED or result is None:
        raise NotReadyError("the delivery has not been audited yet")
    record = record_of(result)
    if record.state != "audited":
        raise NotReadyError("the delivery could not be audited, so it has no report")
    if record.may_name_other_sites and caller.role != "admin":
        raise ForbiddenError(OF_RELEASE_1)
    if (outcome := app.jobs.outcome(result.job_id)) is None:
        raise NotFoundError("its report has expired, or was deleted; have it audited again")
    return Audit(delivery, result.job_id, outcome, record)


def datasets_of(app: App, audit: Audit) -> tuple[Dataset, ...]:
    """As its audit read them, and where they are now."""
    (dataset,) = app.jobs.record(audit.job_id).job.datasets
    return (dataset.model_copy(update={"location": located(app.store, audit.delivery.location) or dataset.location}),)
