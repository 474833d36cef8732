"""IngestionService."""

import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import grpc
import polars as pl

from hilum.domain.errors import InputError, NotFoundError
from hilum.domain.manifest import USABLE
from hilum.domain.options import AuditOptions, Dataset, Job
from hilum.ingestion.collections import forget
from hilum.orchestrator.plans.ingest import deduplicate
from hilum.runtime.local import LocalSteps
from hilum.server.local_jobs import measured
from hilum.server.repairing import with_services
from hilum.server.servicers.desk import Desk
from hilum.v1 import ingestion_pb2 as messages
from hilum.v1 import ingestion_pb2_grpc as stubs
from hilum.wiring import Services

_ROWS_PER_MESSAGE = 1000


class Servicer(stubs.IngestionServiceServicer):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._store = desk, desk.services.store

    def _rows(self, job: Job, workers: int) -> pl.DataFrame:
        fresh = tuple(dataset.model_copy(update={"reading": uuid.uuid4().hex}) for dataset in job.datasets)

        def rows(services: Services) -> pl.DataFrame:
            steps = LocalSteps(measured(services.call), workers)
            manifest = steps.complete(deduplicate(steps, job.model_copy(update={"datasets": fresh})))
            return services.workspace.table(manifest.table)

        return with_services(self._desk.services, rows)

    def IngestDataset(
        self, request: messages.IngestDatasetRequest, _: object
    ) -> Iterator[messages.IngestDatasetResponse]:
        if request.collection == "*":
            raise InputError("a collection cannot be named *")
        with self._desk.admission.turn():
            job = self._desk.job("audit", [request.dataset], {"collections": list(request.against)})
            rows = self._rows(
                job.model_copy(update={"remember_as": request.collection or None}), self._desk.settings.workers
            )
        columns = [name for name in messages.ImageRow.DESCRIPTOR.fields_by_name if name in rows.columns]
        for part in rows.sort("path", "frame").select(columns).iter_slices(_ROWS_PER_MESSAGE):
            yield messages.IngestDatasetResponse(
                images=[messages.ImageRow(**row) for row in part.iter_rows(named=True)]
            )

    def FindCopy(self, request: messages.FindCopyRequest, _: object) -> messages.FindCopyResponse:
        with self._desk.admission.turn(), tempfile.TemporaryDirectory() as folder:
            Path(folder, "image").write_bytes(self._desk.content(request.image))
            dataset = Dataset(name="image", location=folder, files=("image",))
            rows = self._rows(
                Job(datasets=(dataset,), options=AuditOptions(collections=tuple(request.collections) or ("*",))), 1
            )
        if (found := rows.filter(USABLE, frame=request.image.frame)).is_empty():
            raise InputError(
                rows["reason"][0] if rows.filter(USABLE).is_empty() else f"the image has no frame {request.image.frame}"
            )
        row = found.row(0, named=True)
        return messages.FindCopyResponse(
            seen=bool(row["elsewhere"]),
            collection=row["elsewhere"],
            path=row["elsewhere_path"],
            score=row.get("elsewhere_score") or 0,
        )

    def DeleteCollection(
        self, request: messages.DeleteCollectionRequest, _: object
    ) -> messages.DeleteCollectionResponse:
        if not forget(self._store, request.collection):
            raise NotFoundError(f"there is no collection '{request.collection[:128]}'")
        return messages.DeleteCollectionResponse()


def add_to(server: grpc.Server, desk: Desk) -> str:
    stubs.add_IngestionServiceServicer_to_server(Servicer(desk), server)
    return "hilum.v1.IngestionService"
