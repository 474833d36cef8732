"""Heatmaps against their peers: python benchmarks/heatmap_speed.py SHARED MODEL [gradients|perturbations]

MODEL is the default recipe trained on covid-ct. Both sides get the same images in memory, and every core.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from captum import attr
from captum._utils.models.linear_model import SkLearnLinearRegression
from common import in_turns, timed
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from safetensors.torch import load_file
from torch.nn import functional

import hilum
from hilum.attribution.methods import lime, rise, squaregrid
from hilum.attribution.steps import draw_maps
from hilum.attribution.subject import Subject
from hilum.classifier.training.export import to_onnx
from hilum.cli.memory import keep_freed_memory
from hilum.domain.heatmaps import METHODS
from hilum.domain.model import Model
from hilum.engine.opening import open_store
from hilum.engine.settings import load_settings
from hilum.engine.workspace import Workspace
from hilum.imaging.framing import frame_picture
from hilum.models.architectures import build_network
from hilum.models.folder import read_card
from hilum.models.loader import Loader
from hilum.models.memory import BatchMemory
from hilum.models.placement import Placement
from hilum.models.torch_runtime import device, threads

WORKERS, COVID = load_settings().workers, 1
MEMORY = BatchMemory(2**30, WORKERS, is_default=True)


class Bench:
    def __init__(self, shared, folder, side, store):
        card, workspace = (
            read_card(Path(folder, "model.json")).model_copy(update={"size": (side, side)}),
            Workspace(open_store(store)),
        )
        self.network = build_network(card.architecture, card.head, 2, card.size).eval()
        self.network.load_state_dict(load_file(Path(folder, "model.safetensors")))
        files = {"weights": Path(folder, "model.safetensors").read_bytes(), "onnx": to_onnx(self.network, card, "{}")}
        model = Model(name="", card=card, **{name: workspace.put_blob(content) for name, content in files.items()})
        self.loaded = Loader(workspace, Placement()).load(model)
        paths = sorted(Path(shared).glob("data/covid-ct/CT_COVID/*"))[::5][:64]
        framed = [frame_picture(hilum.read_image(path), model.framing) for path in paths]
        self.pixels, self.network = (
            torch.from_numpy(model.framing.pixels(framed)).to(device()),
            self.network.to(device()),
        )
        self.mean, self.std = (
            torch.tensor(values, device=device()).view(1, 3, 1, 1) for values in (card.mean, card.std)
        )

    def normalised(self, pixels):
        return (pixels - self.mean) / self.std

    def probability(self, pixels):
        with torch.no_grad():
            return self.network(self.normalised(pixels)).softmax(1)[:, COVID]

    def ours(self, method, samples, pixels):
        """As the attribution service runs: one part of the images on each core."""

        def draw(part):
            with threads(1):
                classes = torch.full((len(part),), COVID, device=part.device)
                return draw_maps(Subject(self.loaded, part, classes, range(len(part)), MEMORY), method, samples)

        with ThreadPoolExecutor(WORKERS) as pool:
            maps = np.concatenate(list(pool.map(draw, pixels.chunk(WORKERS))))
        torch.set_num_threads(WORKERS)
        return maps


def gradients(bench):
    many, few = bench.pixels[:32], bench.pixels[:2]
    bench.ours("grad_cam", 1, few), bench.ours("vanilla_gradients", 1, few)  # each side is warm

    def peer_cam(size):
        with GradCAM(bench.network, [bench.network.layer4]) as cam:
            return [
                cam(bench.normalised(batch), [ClassifierOutputTarget(COVID)] * len(batch)) for batch in many.split(size)
            ]

    def peer_integrated(size):
        method, black = attr.IntegratedGradients(bench.network), bench.normalised(0 * few[:1])
        return [
            method.attribute(bench.normalised(image[None]), black, COVID, n_steps=32, internal_batch_size=size)
            for image in few
        ]

    def peer_smooth(size):
        method, options = (
            attr.NoiseTunnel(attr.Saliency(bench.network)),
            {"nt_samples": 32, "stdevs": 0.66, "abs": False},
        )
        return [
            method.attribute(bench.normalised(image[None]), nt_samples_batch_size=size, target=COVID, **options)
            for image in few
        ]

    for method, peer, pixels in (
        ("grad_cam", peer_cam, many),
        ("integrated_gradients", peer_integrated, few),
        ("smooth_gradients", peer_smooth, few),
    ):
        size = min((2, 4, 8, 32), key=lambda size, peer=peer: timed(partial(peer, size))[0])
        sides = partial(peer, size), partial(bench.ours, method, 32, pixels)
        theirs, seconds = in_turns(*(lambda side=side: timed(side)[0] for side in sides))
        print(
            f"{method}: the peer {len(pixels) / theirs:.2f}/s (batches of {size}), Hilum "
            f"{len(pixels) / seconds:.2f}/s: {theirs / seconds:.2f} times",
            flush=True,
        )


def captum_lime(bench, image, parts, samples):
    """With Hilum's kernel and an unpenalised fit, so that both estimate the same map."""
    method = attr.Lime(
        bench.probability,
        SkLearnLinearRegression(),
        lambda _image, _masked, row, **_: float(lime.closeness(row.cpu().numpy())[0]),
    )
    mask = torch.tensor(parts, device=image.device)[None, None]
    return (
        method.attribute(image[None], feature_mask=mask, n_samples=samples, perturbations_per_eval=16)[0, 0]
        .cpu()
        .numpy()
    )


def published_rise(bench, image, samples, *, by_coverage=False):
    """For the reference, each pixel is divided by how often it really showed: the same map with far less noise."""
    side, rng = image.shape[1], np.random.default_rng(samples)
    cell, total, coverage = -(-side // rise.CELLS), 0, 0
    for _ in range(samples // 16):
        coarse = image.new_tensor(rng.random((16, 1, rise.CELLS, rise.CELLS)) < rise.KEPT)
        large = functional.interpolate(coarse, (rise.CELLS + 1) * cell, mode="bilinear")
        masks = torch.stack(
            [
                m[:, y : y + side, x : x + side]
                for m, (y, x) in zip(large, rng.integers(cell, size=(16, 2)), strict=True)
            ]
        )
        total, coverage = (
            total + torch.einsum("n,ncyx->yx", bench.probability(image * masks), masks),
            coverage + masks.sum((0, 1)),
        )
    return (total / (coverage if by_coverage else samples * rise.KEPT)).cpu().numpy()


def perturbations(bench):
    """Agreement is the correlation with a long run of the peer. Hilum runs as in an audit, and as in `explain`."""
    pixels = bench.pixels[8:12]
    grids = [squaregrid.grid(pixels.shape[2:], squares) for squares in squaregrid.SQUARES_PER_SIDE]
    peers = {  # the peer, its samples, and the reference's
        "lime": (lambda image, samples: captum_lime(bench, image, lime.superpixels(image), samples), 256, 2048),
        "squaregrid": (
            lambda image, samples: sum(captum_lime(bench, image, grid, samples // 3) for grid in grids),
            768,
            3072,
        ),
        "rise": (lambda image, samples: published_rise(bench, image, samples, by_coverage=samples > 2000), 2000, 4000),
    }
    for method, (peer, samples, long_run) in peers.items():
        references = [peer(image, long_run) for image in pixels]

        def agreement(maps, references=references):
            return np.mean(
                [np.corrcoef(one.ravel(), other.ravel())[0, 1] for one, other in zip(maps, references, strict=True)]
            )

        def report(who, samples, draw, method=method):
            seconds, maps = timed(draw)
            print(f"{method}: {who} agrees {agreement(maps):.3f} with {samples} samples in {seconds:.1f} s", flush=True)

        report("the peer", samples, lambda: [peer(image, samples) for image in pixels])  # noqa: B023
        for own_samples in (METHODS[method].samples, METHODS[method].thorough_samples):
            report("Hilum", own_samples, partial(bench.ours, method, own_samples, pixels))


def main(shared, folder, *parts):
    keep_freed_memory()  # as the command does; the peers gain from it too
    torch.manual_seed(0)
    torch.set_num_threads(WORKERS)
    print(f"on {device()}, {os.cpu_count()} cores")
    for part, side in ((gradients, 224), (perturbations, 112)):
        if part.__name__ in parts or not parts:
            with tempfile.TemporaryDirectory() as store:
                part(Bench(shared, folder, side, store))


if __name__ == "__main__":
    main(*sys.argv[1:])
