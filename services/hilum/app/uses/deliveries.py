"""Looking at deliveries, and at what their audits wrote."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select, tuple_

from hilum.app.access.activity import note_view
from hilum.app.access.caller import Caller
from hilum.app.app import App, page_size
from hilum.app.database.tables import Delivery, State, Trouble
from hilum.app.deliveries.audited import AuditedTables, last_review
from hilum.app.deliveries.lookup import Named, delivery_in, find_audit, find_delivery, view_of
from hilum.app.deliveries.records import record_of
from hilum.app.deliveries.results import last_result
from hilum.app.deliveries.views import DeliveryView, as_sentence, views_of
from hilum.app.reviews.tables import DECIDED_FILES
from hilum.domain.errors import InputError, NotFoundError
from hilum.domain.report import Report

_MOST_IN_A_TREND = 200


def _position(token: str) -> tuple[datetime, str]:
    moment, _, key = token.partition("_")
    try:
        return datetime.strptime(f"{moment}Z", "%Y%m%dT%H%M%S.%f%z"), key
    except ValueError:
        raise InputError("page_token is not one that a page gave") from None


class DeliveryUses:
    def __init__(self, app: App, audited: AuditedTables) -> None:
        self._app = app
        self._audited = audited

    def _views(self, caller: Caller, deliveries: list[Delivery]) -> list[DeliveryView]:
        return views_of(self._app, deliveries, sees_all_sites=caller.role == "admin")

    def page(
        self, caller: Caller, site: str | None, states: Sequence[State], size: int, token: str
    ) -> tuple[list[DeliveryView], str]:
        """The latest first, of one site or of all the caller's."""
        caller.require("sender", site)
        wanted = select(Delivery).order_by(Delivery.arrived.desc(), Delivery.id.desc())
        if site is not None:
            wanted = wanted.filter_by(site=site)
        elif caller.role != "admin":
            wanted = wanted.where(Delivery.site.in_(caller.sites))
        if states:
            wanted = wanted.where(Delivery.state.in_(states))
        if token:
            wanted = wanted.where(tuple_(Delivery.arrived, Delivery.id) < _position(token))
        size = page_size(size)
        with self._app.database.reading() as session:
            found = list(session.scalars(wanted.limit(size + 1)))
        token = f"{found[size - 1].arrived:%Y%m%dT%H%M%S.%f}_{found[size - 1].id}" if len(found) > size else ""
        return self._views(caller, found[:size]), token

    def get(self, caller: Caller, named: Named) -> DeliveryView:
        return view_of(self._app, caller, find_delivery(self._app, caller, named, "sender"))

    def trend(self, caller: Caller, site: str) -> list[DeliveryView]:
        """The site's latest audited deliveries, the oldest first."""
        views, _ = self.page(caller, site, ("audited", "accepted", "sent_back", "replaced"), _MOST_IN_A_TREND, "")
        return [view for view in reversed(views) if view.images is not None]

    def troubles(self, caller: Caller) -> list[Trouble]:
        """What lies in the incoming folder and is not audited. What belongs to no site is for administrators."""
        with self._app.database.reading() as session:
            return [
                each for each in session.scalars(select(Trouble).order_by(Trouble.id)) if caller.belongs_to(each.site)
            ]

    def full_reason(self, caller: Caller, named: Named) -> str:
        """Why there is no report. It may quote the delivery's files."""
        with self._app.database.reading() as session:
            delivery = delivery_in(session, caller, named, "sender")
            result = last_result(session, delivery)
        if result is None or record_of(result).state == "audited":
            raise NotFoundError("no audit of the delivery has failed")
        # Our own faults may quote our settings and folders, and release 1's reasons another site's.
        is_the_senders = record_of(result).state == "unreadable" and not record_of(result).may_name_other_sites
        caller.require("sender" if is_the_senders else "admin")
        note_view(self._app.database, caller.name, "the full reason", delivery)
        return as_sentence(result.full_reason or record_of(result).summary)

    def files(self, caller: Caller, named: Named) -> list[str]:
        return list(find_audit(self._app, caller, named, "sender").outcome.files)

    def file(self, caller: Caller, named: Named, name: str) -> bytes:
        """The tables have people's reviews in them. The job's own files stay as the audit wrote them."""
        audit = find_audit(self._app, caller, named, "sender")
        if name not in audit.outcome.files:
            raise NotFoundError(f"the delivery's audit has no file '{name[:200]}'")
        note_view(self._app.database, caller.name, name, audit.delivery)
        content = self._app.jobs.read_file(audit.job_id, audit.outcome, name)
        with self._app.database.reading() as session:
            is_reviewed = last_review(session, audit.delivery.id) > 0
        if is_reviewed and name in DECIDED_FILES:
            return DECIDED_FILES[name](self._audited.reviewed(audit), content)
        return content

    def findings(self, caller: Caller, named: Named) -> Report:
        audit = find_audit(self._app, caller, named, "sender")
        note_view(self._app.database, caller.name, "the findings", audit.delivery)
        return self._audited.report(audit)
