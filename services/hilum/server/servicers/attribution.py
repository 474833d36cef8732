"""AttributionService."""

from functools import partial

import grpc
import numpy as np

from hilum.domain.errors import NotReadyError
from hilum.domain.heatmaps import select_methods
from hilum.domain.options import AuditOptions
from hilum.domain.validation import validated
from hilum.server.servicers.desk import Desk
from hilum.v1 import attribution_pb2 as messages
from hilum.v1 import attribution_pb2_grpc as stubs
from hilum.wiring import Services


class Servicer(stubs.AttributionServiceServicer):
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def Explain(self, request: messages.ExplainRequest, _: object) -> messages.ExplainResponse:
        return self._desk.in_turn(partial(self._explain, request))

    def _explain(self, request: messages.ExplainRequest, services: Services) -> messages.ExplainResponse:
        methods = select_methods([request.method] if request.method else [])
        samples = validated(AuditOptions, {"samples": request.samples or None}, "").samples
        model, picture = self._desk.model(services, request.model), self._desk.picture(request.image)
        if (method := next((method for method in methods if not method.obstacle(model)), None)) is None:
            raise NotReadyError(f"no {methods[0].title}: {methods[0].obstacle(model)}")
        probabilities, device = services.classifier.predict_one(model, picture)
        likeliest = int(model.card.likeliest(np.array(probabilities)))
        explained = model.class_number(request.explained_class) if request.explained_class else likeliest
        values = services.attribution.draw_one(
            model, picture, method, explained, samples or method.thorough_samples, request.seed
        )
        return messages.ExplainResponse(
            method=method.name,
            explained_class=model.card.classes[explained],
            probability=probabilities[explained],
            height=values.shape[0],
            width=values.shape[1],
            values=values.astype("<f4").tobytes(),
            valid=bool(np.ptp(values)),
            device=device if method.needs == "outputs" else services.attribution.gradient_device(),
        )


def add_to(server: grpc.Server, desk: Desk) -> str:
    stubs.add_AttributionServiceServicer_to_server(Servicer(desk), server)
    return "hilum.v1.AttributionService"
