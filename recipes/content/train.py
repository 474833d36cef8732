"""Train the content network: python -m recipes.content.train DATA OUT."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hilum.engine.settings import load_settings
from hilum.models import pretrained

from recipes.content.network import ContentNetwork, export
from recipes.content.samples import Sample, Samples
from recipes.training import minimise

BATCH = 32
PEAK_RATE = 1.5e-3
_SMOOTHING = 0.004
"""A few published labels are wrong, and so is a `cropped` that cut away only the abdomen."""


def _loss(network: ContentNetwork, samples: list[Sample]) -> Tensor:
    pixels = torch.from_numpy(np.stack([sample.pixels for sample in samples]))[:, None] / 255
    kinds, others = network(pixels.contiguous(memory_format=torch.channels_last))
    truth = torch.tensor([sample.others for sample in samples])
    wanted = truth.nan_to_num().clamp(_SMOOTHING, 1 - _SMOOTHING)
    errors = functional.binary_cross_entropy_with_logits(others, wanted, reduction="none") * ~truth.isnan()
    true_kinds = torch.tensor([sample.kind for sample in samples])
    return functional.cross_entropy(kinds, true_kinds, label_smoothing=_SMOOTHING) + errors.sum(1).mean()


def train(data: Path, out: Path, steps: int) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    samples = Samples(data)
    network = ContentNetwork(pretrained.pull(load_settings().models))
    minimise(network, lambda: _loss(network, [samples.draw(rng) for _ in range(BATCH)]), steps, PEAK_RATE)
    export(network, out / "content.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=2200)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    train(arguments.data, arguments.out, arguments.steps)
