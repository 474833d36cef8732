"""Takes the tensors out of a file that torch saved, and runs none of its code. Needs torch."""

import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hilum.domain.errors import InputError
from hilum.domain.model import MAX_MODEL_BYTES
from hilum.domain.wording import listing, quoted
from hilum.models.torch_runtime import torch
from hilum.models.weight_names import may_compute, serves_training

_USUAL_KEYS = ("state_dict", "model_state_dict", "model")
_DEEPEST = 3
_MOST_ENTRIES = 10**6
_RECORDS = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"pathlib.{module}{system}Path" for module in ("", "_local.") for system in ("Posix", "Windows")),
    "numpy.dtype",
    "numpy.ndarray",
    "argparse.Namespace",
    "datetime.datetime",
    "datetime.timedelta",
    "torch.torch_version.TorchVersion",
)
"""What training scripts save beside the weights: scores, options, dates and versions."""
_loading = threading.Lock()
"""torch keeps one list of allowed names for the whole process."""


class _Skipped:
    """Stands in for each of those records, so that their own code does not run either."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def _refusal(path: Path, objects: list[str]) -> InputError:
    holding = f" (it holds {listing(sorted(objects), most=4)})" if objects else ""
    return InputError(
        f"{path} does not load as weights alone{holding}, and Hilum runs no code from a file; save the model's "
        "state_dict() or export it to ONNX",
        anonymous="a model's file does not load as weights alone",
    )


def _unpickled(path: Path) -> Any:
    unsafe: list[str] = []
    with _loading, torch.serialization.safe_globals([(_Skipped, name) for name in _RECORDS]):
        try:
            if zipfile.is_zipfile(path):  # the older format cannot be asked
                unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception:  # a damaged pickle raises every kind
            raise _refusal(path, unsafe) from None


def _tensors(saved: Mapping[Any, Any]) -> dict[str, torch.Tensor]:
    """By their dotted names. An optimiser's state is left out, since its keys are numbers."""
    found: dict[str, torch.Tensor] = {}
    level = [("", saved)]
    for _ in range(_DEEPEST):
        if sum(len(mapping) for _, mapping in level) > _MOST_ENTRIES:  # a pickle can repeat one mapping many times
            raise InputError(f"a model's file holds more than the limit of {_MOST_ENTRIES:,} entries")
        entries = [
            (prefix + key, value) for prefix, mapping in level for key, value in mapping.items() if isinstance(key, str)
        ]
        found |= {name: value for name, value in entries if torch.is_tensor(value)}
        level = [(f"{name}.", value) for name, value in entries if isinstance(value, Mapping)]
    return found


def _passed_over(saved: Mapping[Any, Any], used: str) -> list[str]:
    """The other keys whose tensors may belong to the model, such as averaged weights, a head or a temperature."""
    keys = {
        name.partition(".")[0]
        for name, tensor in _tensors(saved).items()
        if may_compute(name.rpartition(".")[2], tensor.ndim) and not serves_training(name)
    }
    return sorted(keys - {used})


def _weights(saved: Mapping[Any, Any]) -> tuple[dict[str, torch.Tensor], tuple[str, ...]]:
    for key in _USUAL_KEYS:
        if isinstance(saved.get(key), Mapping) and (tensors := _tensors(saved[key])):
            if others := _passed_over(saved, key):
                return tensors, (f"its weights are those under '{key}', without {quoted(others)}",)
            return tensors, ()
    return _tensors(saved), ()


def as_safetensors(path: Path) -> tuple[bytes, tuple[str, ...]]:
    """The tensors under one of the usual keys, or else all of them; and what that choice assumes."""
    from safetensors.torch import save  # after torch_runtime, which says how to install torch

    saved = _unpickled(path)
    if not isinstance(saved, Mapping):
        raise _refusal(path, [])
    tensors, assumed = _weights(saved)
    if not tensors:
        raise InputError(f"{path} holds no weights", anonymous="a model's file holds no weights")
    # A small file can hold tensors of any size, by repeating their values.
    if sum(tensor.numel() * tensor.element_size() for tensor in tensors.values()) > MAX_MODEL_BYTES:
        raise InputError(f"{path} holds weights over the limit of 2 GiB", anonymous="a model is over 2 GiB")
    try:
        return save({name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}), assumed
    except (KeyError, ValueError, RuntimeError):
        raise InputError(
            f"{path} holds sparse, quantised or empty tensors; export the model to ONNX",
            anonymous="a model's file holds tensors of a kind that Hilum cannot read",
        ) from None
