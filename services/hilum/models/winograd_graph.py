"""Puts Winograd's convolution into one of Hilum's own ONNX networks. A user's model is never rewritten."""

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper, numpy_helper

from hilum.domain.arrays import Array
from hilum.models.winograd import Tiling

_FEWEST_CHANNELS, _LONGEST_SIDE, _LONGEST_TILE = 64, 24, 6
_ROWS_FIRST = [2, 3, 0, 1]
"""Between picture, channel, row, column and row, column, picture, channel. ONNX Runtime cancels those that meet."""
_USUAL = {"kernel_shape": [3, 3], "strides": [1, 1], "pads": [1, 1, 1, 1], "dilations": [1, 1], "group": 1}


class _Rewriter:
    def __init__(self, graph: GraphProto) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._sides = {each.name: each.type.tensor_type.shape.dim for each in graph.value_info}

    def _add(self, operation: str, *inputs: str | Array, output: str = "", **attributes: list[int]) -> str:
        names = []
        for given in inputs:
            names.append(given if isinstance(given, str) else f"winograd constant {len(self.constants)}")
            if not isinstance(given, str):
                self.constants[names[-1]] = given
        output = output or f"winograd {len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))  # type: ignore[arg-type]
        return output

    def _reshaped(self, source: str, *shape: int) -> str:
        return self._add("Reshape", source, np.array(shape))

    def _kernels(self, weights: Array, tiling: Tiling) -> str:
        """A matrix (in by out) for each pair of points.

        ONNX Runtime works these out as it opens the network. Stored, they would make the graph several times as large.
        """
        flat = self._add("MatMul", tiling.of_kernels(), weights.transpose(2, 3, 1, 0).reshape(9, -1))
        return self._reshaped(flat, -1, weights.shape[1], len(weights))

    def _convolve(self, node: NodeProto, side: int) -> None:
        kernel, bias = (self.constants[name] for name in node.input[1:])
        tiling = Tiling(side, min(side // 2, _LONGEST_TILE))
        points, tiles, channels = tiling.points, tiling.tiles, len(kernel)
        forward, back, lines = tiling.forward(), tiling.back(), points * tiles
        source = self._add("Transpose", node.input[0], perm=_ROWS_FIRST)
        spread = self._add("MatMul", forward, self._reshaped(source, side, -1))
        spread = self._add("MatMul", forward, self._reshaped(spread, lines, side, -1))
        spread = self._add("Transpose", self._reshaped(spread, points, tiles, points, -1), perm=[0, 2, 1, 3])
        mixed = self._add("MatMul", self._reshaped(spread, points**2, -1, channels), self._kernels(kernel, tiling))
        mixed = self._add("Transpose", self._reshaped(mixed, points, points, tiles, -1), perm=[0, 2, 1, 3])
        gathered = self._add("MatMul", back, self._reshaped(mixed, lines, lines, -1))
        gathered = self._add("MatMul", back, self._reshaped(gathered, lines, -1))
        result = self._add("Add", self._reshaped(gathered, side, side, -1, channels), bias)
        self._add("Transpose", result, output=node.output[0], perm=_ROWS_FIRST)

    def _side_if_it_gains(self, node: NodeProto) -> int | None:
        attributes = {"pads": [0] * 4} | {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type != "Conv" or _USUAL | attributes != _USUAL or node.output[0] not in self._sides:
            return None
        _, channels, side, _ = (each.dim_value for each in self._sides[node.output[0]])
        is_square = self.constants[node.input[1]].shape == (channels, channels, 3, 3)
        return side if is_square and channels >= _FEWEST_CHANNELS and side <= _LONGEST_SIDE else None

    def take(self, node: NodeProto) -> None:
        """Shipped weights are stored small, and the graph itself casts and scales them."""
        given = [self.constants.get(name) for name in node.input]
        if node.op_type in {"Cast", "Mul"} and all(each is not None for each in given):
            self.constants[node.output[0]] = np.prod(np.broadcast_arrays(*given), 0, np.float32)  # type: ignore[arg-type]
        elif side := self._side_if_it_gains(node):
            self._convolve(node, side)
        else:
            self.nodes.append(node)


def with_winograd(network: bytes) -> bytes:
    """For square pictures of one size. It is fast on batches of `winograd.BATCH`."""
    model = onnx.shape_inference.infer_shapes(network)
    rewriter = _Rewriter(model.graph)
    for node in model.graph.node:
        rewriter.take(node)
    used = {name for node in rewriter.nodes for name in node.input}
    constants = [numpy_helper.from_array(value, name) for name, value in rewriter.constants.items() if name in used]
    graph = helper.make_graph(rewriter.nodes, model.graph.name, model.graph.input, model.graph.output, constants)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version).SerializeToString()
