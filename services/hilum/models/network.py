"""Runs ONNX networks: here on ONNX Runtime, unless an engine sends them elsewhere."""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from hilum.domain.arrays import Array
from hilum.models.signature import Signature, onnx_signature

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_BATCH = 64


@cache
def _runtime() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if _CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # finds the CUDA libraries that torch installed
    return onnxruntime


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
                runtime = _runtime()
                options = runtime.SessionOptions()
                options.intra_op_num_threads = 1
                options.log_severity_level = 4
                # TF32 would move scores between backends.
                gpu = [(_CUDA, {"use_tf32": 0})] if _CUDA in runtime.get_available_providers() else []
                self._opened = runtime.InferenceSession(self.model, options, providers=[*gpu, _CPU])
            return self._opened

    @property
    def device(self) -> str:
        return f"ONNX Runtime on {'CUDA' if _CUDA in self._session.get_providers() else 'the CPU'}"

    @property
    def batch_size(self) -> int:
        """On a CPU, one picture at a time stays in the cache."""
        return _GPU_BATCH if _CUDA in self._session.get_providers() else 1

    def infer(self, name: str, batch: Array, outputs: Sequence[str] | None = None) -> list[Array]:
        answers: list[Array] = self._session.run(outputs, {name: batch})
        return answers

    def run(self, pictures: Array, outputs: Sequence[str] | None = None, at_once: int = 0) -> list[Array]:
        """For Hilum's own networks, which take any number of grey pictures."""
        batch, size = pictures[:, None].astype(np.float32, order="C"), at_once or self.batch_size
        parts = [self.infer("pixels", batch[start : start + size], outputs) for start in range(0, len(batch), size)]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]


class Engine:
    """Decides where networks run: on the Triton replicas, if any are named."""

    def __init__(self, triton: Sequence[str] = (), backend: str = "onnxruntime") -> None:
        self._triton, self._backend = triton, backend

    @cached_property
    def _replicas(self) -> Any:
        from hilum.models.triton import Replicas

        return Replicas(self._triton) if self._triton else None

    def open(self, model: bytes) -> Network:
        if not self._triton:
            return Network(model)
        from hilum.models.triton import LoadedOnDemand

        return LoadedOnDemand(model, self._replicas, self._backend)

    def served(self, address: str) -> Network:
        """The model at a `triton://` address."""
        from hilum.models.triton import AlreadyServed

        return AlreadyServed(address, self._replicas)
