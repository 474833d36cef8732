"""Winograd's convolution changes what a shipped network computes only by rounding."""

import numpy as np
import onnx
import pytest

from hilum.classifier.content import INPUT_SIDE, WEIGHTS
from hilum.models.network import Network
from hilum.models.winograd_graph import with_winograd


def test_the_content_network_gives_the_same_answers_in_any_batch():
    pictures = np.random.default_rng(0).random((5, INPUT_SIDE, INPUT_SIDE), np.float32)
    plain, rewritten = WEIGHTS.read_bytes(), with_winograd(WEIGHTS.read_bytes())
    assert sum(node.op_type == "Conv" for node in onnx.load_from_string(rewritten).graph.node) == 6
    together, alone = (Network(rewritten).run(pictures, at_once=size) for size in (5, 1))
    for expected, found, found_alone in zip(Network(plain).run(pictures), together, alone, strict=True):
        assert found == pytest.approx(expected, abs=1e-3)
        assert found == pytest.approx(found_alone, abs=1e-5)
