"""Models as files: Hilum's folder, an ONNX file, or timm weights."""

import pickle
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hilum.domain.documents import load_document
from hilum.domain.errors import ForbiddenError, InputError
from hilum.domain.model import CARD_FILE, ONNX_FILE, SEEN_FILE, WEIGHTS_FILE, Model, ModelCard
from hilum.domain.steps import Blob
from hilum.domain.validation import validated
from hilum.runtime.places import locate, on_this_machine

CARD_KEY, SEEN_KEY = "hilum.card", "hilum.images"
"""In an exported ONNX file's metadata, so that the file works without its folder."""
MAX_MODEL_BYTES = 2**31 - 1
_MAX_FOLDER_BYTES = 16 * 2**30
_CARD_SUFFIXES = (".yaml", ".yml", ".json")
_WRAPPERS = ("state_dict", "model_state_dict", "model")

Put = Callable[[bytes], Blob]
Declared = Mapping[str, Any] | None


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError(f"{path} is over the limit of 2 GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def as_card(fields: Any, where: str) -> ModelCard:
    if not isinstance(fields, Mapping):
        raise InputError(f"{where} must hold 'field: value' lines")
    if str(fields.get("format_version", 1)) != "1":
        raise InputError(f"{where} is for a newer Hilum; this one reads version 1")
    return validated(ModelCard, {str(name).replace("-", "_"): value for name, value in fields.items()}, where)


def parse_card(content: bytes, where: str) -> ModelCard:
    return as_card(load_document(content, where), where)


def read_card(path: Path) -> ModelCard:
    return parse_card(_read(path), str(path))


def _card_for(path: Path, declared: Declared, embedded: str | None = None) -> ModelCard:
    for suffix in _CARD_SUFFIXES:
        if path.with_suffix(suffix).is_file():
            return read_card(path.with_suffix(suffix))
    return (
        parse_card(embedded.encode(), f"{path}: {CARD_FILE}") if embedded else as_card(declared or {}, "--model-card")
    )


def _whole_onnx(path: Path) -> Any:
    """With any weights from a data file beside it inside, so that nothing later reads a path that it names."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_from_string(_read(path))
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError):
        raise InputError(f"{path} is not a complete ONNX model, or its data file is missing") from None
    if not proto.graph.node:
        raise InputError(f"{path} is not an ONNX model")
    return proto


def _read_onnx(path: Path, declared: Declared, put: Put) -> Model:
    proto = _whole_onnx(path)
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    return Model(
        name=path.parent.name if path.name == ONNX_FILE else path.stem,
        card=_card_for(path, declared, metadata.get(CARD_KEY)),
        onnx=put(proto.SerializeToString()),
        seen=put(metadata[SEEN_KEY].encode()) if SEEN_KEY in metadata else None,
    )


def _from_pickle(path: Path) -> bytes:
    from safetensors.torch import save

    from hilum.models.torch_runtime import torch

    refusal = InputError(
        f"{path} does not load as weights alone, and Hilum runs no code from a file; save the model's "
        "state_dict() or export it to ONNX"
    )
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError, zipfile.BadZipFile):
        raise refusal from None
    if not isinstance(state, Mapping):
        raise refusal
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), Mapping)), state)
    return save({name: value.contiguous().clone() for name, value in state.items() if torch.is_tensor(value)})


def _read_weights(path: Path, architecture: str | None, declared: Declared, put: Put) -> Model:
    content = _read(path)
    weights, card = content if path.suffix == ".safetensors" else _from_pickle(path), _card_for(path, declared)
    if not (architecture := architecture or card.architecture):
        raise InputError(f"{path} holds only weights; name their timm architecture, as in resnet50:{path.name}")
    return Model(name=path.stem, card=card.model_copy(update={"architecture": architecture}), weights=put(weights))


def _read_folder(folder: Path, put: Put, *, member: bool = False) -> Model:
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"{folder} has no {CARD_FILE}; give a folder that 'hilum train' wrote, or the model's file")
    card = read_card(folder / CARD_FILE)
    if card.members != (() if member else member_folders(len(card.members))):
        raise InputError(f"{folder / CARD_FILE}: members must be members/1, members/2 and so on, and no ensembles")
    weights, seen = (
        put(_read(folder / name)) if (folder / name).is_file() else None for name in (WEIGHTS_FILE, SEEN_FILE)
    )
    onnx = put(_whole_onnx(folder / ONNX_FILE).SerializeToString()) if (folder / ONNX_FILE).is_file() else None
    members = tuple(_read_folder(folder / name, put, member=True) for name in card.members)
    if not (weights or onnx or members):
        raise InputError(f"{folder} has neither {WEIGHTS_FILE} nor {ONNX_FILE}")
    return Model(name=folder.name, card=card, weights=weights, onnx=onnx, seen=seen, members=members)


def split_architecture(location: str) -> tuple[str | None, str]:
    """`resnet50:weights.pt` names both an architecture and a file."""
    named = re.fullmatch(r"(?:timm:)?([a-z][\w.]+):(?!//)(.+)", location)
    return (named[1], named[2]) if named else (None, location)


def read_model(location: str, declared: Declared, put: Put, *, pickles: bool) -> Model:
    """`declared` is the card of a file that has none beside it or in it."""
    architecture, place = split_architecture(location)
    with on_this_machine(locate(place), _MAX_FOLDER_BYTES) as path:
        try:
            if not path.exists():
                raise InputError(f"the model {path} does not exist")
            if path.is_dir():
                return _read_folder(path, put)
            if path.suffix.lower() == ".onnx":
                return _read_onnx(path, declared, put)
            if path.suffix != ".safetensors" and not pickles:
                raise ForbiddenError("a server opens no pickle; give a model's folder, ONNX or safetensors")
            return _read_weights(path, architecture, declared, put)
        except InputError as error:
            raise type(error)(str(error).replace(str(path), place)) from None


def member_folders(members: int) -> tuple[str, ...]:
    return tuple(f"members/{number}" for number in range(1, members + 1))


def model_files(model: Model, put: Put) -> dict[str, Blob]:
    """The model's folder. The card comes last, so that a folder with a card is complete."""
    files = {
        f"{folder}/{name}": blob
        for folder, member in zip(model.card.members, model.members, strict=True)
        for name, blob in model_files(member, put).items()
    }
    own = {WEIGHTS_FILE: model.weights, ONNX_FILE: model.onnx, SEEN_FILE: model.seen}
    files |= {name: blob for name, blob in own.items() if blob}
    return files | {CARD_FILE: put(model.card.model_dump_json(indent=1).encode())}
