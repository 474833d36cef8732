"""What Hilum sends Triton of an ONNX model: the file, and a configuration that Triton's ONNX backend accepts.

That backend refuses a model unless each output's dimensions in the configuration are exactly those that its
ONNX Runtime infers. Those can be more definite than the ones that the file declares.
"""

from typing import Any

import numpy as np
import onnx
from tritonclient.utils import np_to_triton_dtype

from hilum.models.network import open_session
from hilum.models.signature import Shape, Signature, onnx_signature

MAX_BATCH = 64
_NEWEST_IR_VERSION = 13
"""Of ONNX Runtime 1.24, in Triton 26.02. A later version adds types, and changes the meaning of no operator."""
_HEURISTIC = "1"


def _inferred_outputs(model: bytes) -> dict[str, Shape]:
    """Empty if the model does not open here. Triton may still have the operators for it, or else will say why not."""
    try:
        outputs = open_session(model, gpu=False).get_outputs()
    except Exception:  # ONNX Runtime's errors share no other base
        return {}
    return {output.name: tuple(size if isinstance(size, int) else None for size in output.shape) for output in outputs}


def _declare(output: onnx.ValueInfoProto, shape: Shape) -> None:
    dimensions = output.type.tensor_type.shape.dim
    while len(dimensions) < len(shape):
        dimensions.add()
    for dimension, size in zip(dimensions, shape, strict=False):
        if size is not None:
            dimension.dim_value = size


def prepare_for_triton(model: bytes) -> tuple[bytes, Signature]:
    """The file to send, and its signature as Triton will see it. No operator or weight changes."""
    declared, inferred = onnx_signature(model), _inferred_outputs(model)
    outputs = {
        name: (inferred.get(name, shape), kind)
        for name, (shape, kind) in declared.outputs.items()
        if np.dtype(kind).kind in "biuf"
    }
    proto = onnx.load_from_string(model)
    proto.ir_version = min(proto.ir_version, _NEWEST_IR_VERSION)
    for output in list(proto.graph.output):
        if output.name in outputs:
            _declare(output, outputs[output.name][0])  # Triton's older ONNX Runtime may infer less by itself
        else:
            proto.graph.output.remove(output)  # Triton refuses sequences and maps, and Hilum reads only numbers
    return proto.SerializeToString(), Signature(declared.inputs, outputs)


def model_config(signature: Signature, backend: str) -> dict[str, Any]:
    """Triton batches a model whose first dimension is free everywhere."""
    tensors = [*signature.inputs.values(), *signature.outputs.values()]
    batched = all(len(shape) > 1 and shape[0] is None for shape, _ in tensors)

    def dimensions(shape: Shape) -> list[int]:
        """Triton takes a single number for a list of one."""
        return [size or -1 for size in (shape[1:] if batched else shape)] or [1]

    def described(named: dict[str, tuple[Shape, str]]) -> list[dict[str, Any]]:
        return [
            {"name": name, "data_type": f"TYPE_{np_to_triton_dtype(np.dtype(kind))}", "dims": dimensions(shape)}
            for name, (shape, kind) in named.items()
        ]

    config: dict[str, Any] = {
        "backend": backend,
        "input": described(signature.inputs),
        "output": described(signature.outputs),
        # Each change of batch size plans every convolution again, and the default search is slow.
        "parameters": {"cudnn_conv_algo_search": {"string_value": _HEURISTIC}},
    }
    if batched:
        config |= {"max_batch_size": MAX_BATCH, "dynamic_batching": {"max_queue_delay_microseconds": 500}}
    return config
