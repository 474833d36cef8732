"""Builds the backbone's ONNX graph straight from the published weights, so that an audit needs no torch."""

from pathlib import Path

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from hilum.domain.arrays import Array
from hilum.models.winograd_graph import with_winograd


class _Graph:
    def __init__(self, weights: dict[str, Array]) -> None:
        self._weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operation: str, *inputs: str | Array, output: str = "", **attributes: object) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))  # type: ignore[arg-type]
        return output

    def _constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _folded(self, name: str, norm: str) -> tuple[Array, Array]:
        """A convolution's kernel and bias, with its batch norm folded in."""
        gain, bias, mean, variance = (
            self._weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + 1e-5)
        return self._weights[f"{name}.weight"] * scale[:, None, None, None], bias - mean * scale

    def conv(self, source: str, name: str, norm: str, stride: int = 1) -> str:
        kernel, bias = self._folded(name, norm)
        kernel = kernel.sum(1, keepdims=True) if source == "pixels" else kernel
        return self.add("Conv", source, kernel, bias, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    def relu(self, source: str, bypass: str = "") -> str:
        return self.add("Relu", self.add("Add", source, bypass) if bypass else source)

    def stem(self) -> str:
        stem = self.relu(self.conv("pixels", "conv1", "bn1", 2))
        return self.add("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def block(self, source: str, name: str, stride: int = 1) -> str:
        inner = self.relu(self.conv(source, f"{name}.conv1", f"{name}.bn1", stride))
        bypass = source if stride == 1 else self.conv(source, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.relu(self.conv(inner, f"{name}.conv2", f"{name}.bn2"), bypass)


def build_backbone(weights: Path, side: int, features: int) -> bytes:
    """From `pixels` to `features`, each stage's means and maxima, and to the third stage's `activations`."""
    graph = _Graph(load_file(weights))
    stages, source_name = [], graph.stem()
    for name, stride in (("layer1", 1), ("layer2", 2), ("layer3", 2)):
        source_name = graph.block(graph.block(source_name, f"{name}.0", stride), f"{name}.1")
        stages.append(source_name)
    pooled = [graph.add(pool, stage) for stage in stages for pool in ("GlobalAveragePool", "GlobalMaxPool")]
    graph.add("Flatten", graph.add("Concat", *pooled, axis=1), output="features")
    graph.add("Identity", stages[-1], output="activations")
    shapes = {
        "pixels": [1, side, side],
        "features": [features],
        "activations": [256, side // 16, side // 16],
    }
    source, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]) for name, shape in shapes.items()
    )
    proto = helper.make_graph(graph.nodes, "backbone", [source], outputs, graph.constants)
    model = helper.make_model(proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return with_winograd(model.SerializeToString())
