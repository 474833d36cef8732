"""Where torch computes. Importing this module imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager

from hilum.domain.arrays import Array
from hilum.domain.errors import UnavailableError

__all__ = ["device", "on_device", "threads", "torch"]

try:
    import torch
except ModuleNotFoundError:
    raise UnavailableError(
        "training and auditing models needs torch and timm; run 'make install', or install Hilum's extra [models]"
    ) from None

torch.backends.cudnn.allow_tf32 = False  # it would move scores between backends


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
