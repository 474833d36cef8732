"""Finds the last layer that still knows where things are, and watches it without changing it. Needs torch."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from hilum.domain.errors import InputError

_MIN_SIDE = 3
_MOST_PREFIX_TOKENS = 8


def as_grid(output: Tensor, aspect: float) -> Tensor | None:
    """A layer's output as image, channel, row, column. `aspect` is the input's height over its width."""
    if output.ndim == 3:  # a transformer's patches, after any class and register tokens
        for prefix in range(min(_MOST_PREFIX_TOKENS + 1, output.shape[1])):
            patches = output.shape[1] - prefix
            rows = round(math.sqrt(patches * aspect))
            if rows and rows * round(rows / aspect) == patches:
                return torch.unflatten(output[:, prefix:], 1, (rows, -1)).permute(0, 3, 1, 2)
    elif output.ndim == 4:
        for grid in (output, output.permute(0, 3, 1, 2)):
            if abs(grid.shape[2] - grid.shape[3] * aspect) <= max(aspect, 1):
                return grid
    return None


@dataclass(frozen=True)
class LayerCall:
    """What a layer put out, and the scores' gradient there. Both are image, channel, row, column."""

    layer: nn.Module
    is_tokens: bool
    activations: Tensor
    gradients: Tensor | None
    """None if the scores do not depend on it."""


def watch_layers(layers: Iterable[nn.Module], scores_of: Callable[[], Tensor], aspect: float) -> list[LayerCall]:
    """Each call of those layers that gave a map of the image while the scores were computed, in order."""
    thread = threading.get_ident()
    seen: list[tuple[nn.Module, Tensor, GradientEdge]] = []

    def note(layer: nn.Module, _inputs: object, output: object) -> None:
        if threading.get_ident() != thread:  # other workers run the same network meanwhile
            return
        if isinstance(output, Tensor) and output.requires_grad and as_grid(output, aspect) is not None:
            # The copy and the edge stay as they are if an in-place activation follows.
            seen.append((layer, output.detach().clone(), get_gradient_edge(output)))

    # TorchScript takes no hooks.
    hooks = [layer.register_forward_hook(note) for layer in layers if not isinstance(layer, torch.jit.ScriptModule)]
    try:
        with torch.enable_grad():
            total = scores_of().sum()
    finally:
        for hook in hooks:
            hook.remove()
    if not seen or not total.requires_grad:
        return []
    gradients = torch.autograd.grad(total, [edge for _, _, edge in seen], allow_unused=True)
    return [
        LayerCall(layer, output.ndim == 3, grid, None if gradient is None else as_grid(gradient, aspect))
        for (layer, output, _), gradient in zip(seen, gradients, strict=True)
        if (grid := as_grid(output, aspect)) is not None
    ]


def last_spatial_layer(calls: list[LayerCall]) -> nn.Module | None:
    """Its gradient must not vanish, as that of the patches does after a transformer's last attention."""
    times_called = Counter(call.layer for call in calls)
    if calls and calls[-1].is_tokens:
        calls = [call for call in calls if call.is_tokens and isinstance(call.layer, nn.LayerNorm)]
    candidates = [
        (call.layer, call.gradients)
        for call in calls
        if call.gradients is not None and min(call.gradients.shape[2:]) >= _MIN_SIDE and times_called[call.layer] == 1
    ]
    alive = [layer for layer, gradients in candidates if gradients.any()] or [layer for layer, _ in candidates]
    return alive[-1] if alive else None


def named_layer(network: nn.Module, name: str) -> nn.Module:
    try:
        return network.get_submodule(name)
    except AttributeError:
        raise InputError(f"it has no layer '{name}' (cam_layer)") from None
