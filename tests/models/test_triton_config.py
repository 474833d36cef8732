"""What Hilum sends to Triton, against the ONNX Runtime inside Triton 26.02.

The Triton that tests can start has only the Python backend, which checks no dimensions. So the ONNX backend's checks
(ValidateInputs and ValidateOutputs in its onnxruntime.cc) are made here, on what that ONNX Runtime says.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from google.protobuf.json_format import ParseDict
from onnx import TensorProto, helper, numpy_helper
from tritonclient.grpc import model_config_pb2

from hilum.classifier.training.export import to_onnx
from hilum.domain.model import ModelCard
from hilum.models import backbone
from hilum.models.architectures import build_network
from hilum.models.network import Network
from hilum.models.placement import Placement
from hilum.models.triton_config import model_config, prepare_for_triton
from hilum.segmentation.segmenter import WEIGHTS

from servers import unavailable
from toy_models import PatchModel, Wrapped, save_onnx

DESCRIBE = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
assert onnxruntime.__version__ == "1.24.1"

def described(tensors):
    return {t.name: [t.type, [size if isinstance(size, int) else -1 for size in t.shape]] for t in tensors}

def describe(path):
    try:
        session = onnxruntime.InferenceSession(path)
    except Exception as error:
        return {"error": str(error)}
    return {"input": described(session.get_inputs()), "output": described(session.get_outputs())}

json.dump([describe(path) for path in sys.argv[1:]], sys.stdout)
"""
TYPES = {"tensor(float)": "TYPE_FP32", "tensor(int64)": "TYPE_INT64", "tensor(uint8)": "TYPE_UINT8"}


def handmade(declared, *, ir_version=8, batch="n", last="Identity", more_nodes=(), more_outputs=()):
    """Two scores from the mean of each channel."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["scores"]),
        helper.make_node(last, ["scores"], ["y"]),
        *more_nodes,
    ]
    graph = helper.make_graph(
        nodes,
        "handmade",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 3, "height", "width"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, declared), *more_outputs],
        [numpy_helper.from_array(np.arange(6, dtype=np.float32).reshape(3, 2), "w")],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version).SerializeToString()


HANDMADE = {
    "a named class axis": handmade(["n", "classes"]),
    "no declared shape": handmade(None),
    "a wrong declared shape": handmade(["n", 1000]),
    "a fixed batch under a free name": handmade(["n", "classes"], batch=1),
    "a squeezed output": handmade(None, batch=1, last="Squeeze"),
    "IR version 14": handmade(["n", 2], ir_version=14),
    "a class and a sequence too": handmade(
        ["n", 2],
        more_nodes=[
            helper.make_node("ArgMax", ["scores"], ["best"], axis=1),
            helper.make_node("SequenceConstruct", ["scores"], ["listed"]),
        ],
        more_outputs=[
            helper.make_tensor_value_info("best", TensorProto.INT64, ["n", "one"]),
            helper.make_tensor_sequence_value_info("listed", TensorProto.FLOAT, None),
        ],
    ),
}
EXPORTS = {
    "torch's export": ({}, {}),
    "a flat output": ({"after": lambda logits: logits[:, 0]}, {}),
    "a reshaped output": ({"after": lambda logits: logits.view(logits.shape[0], -1)}, {}),
    "a single number": ({"after": torch.squeeze}, {"shape": (1, 3, 64, 64), "free_batch": False}),
    "a fixed batch": ({}, {"free_batch": False}),
}
TRAINED = ["test_resnet", "test_vit"]
OWN = ["cxr", "ct", f"backbone {backbone.INPUT_SIDE}", f"backbone {backbone.THUMBNAIL_SIDE}"]


@pytest.fixture(scope="module")
def ask_runtime(tmp_path_factory):
    python = Path(os.environ.get("HILUM_TEST_SERVERS", ""), "triton-onnxruntime/bin/python")
    if not python.exists():
        unavailable("Triton's ONNX Runtime is not installed; see .ci/install-servers")

    def ask(models):
        folder = tmp_path_factory.mktemp("sent")
        paths = [folder / f"{number}.onnx" for number in range(len(models))]
        for path, model in zip(paths, models, strict=True):
            path.write_bytes(model)
        return json.loads(
            subprocess.run([python, "-I", "-c", DESCRIBE, *paths], capture_output=True, check=True).stdout
        )

    return ask


@pytest.fixture(scope="module")
def sent(ask_runtime, weights, tmp_path_factory):
    """For each model, its configuration and what Triton's ONNX Runtime makes of its file."""
    models = dict(HANDMADE)
    for name, (wrapping, options) in EXPORTS.items():
        path = tmp_path_factory.mktemp("exported") / "m.onnx"
        models[name] = save_onnx(Wrapped(PatchModel(), **wrapping), path, **options).read_bytes()
    for name in TRAINED:
        models[name] = to_onnx(build_network(name, "linear", 2, (32, 32)), ModelCard(size=32), "{}")
    for name in ("cxr", "ct"):
        models[name] = (WEIGHTS / f"{name}.onnx").read_bytes()
    for side in (backbone.INPUT_SIDE, backbone.THUMBNAIL_SIDE):
        models[f"backbone {side}"] = backbone.Backbone(weights.parent, Placement()).load(side).model
    files, signatures = zip(*map(prepare_for_triton, models.values()), strict=True)
    configs = [model_config(signature, "onnxruntime") for signature in signatures]
    return dict(zip(models, zip(configs, ask_runtime(files), strict=True), strict=True))


def objections(config, runtime):
    """Why the ONNX backend would refuse the model."""
    if "error" in runtime:
        return [runtime["error"]]
    found = [name for name, (kind, _) in runtime["output"].items() if not kind.startswith("tensor")]
    if len(config["input"]) != len(runtime["input"]):
        found.append("inputs")
    batch = [-1] if config.get("max_batch_size") else []
    for side in ("input", "output"):
        for tensor in config[side]:
            kind, shape = runtime[side][tensor["name"]]
            if (TYPES[kind], shape or [1]) != (tensor["data_type"], batch + tensor["dims"]) or not tensor["dims"]:
                found.append(f"{tensor['name']} is {shape}, not {batch + tensor['dims']}")
    return found


@pytest.mark.parametrize("name", [*HANDMADE, *EXPORTS, *TRAINED, *OWN])
def test_the_onnx_backend_would_load_it(name, sent):
    config, runtime = sent[name]
    assert objections(config, runtime) == []
    parsed = ParseDict(config, model_config_pb2.ModelConfig())
    assert parsed.parameters["cudnn_conv_algo_search"].string_value == "1"
    if name in {*TRAINED, *OWN, "a named class axis"}:
        assert parsed.HasField("dynamic_batching")


def test_it_would_refuse_a_file_as_it_is_with_the_dimensions_that_it_declares(ask_runtime):
    models = [HANDMADE["a named class axis"], HANDMADE["IR version 14"]]
    configs = [model_config(Network(model).signature, "onnxruntime") for model in models]
    named, newer = map(objections, configs, ask_runtime(models))
    assert named == ["y is [-1, 2], not [-1, -1]"]
    assert "Unsupported model IR version: 14" in newer[0]


@pytest.mark.parametrize("name", HANDMADE)
def test_what_is_sent_computes_the_same(name):
    pixels = np.random.default_rng(0).random((1, 3, 8, 8), np.float32)
    prepared, _ = prepare_for_triton(HANDMADE[name])
    assert onnx.load_from_string(prepared).graph.node == onnx.load_from_string(HANDMADE[name]).graph.node
    expected = pixels.mean((2, 3)) @ np.arange(6).reshape(3, 2)
    assert Network(prepared).infer("x", pixels, ["y"])[0].ravel() == pytest.approx(expected[0])
