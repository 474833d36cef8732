"""A pretend CUDA device, for one thread. Its tensors are the CPU's, with a mark on their storage.

It shows what is on the wrong device, what float16 does to a result, and what happens when memory runs out. It says
nothing of CUDA's own kernels, or of speed.
"""

import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hilum.models.torch_runtime import gpu_works

CUDA = torch.device("cuda", 0)
aten = torch.ops.aten
MAY_MIX = {aten.copy_.default, aten._has_compatible_shallow_copy_type.default}
_marked = weakref.WeakSet()


@dataclass
class Gpu:
    memory: int = 16 * 2**30
    """What it claims to have."""
    largest_batch: int = 10**6
    """A convolution of more images runs out of memory."""
    too_old: bool = False
    convolutions: list = field(default_factory=list)
    """The batch size and type of each that ran on it."""


def is_marked(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() in _marked


def mark(tensor, on_gpu=True):
    with torch._C.DisableTorchFunction():
        (_marked.add if on_gpu else _marked.discard)(tensor.untyped_storage())
    return tensor


def is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


class Move(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, on_gpu):
        context.on_gpu = on_gpu
        return mark(tensor.clone(), on_gpu)

    @staticmethod
    def backward(context, gradient):
        return mark(gradient.clone(), not context.on_gpu), None


def moved(tensor, on_gpu):
    return tensor if is_marked(tensor) == on_gpu else Move.apply(tensor, on_gpu)


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = is_cuda(device)


class Placement(TorchFunctionMode):
    """Answers where a tensor is, and moves it."""

    def __torch_function__(self, function, _types, arguments=(), options=None):
        options = dict(options or {})
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        if name in {"device", "is_cuda", "is_cpu"} and function.__name__ == "__get__" and is_marked(arguments[0]):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]
        if name in {"numpy", "__array__"} and is_marked(arguments[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in {"cpu", "cuda"}:
            return moved(arguments[0], name == "cuda")
        if name == "to":
            return self.to(*arguments, **options)
        if name in {"_parse_to", "device"}:
            return function(*arguments, **options)
        asked = options.get("device")
        on_gpu = is_cuda(asked) or (name == "new_tensor" and asked is None and is_marked(arguments[0]))
        generator = options.get("generator")
        if name in {"rand", "randn"} and generator is not None and getattr(generator, "on_gpu", False) != on_gpu:
            raise RuntimeError("Expected a generator of the same device type")
        if not on_gpu:
            return function(*arguments, **options)
        return moved(function(*arguments, **options | {"device": "cpu"}), True)

    @staticmethod
    def to(tensor, *arguments, copy=False, **options):
        device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
        changed = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return changed if device is None else moved(changed, is_cuda(device))


class Kernels(TorchDispatchMode):
    """Refuses an operation on tensors of both devices, and marks the results of those on the GPU."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, _types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if torch.is_tensor(leaf)]
        if operation in MAY_MIX or not any(map(is_marked, tensors)):
            return operation(*arguments, **options or {})
        # As on CUDA, a single number may stay on the CPU, and so may the indices into a tensor on the GPU.
        operands = tensors[:1] if operation is aten.index.Tensor else tensors
        if any(tensor.ndim and tensor.numel() and not is_marked(tensor) for tensor in operands):
            raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu: {operation}")
        if operation is aten.convolution.default:
            if self.gpu.too_old:
                raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
            if len(arguments[0]) > self.gpu.largest_batch:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            self.gpu.convolutions.append((len(arguments[0]), arguments[0].dtype))
        result = operation(*arguments, **options or {})
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            mark(tensor)
        return result


@contextmanager
def pretend_cuda(**properties):
    gpu, autocast = Gpu(**properties), torch.autocast

    def cpu_autocast(device_type, dtype=None, enabled=True, **options):
        return autocast("cpu", torch.float16 if device_type == "cuda" else dtype, enabled, **options)

    gpu_works.cache_clear()
    with pytest.MonkeyPatch.context() as patch, Placement(), Kernels(gpu):
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda _self: None)
        patch.setattr(torch.cuda, "mem_get_info", lambda *_: (gpu.memory, gpu.memory))
        patch.setattr(torch, "autocast", cpu_autocast)
        patch.setattr(torch, "Generator", Generator)
        try:
            yield gpu
        finally:
            gpu_works.cache_clear()
