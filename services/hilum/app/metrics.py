"""Every Prometheus metric. docs/service.md lists them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from hilum.app.logs import log, log_error
from hilum.domain.errors import InputError, StoppedError
from hilum.domain.values import Table
from hilum.engine.records import unreadable_records
from hilum.engine.steps import Task

disable_created_metrics()  # type: ignore[no-untyped-call]
_SECONDS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600)

BUILD = Gauge("hilum_build_info", "Always 1.", ["version", "build"])
CALLS = Counter("hilum_grpc_calls", "Finished gRPC calls.", ["method", "code"])
CALL_SECONDS = Histogram("hilum_grpc_seconds", "Duration of gRPC calls.", ["method"], buckets=_SECONDS)
STEPS = Counter("hilum_steps", "Finished steps.", ["queue", "step", "outcome"])
STEP_SECONDS = Histogram("hilum_step_seconds", "Duration of steps.", ["queue", "step"], buckets=_SECONDS)
IMAGES = Counter("hilum_images", "Images through each stage, cached ones included.", ["stage"])
STEPS_RUNNING = Gauge("hilum_steps_running", "Steps that this process is running.", ["queue"])
STEPS_WAITING = Gauge("hilum_steps_waiting", "Steps waiting in Temporal; every orchestrator reports it.", ["queue"])
JOBS = Counter("hilum_jobs", "Finished jobs.", ["kind", "state"])
VERDICTS = Counter("hilum_verdicts", "Verdicts of finished audits.", ["verdict"])
JOBS_UNFINISHED = Gauge("hilum_jobs_unfinished", "Queued and running jobs; every orchestrator reports it.")
OLDEST_JOB = Gauge("hilum_oldest_job_seconds", "The age of the oldest unfinished job.")
DELIVERIES = Counter("hilum_deliveries", "Deliveries dealt with, by verdict or as unreadable.", ["outcome"])
DELIVERIES_WAITING = Gauge("hilum_deliveries_waiting", "Deliveries that have been seen and not yet audited.")
DELIVERIES_UNDECIDED = Gauge("hilum_deliveries_undecided", "Audited deliveries that nobody has accepted or sent back.")
INCOMING_TROUBLES = Gauge("hilum_incoming_troubles", "Things in the incoming folder that are not audited.")
DATABASE_UP = Gauge("hilum_database_up", "0 while the database does not answer a gateway or watcher.")
REQUESTS = Counter("hilum_http_requests", "Finished HTTP requests.", ["route", "status"])
DICOM_FILES = Counter("hilum_dicom_files", "Files sent by C-STORE or STOW-RS.", ["outcome"])
DICOM_STRANGERS = Counter("hilum_dicom_strangers", "Associations that were refused, since the sender is unknown.")
LAST_SCAN = Gauge("hilum_last_scan_timestamp_seconds", "When the watcher last listed the incoming deliveries.")
WEBHOOKS = Counter("hilum_webhooks", "Webhook attempts.", ["outcome"])
WEBHOOKS_WAITING = Gauge("hilum_webhooks_waiting", "Verdicts that the webhook has not yet accepted.")
UNREADABLE_RECORDS = Gauge("hilum_unreadable_records", "Damaged or newer records that this process has met.")
UNREADABLE_RECORDS.set_function(lambda: len(unreadable_records()))

# A series that first appears at 1 shows no increase, so an alert would miss it.
for _verdict in ("pass", "warn", "fail", "inconclusive"):
    VERDICTS.labels(_verdict)
    DELIVERIES.labels(_verdict)
for _state in ("succeeded", "failed", "refused", "cancelled"):
    JOBS.labels("audit", _state)
for _outcome in ("unreadable", "error"):
    DELIVERIES.labels(_outcome)
for _outcome in ("stored", "repeated", "refused", "failed"):
    DICOM_FILES.labels(_outcome)
DATABASE_UP.set(1)  # until a process has tried it
for _outcome in ("accepted", "failed"):
    WEBHOOKS.labels(_outcome)


@contextmanager
def measured_step(task: Task[Any]) -> Iterator[None]:
    step = task.step
    start, outcome = time.monotonic(), "done"
    try:
        with STEPS_RUNNING.labels(step.service).track_inprogress():
            yield
        for name, value in task.request:
            if name in {"files", "rows", "images"} and isinstance(value, Table):
                IMAGES.labels(step.name).inc(len(value))
    except BaseException as error:
        outcome = (
            "stopped" if isinstance(error, StoppedError) else "refused" if isinstance(error, InputError) else "failed"
        )
        if outcome == "failed":
            log_error("step failed", error, step=step.name)
        raise
    finally:
        seconds = time.monotonic() - start
        STEPS.labels(step.service, step.name, outcome).inc()
        STEP_SECONDS.labels(step.service, step.name).observe(seconds)
        log("step", step=step.name, outcome=outcome, seconds=round(seconds, 3))
