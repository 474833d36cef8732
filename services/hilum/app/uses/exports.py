"""The training set of an accepted delivery."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel, Field

from hilum.app.access.activity import note_activity, note_view
from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.database.tables import Delivery
from hilum.app.deliveries.audited import AuditedTables, last_review
from hilum.app.deliveries.holdings import note_holdings
from hilum.app.deliveries.lookup import Audit, Named, datasets_of, delivery_in, find_audit, find_delivery
from hilum.app.deliveries.records import new_job_id
from hilum.app.deliveries.views import as_sentence
from hilum.app.jobs.notes import Progress
from hilum.app.reviews.tables import DECIDED_FILES, flags_for_export
from hilum.domain.errors import ConflictError, NotFoundError, NotReadyError
from hilum.domain.export import EXPORTED, LEFT_OUT, SUMMARY, ExportSummary
from hilum.domain.specs import Delivered, ExportOptions, ExportSpec, Job, Spec
from hilum.engine import layout
from hilum.engine.places import files_below, locate

_NO_EXPORT = "the delivery has no export; make one"
_OUTDATED = "the delivery, its reviews or its decision have changed since this export was made; export it again"


class ExportView(BaseModel):
    state: Literal["running", "ready", "failed", "outdated"]
    reason: str = ""
    progress: Progress | None = None
    summary: ExportSummary | None = None
    location: str | None = Field(default=None, description="In the store, for those who read that directly.")


def _basis(job_id: str | None, review: int) -> str:
    return f"{job_id} {review}"


class _Outbox(io.RawIOBase):
    """Holds what a zip has written until it is sent."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, part: bytes, /) -> int:  # type: ignore[override]
        self.parts.append(bytes(part))
        return len(part)

    def take(self) -> bytes:
        content, self.parts = b"".join(self.parts), []
        return content


def _zipped(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)
            yield outbox.take()
    yield outbox.take()


class ExportUses:
    """A delivery has one export. It lies in `exports/JOB/set`, and the tables that it was made from in `audit`."""

    def __init__(self, app: App, audited: AuditedTables) -> None:
        self._app = app
        self._store = app.store
        self._audited = audited

    def _job(self, audit: Audit, folder: str, options: ExportOptions) -> Job:
        datasets = datasets_of(self._app, audit)
        root = f"{self._store.location}/{folder}"
        spec = ExportSpec(**options.model_dump(), datasets=datasets, audit=f"{root}/audit", out=f"{root}/set")
        delivered = Delivered(site=audit.delivery.site)
        return Job(kind="export", datasets=datasets, options=Spec(), delivered=delivered, export=spec)

    def start(self, caller: Caller, named: Named, options: ExportOptions) -> ExportView:
        audit = find_audit(self._app, caller, named, "reviewer")
        if audit.delivery.state != "accepted":
            raise NotReadyError("only a delivery that has been accepted can be exported")
        reviewed = self._audited.reviewed(audit)
        note_holdings(self._app, audit.delivery, reviewed)
        job_id = new_job_id(named.id)
        with self._app.database.writing() as session:  # first, or the job would be cancelled as nobody's
            delivery = delivery_in(session, caller, named, "reviewer")
            if (delivery.state, delivery.last_job) != ("accepted", audit.job_id):
                raise ConflictError("the delivery has just changed; look at it again")
            earlier = delivery.export_job
            delivery.export_job, delivery.export_basis = job_id, _basis(audit.job_id, reviewed.last_review)
            note_activity(session, caller.name, "exported", delivery)
        if earlier:
            self._app.jobs.remove(earlier)
        folder = layout.export(job_id)
        report, images = (
            self._app.jobs.read_file(audit.job_id, audit.outcome, n) for n in ("report.json", "images.csv")
        )
        self._store.put(f"{folder}/audit/report.json", report)
        self._store.put(f"{folder}/audit/images.csv", DECIDED_FILES["images.csv"](reviewed, images))
        self._store.put(f"{folder}/audit/flags.csv", flags_for_export(reviewed))
        self._app.jobs.create(job_id, job_id, self._job(audit, folder, options))
        self._app.wake()
        return ExportView(state="running")

    def _view(self, delivery: Delivery) -> ExportView:
        jobs, job_id = self._app.jobs, delivery.export_job
        if job_id is None or jobs.find(job_id) is None:
            raise NotFoundError(_NO_EXPORT)
        with self._app.database.reading() as session:
            basis = _basis(delivery.last_job, last_review(session, delivery.id))
        if delivery.state != "accepted" or delivery.export_basis != basis:
            return ExportView(state="outdated", reason=as_sentence(_OUTDATED))
        if (outcome := jobs.outcome(job_id)) is None:
            return ExportView(state="running", progress=jobs.notes.progress(job_id)[0])
        if outcome.state != "succeeded":
            return ExportView(state="failed", reason=as_sentence(outcome.error or "it was cancelled"))
        summary = ExportSummary.model_validate_json(jobs.read_file(job_id, outcome, SUMMARY))
        return ExportView(state="ready", summary=summary, location=f"{layout.export(job_id)}/set")

    def get(self, caller: Caller, named: Named) -> ExportView:
        return self._view(find_delivery(self._app, caller, named, "reviewer"))

    def _ready(self, caller: Caller, named: Named) -> tuple[Delivery, str]:
        """With the export's folder. One that no longer says what people decided is given to nobody."""
        delivery = find_delivery(self._app, caller, named, "reviewer")
        view = self._view(delivery)
        if view.state != "ready":
            raise NotReadyError(view.reason or "the export has not finished")
        return delivery, layout.export(delivery.export_job or "")

    def download(self, caller: Caller, named: Named) -> Iterator[bytes]:
        """As a zip."""
        delivery, folder = self._ready(caller, named)
        names = sorted(files_below(locate(f"{self._store.location}/{folder}/set")))
        with self._app.database.writing() as session:
            note_activity(session, caller.name, "downloaded the training set of", delivery)
        return _zipped((name, self._store.get(f"{folder}/set/{name}")) for name in names)

    def table(self, caller: Caller, named: Named, name: str) -> bytes:
        """These name the originals, so they are no part of the training set."""
        delivery, folder = self._ready(caller, named)
        if name not in {EXPORTED, LEFT_OUT}:
            raise NotFoundError(f"an export has the tables {EXPORTED} and {LEFT_OUT}")
        note_view(self._app.database, caller.name, name, delivery)
        return self._store.get(f"{folder}/audit/{name}")
