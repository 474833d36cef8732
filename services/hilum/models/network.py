"""Runs ONNX networks: here on ONNX Runtime, unless a placement sends them elsewhere."""

import hashlib
import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from hilum.domain.arrays import Array
from hilum.models.signature import Signature, onnx_signature

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_BATCH = 32
_GPU_BATCH_PIXELS = _GPU_BATCH * 256**2
_CUDA_OPTIONS = {
    "use_tf32": 0,  # it would move scores between backends
    "cudnn_conv_algo_search": "HEURISTIC",  # the default takes about ten times as long to plan a convolution
}


@cache
def _runtime() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if _CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # finds the CUDA libraries that torch installed
    return onnxruntime


def open_session(model: bytes, *, gpu: bool) -> Any:
    """On the CPU, unless `gpu` is set and ONNX Runtime finds one."""
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # each network would keep the most memory that it ever needed
    if gpu and _CUDA in runtime.get_available_providers():
        # The GPU build lists CUDA on any machine. Its own way back to the CPU prints six lines for every network.
        with suppress(RuntimeError):
            providers = [(_CUDA, _CUDA_OPTIONS), _CPU]
            return runtime.InferenceSession(model, options, providers=providers, enable_fallback=False)
    return runtime.InferenceSession(model, options, providers=[_CPU])


def filled(batch: Array, size: int) -> Array:
    """The batch, repeated until it has `size` pictures."""
    return np.resize(batch, (size, *batch.shape[1:]))


class Network:
    """Safe to call from many threads; on a CPU each call uses one core."""

    is_remote = False

    def __init__(self, model: bytes) -> None:
        self.model = model
        self.digest = hashlib.sha256(model).hexdigest()[:16]
        self._lock = threading.Lock()
        self._opened: Any = None

    @cached_property
    def signature(self) -> Signature:
        return onnx_signature(self.model)

    @property
    def _session(self) -> Any:
        with self._lock:
            if self._opened is None:
                self._opened = open_session(self.model, gpu=True)
            return self._opened

    @property
    def on_gpu(self) -> bool:
        """There every convolution is planned again whenever the batch size changes, so batches are filled up."""
        return _CUDA in self._session.get_providers()

    @property
    def device(self) -> str:
        return f"ONNX Runtime on {'CUDA' if self.on_gpu else 'the CPU'}"

    @property
    def batch_size(self) -> int:
        """On a CPU, one picture at a time stays in the cache."""
        return _GPU_BATCH if self.on_gpu else 1

    def batch_size_at(self, pixels: int) -> int:
        """For pictures of so many pixels."""
        return min(self.batch_size, max(_GPU_BATCH_PIXELS // pixels, 1)) if self.on_gpu else self.batch_size

    def infer(self, name: str, batch: Array, outputs: Sequence[str] | None = None) -> list[Array]:
        session, on_gpu = self._session, self.on_gpu
        # Calls that overlapped on a GPU would each hold a batch's memory, and finish no sooner.
        with self._lock if on_gpu else nullcontext():
            answers: list[Array] = session.run(outputs, {name: batch})
        return answers

    def run(self, pictures: Array, outputs: Sequence[str] | None = None, at_once: int = 0) -> list[Array]:
        """For Hilum's own networks, which take any number of grey pictures."""
        batch = pictures[:, None].astype(np.float32, order="C")
        size = at_once or self.batch_size
        if self.on_gpu:
            size = self.batch_size
            batch = filled(batch, math.ceil(len(batch) / size) * size)
        parts = [self.infer("pixels", batch[start : start + size], outputs) for start in range(0, len(batch), size)]
        return [np.concatenate(output)[: len(pictures)] for output in zip(*parts, strict=True)]
