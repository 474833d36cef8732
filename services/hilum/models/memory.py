"""How much memory a batch through a user's model may take, and what happens when it takes more."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hilum.domain.errors import UnavailableError

if TYPE_CHECKING:
    from torch import Tensor

_SHARE_OF_GPU = 0.5
"""The rest is for the weights, cuDNN's workspaces and other processes."""
_OUT_OF_MEMORY = re.compile(r"out of memory|(failed to|can't) allocate memory|ALLOC_FAILED|bad.alloc", re.IGNORECASE)


@dataclass(frozen=True)
class BatchMemory:
    """The workers share it equally."""

    total_bytes: int
    workers: int = 1
    is_default: bool = False
    """A GPU then gives a share of its own memory instead."""

    def bytes_per_batch(self, *, on_gpu: bool) -> int:
        if on_gpu and self.is_default:
            from hilum.models.torch_runtime import torch

            _, gpu_bytes = torch.cuda.mem_get_info()
            return int(_SHARE_OF_GPU * gpu_bytes) // self.workers
        return self.total_bytes // self.workers


def is_out_of_memory(error: BaseException) -> bool:
    """ONNX Runtime, Triton, cuDNN and torch on a CPU say so only in words."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


@contextmanager
def explaining_lack_of_memory(
    task: str = "run the model on one image", remedy: str = "lower HILUM_WORKERS, or free some"
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UnavailableError(
            f"there is too little free memory to {task}; {remedy}", anonymous="there is too little free memory"
        ) from error


def within_memory(compute: Callable[..., "Tensor"], *batches: "Tensor") -> "Tensor":
    """`compute(*batches)`, in halves as often as memory runs out. Each batch has a row for each image."""
    from hilum.models.torch_runtime import torch

    if len(batches[0]) == 1:
        with explaining_lack_of_memory():
            return compute(*batches)
    try:
        return compute(*batches)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Only here has the error let go of the tensors of the failed attempt.
    halves = zip(*(batch.chunk(2) for batch in batches), strict=True)
    return torch.cat([within_memory(compute, *half) for half in halves])
