"""Train the network that finds lines of text: python -m recipes.text.train DATA FONTS OUT.

FONTS is a folder of TrueType files. No film of the NIH's hospital is used, so `rsna/` and `nih/` can test it.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hilum.domain.arrays import Array
from hilum.ingestion.text.detail import STRIDE

from recipes.text.network import LineFinder
from recipes.text.patches import SIDE, draw_patch, draw_styles
from recipes.training import export_for_any_size, minimise

SHARES = {"radiography/COVID": 0.5, "montgomery": 0.2, "full-size": 0.15, "kermany/train": 0.05, "lctsc": 0.1}
MOST_OF_EACH = 1200
STYLES = 2000
PATCHES_PER_BATCH = 16


def read_films(folder: Path) -> list[Array]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in {".png", ".jpg", ".jpeg"})
    return [np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in paths[::2][:MOST_OF_EACH]]


def loss_of(answers: Tensor, targets: Tensor) -> Tensor:
    logits, heights = answers.unbind(1)
    middles, true_heights = functional.avg_pool2d(targets, STRIDE).unbind(1)
    found = logits.sigmoid()
    dice = 1 - (2 * (found * middles).sum() + 1) / (found.sum() + middles.sum() + 1)
    height_error = ((heights - true_heights).abs() * middles).sum() / (middles.sum() + 1)
    return 5 * functional.binary_cross_entropy_with_logits(logits, middles) + dice + height_error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("fonts", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    sets = [read_films(arguments.data / name) for name in SHARES]
    styles = draw_styles(sorted(arguments.fonts.rglob("*.ttf")), STYLES, rng)
    network = LineFinder()

    def batch_loss() -> Tensor:
        patches = []
        for chosen in rng.choice(len(sets), PATCHES_PER_BATCH, p=list(SHARES.values())):
            film = sets[chosen][rng.integers(len(sets[chosen]))]
            patches.append(draw_patch(film, styles[rng.integers(STYLES)], rng))
        batch = torch.from_numpy(np.stack(patches))
        return loss_of(network(batch[:, :1].contiguous(memory_format=torch.channels_last)), batch[:, 1:])

    minimise(network, batch_loss, arguments.steps, 8e-3)
    export_for_any_size(network, torch.zeros(1, 1, SIDE, SIDE), "lines", arguments.out)


if __name__ == "__main__":
    main()
