"""Rebuilds a network from its weights and the name of its architecture. Needs torch.

Weights do not say how they were used. So a tensor that is not understood, and might change an answer, is refused.
"""

import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from hilum.domain.errors import InputError
from hilum.domain.model import MAX_OUTPUTS, ModelCard
from hilum.domain.wording import quoted
from hilum.models.libraries import Library, libraries_with
from hilum.models.weight_names import likeliest_prefixes, local_name, may_compute, plain_name, serves_training

Weights = dict[str, Tensor]
_THRESHOLDS = "op_threshs"
_INPUT_MEAN = re.compile(r"((normali[sz]\w*|preprocess\w*|transforms?)\.(\d+\.)?)?_?((pixel|img|image|input)_)?mean")
_MOST_NAMED = 6


class _MismatchError(Exception):
    """The weights are not those of one library's network."""

    def __init__(self, message: str, *, lacking: int) -> None:
        super().__init__(message)
        self.lacking = lacking


@dataclass(frozen=True)
class Rebuilt:
    network: nn.Module
    library: Library
    size: tuple[int, int]
    channels: int | None
    outputs: int
    normalisation: dict[str, tuple[float, ...]]
    """The `mean` and `std` that were saved with it, if any. They are not part of `network`."""
    has_operating_points: bool
    notes: tuple[str, ...]
    """What was assumed, each to follow "Hilum took it that"."""


def _at_operating_points(logits: Tensor, thresholds: Tensor) -> Tensor:
    """The logits of TorchXRayVision's outputs.

    Those are the probabilities, each stretched so that its threshold lies at 0.5, and 0.5 where it has none. They are
    worked out in logarithms, since a confident probability rounds to 1 and then has no gradient.
    """
    logits = logits.double()
    points = thresholds.to(logits).nan_to_num(0.5)
    from_zero = functional.logsigmoid(logits) - (2 * points).log()
    from_one = functional.logsigmoid(-logits) - (2 * (1 - points)).log()
    nearer = torch.minimum(from_zero, from_one)
    log_odds = nearer - torch.log1p(-nearer.exp())
    return torch.where(thresholds.isnan(), 0, torch.where(from_zero < from_one, log_odds, -log_odds))


def _add_operating_points(network: nn.Module, thresholds: Tensor) -> None:
    """As a hook, so that the layers keep the names that `cam_layer` gives."""
    network.register_buffer(_THRESHOLDS, thresholds)
    network.register_forward_hook(lambda own, _, logits: _at_operating_points(logits, own.get_buffer(_THRESHOLDS)))


def _several_networks(places: list[str]) -> InputError:
    return InputError(
        f"its file holds several different networks, under {quoted(places, most=_MOST_NAMED)}; save the state_dict() "
        "of the one to be judged",
        anonymous="a model's file holds several networks",
    )


def _unwrapped(saved: Weights) -> Weights:
    first_names: dict[str, str] = {}
    for name in sorted(saved):
        first = first_names.setdefault(plain_name(name), name)
        if first != name and not torch.equal(saved[first], saved[name]):
            raise _several_networks([first, name])
    return {plain: saved[name] for plain, name in first_names.items()}


def _separated(weights: Weights, wanted: set[str]) -> tuple[Weights, Weights, str]:
    """The tensors with a wanted name, by that name; all others; and the prefix of the first kind."""
    prefixes = likeliest_prefixes(weights, wanted) or [""]
    own, *copies = ({name: weights[p + name] for name in wanted if p + name in weights} for p in prefixes)
    for copy in copies:  # a wrapper may hold one network under two names
        is_whole = len(own) > len(wanted) / 2
        if is_whole and not all(name in copy and torch.equal(own[name], copy[name]) for name in own):
            raise _several_networks(prefixes)
    taken = {prefix + name for prefix in prefixes for name in own}
    return own, {name: value for name, value in weights.items() if name not in taken}, prefixes[0]


def _take_wrapped_classifier(own: Weights, others: Weights, prefix: str, classifier: str) -> str | None:
    """Moves `fc.1.weight` to `fc.weight`, if it is the only layer there that has weights. Answers with its name."""
    head = re.sub(r"\.\d+$", "", classifier)
    if any(name.startswith(f"{head}.") for name in own):  # between two layers lies an activation that cannot be known
        head = classifier
    pattern = re.compile(rf"{re.escape(prefix + head)}((\.\d+)*)\.(weight|bias)")
    found = [match for name in others if (match := pattern.fullmatch(name))]
    if f"{classifier}.weight" in own or len({match[1] for match in found}) != 1:
        return None
    for match in found:
        own[f"{classifier}.{match[3]}"] = others.pop(match[0])
    return head + found[0][1]


def _take_normalisation(others: Weights, prefix: str) -> dict[str, tuple[float, ...]]:
    for name in others:
        partner = name.removesuffix("mean") + "std"
        if _INPUT_MEAN.fullmatch(local_name(name, prefix)) and partner in others:
            pair = {"mean": name, "std": partner}
            if all(others[key].numel() in {1, 3} for key in pair.values()):
                return {field: tuple(others.pop(key).flatten().tolist()) for field, key in pair.items()}
    return {}


def _take_thresholds(others: Weights, prefix: str, outputs: int) -> Tensor | None:
    for name, values in others.items():
        usable = values.shape == (outputs,) and not ((values <= 0) | (values >= 1)).any()
        if local_name(name, prefix) == _THRESHOLDS and usable:
            return others.pop(name)
    return None


def _check_fit(network: nn.Module, own: Weights, strangers: list[str], prefix: str, architecture: str) -> None:
    wanted = {plain_name(name): value for name, value in network.state_dict().items()}
    missing = [prefix + name for name in wanted if name not in own and not name.endswith("num_batches_tracked")]
    reshaped = [
        f"{prefix + name}: {list(own[name].shape)} for {list(value.shape)}"
        for name, value in wanted.items()
        if name in own and own[name].shape != value.shape
    ]
    kinds = {"Missing": missing, "Of another shape": reshaped, "Not part of it, and may change the answers": strangers}
    differences = [f"{kind}: {quoted(names, most=_MOST_NAMED)}." for kind, names in kinds.items() if names]
    if differences:
        raise _MismatchError(
            f"its weights do not fit {architecture}. {' '.join(differences)} Name the right architecture, export the "
            "model to ONNX, or give the module to hilum.audit()",
            lacking=len(missing) + len(reshaped),
        )


def _rebuilt_with(library: Library, card: ModelCard, weights: Weights) -> Rebuilt:
    size = card.size or library.usual_input()["size"]
    outputs = len(card.classes) or 2
    channels: int = card.channels or 3
    network = library.build(outputs, channels, size)
    stem, classifier = map(plain_name, library.ends(network))
    own, others, prefix = _separated(weights, set(map(plain_name, network.state_dict())))
    wrapped_classifier = _take_wrapped_classifier(own, others, prefix, classifier)

    guessed = (outputs, channels)
    last, first = own.get(f"{classifier}.weight"), own.get(f"{stem}.weight")
    if last is not None and last.ndim > 1 and 0 < len(last) <= MAX_OUTPUTS:
        outputs = len(last)
    shows_channels = first is not None and first.ndim == 4 and first.shape[1] in {1, 3}
    if first is not None and shows_channels:
        channels = first.shape[1]
    if (outputs, channels) != guessed:
        network = library.build(outputs, channels, size)

    normalisation = _take_normalisation(others, prefix)
    thresholds = _take_thresholds(others, prefix, outputs)
    unknown = {name: value for name, value in others.items() if not serves_training(local_name(name, prefix))}
    strangers = [
        name
        for name, value in unknown.items()
        if may_compute(local_name(name, prefix), value.ndim) or name.endswith(_THRESHOLDS)
    ]
    _check_fit(network, own, strangers, prefix, f"{library.name}'s {card.architecture}")
    state = network.state_dict()  # it also carries each layer's version, without which MNASNet does not load
    state.update({name: own[plain_name(name)] for name in state if plain_name(name) in own})
    network.load_state_dict(state)

    notes = []
    if card.architecture == "inception_v3":  # timm's and torchvision's have the same names
        notes.append("it does not rescale its input, which torchvision's does with transform_input=True")
    if wrapped_classifier:
        notes.append(f"the layers beside '{wrapped_classifier}' are only dropout, or the final sigmoid or softmax")
    if others:
        notes.append(f"its answers do not depend on {quoted(others, most=_MOST_NAMED)}")
    if thresholds is not None:
        _add_operating_points(network, thresholds)
        notes.append(f"'{_THRESHOLDS}' moves each finding's threshold to 0.5, as in TorchXRayVision")
    return Rebuilt(
        network=network,
        library=library,
        size=size,
        channels=channels if shows_channels else None,
        outputs=outputs,
        normalisation=normalisation,
        has_operating_points=thresholds is not None,
        notes=tuple(notes),
    )


def rebuild(card: ModelCard, saved: Weights) -> Rebuilt:
    """With the first library that the weights fit. Otherwise the error is that of the one that came closest."""
    weights = _unwrapped(saved)
    mismatches = []
    for library in libraries_with(card.architecture or "", card.head):
        try:
            return _rebuilt_with(library, card, weights)
        except _MismatchError as error:
            mismatches.append((error.lacking, str(error)))
        except (AssertionError, RuntimeError, ValueError) as error:
            raise InputError(f"{library.name} cannot build {card.architecture} at the size in its card") from error
    _, message = min(mismatches, key=lambda mismatch: mismatch[0])
    raise InputError(message, anonymous="a model's weights do not fit its architecture")
