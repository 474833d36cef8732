"""AttributionService."""

from dataclasses import dataclass

import grpc
import numpy as np

from hilum.app.uses.images import ImageUses
from hilum.domain.specs import ExplainSpec
from hilum.domain.validation import validated
from hilum.server.grpc.gate import caller
from hilum.server.grpc.messages import image_of, model_of
from hilum.v1 import attribution_pb2 as messages
from hilum.v1 import attribution_pb2_grpc as stubs


@dataclass
class AttributionServicer(stubs.AttributionServiceServicer):
    images: ImageUses

    def Explain(self, request: messages.ExplainRequest, _: object) -> messages.ExplainResponse:
        fields = {
            "methods": request.method,
            "explained_class": request.explained_class,
            "samples": request.samples or None,
        }
        options = validated(ExplainSpec, fields, "")
        found = self.images.explain(caller(), image_of(request.image), model_of(request.model), options, request.seed)
        return messages.ExplainResponse(
            method=found.method,
            explained_class=found.explained_class,
            probability=found.probability,
            height=found.values.shape[0],
            width=found.values.shape[1],
            values=found.values.astype("<f4").tobytes(),
            valid=bool(np.ptp(found.values)),
            device=found.device,
            unfit=found.unfit,
        )

    def add_to(self, server: grpc.Server) -> None:
        stubs.add_AttributionServiceServicer_to_server(self, server)
