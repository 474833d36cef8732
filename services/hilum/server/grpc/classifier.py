"""ClassifierService."""

from dataclasses import dataclass

import grpc

from hilum.app.uses.images import ImageUses
from hilum.app.uses.models import ModelUses
from hilum.domain.model import STORED
from hilum.server.grpc.gate import caller
from hilum.server.grpc.messages import image_of, model_of
from hilum.v1 import classifier_pb2 as messages
from hilum.v1 import classifier_pb2_grpc as stubs


@dataclass
class ClassifierServicer(stubs.ClassifierServiceServicer):
    images: ImageUses
    models: ModelUses

    def Predict(self, request: messages.PredictRequest, _: object) -> messages.PredictResponse:
        found = self.images.predict(caller(), image_of(request.image), model_of(request.model))
        return messages.PredictResponse(probabilities=found.probabilities, device=found.device, unfit=found.unfit)

    def RegisterModel(self, request: messages.RegisterModelRequest, _: object) -> messages.RegisterModelResponse:
        model = self.models.register(caller(), request.name, model_of(request.model))
        return messages.RegisterModelResponse(location=STORED + request.name, classes=model.card.classes)

    def ListModels(self, request: messages.ListModelsRequest, _: object) -> messages.ListModelsResponse:
        names, token = self.models.page(caller(), request.page_size, request.page_token)
        return messages.ListModelsResponse(names=names, next_page_token=token)

    def DeleteModel(self, request: messages.DeleteModelRequest, _: object) -> messages.DeleteModelResponse:
        self.models.delete(caller(), request.name)
        return messages.DeleteModelResponse()

    def add_to(self, server: grpc.Server) -> None:
        stubs.add_ClassifierServiceServicer_to_server(self, server)
