"""A model's raw outputs for normalised images, from torch or from an ONNX network. Needs torch."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hilum.domain.errors import HilumError, InputError
from hilum.models.cam_layer import CamLayer
from hilum.models.fast_convs import speed_up_convs
from hilum.models.folding import folded
from hilum.models.network import Network
from hilum.models.stem import speed_up_stem

Runner = Callable[[Tensor], Tensor]


def _refusal(images: Tensor) -> InputError:
    channels, rows, columns = images.shape[1:]
    return InputError(f"it fails on images of {rows} x {columns} px with {channels} channels; check its card")


class OnnxRunner:
    def __init__(self, network: Network, output: str) -> None:
        self.network, self._output, self._signature = network, output, network.signature

    def __call__(self, images: Tensor) -> Tensor:
        signature = self._signature
        batch = (images.permute(0, 2, 3, 1) if signature.channels_last else images).cpu().numpy()
        whole_numbers = np.dtype(signature.input_type).kind != "f"
        batch = np.ascontiguousarray(np.rint(batch) if whole_numbers else batch, signature.input_type)
        size = signature.shape[0] or self.network.batch_size
        outputs = []
        for start in range(0, len(batch), size):
            part = batch[start : start + size]
            filled = np.resize(part, (size, *part.shape[1:])) if signature.shape[0] else part
            try:
                (output,) = self.network.infer(signature.input_name, filled, [self._output])
                outputs.append(output.reshape(len(filled), -1)[: len(part)])
            except (HilumError, MemoryError):
                raise
            except Exception as error:  # ONNX Runtime's errors share no other base
                raise _refusal(images) from error
        return torch.from_numpy(np.concatenate(outputs)).to(images.device, torch.float32)


class _ScoresOnly(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        output: Any = self.network(images)
        output = getattr(output, "logits", output)
        return (output[0] if isinstance(output, tuple | list) else output).reshape(len(images), -1)


class TorchRunner:
    """Owns its network, and changes it."""

    def __init__(self, network: nn.Module, example: Tensor, cam_layer: str | None, *, alone: bool) -> None:
        self._network: nn.Module = _ScoresOnly(network).float().eval().requires_grad_(False).to(example.device)
        self._layout = torch.contiguous_format
        try:
            self.bytes_per_image = self._activation_bytes(example[:1])
            if not cam_layer:  # folding would change what a named convolution puts out
                self._network = folded(self._network, example)
        except Exception as error:  # the user's own code, for a module
            raise _refusal(example) from error
        with suppress(RuntimeError):  # a network that calls view() on its features needs them in order
            self._network.to(memory_format=torch.channels_last)
            self._network(example.contiguous(memory_format=torch.channels_last))
            self._layout = torch.channels_last
        self._network.to(memory_format=self._layout)
        if not cam_layer:
            speed_up_stem(self._network, example)
        if alone and not cam_layer and not example.is_cuda:  # an ensemble's members would together take too much memory
            speed_up_convs(self._network, example)
        self.cam_layer = CamLayer(self._network, example[:1], cam_layer and f"network.{cam_layer}")

    def _activation_bytes(self, image: Tensor) -> int:
        """What a backward pass may have to keep."""
        sizes = [image.nbytes]
        hooks = [
            module.register_forward_hook(lambda _module, _inputs, output: sizes.append(getattr(output, "nbytes", 0)))
            for module in self._network.modules()
            if next(module.children(), None) is None
        ]
        self._network(image)
        for hook in hooks:
            hook.remove()
        return 2 * sum(sizes)

    def __call__(self, images: Tensor) -> Tensor:
        return self._network(images.contiguous(memory_format=self._layout))
