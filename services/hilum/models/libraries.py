"""timm and torchvision, whose networks Hilum can rebuild from weights. Needs torch."""

from abc import ABC, abstractmethod
from typing import Any

import timm
import torchvision  # type: ignore[import-untyped, unused-ignore]
from torch import nn

from hilum.domain.recipe import Head
from hilum.models.architectures import build_network, published_config, seeded

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_UNKNOWABLE = {"googlenet", "inception_v3"}
"""They rescale their input or not, by an option that leaves no trace in the weights."""


class Library(ABC):
    """One library's version of an architecture."""

    name: str

    @abstractmethod
    def usual_input(self) -> dict[str, Any]:
        """The `size`, `mean` and `std` of its ImageNet weights."""

    @abstractmethod
    def build(self, outputs: int, channels: int, size: tuple[int, int]) -> nn.Module: ...

    @abstractmethod
    def ends(self, network: nn.Module) -> tuple[str, str]:
        """The names of the network's first convolution and of its classifier."""


class Timm(Library):
    name = "timm"

    def __init__(self, architecture: str, head: Head) -> None:
        self._architecture, self._head = architecture, head
        self._config = published_config(architecture)

    def usual_input(self) -> dict[str, Any]:
        config = self._config
        return {"size": tuple(config.input_size[1:]), "mean": tuple(config.mean), "std": tuple(config.std)}

    def build(self, outputs: int, channels: int, size: tuple[int, int]) -> nn.Module:
        return build_network(self._architecture, self._head, outputs, size, channels=channels)

    def ends(self, _network: nn.Module) -> tuple[str, str]:
        stem, classifier = (
            names[0] if isinstance(names, tuple | list) else names or ""
            for names in (self._config.first_conv, self._config.classifier)
        )
        return (f"body.{stem}", "head.2") if self._head == "pooled64" else (stem, classifier)


class Torchvision(Library):
    name = "torchvision"

    def __init__(self, architecture: str) -> None:
        self._architecture = architecture

    def usual_input(self) -> dict[str, Any]:
        first_weights = next(iter(torchvision.models.get_model_weights(self._architecture)))
        side = first_weights.transforms().crop_size[0]
        return {"size": (side, side)} | _IMAGENET

    def build(self, outputs: int, channels: int, size: tuple[int, int]) -> nn.Module:
        options = {"image_size": size[0]} if self._architecture.startswith("vit_") else {}
        with seeded(0):
            network: nn.Module = torchvision.models.get_model(self._architecture, num_classes=outputs, **options)
        stem: Any = network.get_submodule(self.ends(network)[0])
        stem.in_channels = channels
        stem.weight = nn.Parameter(stem.weight.new_zeros(stem.out_channels, channels, *stem.kernel_size))
        return network

    def ends(self, network: nn.Module) -> tuple[str, str]:
        layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
        return layers[0], layers[-1]


def libraries_with(architecture: str, head: Head) -> list[Library]:
    """timm comes first. Where both name the weights alike, as for ResNets and DenseNets, they compute the same."""
    classifiers = set(torchvision.models.list_models(torchvision.models)) - _UNKNOWABLE
    if head != "linear" or architecture not in classifiers:
        return [Timm(architecture, head)]
    if not timm.is_model(architecture):
        return [Torchvision(architecture)]
    return [Timm(architecture, head), Torchvision(architecture)]
