"""Builds the backbone's ONNX graph straight from the published weights, so that an audit needs no torch."""

from pathlib import Path

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from hilum.domain.arrays import Array
from hilum.models.winograd import Tiling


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

    def _reshaped(self, source: str, *shape: int) -> str:
        return self.add("Reshape", source, np.array(shape))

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

    def winograd(self, source: str, name: str, norm: str, side: int) -> str:
        """The same at stride 1, on maps that lie rows first."""
        (kernel, bias), tiling = self._folded(name, norm), Tiling(side, side // 2)
        points, tiles, channels = tiling.points, tiling.tiles, len(kernel)
        forward, back, lines = tiling.forward(), tiling.back(), points * tiles
        spread = self.add("MatMul", forward, self._reshaped(source, side, -1))
        spread = self.add("MatMul", forward, self._reshaped(spread, lines, side, -1))
        spread = self.add("Transpose", self._reshaped(spread, points, tiles, points, -1), perm=[0, 2, 1, 3])
        mixed = self.add("MatMul", self._reshaped(spread, points**2, -1, channels), tiling.kernels(kernel))
        mixed = self.add("Transpose", self._reshaped(mixed, points, points, tiles, -1), perm=[0, 2, 1, 3])
        gathered = self.add("MatMul", back, self._reshaped(mixed, lines, lines, -1))
        gathered = self.add("MatMul", back, self._reshaped(gathered, lines, -1))
        return self.add("Add", self._reshaped(gathered, side, side, -1, channels), bias)

    def relu(self, source: str, bypass: str = "") -> str:
        return self.add("Relu", self.add("Add", source, bypass) if bypass else source)

    def swap_layout(self, source: str) -> str:
        """Between picture, channel, row, column and row, column, picture, channel."""
        return self.add("Transpose", source, perm=[2, 3, 0, 1])

    def first_stage(self) -> str:
        stage = self.relu(self.conv("pixels", "conv1", "bn1", 2))
        stage = self.add("MaxPool", stage, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for block in ("layer1.0", "layer1.1"):
            inner = self.relu(self.conv(stage, f"{block}.conv1", f"{block}.bn1"))
            stage = self.relu(self.conv(inner, f"{block}.conv2", f"{block}.bn2"), stage)
        return stage

    def later_stage(self, source: str, name: str, side: int) -> str:
        inner = self.swap_layout(self.relu(self.conv(source, f"{name}.0.conv1", f"{name}.0.bn1", 2)))
        bypass = self.swap_layout(self.conv(source, f"{name}.0.downsample.0", f"{name}.0.downsample.1", 2))
        block = self.relu(self.winograd(inner, f"{name}.0.conv2", f"{name}.0.bn2", side), bypass)
        inner = self.relu(self.winograd(block, f"{name}.1.conv1", f"{name}.1.bn1", side))
        return self.swap_layout(self.relu(self.winograd(inner, f"{name}.1.conv2", f"{name}.1.bn2", side), block))


def build_backbone(weights: Path, side: int, features: int) -> bytes:
    """From `pixels` to `features`, each stage's means and maxima, and to the third stage's `activations`."""
    graph = _Graph(load_file(weights))
    stages = [graph.first_stage()]
    for name, stride in (("layer2", 8), ("layer3", 16)):
        stages.append(graph.later_stage(stages[-1], name, side // stride))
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
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
