"""A classifier that is ready to run. It takes pixels in 0..1, as image, channel, row, column. Needs torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from hilum.domain.errors import InputError
from hilum.models.memory import BatchMemory
from hilum.models.runners import OnnxRunner, Runner, TorchRunner
from hilum.models.torch_runtime import device, device_name

if TYPE_CHECKING:  # so that this file runs without pydantic
    from hilum.domain.model import Framing, ModelCard

_BYTES_PER_PIXEL = 1000
"""A guess for a network that cannot be measured: about what a ResNet-50 holds at once."""
_BYTES_PER_PIXEL_SENT = 50
"""A model on Triton costs this process only a few copies of its input."""
_MOST_ON_CPU, _MOST_ON_GPU = 8, 256
_TINY = 1e-30


def log_odds(probabilities: Tensor, *, multi_label: bool) -> Tensor:
    """The other classes are summed, since 1 - p rounds to 0 for a confident model."""
    others = 1 - torch.eye(probabilities.shape[1], dtype=probabilities.dtype, device=probabilities.device)
    rest = 1 - probabilities if multi_label else probabilities @ others
    return (probabilities + _TINY).log() - (rest + _TINY).log()


def normalised(pixels: Tensor, card: "ModelCard") -> Tensor:
    """The model's input, as its card describes it."""
    mean, std = (pixels.new_tensor(values).view(1, -1, 1, 1) for values in (card.mean, card.std))
    return ((pixels.flip(1) if card.bgr else pixels) * card.white - mean) / std


class Loaded(ABC):
    multi_label: bool
    is_remote = False

    @abstractmethod
    def probabilities(self, pixels: Tensor, *, differentiable: bool = False) -> Tensor:
        """float64, a column for each class."""

    @abstractmethod
    def bytes_per_image(self, *, differentiable: bool) -> int: ...

    @property
    @abstractmethod
    def device(self) -> str:
        """What predicts, in words."""

    @property
    @abstractmethod
    def on_gpu(self) -> bool:
        """Whether its batches take a GPU's memory."""

    @property
    def leaves(self) -> Sequence["Loaded"]:
        return [self]

    def batch_size(self, memory: BatchMemory, *, differentiable: bool) -> int:
        """As many images as fit. On a CPU more than a few only fall out of the cache."""
        most = _MOST_ON_GPU if self.on_gpu or self.is_remote else _MOST_ON_CPU
        fitting = memory.bytes_per_batch(on_gpu=self.on_gpu) // self.bytes_per_image(differentiable=differentiable)
        return min(max(fitting, 1), most)

    def in_use(self) -> AbstractContextManager[None]:
        """To be held from a forward pass to the end of its backward pass."""
        return nullcontext()

    def gradients(self, pixels: Tensor, classes: Tensor) -> Tensor:
        """Of each image's class, by its pixels. They are zero for a model that cuts its input off from them."""
        with self.in_use(), torch.enable_grad():
            pixels = pixels.detach().requires_grad_()
            total = self.scores(pixels).gather(1, classes[:, None]).sum()
            if not total.requires_grad:
                return torch.zeros_like(pixels)
            return torch.autograd.grad(total, pixels, materialize_grads=True)[0]

    def scores(self, pixels: Tensor) -> Tensor:
        """What gradient methods differentiate: each class's logit, or its log-odds where only probabilities show."""
        return log_odds(self.probabilities(pixels, differentiable=True), multi_label=self.multi_label)

    def layer_gradients(self, pixels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor] | None:  # noqa: ARG002
        """The activations of the last spatial layer, and the gradient of each image's class there."""
        return None


class Single(Loaded):
    """Predicts with ONNX where that is faster, and opens the torch network only when it is needed."""

    def __init__(
        self, card: "ModelCard", onnx: OnnxRunner | None, open_torch: Callable[[], TorchRunner] | None
    ) -> None:
        self._card, self._onnx, self._open_torch, self.multi_label = card, onnx, open_torch, card.multi_label
        self.is_remote = bool(onnx and onnx.network.is_remote)

    @cached_property
    def _torch(self) -> TorchRunner:
        if self._open_torch is None:
            raise InputError("the model gives no gradients")
        return self._open_torch()

    def _runner(self, pixels: Tensor, *, differentiable: bool) -> Runner:
        # With weights at hand, a batch on a GPU stays there.
        on_torch = differentiable or (pixels.is_cuda and self._open_torch is not None)
        return self._torch if on_torch or self._onnx is None else self._onnx

    @property
    def on_gpu(self) -> bool:
        if self._onnx is None:
            return self._torch.device.type == "cuda"
        return device().type == "cuda"

    @property
    def device(self) -> str:
        if self._onnx and not (self._open_torch and self.on_gpu):
            return self._onnx.network.device
        if self._onnx is None and self._torch.device.type != device().type:
            return f"torch on the module's own device ({self._torch.device})"
        return f"torch on {device_name()}"

    def bytes_per_image(self, *, differentiable: bool) -> int:
        if differentiable:
            return self._torch.bytes_per_image
        rows, columns = self._card.size or (0, 0)
        runs_there = self.is_remote and not (self._open_torch and self.on_gpu)
        return rows * columns * (_BYTES_PER_PIXEL_SENT if runs_there else _BYTES_PER_PIXEL)

    def batch_size(self, memory: BatchMemory, *, differentiable: bool) -> int:
        if self._onnx is None and not self._torch.takes_batches:
            return 1
        return super().batch_size(memory, differentiable=differentiable)

    def in_use(self) -> AbstractContextManager[None]:
        return self._torch.in_use()

    def outputs(self, pixels: Tensor, *, differentiable: bool = False) -> Tensor:
        runner = self._runner(pixels, differentiable=differentiable)
        with torch.set_grad_enabled(differentiable):
            outputs = runner(normalised(pixels, self._card)).double()
        if not outputs.isfinite().all():
            raise InputError("the model puts out values that are not numbers; its preprocessing is probably wrong")
        return outputs

    def probabilities(self, pixels: Tensor, *, differentiable: bool = False) -> Tensor:
        outputs = self.outputs(pixels, differentiable=differentiable)
        lone = outputs.shape[1] < len(self._card.classes)
        if self._card.output == "logits":
            outputs = torch.cat([-outputs, outputs], 1) if lone else outputs
            return outputs.sigmoid() if lone or self.multi_label else outputs.softmax(1)
        if outputs.min() < -1e-3 or outputs.max() > 1.001:
            raise InputError("the model's outputs leave 0..1, so they are no probabilities; set 'output: logits'")
        return (torch.cat([1 - outputs, outputs], 1) if lone else outputs).clamp(0, 1)

    def scores(self, pixels: Tensor) -> Tensor:
        if self._card.output != "logits":
            return super().scores(pixels)
        outputs = self.outputs(pixels, differentiable=True)
        return torch.cat([-outputs, outputs], 1) if outputs.shape[1] < len(self._card.classes) else outputs

    def layer_gradients(self, pixels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor] | None:
        def scores_of() -> Tensor:
            return self.scores(pixels.detach().requires_grad_()).gather(1, classes[:, None])

        return self._torch.layer_gradients(scores_of)


class Ensemble(Loaded):
    """The mean of its members' probabilities."""

    def __init__(self, members: Sequence[tuple[Loaded, "Framing"]]) -> None:
        self._members, self.multi_label = members, members[0][0].multi_label

    @property
    def leaves(self) -> Sequence[Loaded]:
        return [member for member, _ in self._members]

    @property
    def on_gpu(self) -> bool:
        return any(member.on_gpu for member in self.leaves)

    @property
    def device(self) -> str:
        return " and ".join(dict.fromkeys(member.device for member, _ in self._members))

    def bytes_per_image(self, *, differentiable: bool) -> int:
        sizes = [member.bytes_per_image(differentiable=differentiable) for member, _ in self._members]
        return sum(sizes) if differentiable else max(sizes)

    def probabilities(self, pixels: Tensor, *, differentiable: bool = False) -> Tensor:
        answers = [
            member.probabilities(_fitted(pixels, framing), differentiable=differentiable)
            for member, framing in self._members
        ]
        return torch.stack(answers).mean(0)


def _fitted(pixels: Tensor, framing: "Framing") -> Tensor:
    if pixels.shape[1] > framing.channels:
        pixels = (pixels * pixels.new_tensor([0.299, 0.587, 0.114]).view(1, 3, 1, 1)).sum(1, keepdim=True)
    if tuple(pixels.shape[2:]) == framing.size:
        return pixels
    return functional.interpolate(pixels, framing.size, mode="bilinear", antialias=True)
