"""Builds timm networks by name. Needs torch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import timm
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from hilum.domain.errors import ForbiddenError, InputError, UnavailableError
from hilum.engine.files import write_whole
from hilum.models import pretrained

if TYPE_CHECKING:  # so that this file runs without pydantic
    from hilum.domain.recipe import Head

_POOLED_UNITS = 64
_seeding = threading.Lock()


class PooledHead(nn.Module):
    """Catalá's classifier: the mean of each feature map, then one hidden layer."""

    def __init__(self, body: Any, classes: int) -> None:
        super().__init__()
        if hasattr(body, "pre_logits"):  # VGG's dense layers: 120 million weights that would go unused
            body.pre_logits = nn.Identity()
        self.body = body
        self.head = nn.Sequential(
            nn.Linear(body.num_features, _POOLED_UNITS), nn.ReLU(), nn.Linear(_POOLED_UNITS, classes)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.body.forward_features(pixels)
        channels_first = features.shape[1] == self.body.num_features
        return self.head(features.flatten(2).mean(2) if channels_first else features.flatten(1, -2).mean(1))

    def get_classifier(self) -> nn.Module:
        return self.head


def published_config(architecture: str) -> Any:
    """timm's record of how the architecture was trained on ImageNet."""
    # timm would fetch a name such as "hf-hub:..." from anywhere.
    if ":" in architecture or not timm.is_model(architecture):
        similar = timm.list_models(f"*{architecture[:5]}*")[:6]
        hint = f"; it has {', '.join(similar)}" if similar else ""
        raise InputError(f"timm has no architecture '{architecture}'{hint}")
    try:
        return timm.get_pretrained_cfg(architecture) or timm.models.PretrainedCfg()
    except RuntimeError:
        raise InputError(f"timm has no weights named '{architecture}'") from None


def pull_architecture(architecture: str, folder: Path, *, download: bool = False) -> Path:
    """Its ImageNet weights, downloaded if need be and allowed."""
    config = published_config(architecture)
    if config.hf_hub_id == pretrained.BACKBONE:
        return pretrained.pull(folder)
    if not config.has_weights:
        raise InputError(f"timm has no pretrained weights for '{architecture}'; use --from-scratch")
    path = folder / f"{config.architecture}.{config.tag}.safetensors"
    if not path.exists():
        if not download:
            raise ForbiddenError(f"the server has no weights for {architecture}; 'hilum models pull' adds them to it")
        try:
            with pretrained.scratch_cache() as cache:
                network = timm.create_model(architecture, pretrained=True, cache_dir=cache)
        except Exception as error:
            raise UnavailableError(
                f"the ImageNet weights of {architecture} are not in {folder} and cannot be downloaded; run 'hilum "
                f"models pull {architecture}' where there is a network, or use --from-scratch"
            ) from error
        write_whole(path, weights_of(network))
    return path


def weights_of(network: nn.Module) -> bytes:
    return save({name: value.detach().cpu().contiguous().clone() for name, value in network.state_dict().items()})


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For drawing a network's first weights without disturbing torch's own generator."""
    with _seeding, torch.random.fork_rng([]):
        torch.manual_seed(seed)
        yield


def build_network(
    architecture: str,
    head: "Head",
    classes: int,
    size: tuple[int, int],
    *,
    channels: int = 3,
    start_from: Path | None = None,
    seed: int = 0,
) -> nn.Module:
    """With the ImageNet weights in `start_from`, else with random ones."""
    options: dict[str, Any] = {"num_classes": classes if head == "linear" else 0, "in_chans": channels}
    if published_config(architecture).fixed_input_size:
        options["img_size"] = size
    if start_from:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": load_file(start_from)}}
    with seeded(seed):
        body: nn.Module = timm.create_model(architecture, **options)
        return body if head == "linear" else PooledHead(body, classes)
