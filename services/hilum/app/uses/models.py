"""Stored models: register, list, open and delete."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hilum.app.access.activity import note_activity
from hilum.app.access.caller import Caller
from hilum.app.app import App, page_of
from hilum.app.options.locations import NAME, checked_name
from hilum.classifier.steps import import_models
from hilum.domain.errors import ConflictError, InputError, NotFoundError
from hilum.domain.model import CARD_FILE, ONNX_FILE, STORED, Model
from hilum.engine import layout
from hilum.engine.places import file_version, locate
from hilum.engine.store import get_if_there
from hilum.engine.workspace import Workspace
from hilum.models.folder import model_files


@dataclass(frozen=True)
class NamedModel:
    location: str
    card: dict[str, Any]


class ModelUses:
    def __init__(self, app: App) -> None:
        self._app = app
        self._store = app.store
        self._import_once = lru_cache(maxsize=8)(self._import)

    @staticmethod
    def _import(workspace: Workspace, location: str, card: str, _version: object) -> Model:
        return import_models((location,), json.loads(card)).run(workspace).models[0]

    def _exists(self, name: str) -> bool:
        return self._store.exists(f"{layout.model(name)}/{CARD_FILE}")

    def open(self, caller: Caller, workspace: Workspace, model: NamedModel) -> Model:
        """A stored model is opened once; any other may have changed since the last call."""
        caller.require("admin")  # a model knows something of every site that it was trained on
        location = caller.locator.model(model.location, "")
        card = json.dumps(model.card)
        if not location.startswith(STORED):
            return self._import(workspace, location, card, None)
        folder = locate(f"{self._store.location}/{layout.model(location.removeprefix(STORED))}")
        version = file_version(folder / CARD_FILE), file_version(folder / ONNX_FILE)
        return self._import_once(workspace, location, card, version)

    def register(self, caller: Caller, name: str, named: NamedModel) -> Model:
        """Doing so again with the same files changes nothing."""
        caller.require("admin")
        folder = layout.model(checked_name(name))

        def store_files(workspace: Workspace) -> Model:
            model = self.open(caller, workspace, named)
            if model.served:
                raise InputError("a model that Triton serves has no files to register")
            taken = self._exists(name)
            if not taken:
                self._store.delete_folder(folder)  # what an interrupted call left
            for file, blob in model_files(model, workspace.put_blob).items():
                if not taken:
                    self._store.put(f"{folder}/{file}", workspace.blob(blob))
                elif get_if_there(self._store, f"{folder}/{file}") != workspace.blob(blob):
                    raise ConflictError(f"there is another model '{name}' already")
            return model

        return self._app.in_turn(store_files)

    def page(self, caller: Caller, size: int, token: str) -> tuple[list[str], str]:
        caller.require("admin")
        names, token = page_of(sorted(self._store.names(layout.MODELS)), size, token)
        return list(filter(self._exists, names)), token

    def delete(self, caller: Caller, name: str) -> None:
        caller.require("admin")
        if not NAME.fullmatch(name) or not self._exists(name):
            raise NotFoundError(f"there is no model '{name[:128]}'")
        with self._app.database.writing() as session:
            note_activity(session, caller.name, "deleted", detail=f"the model {name}")
        self._store.delete(f"{layout.model(name)}/{CARD_FILE}")
        self._store.delete_folder(layout.model(name))
