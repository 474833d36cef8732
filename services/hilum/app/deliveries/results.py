"""Reads what a delivery's audit found, and keeps that as its result."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import polars as pl
from sqlalchemy.orm import Session

from hilum.app import metrics
from hilum.app.access.activity import HILUM, note_activity
from hilum.app.database.tables import Delivery, Result, now
from hilum.app.deliveries.lifecycle import compare_later_ones_again
from hilum.app.deliveries.records import WITHHELD, DeliveryRecord, Figures, record_of
from hilum.app.jobs.records import Jobs, Outcome
from hilum.app.logs import log
from hilum.domain.audit_files import AuditFiles
from hilum.report.delivered import as_site_settings

_ROUTINE = ("beyond_lungs", "other_reconstruction")
_WITH_INTERVAL = ("", "_low", "_high")
_CHANGED = "It was compared with earlier deliveries again, and now shares other images with them. Look at it again."


def last_result(session: Session, delivery: Delivery) -> Result | None:
    return session.get(Result, delivery.last_job) if delivery.last_job else None


@dataclass(frozen=True)
class Ending:
    """`fields` are those of a `DeliveryRecord`."""

    fields: dict[str, Any]
    full_reason: str = ""
    shared: Counter[str] | None = None
    """How many of its images each other collection has."""


def refusal(reason: str | None, full_reason: str = "", *, bad_input: bool = False) -> Ending:
    """`reason` is published, so it must quote nothing of the delivery."""
    summary = as_site_settings(reason) if reason else WITHHELD
    state = "unreadable" if bad_input else "error"
    return Ending({"state": state, "summary": summary, "anonymous_reason": True}, as_site_settings(full_reason))


def ending_of(jobs: Jobs, job_id: str, outcome: Outcome) -> Ending:
    if outcome.state == "cancelled":
        return refusal("its audit was cancelled")
    if outcome.state == "failed":
        return refusal(outcome.anonymous_error, outcome.error, bad_input=outcome.bad_input)
    report = json.loads(jobs.read_file(job_id, outcome, "report.json"))
    checks = report["checks"]
    drops = AuditFiles({"flags": jobs.read_file(job_id, outcome, "flags.csv")}).table("flags").filter(action="drop")
    unfit = drops.filter(pl.col("check").is_in(["files", "content"]), ~pl.col("flag").is_in(_ROUTINE))

    def metric(check: str, name: str) -> Any:
        return checks.get(check, {}).get("metrics", {}).get(name)

    figures = Figures(
        kept=report["dataset"]["usable"] - drops.filter(pl.col("check") != "files").n_unique(["path", "frame"]),
        unfit=unfit.n_unique(["path", "frame"]) if "content" in checks else None,
        delivered_before=metric("leakage", "images_in_other_datasets"),
        identifying=metric("privacy", "files"),
        **{f"auc_outside{end}": metric("shortcuts", f"auc_outside{end}") for end in _WITH_INTERVAL},
        **{f"drift_auc{end}": metric("drift", f"auc{end}") for end in _WITH_INTERVAL},
    )
    fields = {
        "state": "audited",
        "decision": outcome.decision,
        "verdict": outcome.verdict,
        "summary": outcome.headline,
        "checks": {name: check["status"] for name, check in checks.items()},
        "images": report["dataset"]["usable"],
        "figures": figures,
    }
    return Ending(fields, shared=Counter(drops.filter(flag="delivered_before")["detail"]))


def _keep(session: Session, delivery: Delivery, record: DeliveryRecord, full_reason: str) -> None:
    fields = record.model_dump(mode="json")
    session.add(
        Result(
            job_id=record.job_id,
            delivery=delivery.id,
            record=fields,
            full_reason=full_reason,
            is_notified=record.notified,
        )
    )
    delivery.last_job, delivery.last_version = record.job_id, delivery.version
    delivery.is_provisional = record.is_provisional


def _finish_comparing(session: Session, delivery: Delivery, record: DeliveryRecord, before: DeliveryRecord) -> None:
    """The audit was repeated behind a provisional result. People hear of it only if it found something."""
    delivery.is_read = True
    if record.state != "audited":
        delivery.is_provisional = False
        delivery.remark = f"It could not be compared with earlier deliveries again: {record.summary}"
        return
    is_as_before = (record.figures.delivered_before or 0) == (before.figures.delivered_before or 0)
    is_no_news = is_as_before and (record.verdict, record.decision) == (before.verdict, before.decision)
    if is_no_news and not before.is_provisional:  # its report, and so its export, still hold
        delivery.is_provisional = record.is_provisional
        return
    _keep(session, delivery, record.model_copy(update={"notified": record.notified or is_no_news}), "")
    if not is_as_before:
        delivery.state, delivery.remark = "audited", _CHANGED
        delivery.decided_by = delivery.decided = None
        note_activity(session, HILUM, "reopened", delivery, _CHANGED)


def publish(session: Session, delivery: Delivery, ending: Ending, *, is_provisional: bool, has_webhook: bool) -> None:
    """Ends the delivery's running audit."""
    copied = ("site", "name", "arrived", "version", "replaces", "origin", "location", "labels", "contents", "files")
    record = DeliveryRecord(
        **{name: getattr(delivery, name) for name in copied},
        **ending.fields,
        job_id=delivery.running_job or "",
        completed=delivery.completed,
        ended=now(),
        notified=not has_webhook,
        is_provisional=is_provisional,
    )
    delivery.running_job = None
    if delivery.state != "auditing" and (before := last_result(session, delivery)):
        _finish_comparing(session, delivery, record, record_of(before))
        return
    is_new_version = delivery.version != delivery.last_version
    _keep(session, delivery, record, ending.full_reason)
    delivery.state = record.state
    if record.state == "audited":
        if is_new_version and delivery.is_compared_with:
            compare_later_ones_again(session, delivery)
        delivery.is_read = delivery.is_compared_with = True
    note_activity(session, HILUM, "audited" if record.state == "audited" else "could not audit", delivery)
    metrics.DELIVERIES.labels(record.verdict or record.state).inc()
    log("delivery ended", job=record.job_id, state=record.state, verdict=record.verdict)
