"""A delivery as callers and pages see it."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from hilum.app.app import App
from hilum.app.database.tables import Delivery, Origin, Result, State
from hilum.app.deliveries.lifecycle import UNFINISHED
from hilum.app.deliveries.records import DeliveryRecord, Figures, record_of
from hilum.app.deliveries.scheduler import dicom_quiet
from hilum.app.jobs.notes import Progress
from hilum.domain.policy import Decision, Status, Verdict
from hilum.domain.wording import count, duration

OF_RELEASE_1 = "an earlier Hilum audited it, and only an administrator can see that report; have it audited again"
_FILES_REMOVED = "Files have been removed from its folder since. If that was a correction, audit it again."


class DeliveryView(BaseModel):
    """Until its present version has been audited, it has no `job_id`, `decision`, `verdict` or `images`."""

    site: str
    name: str
    version: int
    origin: Origin
    state: State
    reason: str = Field(description="Why it is in that state, in a sentence that names no patient.")
    remark: str = Field(description="Anything else that a reader should know.")
    progress: Progress | None = None
    arrived: datetime
    files: int = Field(description="How many have arrived. A zip is one.")
    has_labels_apart: bool = Field(description="A table of labels was sent after, or beside, the images.")
    job_id: str | None = None
    ended: datetime | None = None
    decision: Decision | None = Field(default=None, description="What Hilum advises. `state` has what a person did.")
    verdict: Verdict | None = None
    images: int | None = None
    checks: dict[str, Status] = {}
    figures: Figures = Figures()
    is_provisional: bool = Field(description="Hilum is still to compare it with earlier deliveries, or to do so again.")
    is_notified: bool = True
    decided_by: str | None
    decided: datetime | None
    note: str
    replaces: str | None
    replaced_by: str | None


def _pause(seconds: float) -> str:
    return duration(seconds) if seconds >= 60 else count(max(round(seconds), 1), "second")


def _why_arriving(app: App, delivery: Delivery) -> str:
    so_far = f"{count(delivery.files, 'file')} so far."
    if delivery.origin == "upload":
        return "It is being uploaded. If that was cut short, send it again."
    if delivery.origin == "dicom":
        return f"{so_far} It is audited when none has come for {_pause(dicom_quiet(app.settings).total_seconds())}."
    if quiet := app.settings.quiet_seconds:
        return f"{so_far} It is audited when it has a READY file, or nothing has changed for {_pause(quiet)}."
    return f"{so_far} It is audited when it has a READY file."


def _why_waiting(session: Session, delivery: Delivery) -> str:
    of_its_site = select(func.count()).select_from(Delivery).filter_by(site=delivery.site)
    is_ahead = (Delivery.state == "auditing") | (
        (Delivery.state == "waiting") & (Delivery.completed < delivery.completed)
    )
    if ahead := session.scalar(of_its_site.where(is_ahead)):
        return f"It is complete, and waits behind {count(ahead, 'delivery', 'deliveries')} of this site."
    return "It is complete, and waits for its site's turn."


def as_sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def _found(record: DeliveryRecord, *, sees_all_sites: bool) -> dict[str, object]:
    fields = record.model_dump(include={"job_id", "ended", "decision", "verdict", "images", "checks", "figures"})
    may_name_others = record.may_name_other_sites and record.checks.get("leakage") in {"warn", "fail"}
    reason = as_sentence(OF_RELEASE_1 if may_name_others and not sees_all_sites else record.summary)
    return fields | {"reason": reason, "is_notified": record.notified}


def views_of(app: App, deliveries: list[Delivery], *, sees_all_sites: bool) -> list[DeliveryView]:
    views = []
    with app.database.reading() as session:
        wanted = select(Result).where(Result.job_id.in_([delivery.last_job for delivery in deliveries]))
        records = {result.job_id: record_of(result) for result in session.scalars(wanted)}
        waiting = {each.id: _why_waiting(session, each) for each in deliveries if each.state == "waiting"}
    for delivery in deliveries:
        fields = {name: getattr(delivery, name) for name in DeliveryView.model_fields if hasattr(Delivery, name)}
        fields |= {"has_labels_apart": bool(delivery.labels), "reason": waiting.get(delivery.id, "")}
        if delivery.state == "arriving":
            fields["reason"] = _why_arriving(app, delivery)
        elif delivery.state == "auditing" and delivery.running_job:
            progress, _ = app.jobs.notes.progress(delivery.running_job)
            fields |= {"progress": progress, "reason": f"{progress.stage}." if progress else "Its audit is under way."}
        elif delivery.state not in UNFINISHED and delivery.last_job in records:
            fields |= _found(records[delivery.last_job], sees_all_sites=sees_all_sites)
        if delivery.state == "replaced":
            correction = f"is '{delivery.replaced_by}'" if delivery.replaced_by else "has been erased"
            fields["reason"] = f"Its corrected version {correction}."
        if delivery.has_lost_files:
            fields["remark"] = f"{delivery.remark} {_FILES_REMOVED}".strip()
        views.append(DeliveryView.model_validate(fields))
    return views
