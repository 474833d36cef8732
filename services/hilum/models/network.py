"""A network on ONNX Runtime."""

import hashlib
import os
from functools import cached_property
from typing import Any

import numpy as np

from hilum.domain.arrays import Array


class Network:
    """Takes batches of grey pictures. Safe to call from many threads; each call uses one core."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self.digest = hashlib.sha256(self._model).hexdigest()[:16]

    @cached_property
    def _session(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])

    def run(self, pictures: Array) -> list[Array]:
        outputs: list[Array] = self._session.run(None, {"pixels": pictures[:, None].astype(np.float32, order="C")})
        return outputs
