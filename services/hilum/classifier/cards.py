"""Completes a model's card from the model itself, and refuses one that cannot work. Needs torch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from hilum.domain.errors import InputError
from hilum.domain.model import MAX_OUTPUTS, UNNAMED_CLASSES, Model, ModelCard
from hilum.domain.wording import count, listing
from hilum.models.folder import as_card
from hilum.models.loader import Loader, lent_module, probe_images
from hilum.models.memory import within_memory

_HOW_TO_DECLARE = "in a YAML file beside it with the same stem, or with --model-card"
Fields = dict[str, Any]


@dataclass(frozen=True)
class _ReadOff:
    """What a model shows of itself."""

    fixed: Fields = field(default_factory=dict)
    """Its card must agree."""
    usual: Fields = field(default_factory=dict)
    """What its architecture has in `library`, for a card that does not say."""
    library: str = "timm"
    implied: Fields = field(default_factory=dict)
    """It replaces what the card says."""
    notes: tuple[str, ...] = ()


def _saved_normalisation(card: ModelCard, saved: Fields) -> Fields:
    """A wrapper that keeps a mean and std applies them itself, so a card may repeat them or say that there are none."""
    for name, neutral in (("mean", 0), ("std", 1)):
        declared = getattr(card, name)
        if declared is None or set(declared) == {neutral}:
            continue
        if len(declared) not in {1, len(saved[name])} or not np.allclose(declared, saved[name], rtol=1e-3):
            raise InputError(
                f"its file holds a 'mean' and a 'std' for its input, and its card gives another {name}; take it out of "
                "the card, or export the model to ONNX"
            )
    if card.white / 255 < max(saved["std"]) <= card.white and max(saved["mean"]) <= card.white:
        return saved
    raise InputError(
        f"the 'mean' and 'std' in its file do not suit pixels from 0 to {card.white:g}; set 'white' in its card"
    )


def _read_off_weights(model: Model, loader: Loader) -> _ReadOff:
    rebuilt = loader.rebuilt(model)
    usual, notes = rebuilt.library.usual_input(), rebuilt.notes
    implied: Fields = {"output": "logits"}
    if rebuilt.normalisation:
        implied |= _saved_normalisation(model.card, rebuilt.normalisation)
        notes += ("the 'mean' and 'std' in its file normalise its input",)
    if rebuilt.has_operating_points:
        implied |= {"multi_label": True}
        usual = {}  # TorchXRayVision's networks do not take ImageNet's input
    elif rebuilt.outputs > 1 and "multi_label" not in model.card.model_fields_set:
        notes += ("it ends in a softmax (for a sigmoid, set 'multi_label: true')",)
    return _ReadOff({"channels": rebuilt.channels}, usual, rebuilt.library.name, implied, notes)


def _read_off_module(module: torch.nn.Module) -> _ReadOff:
    stem = next((layer for layer in module.modules() if isinstance(layer, torch.nn.Conv2d)), None)
    usual: Fields = {"channels": stem and stem.in_channels}
    if config := getattr(module, "pretrained_cfg", None):
        usual |= {"size": tuple(config["input_size"][1:]), "mean": tuple(config["mean"]), "std": tuple(config["std"])}
    return _ReadOff(usual=usual)


def _read_off(model: Model, loader: Loader) -> _ReadOff:
    if network := loader.network(model):
        network.signature.check_takes_images()
        return _ReadOff(fixed={"size": network.signature.size, "channels": network.signature.channels})
    if model.served:
        return _read_off_module(lent_module(model.served))
    return _read_off_weights(model, loader)


def _with_input(model: Model, loader: Loader) -> Model:
    shown = _read_off(model, loader)
    fields, usual = model.card.model_dump() | shown.implied, shown.usual
    for name, value in shown.fixed.items():
        if value and fields[name] not in (None, value):
            raise InputError(f"its card gives {name} {fields[name]}, but the model takes {value}")
        fields[name] = value or fields[name]
    channels = fields["channels"] = fields["channels"] or usual.get("channels") or 3
    borrowed: Fields = {
        name: usual[name]
        for name in ("size", "mean", "std")
        if fields[name] is None and name in usual and (name == "size" or channels == len(usual[name]))
    }
    fields |= borrowed
    if missing := [name for name in ("size", "mean", "std") if fields[name] is None]:
        raise InputError(f"its preprocessing is not declared; give {listing(missing)} {_HOW_TO_DECLARE}")
    if {len(fields["mean"]), len(fields["std"])} - {1, channels}:
        raise InputError(f"it takes {count(channels, 'channel')}, so mean and std need that many values, or one")
    notes = model.assumed + shown.notes
    if borrowed:
        notes += (f"it takes {shown.library}'s usual {listing(f'{n} {v}' for n, v in borrowed.items())}",)
    return model.model_copy(update={"card": as_card(fields, "its card"), "assumed": notes})


def _classes(card: ModelCard, outputs: int) -> tuple[str, ...]:
    if outputs > MAX_OUTPUTS:
        raise InputError(f"it gives {outputs:,} values for an image, so it is no classifier")
    if outputs == 1 and len(card.classes) < 2 and not (card.multi_label and card.classes):
        return (f"not {card.classes[0]}", *card.classes) if card.classes else UNNAMED_CLASSES
    if card.classes and len(card.classes) != outputs and (len(card.classes), outputs) != (2, 1):
        raise InputError(
            f"it has {count(outputs, 'output')}, but its card names {count(len(card.classes), 'class', 'classes')}"
        )
    return card.classes or tuple(map(str, range(outputs)))


def _with_output(model: Model, loader: Loader) -> Model:
    card = model.card
    outputs = within_memory(loader.single(model).outputs, probe_images(card))
    if (outputs == outputs[0]).all():
        raise InputError("it gives the same output for every image; its preprocessing is probably wrong")
    bounded = bool(((outputs >= 0) & (outputs <= 1)).all())
    sum_to_one = bool((outputs.sum(1) - 1).abs().max() < 1e-2)
    kind = card.output or ("probabilities" if bounded else "logits")
    if card.output is None and bounded and not sum_to_one and not card.multi_label and outputs.shape[1] > 1:
        raise InputError("its outputs lie in 0..1 but do not sum to 1; set 'multi_label: true' or 'output: logits'")
    notes = model.assumed if card.output else (*model.assumed, f"its outputs are {kind}")
    card = card.model_copy(update={"output": kind, "classes": _classes(card, outputs.shape[1])})
    return model.model_copy(update={"card": card, "assumed": notes})


def completed(model: Model, loader: Loader) -> Model:
    try:
        if not model.members:
            return _with_output(_with_input(model, loader), loader)
    except InputError as error:
        anonymous = error.anonymous or "a model cannot be run as its card describes it"
        raise InputError(f"the model {model.name}: {error}", anonymous=anonymous) from error.__cause__
    members = tuple(completed(member, loader) for member in model.members)
    classes = model.card.classes or members[0].card.classes
    if any((m.card.classes, m.card.multi_label) != (classes, members[0].card.multi_label) for m in members):
        raise InputError(
            f"the ensemble {model.name} and its members have different classes, or have them in another order",
            anonymous="an ensemble's members have different classes",
        )
    return model.model_copy(update={"members": members, "card": model.card.model_copy(update={"classes": classes})})
