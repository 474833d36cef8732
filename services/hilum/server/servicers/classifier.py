"""ClassifierService."""

from functools import partial

import grpc

from hilum.domain.errors import ConflictError, InputError, NotFoundError
from hilum.domain.model import CARD_FILE, STORED
from hilum.locations import NAME, checked_name
from hilum.models.folder import model_files
from hilum.runtime.store import get_if_there
from hilum.server.servicers.desk import Desk, page_of
from hilum.v1 import classifier_pb2 as messages
from hilum.v1 import classifier_pb2_grpc as stubs
from hilum.wiring import Services


class Servicer(stubs.ClassifierServiceServicer):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._store = desk, desk.services.store

    def Predict(self, request: messages.PredictRequest, _: object) -> messages.PredictResponse:
        return self._desk.in_turn(partial(self._predict, request))

    def _predict(self, request: messages.PredictRequest, services: Services) -> messages.PredictResponse:
        model = self._desk.model(services, request.model)
        probabilities, device = services.classifier.predict_one(model, self._desk.picture(request.image))
        return messages.PredictResponse(
            probabilities=dict(zip(model.card.classes, probabilities, strict=True)), device=device
        )

    def RegisterModel(self, request: messages.RegisterModelRequest, _: object) -> messages.RegisterModelResponse:
        return self._desk.in_turn(partial(self._register, request))

    def _register(self, request: messages.RegisterModelRequest, services: Services) -> messages.RegisterModelResponse:
        folder = f"models/{checked_name(request.name)}"
        model, workspace = self._desk.model(services, request.model), services.workspace
        if model.served:
            raise InputError("a model that Triton serves has no files to register")
        taken = self._store.exists(f"{folder}/{CARD_FILE}")
        if not taken:
            self._store.delete_folder(folder)  # what an interrupted call left
        for name, blob in model_files(model, workspace.put_blob).items():
            if not taken:
                self._store.put(f"{folder}/{name}", workspace.blob(blob))
            elif get_if_there(self._store, f"{folder}/{name}") != workspace.blob(blob):
                raise ConflictError(f"there is another model '{request.name}' already")
        return messages.RegisterModelResponse(location=STORED + request.name, classes=model.card.classes)

    def ListModels(self, request: messages.ListModelsRequest, _: object) -> messages.ListModelsResponse:
        names, token = page_of(sorted(self._store.names("models")), request.page_size, request.page_token)
        whole = [name for name in names if self._store.exists(f"models/{name}/{CARD_FILE}")]
        return messages.ListModelsResponse(names=whole, next_page_token=token)

    def DeleteModel(self, request: messages.DeleteModelRequest, _: object) -> messages.DeleteModelResponse:
        if not NAME.fullmatch(request.name) or not self._store.exists(f"models/{request.name}/{CARD_FILE}"):
            raise NotFoundError(f"there is no model '{request.name[:128]}'")
        self._store.delete(f"models/{request.name}/{CARD_FILE}")
        self._store.delete_folder(f"models/{request.name}")
        return messages.DeleteModelResponse()


def add_to(server: grpc.Server, desk: Desk) -> str:
    stubs.add_ClassifierServiceServicer_to_server(Servicer(desk), server)
    return "hilum.v1.ClassifierService"
