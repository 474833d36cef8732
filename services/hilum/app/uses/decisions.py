"""What a person decides about a whole delivery."""

from contextlib import suppress

from sqlalchemy.orm import Session

from hilum.app.access.activity import note_activity
from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.database.tables import Delivery
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.audited import AuditedTables
from hilum.app.deliveries.erasure import mark_erased, sweep
from hilum.app.deliveries.holdings import note_holdings
from hilum.app.deliveries.lookup import Named, delivery_in, find_audit, view_of
from hilum.app.deliveries.records import record_of
from hilum.app.deliveries.results import last_result
from hilum.app.deliveries.views import DeliveryView
from hilum.domain.errors import ConflictError, InputError, NotReadyError
from hilum.ingestion.collections import note_acceptance

_DECIDED = {"accepted": "accepted it", "sent_back": "sent it back"}
_CHANGED = "the delivery has changed since you saw it; look at it again"


def _clash(delivery: Delivery, job_id: str | None) -> str | None:
    """Why a decision comes too late, if it does."""
    if job_id and (job_id != delivery.last_job or delivery.state in lifecycle.UNFINISHED):
        return _CHANGED
    if delivery.state in _DECIDED:
        return f"{delivery.decided_by} has already {_DECIDED[delivery.state]}; to decide anew, have it audited again"
    if delivery.state == "replaced":
        return "the delivery has been replaced; to bring it back, have it audited again"
    return None


def _check_can_be_accepted(session: Session, delivery: Delivery, note: str) -> None:
    result = last_result(session, delivery)
    if delivery.state != "audited" or result is None:
        raise NotReadyError("only a delivery that has been audited can be accepted")
    decision = record_of(result).decision
    if decision == "send_back" and not note:
        raise InputError("Hilum advises sending this delivery back; to accept it all the same, say why in a note")
    if decision is None and not note:
        raise InputError("the delivery was not screened in full; to accept it all the same, say why in a note")


class DecisionUses:
    def __init__(self, app: App, audited: AuditedTables) -> None:
        self._app = app
        self._audited = audited
        self._database = app.database

    def _note_holdings(self, caller: Caller, named: Named, delivery: Delivery) -> None:
        reviewed = None
        with suppress(InputError):  # its tables have expired, or are of release 1
            reviewed = self._audited.reviewed(find_audit(self._app, caller, named, "reviewer"))
        note_holdings(self._app, delivery, reviewed)

    def decide(self, caller: Caller, named: Named, note: str, job_id: str | None, *, is_accepted: bool) -> DeliveryView:
        """`job_id` is the audit that the caller saw. Of two decisions the first holds, and the other is logged."""
        note = note.strip()
        with self._database.writing() as session:
            delivery = delivery_in(session, caller, named, "reviewer")
            wanted = "accepted" if is_accepted else "sent_back"
            if (delivery.state, delivery.decided_by, delivery.note) == (wanted, caller.name, note):
                clash = None  # the same request again
            elif clash := _clash(delivery, job_id):
                action = "was too late to accept" if is_accepted else "was too late to send back"
                note_activity(session, caller.name, action, delivery, note)
            else:
                if is_accepted:
                    _check_can_be_accepted(session, delivery, note)
                elif delivery.state in lifecycle.UNFINISHED:
                    raise NotReadyError("a delivery can be sent back once its audit has ended")
                lifecycle.decide(session, delivery, caller.name, note, is_accepted=is_accepted)
        if clash:
            raise ConflictError(clash)
        if is_accepted:
            self._note_holdings(caller, named, delivery)
        else:
            note_acceptance(self._app.store, delivery.title, None)
        return view_of(self._app, caller, delivery)

    def audit_again(self, caller: Caller, named: Named) -> DeliveryView:
        """A sender may only say that its delivery is complete, and need not wait for the quiet period."""
        with self._database.writing() as session:
            delivery = delivery_in(session, caller, named, "sender")
            if delivery.state not in {"waiting", "auditing"}:
                caller.require("sender" if delivery.state == "arriving" else "reviewer")
                if not delivery.location:
                    raise NotReadyError("Hilum does not have the delivery's files; send them again")
                note_activity(session, caller.name, "asked for an audit of", delivery)
                lifecycle.audit_as_it_is(delivery)
        return view_of(self._app, caller, delivery)

    def replace(self, caller: Caller, named: Named, earlier: str) -> DeliveryView:
        """Makes a delivery the next version of an earlier one that has another name."""
        with self._database.writing() as session:
            new = delivery_in(session, caller, named, "reviewer")
            old = delivery_in(session, caller, Named(named.site, earlier), "reviewer")
            if old is new or "replaced" in {old.state, new.state}:
                raise ConflictError("name two deliveries, neither of which has been replaced")
            if not new.location:
                raise NotReadyError("Hilum does not have the new delivery's files")
            lifecycle.replace(session, old, new, caller.name)
            if new.state != "arriving":
                lifecycle.queue(new)
        return view_of(self._app, caller, new)

    def erase(self, caller: Caller, named: Named) -> None:
        with self._database.writing() as session:
            delivery = delivery_in(session, caller, named, "admin")
            note_activity(session, caller.name, "erased", delivery)
            erased = mark_erased(session, delivery)
        sweep(self._app, [erased])
