"""Sent to a Triton that has only the Python backend, and run there. Hilum never imports it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, _arguments: dict[str, str]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(Path(__file__).with_name("model.onnx")), options)
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def execute(self, requests: list[Any]) -> list[Any]:
        """The dynamic batcher hands over several requests, and leaves joining them to the model."""
        batches = [triton.get_input_tensor_by_name(request, self._input).as_numpy() for request in requests]
        ends = np.cumsum([len(batch) for batch in batches])[:-1]
        joined = self._session.run(None, {self._input: np.concatenate(batches)})
        outputs = [np.split(np.atleast_1d(output), ends) for output in joined]
        return [
            triton.InferenceResponse(
                [triton.Tensor(name, part) for name, part in zip(self._outputs, parts, strict=True)]
            )
            for parts in zip(*outputs, strict=True)
        ]
