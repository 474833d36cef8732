"""Reviewing the flagged images of a delivery."""

import re
from contextlib import suppress

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import insert, select

from hilum.app.access.activity import note_activity, note_view
from hilum.app.access.caller import Caller
from hilum.app.admission import Admission
from hilum.app.app import App, page_size
from hilum.app.database.tables import Review, now
from hilum.app.deliveries.audited import AuditedTables
from hilum.app.deliveries.lookup import Audit, Named, datasets_of, delivery_in, find_audit
from hilum.app.reviews.gallery import FlagFilter, FlagPage, Tally, flag_page, tally_of
from hilum.app.reviews.pictures import Drawing, drawn
from hilum.app.reviews.requests import ReviewRequest, changes_for
from hilum.app.reviews.rulings import Reviewed
from hilum.domain.catalogue import USABLE
from hilum.domain.errors import ConflictError, InputError, NotFoundError
from hilum.domain.shard import digest
from hilum.domain.wording import count
from hilum.engine import layout
from hilum.engine.steps import build_digest
from hilum.engine.store import StoreFullError, get_if_there

_MAY_SHOW_A_NAME = ("identity_in_pixels", "possible_identity", "not_screened")
_PICTURES_WAITING = 100
_DONE = {"confirm": "confirmed flags in", "overrule": "overruled flags in", "relabel": "relabelled images in"}


class ReviewOutcome(BaseModel):
    changed: int = Field(description="Images.")
    reviewed_meanwhile: int = Field(description="Images that were left as someone else had just reviewed them.")
    tally: Tally


def _may_show_a_name(audit: Audit, reviewed: Reviewed, image: str) -> bool:
    """Searching takes a second, so it is spared where the audit searched and found nothing."""
    is_flagged = reviewed.flags.filter(pl.col("flag").is_in(_MAY_SHOW_A_NAME), image=image).height > 0
    return is_flagged or audit.record.checks.get("privacy", "not_assessed") == "not_assessed"


class ReviewUses:
    def __init__(self, app: App, audited: AuditedTables) -> None:
        self._app = app
        self._audited = audited
        self._drawing = Admission(app.settings.workers, _PICTURES_WAITING)

    def page(self, caller: Caller, named: Named, wanted: FlagFilter, size: int, token: str) -> FlagPage:
        audit = find_audit(self._app, caller, named, "reviewer")
        if not re.fullmatch(r"[0-9]{0,9}", token):
            raise InputError("page_token is not one that a page gave")
        note_view(self._app.database, caller.name, "the flagged images", audit.delivery)
        reviewed = self._audited.reviewed(audit)
        return flag_page(
            reviewed, wanted, int(token or 0), page_size(size), site=named.site, name=named.name, job_id=audit.job_id
        )

    def tally(self, caller: Caller, named: Named) -> Tally:
        return tally_of(self._audited.reviewed(find_audit(self._app, caller, named, "sender")))

    def review(self, caller: Caller, named: Named, request: ReviewRequest) -> ReviewOutcome:
        audit = find_audit(self._app, caller, named, "reviewer")
        changes = changes_for(self._audited.reviewed(audit), request)
        with self._app.database.writing() as session:
            delivery = delivery_in(session, caller, named, "reviewer")
            if {request.job_id or audit.job_id, audit.job_id} != {delivery.last_job}:
                raise ConflictError("the delivery has been audited again since you saw it; look at it again")
            if delivery.state == "replaced":
                raise ConflictError("the delivery has been replaced; review its corrected version")
            taken = set[str]()
            if request.seen is not None:
                since = select(Review.image).filter_by(delivery=delivery.id).where(Review.id > request.seen)
                taken = set(session.scalars(since.where(Review.by != caller.name)))
            signed = {"delivery": delivery.id, "by": caller.name, "time": now()}
            rows = [change._asdict() | signed for change in changes if change.image not in taken]
            changed = len({row["image"] for row in rows})
            if rows:
                session.execute(insert(Review), rows)
                action = _DONE.get(request.ruling, "undid reviews in")
                note_activity(session, caller.name, action, delivery, count(changed, "image"))
        return ReviewOutcome(
            changed=changed,
            reviewed_meanwhile=len(taken & {change.image for change in changes}),
            tally=tally_of(self._audited.reviewed(audit)),
        )

    def picture(
        self, caller: Caller, named: Named, image: str, *, is_large: bool, has_mask: bool, is_uncovered: bool
    ) -> bytes:
        """Text that may identify someone is covered, unless the reviewer asks to see it. That is logged."""
        audit = find_audit(self._app, caller, named, "reviewer")
        reviewed = self._audited.reviewed(audit)
        rows = reviewed.images.filter(USABLE, image=image)
        if rows.is_empty():
            raise NotFoundError("the delivery has no such image")
        seen = f"the uncovered picture {image}" if is_uncovered else "pictures"
        note_view(self._app.database, caller.name, seen, audit.delivery)
        covers_text = not is_uncovered and _may_show_a_name(audit, reviewed, image)
        drawing = Drawing(rows["path"][0], rows["frame"][0], image, is_large, has_mask, covers_text)
        key = f"{layout.PREVIEWS}/{digest(build_digest(), audit.job_id, repr(drawing))}"
        if jpeg := get_if_there(self._app.store, key):
            return jpeg
        (dataset,) = datasets_of(self._app, audit)
        with self._drawing.turn():
            jpeg = self._app.live.repairing(lambda workspace: drawn(workspace, dataset, drawing))
        if not is_uncovered:
            with suppress(StoreFullError):
                self._app.store.put(key, jpeg)
        return jpeg
