"""Models as files: Hilum's folder, an ONNX file, or weights."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import FailFast, TypeAdapter, ValidationError

from hilum.domain.documents import MAX_BYTES, load_document
from hilum.domain.errors import ForbiddenError, InputError
from hilum.domain.model import (
    CARD_FILE,
    CARD_VERSION,
    MAX_MODEL_BYTES,
    ONNX_FILE,
    SEEN_FILE,
    WEIGHTS_FILE,
    Model,
    ModelCard,
)
from hilum.domain.remedy import as_done
from hilum.domain.validation import validated
from hilum.domain.values import Blob
from hilum.engine.places import locate, on_this_machine
from hilum.stats.subsets import MOST_MODELS

CARD_KEY, SEEN_KEY = "hilum.card", "hilum.images"
"""In an exported ONNX file's metadata, so that the file works without its folder."""
_MAX_FOLDER_BYTES = 16 * 2**30
_CARD_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_SEEN_BYTES = 128 * 2**20
_MOST_SEEN = 2_000_000
_SEEN = TypeAdapter(dict[str, Annotated[list[str], FailFast()]])

Put = Callable[[bytes], Blob]
Declared = Mapping[str, Any] | None


def _read(path: Path, limit: int = MAX_MODEL_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            problem = f"is over the limit of {round(limit / 2**20):,} MiB"
            raise InputError(f"{path} {problem}", anonymous=f"a model's file {problem}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", anonymous="a model's file cannot be read") from error


def as_card(fields: Any, where: str) -> ModelCard:
    if not isinstance(fields, Mapping):
        raise InputError(f"{where} must hold 'field: value' lines")
    if str(fields.get("format_version", 1)) not in map(str, range(1, CARD_VERSION + 1)):
        raise InputError(f"{where} is for a newer Hilum; this one reads up to version {CARD_VERSION}")
    card = validated(ModelCard, {str(name).replace("-", "_"): value for name, value in fields.items()}, where)
    # `training` may hold anything, and a card that was given as a dict has met no limit yet.
    try:
        written = card.model_dump_json()
    except ValueError:
        raise InputError(f"{where}: training is nested too deeply, or holds what is not text or a number") from None
    load_document(written.encode(), f"{where}, as {CARD_FILE}")
    return card


def parse_card(content: bytes, where: str) -> ModelCard:
    return as_card(load_document(content, where), where)


def read_card(path: Path) -> ModelCard:
    if path.suffix != ".json":
        return parse_card(_read(path, MAX_BYTES), str(path))
    # The record of a very long training is within the limit only without its indentation.
    return parse_card(re.sub(rb"\n +", b"\n", _read(path, 2 * MAX_BYTES)), str(path))


def _checked_seen(content: bytes, where: str) -> bytes:
    """`images.json`. Its values are counted before it is parsed, since each takes far more memory than text."""
    anonymous = f"a model's {SEEN_FILE} is damaged or too large"
    if len(content) > _MAX_SEEN_BYTES or sum(map(content.count, (b",", b"[", b"{"))) > _MOST_SEEN:
        raise InputError(f"{where} lists more than the limit of {_MOST_SEEN:,} images", anonymous=anonymous)
    try:
        _SEEN.validate_json(content)
    except ValidationError:
        raise InputError(f"{where} is damaged; it must hold lists of digests", anonymous=anonymous) from None
    return content


def _card_for(path: Path, declared: Declared, embedded: bytes | None = None) -> ModelCard:
    for suffix in _CARD_SUFFIXES:
        if path.with_suffix(suffix).is_file():
            return read_card(path.with_suffix(suffix))
    if embedded:
        return parse_card(embedded, f"{path}: {CARD_FILE}")
    return as_card(declared or {}, "--model-card")


def _check_repeats_remedy(path: Path, card: ModelCard, embedded: bytes) -> None:
    """A card beside a file outranks the one inside it, and must not drop its remedy by saying nothing."""
    if "remedy" in card.model_fields_set or b'"remedy"' not in embedded:
        return
    if remedy := parse_card(embedded, f"{path}: {CARD_FILE}").remedy:
        raise InputError(
            f"{path} learnt from pictures that were {as_done(remedy)}, and the card beside it has no 'remedy'; "
            "delete that card, or give it the 'remedy' and 'modality' that 'hilum train' wrote"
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
    # protobuf answers with bytes where a text is not UTF-8.
    metadata = {e.key: e.value.encode() if isinstance(e.value, str) else e.value for e in proto.metadata_props}
    card = _card_for(path, declared, metadata.get(CARD_KEY))
    _check_repeats_remedy(path, card, metadata.get(CARD_KEY, b""))
    return Model(
        name=path.parent.name if path.name == ONNX_FILE else path.stem,
        card=card,
        onnx=put(proto.SerializeToString()),
        seen=put(_checked_seen(metadata[SEEN_KEY], f"{path}: {SEEN_FILE}")) if SEEN_KEY in metadata else None,
    )


def _read_weights(path: Path, architecture: str | None, declared: Declared, put: Put) -> Model:
    weights = _read(path)
    assumed: tuple[str, ...] = ()
    if path.suffix != ".safetensors":
        from hilum.models.checkpoints import as_safetensors

        weights, assumed = as_safetensors(path)
    card = _card_for(path, declared)
    if not (architecture := architecture or card.architecture):
        raise InputError(f"{path} holds only weights; name their architecture, as in resnet50:{path.name}")
    card = card.model_copy(update={"architecture": architecture})
    return Model(name=path.stem, card=card, weights=put(weights), assumed=assumed)


def _read_folder(folder: Path, put: Put, *, member: bool = False) -> Model:
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"{folder} has no {CARD_FILE}; give a folder that 'hilum train' wrote, or the model's file")
    card = read_card(folder / CARD_FILE)
    if len(card.members) > MOST_MODELS:
        raise InputError(f"{folder / CARD_FILE}: its members are over the limit of {MOST_MODELS}")
    if card.members != (() if member else member_folders(len(card.members))):
        raise InputError(f"{folder / CARD_FILE}: members must be members/1, members/2 and so on, and no ensembles")
    if card.members and card.remedy:
        raise InputError(f"{folder / CARD_FILE}: an ensemble has no remedy of its own; each member's card gives one")
    weights = put(_read(folder / WEIGHTS_FILE)) if (folder / WEIGHTS_FILE).is_file() else None
    seen = None
    if (folder / SEEN_FILE).is_file():
        seen = put(_checked_seen(_read(folder / SEEN_FILE, _MAX_SEEN_BYTES), str(folder / SEEN_FILE)))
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
            anonymous = error.anonymous or "a model's files cannot be used"
            raise type(error)(str(error).replace(str(path), place), anonymous=anonymous) from None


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
