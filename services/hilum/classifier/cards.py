"""Completes a model's card from the model itself, and refuses one that cannot work. Needs torch."""

from typing import Any

import torch

from hilum.domain.errors import InputError
from hilum.domain.model import UNNAMED_CLASSES, Model, ModelCard
from hilum.domain.wording import count, listing
from hilum.models.architectures import published_config, stem_weight
from hilum.models.folder import as_card
from hilum.models.loader import Loader, lent_module, probe_images
from hilum.models.memory import within_memory

_MOST_OUTPUTS = 1000
_HOW_TO_DECLARE = "in a YAML file beside it with the same stem, or with --model-card"
Fields = dict[str, Any]


def _published(config: Any) -> Fields:
    return {"size": tuple(config["input_size"][1:]), "mean": tuple(config["mean"]), "std": tuple(config["std"])}


def _read_off(model: Model, loader: Loader) -> tuple[Fields, Fields]:
    """What the model itself fixes, and what its architecture usually has."""
    if network := loader.network(model):
        network.signature.check_takes_images()
        return {"size": network.signature.size, "channels": network.signature.channels}, {}
    if model.served:
        module = lent_module(model.served)
        stem = next((layer for layer in module.modules() if isinstance(layer, torch.nn.Conv2d)), None)
        config = getattr(module, "pretrained_cfg", None)
        return {}, (_published(config) if config else {}) | {"channels": stem and stem.in_channels}
    architecture = model.card.architecture or ""
    kernel = loader.weights(model).get(stem_weight(architecture))
    channels = None if kernel is None or kernel.ndim != 4 else kernel.shape[1]
    return {"channels": channels}, _published(published_config(architecture).to_dict())


def _with_input(model: Model, loader: Loader) -> Model:
    fields = model.card.model_dump()
    fixed, usual = _read_off(model, loader)
    for name, value in fixed.items():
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
    notes = (f"it takes timm's usual {listing(f'{n} {v}' for n, v in borrowed.items())}",) if borrowed else ()
    return model.model_copy(update={"card": as_card(fields, "its card"), "assumed": notes})


def _classes(card: ModelCard, outputs: int) -> tuple[str, ...]:
    if outputs > _MOST_OUTPUTS:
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
    notes = model.assumed + (f"its outputs are {kind}",) * (card.output is None)
    card = card.model_copy(update={"output": kind, "classes": _classes(card, outputs.shape[1])})
    return model.model_copy(update={"card": card, "assumed": notes})


def completed(model: Model, loader: Loader) -> Model:
    try:
        if not model.members:
            return _with_output(_with_input(model, loader), loader)
    except InputError as error:
        raise InputError(f"the model {model.name}: {error}") from error.__cause__
    return model.model_copy(update={"members": tuple(completed(member, loader) for member in model.members)})
