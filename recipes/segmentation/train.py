"""Train a lung segmenter: python -m recipes.segmentation.train cxr|ct DATA OUT."""

import argparse
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hilum.domain.arrays import SIDE, Array, Rng
from hilum.imaging.phantom import draw_film, draw_slice
from hilum.segmentation.views import VIEWS, VISIBLE

from recipes.segmentation import corpus
from recipes.segmentation.augment import augment_film, augment_gently, augment_slice, draw_non_chest
from recipes.segmentation.network import UNet
from recipes.training import export_onnx, minimise

BATCH = 12
GENTLE_SHARE = 0.6
NO_OUTLINE = -1
_read = cache(corpus.read_square)


class Sample(NamedTuple):
    image: Array
    mask: Array
    outline: int
    view: int


Source = Callable[[Rng], Sample]
Mix = Sequence[tuple[float, Source]]


def _augmented(image: Array, mask: Array, outline: int, view: str, rng: Rng, gentle_share: float = 0) -> Sample:
    augment = (
        augment_gently
        if gentle_share and rng.random() < gentle_share
        else augment_slice
        if view == "ct"
        else augment_film
    )
    image, mask = augment(image.astype(np.float32) / 255, mask.astype(np.float32) / 255, rng)
    return Sample(image, mask, outline, VIEWS.index(view))


def _drawing_from(examples: Sequence[corpus.Example], *, masks: bool = True, gentle_share: float = 0) -> Source:
    allowed = [example for example in examples if not example.held_out]

    def draw(rng: Rng) -> Sample:
        example = allowed[rng.integers(len(allowed))]
        mask = _read(example.mask, binary=True) if example.mask else np.zeros((SIDE, SIDE))
        outline = example.outline if masks and example.mask else NO_OUTLINE
        return _augmented(_read(example.image), mask, outline, example.view, rng, gentle_share)

    return draw


def _phantoms(view: str, outline: int) -> Source:
    def draw(rng: Rng) -> Sample:
        phantom = (draw_slice if view == "ct" else draw_film)(rng, diseased=rng.random() < 0.5)
        return _augmented(phantom.pixels, phantom.lungs * 255, outline, view, rng)

    return draw


def _non_chests(films: Source) -> Source:
    def draw(rng: Rng) -> Sample:
        film = films(rng)
        return Sample(draw_non_chest(film.image, rng), film.mask, NO_OUTLINE, VIEWS.index("other"))

    return draw


def _film_mix(data: Path, gentle_share: float) -> Mix:
    cohen = corpus.cohen_images(data)
    unmasked = cohen + corpus.view_only_images(data)
    frontal, lateral, ct = (_drawing_from([e for e in unmasked if e.view == view], masks=False) for view in VIEWS[:3])
    return [
        (0.42, _drawing_from(corpus.tuberculosis_films(data, "shenzhen"), gentle_share=gentle_share)),
        (0.38, _drawing_from([example for example in cohen if example.mask], gentle_share=gentle_share)),
        (0.015, _phantoms("frontal", VISIBLE)),
        (0.04, frontal),
        (0.04, lateral),
        (0.035, ct),
        (0.015, _drawing_from(corpus.lctsc_slices(data), masks=False)),
        (0.005, _phantoms("ct", NO_OUTLINE)),
        (0.035, _non_chests(frontal)),
    ]


def _loss(network: UNet, samples: Sequence[Sample]) -> Tensor:
    images = torch.from_numpy(np.stack([sample.image for sample in samples]).astype(np.float32))[:, None]
    masks = functional.avg_pool2d(torch.from_numpy(np.stack([sample.mask for sample in samples])), 2)
    outlines = torch.tensor([sample.outline for sample in samples])
    logits, views = network(images.contiguous(memory_format=torch.channels_last))
    logits = logits[torch.arange(len(samples)), outlines.clamp(min=0)]
    chances = logits.sigmoid()
    dice = (2 * (chances * masks).sum((1, 2)) + 20) / ((chances + masks).sum((1, 2)) + 20)
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean((1, 2))
    view_loss = functional.cross_entropy(views, torch.tensor([sample.view for sample in samples]))
    return ((entropy + 1 - dice) * (outlines != NO_OUTLINE)).mean() + 0.05 * view_loss


def fit(network: UNet, mix: Mix, steps: int, peak_rate: float, rng: Rng) -> None:
    shares = np.array([share for share, _ in mix])

    def batch_loss() -> Tensor:
        return _loss(network, [mix[index][1](rng) for index in rng.choice(len(mix), BATCH, p=shares / shares.sum())])

    minimise(network, batch_loss, steps, peak_rate)


def export(network: UNet, path: Path) -> None:
    export_onnx(network, SIDE, ["masks", "view"], path)


def refine(network: UNet, data: Path, out: Path, steps: int, rng: Rng) -> None:
    """Montgomery joins last, so that the stage before measures a hospital that training never saw."""
    mix = _film_mix(data, GENTLE_SHARE)
    fit(network, mix, steps // 5, 1.2e-3, rng)
    export(network, out / "cxr-without-montgomery.onnx")
    montgomery = _drawing_from(corpus.tuberculosis_films(data, "montgomery"), gentle_share=GENTLE_SHARE)
    fit(network, [(0.35, montgomery), (0.12, mix[0][1]), *mix[1:]], steps // 4, 1.2e-3, rng)


def train(modality: str, data: Path, out: Path, steps: int) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    network = UNet(outlines=2 if modality == "cxr" else 1, views=len(VIEWS))
    if modality == "ct":
        fit(
            network,
            [(0.97, _drawing_from(corpus.lctsc_slices(data))), (0.03, _phantoms("ct", VISIBLE))],
            steps,
            4e-3,
            rng,
        )
    else:
        fit(network, _film_mix(data, 0), steps, 4e-3, rng)
        refine(network, data, out, steps, rng)
    export(network, out / f"{modality}.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modality", choices=["cxr", "ct"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=8000)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    train(arguments.modality, arguments.data, arguments.out, arguments.steps)
