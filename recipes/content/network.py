"""The first three stages of ImageNet's ResNet-18, with a head that knows where things are."""

from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from hilum.classifier.content import FAULTS, INPUT_SIDE, KINDS, TRAITS

from recipes.training import conv, export_onnx

_GREY_MEAN, _GREY_SPREAD = 0.449, 0.226


class ContentNetwork(nn.Module):
    def __init__(self, imagenet: Path) -> None:
        super().__init__()
        weights = load_file(imagenet)
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
        resnet = timm.create_model("resnet18", in_chans=1).eval()
        resnet.load_state_dict(weights)
        stages = dict(resnet.named_children())
        # Edges and textures need no retraining, and they would take a third of its time.
        stem = fuse_conv_bn_eval(stages["conv1"], stages["bn1"])  # type: ignore[type-var, arg-type]
        self.frozen = nn.Sequential(stem, stages["maxpool"], stages["act1"], stages["layer1"]).requires_grad_(False)
        self.body = nn.Sequential(stages["layer2"], stages["layer3"])
        # A mean over the picture would hardly tell left from right.
        self.places = nn.Sequential(conv(256, 24, kernel=1), nn.Flatten())
        features = 256 + 24 * (INPUT_SIDE // 16) ** 2
        self.hidden = nn.Sequential(nn.Linear(features, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(0.1))
        self.kinds = nn.Linear(128, len(KINDS))
        self.others = nn.Linear(128, len(FAULTS) + len(TRAITS))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        self.frozen.eval()
        maps = self.body(self.frozen((pixels - _GREY_MEAN) / _GREY_SPREAD))
        hidden = self.hidden(torch.cat([maps.mean((2, 3)), self.places(maps)], 1))
        return self.kinds(hidden), self.others(hidden)


def export(network: ContentNetwork, path: Path) -> None:
    """Large weights are stored in 8 bits, with a scale for each channel. The network still computes in 32."""
    export_onnx(network, INPUT_SIDE, ["kinds", "others"], path)
    model = onnx.load(path)
    for stored in list(model.graph.initializer):
        weights, name = numpy_helper.to_array(stored), stored.name
        if weights.size > 100_000:
            scale = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-12) / np.float32(127)
            stored.CopyFrom(numpy_helper.from_array(np.rint(weights / scale).astype(np.int8), f"{name}.bytes"))
            model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
            model.graph.node.insert(0, helper.make_node("Mul", [f"{name}.levels", f"{name}.scale"], [name]))
            model.graph.node.insert(
                0, helper.make_node("Cast", [stored.name], [f"{name}.levels"], to=onnx.TensorProto.FLOAT)
            )
    onnx.save(model, path)
