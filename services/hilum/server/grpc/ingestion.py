"""IngestionService."""

from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from hilum.app.uses.collections import CollectionUses
from hilum.server.grpc.gate import caller
from hilum.server.grpc.messages import dataset_of, image_of
from hilum.v1 import ingestion_pb2 as messages
from hilum.v1 import ingestion_pb2_grpc as stubs

_ROWS_PER_MESSAGE = 1000


@dataclass
class IngestionServicer(stubs.IngestionServiceServicer):
    collections: CollectionUses

    def IngestDataset(
        self, request: messages.IngestDatasetRequest, _: object
    ) -> Iterator[messages.IngestDatasetResponse]:
        rows = self.collections.ingest(caller(), dataset_of(request.dataset), request.against, request.collection)
        columns = [name for name in messages.ImageRow.DESCRIPTOR.fields_by_name if name in rows.columns]
        for part in rows.sort("path", "frame").select(columns).iter_slices(_ROWS_PER_MESSAGE):
            yield messages.IngestDatasetResponse(
                images=[messages.ImageRow(**row) for row in part.iter_rows(named=True)]
            )

    def FindCopy(self, request: messages.FindCopyRequest, _: object) -> messages.FindCopyResponse:
        row = self.collections.find_copy(caller(), image_of(request.image), request.collections)
        return messages.FindCopyResponse(
            seen=bool(row["elsewhere"]),
            collection=row["elsewhere"],
            path=row["elsewhere_path"],
            score=row["elsewhere_score"],
        )

    def DeleteCollection(
        self, request: messages.DeleteCollectionRequest, _: object
    ) -> messages.DeleteCollectionResponse:
        self.collections.delete(caller(), request.collection)
        return messages.DeleteCollectionResponse()

    def add_to(self, server: grpc.Server) -> None:
        stubs.add_IngestionServiceServicer_to_server(self, server)
