"""Where torch computes. Importing this module imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from hilum.domain.arrays import Array
from hilum.domain.errors import UnavailableError

__all__ = ["device", "device_name", "on_device", "threads", "torch"]

try:
    import torch
except ModuleNotFoundError:
    raise UnavailableError(
        "training and auditing models needs torch and timm; run 'make install', or install Hilum's extra [models]"
    ) from None

torch.backends.cudnn.allow_tf32 = False  # it would move scores between backends


@cache
def gpu_works() -> bool:
    """torch calls a GPU available even when it has no code for one so old, so a convolution is tried on it."""
    try:
        ones = torch.ones(1, 1, 2, 2, device="cuda")
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError:
        return False
    return True


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() and gpu_works() else "cpu")


def device_name() -> str:
    if device().type == "cuda":
        return "CUDA"
    if torch.cuda.is_available():
        return "the CPU (this build of torch cannot use the GPU)"
    return "the CPU"


def on_device(values: Array) -> torch.Tensor:
    return torch.from_numpy(values).to(device())


@contextmanager
def threads(number: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(number)
    try:
        yield
    finally:
        torch.set_num_threads(before)
