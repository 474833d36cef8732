"""Train the network that finds artificial marks: python -m recipes.marks.train DATA FONTS OUT.

FONTS is a folder of TrueType files. These are left to test it: the patients of `nih/opacity.csv`, the second half of
`rsna/`, `covid-ct` but for its training split, and all of `radiography/Normal`, `shenzhen` and `montgomery`.
"""

import argparse
from collections import deque
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from hilum.domain.arrays import Array, Rng
from hilum.imaging.decode import decode
from hilum.imaging.phantom import draw_film, draw_slice
from hilum.ingestion.marks import at_working_size

from recipes.marks.inks import draw_ink
from recipes.marks.patches import SIDE, draw_patch, own_marks
from recipes.training import Residual, conv, export_for_any_size, minimise

SHARES = {"nih": 0.36, "covid": 0.16, "large": 0.14, "ct": 0.14, "covid-ct": 0.15, "drawn": 0.05}
FILMS = ("nih", "covid", "large")
MOST_OF_EACH = 1500
INKS = 5000
PATCHES_PER_BATCH = 24
NEW_PER_BATCH = 8
"""Drawing a patch costs as much as learning from it, so each is used about three times, flipped at random."""
KEPT_PATCHES = 3000
FALSE_MARK_COST = 3


def mark_finder() -> nn.Module:
    """A logit for every eighth pixel. The dilated layer sees far enough to tell a lone dot from a crowd of nodules."""
    return nn.Sequential(
        conv(2, 16, kernel=4, stride=2),
        conv(16, 16, stride=2),
        conv(16, 32, kernel=4, stride=2),
        Residual(32),
        nn.Conv2d(32, 16, 3, padding=2, dilation=2, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 1, 1),
    )


def read_sets(data: Path, rng: Rng) -> dict[str, list[Array]]:
    nih, tested = (
        pl.read_csv(data / "nih" / name, columns=["path", "patient"], schema_overrides={"patient": pl.Float64})
        for name in ("labels.csv", "opacity.csv")
    )
    nih = nih.join(tested, on="patient", how="anti", maintain_order="left")
    covid_ct = pl.read_csv(data / "covid-ct/labels.csv").filter(split="train")
    paths = {
        "nih": [data / "nih" / path for path in nih["path"]],
        "covid": sorted((data / "radiography/COVID").iterdir())[::4],
        "large": sorted(data.glob("rsna/*.dcm"))[:50] + sorted(data.glob("full-size/*.jp*g")),
        "ct": sorted(data.glob("lctsc/*.jpg")) + sorted(data.glob("ct-studies/*/*/*")),
        "covid-ct": [data / "covid-ct" / path for path in covid_ct["path"]],
    }
    sets = {
        name: [at_working_size(next(iter(decode(path.read_bytes()))).levels) for path in files[:MOST_OF_EACH]]
        for name, files in paths.items()
    }
    drawn = [draw(rng, diseased=True).pixels for draw in (draw_film, draw_slice) for _ in range(40)]
    return sets | {"drawn": drawn}


def loss_of(logits: Tensor, marked: Tensor, plain: Tensor) -> Tensor:
    """Every plain cell counts against a false mark, while a mark needs only its best cell to be found."""
    is_drawn = marked.any((2, 3))
    best = logits.masked_fill(~marked, -30).amax((2, 3))
    missed = functional.softplus(-best)[is_drawn].sum()
    missed_cells = (functional.softplus(-logits) * marked).sum((2, 3)) / marked.sum((2, 3)).clamp(min=1)
    false = functional.softplus(logits[:, 0])[plain].sum()
    return (missed + 0.3 * missed_cells.sum() + FALSE_MARK_COST * false) / len(logits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("fonts", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=20000)
    parser.add_argument("--start", type=Path, help="torch weights to go on from")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    sets = read_sets(arguments.data, rng)
    # A slice's vessels are as stark as a film's letters, and must be learnt as tissue.
    unknown: dict[str, list[Array]] = {
        name: list(map(own_marks if name in FILMS else np.zeros_like, sets[name])) for name in sets
    }
    # Any film's lungs will do as the edge of drawn disease.
    masks = [np.asarray(cv2.imread(str(path), 0)) > 0 for path in sorted(arguments.data.glob("masks/cohen/*.png"))]
    fonts = sorted(arguments.fonts.rglob("*.ttf"))
    inks = [draw_ink(fonts, rng) for _ in range(INKS)]
    network = mark_finder()
    nn.init.constant_(list(network.parameters())[-1], -4)  # the last bias: nearly every cell is plain
    if arguments.start:
        network.load_state_dict(torch.load(arguments.start))
    patches: deque[tuple[Array, Array, Array]] = deque(maxlen=KEPT_PATCHES)

    def batch_loss() -> Tensor:
        for name in rng.choice(list(SHARES), NEW_PER_BATCH, p=list(SHARES.values())):
            chosen = rng.integers(len(sets[name]))
            film, mask = sets[name][chosen], masks[rng.integers(len(masks))].view(np.uint8)
            lungs = cv2.resize(mask, film.shape[::-1], interpolation=cv2.INTER_NEAREST)
            patches.append(draw_patch(film, unknown[name][chosen], lungs, inks, rng))
        batch = [patches[index] for index in rng.integers(len(patches), size=PATCHES_PER_BATCH)]
        flips = [axis for axis in (-2, -1) if rng.random() < 0.5]
        pixels, marked, plain = (torch.from_numpy(np.stack(part)).flip(flips) for part in zip(*batch, strict=True))
        return loss_of(network(pixels.contiguous(memory_format=torch.channels_last)), marked, plain)

    minimise(network, batch_loss, arguments.steps, 6e-3)
    export_for_any_size(network, torch.zeros(1, 2, SIDE, SIDE), "marks", arguments.out)


if __name__ == "__main__":
    main()
