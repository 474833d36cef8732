"""A model's raw outputs for normalised images, from torch or from an ONNX network. Needs torch."""

import textwrap
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError, UnavailableError
from hilum.models.cam_layer import LayerCall, last_spatial_layer, named_layer, watch_layers
from hilum.models.memory import explaining_lack_of_memory, is_out_of_memory, within_memory
from hilum.models.network import Network, filled
from hilum.models.torch_runtime import threads

Runner = Callable[[Tensor], Tensor]
_modules_in_use = threading.RLock()


@contextmanager
def _explaining_failure(images: Tensor) -> Iterator[None]:
    """A model's own code and ONNX Runtime raise every kind of error. Lack of memory is no fault of the model's."""
    try:
        yield
    except (InputError, UnavailableError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        channels, rows, columns = images.shape[1:]
        reason = textwrap.shorten(str(error), 400) or type(error).__name__
        raise InputError(
            f"it fails on images of {rows} x {columns} px with {channels} channels; check its card. "
            f"The error was: {reason}"
        ) from error


class OnnxRunner:
    def __init__(self, network: Network, output: str) -> None:
        self.network, self._output, self._signature = network, output, network.signature
        self._halvings = 0

    def _fixed_batch(self) -> int | None:
        """Some exports free the input's first axis only, and still work on one batch size alone."""
        output_shape, _ = self._signature.outputs[self._output]
        if self._signature.shape[0]:
            return self._signature.shape[0]
        return 1 if output_shape[:1] == (1,) else None

    def _infer(self, batch: Array, size: int, *, fill: bool) -> Tensor:
        outputs = []
        for start in range(0, len(batch), size):
            part = batch[start : start + size]
            sent = filled(part, size) if fill else part
            (output,) = self.network.infer(self._signature.input_name, sent, [self._output])
            outputs.append(output.reshape(len(sent), -1)[: len(part)])
        return torch.from_numpy(np.concatenate(outputs))

    def _infer_within_memory(self, batch: Array, pixels: int) -> Tensor:
        """Batches are filled up on a GPU, so there a caller cannot make them smaller."""
        if fixed := self._fixed_batch():
            return self._infer(batch, fixed, fill=True)
        while True:
            halvings = self._halvings
            size = max(self.network.batch_size_at(pixels) // 2**halvings, 1)
            try:
                return self._infer(batch, size, fill=self.network.on_gpu)
            except Exception as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            self._halvings = halvings + 1

    def __call__(self, images: Tensor) -> Tensor:
        signature = self._signature
        batch = (images.permute(0, 2, 3, 1) if signature.channels_last else images).cpu().numpy()
        whole_numbers = np.dtype(signature.input_type).kind != "f"
        batch = np.ascontiguousarray(np.rint(batch) if whole_numbers else batch, signature.input_type)
        with _explaining_failure(images):
            return self._infer_within_memory(batch, images.shape[2] * images.shape[3]).to(images.device)


class TorchRunner:
    """Calls a network as it is: no layer is replaced, fused or cut off. `example` is a few normalised images."""

    takes_batches = True

    def __init__(self, network: nn.Module, example: Tensor, cam_layer: str | None) -> None:
        self._network, self._example = network, example
        self._named_layer = named_layer(network, cam_layer) if cam_layer else None
        tensors = chain(network.parameters(), network.buffers())
        first = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.zeros(()))
        self.device, self._dtype = first.device, first.dtype

    def in_use(self) -> AbstractContextManager[None]:
        """To be held from a forward pass to the end of its backward pass."""
        return nullcontext()

    def _forward(self, images: Tensor) -> Tensor:
        with self.in_use(), _explaining_failure(images):
            # A copy, since a network may change its input in place.
            given = images.to(self.device, self._dtype, copy=True, memory_format=torch.contiguous_format)
            output: Any = self._network(given)
            output = getattr(output, "logits", output)
            scores = output[0] if isinstance(output, tuple | list) else output
            return scores.reshape(len(images), -1).to(images.device, copy=True)

    def __call__(self, images: Tensor) -> Tensor:
        if self.takes_batches:
            return self._forward(images)
        return torch.cat([self._forward(image) for image in torch.split(images, 1)])

    def _first_output(self) -> Tensor:
        return self(self._example[:1].clone().requires_grad_())[:, 0]

    @cached_property
    def bytes_per_image(self) -> int:
        """What a backward pass keeps of one image, and as much again for the gradients."""
        weights = {parameter.untyped_storage().data_ptr() for parameter in self._network.parameters()}
        kept: dict[int, Tensor] = {}

        def note(tensor: Tensor) -> Tensor:
            if not tensor.is_sparse and (place := tensor.untyped_storage().data_ptr()) not in weights:
                kept[place] = tensor.detach()
            return tensor.detach()

        noting = torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor)
        with explaining_lack_of_memory(), torch.enable_grad(), noting:
            self._first_output()
        return 2 * (self._example[0].nbytes + sum(tensor.nbytes for tensor in kept.values()))

    def _watch(self, layers: list[nn.Module], scores_of: Callable[[], Tensor]) -> list[LayerCall]:
        rows, columns = self._example.shape[2:]
        with self.in_use():
            return watch_layers(layers, scores_of, rows / columns)

    @cached_property
    def cam_layer(self) -> nn.Module | None:
        if self._named_layer is not None:
            return self._named_layer
        return last_spatial_layer(self._watch(list(self._network.modules()), self._first_output))

    def layer_gradients(self, scores_of: Callable[[], Tensor]) -> tuple[Tensor, Tensor] | None:
        """The activations of the layer for Grad-CAM, and the scores' gradients there."""
        if self.cam_layer is None:
            return None
        calls = self._watch([self.cam_layer], scores_of)
        if calls and calls[-1].gradients is not None:
            return calls[-1].activations, calls[-1].gradients
        if self._named_layer is not None:
            raise InputError("the model's cam_layer gives no map of the image that its answer depends on")
        return None


class ModuleRunner(TorchRunner):
    """Runs the caller's own module, on its device and in its precision.

    A copy would not do: a hook that closes over the module would go on writing to the original. A module may also keep
    values between its layers, or share them with another, so one call runs at a time, and that call gets every core.
    """

    def __init__(self, module: nn.Module, example: Tensor, cam_layer: str | None, cores: int) -> None:
        super().__init__(module, example, cam_layer)
        self._cores = cores
        self.takes_batches = self._answers_alike_in_a_batch()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        # Compiled code would skip the hook that watches the layer for Grad-CAM.
        with _modules_in_use, threads(self._cores), torch.compiler.set_stance("force_eager"):
            training = {module: module.training for module in self._network.modules()}
            if not any(training.values()):
                yield
                return
            self._network.eval()
            try:
                yield
            finally:
                self._network.train(training[self._network])
                for module, was_training in training.items():
                    module.training = was_training

    @torch.no_grad()
    def _answers_alike_in_a_batch(self) -> bool:
        """A module that scales by its input's maximum, for one, lets the images of a batch change each other."""
        alone = torch.cat([self._forward(image) for image in torch.split(self._example, 1)]).double()
        try:
            together = within_memory(self._forward, self._example).double()
        except InputError:
            return False
        return together.shape == alone.shape and bool((together - alone).abs().max() <= 1e-5 * alone.abs().max())
