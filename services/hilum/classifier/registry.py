"""Brings models into the store from wherever they are named."""

import re
import uuid
from collections import Counter

from hilum.domain.errors import InputError
from hilum.domain.model import MODULE, STORED, TRITON, Model
from hilum.engine import layout
from hilum.engine.workspace import Workspace
from hilum.models.folder import Declared, as_card, read_model
from hilum.stats.subsets import MOST_MODELS


def _named_apart(models: list[Model], locations: tuple[str, ...]) -> list[Model]:
    """Two runs' `epoch-010` are told apart by the folders above them, or else by their place in the list."""
    names = [model.name for model in models]
    for depth in (2, 3, 4):
        repeats = Counter(names)
        names = [
            "/".join(location.split("/")[-depth:]) if repeats[name] > 1 and "://" not in location else name
            for name, location in zip(names, locations, strict=True)
        ]
    repeats = Counter(names)
    return [
        model.model_copy(update={"name": f"{name} ({number})" if repeats[name] > 1 else name})
        for number, (model, name) in enumerate(zip(models, names, strict=True), 1)
    ]


def _import(workspace: Workspace, location: str, declared: Declared, *, pickles: bool) -> Model:
    if location.startswith((MODULE, TRITON)):
        card, name = (
            as_card(declared or {}, "--model-card"),
            re.sub(r"^\w+://([^/]*:\d+/|[0-9a-f]{32}/)?", "", location),
        )
        # What a server holds under a name can change, so nothing computed from it is used by a later job.
        return Model(name=name, card=card, served=location, revision=uuid.uuid4().hex)
    if location.startswith(STORED):
        location = f"{workspace.store.location}/{layout.model(location.removeprefix(STORED))}"
    return read_model(location, declared, workspace.put_blob, pickles=pickles)


def import_models(
    workspace: Workspace, locations: tuple[str, ...], declared: Declared, *, pickles: bool
) -> list[Model]:
    if len(locations) > MOST_MODELS:
        raise InputError(f"{len(locations)} models are over the limit of {MOST_MODELS}")
    return _named_apart([_import(workspace, location, declared, pickles=pickles) for location in locations], locations)
