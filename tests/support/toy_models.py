"""Small networks whose right heatmaps and scores are known."""

import io
import warnings

import numpy as np
import torch
import yaml
from torch import nn

from hilum.attribution.subject import Subject
from hilum.domain.model import ModelCard
from hilum.engine.opening import store_of
from hilum.engine.settings import load_settings
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import blur
from hilum.models.loaded import Single
from hilum.models.loader import probe_images
from hilum.models.memory import BatchMemory
from hilum.models.runners import ModuleRunner

from builders import film, put, write_rows

SIDE = 64
PLAIN = {"size": SIDE, "mean": 0, "std": 1}


class PatchModel(nn.Module):
    """Its one logit rises with the brightness of one square of the image, and depends on nothing else."""

    def __init__(self, rows=slice(8, 24), columns=slice(40, 56), level=0.3, gain=8.0, channels=3):
        super().__init__()
        self.level, self.gain = level, gain
        self.pool = nn.Conv2d(channels, 1, 4, 4, bias=False)
        nn.init.constant_(self.pool.weight, 1 / 16 / channels)
        window = torch.zeros(SIDE, SIDE)
        window[rows, columns] = 1
        self.register_buffer("window", window)

    def forward(self, images):
        brightness = self.pool(images * self.window).sum((2, 3)) * 16 / self.window.sum()
        return self.gain * (brightness - self.level)


class Wrapped(nn.Module):
    def __init__(self, network, before=lambda images: images, after=lambda logits: logits):
        super().__init__()
        self.network, self.before, self.after = network, before, after

    def forward(self, images):
        return self.after(self.network(self.before(images)))


def small_cnn(outputs=3, seed=0):
    torch.manual_seed(seed)
    blocks = [
        layer
        for inputs, width in ((3, 8), (8, 16), (16, 16))
        for layer in (nn.Conv2d(inputs, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
    ]
    network = nn.Sequential(nn.Sequential(*blocks), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, outputs))
    for _ in range(20):
        network(films(4))  # gives batch norm real statistics
    return network.eval()


def films(number):
    pixels = torch.tensor(np.stack([film(seed) for seed in range(number)]) / 255).float()[:, None]
    return nn.functional.interpolate(pixels, SIDE, mode="area").repeat(1, 3, 1, 1)


def subject_of(network, pixels, explained, classes=("a", "b", "c"), memory=2**30, **card):
    card = ModelCard(classes=classes, **(PLAIN | {"output": "logits"} | card))
    model = Single(card, None, lambda: ModuleRunner(network, probe_images(card), card.cam_layer, cores=1))
    classes = torch.full((len(pixels),), explained, device=pixels.device)
    return Subject(model, pixels, classes, list(range(len(pixels))), BatchMemory(memory))


def workspace():
    """Over the test's store."""
    settings = load_settings()
    return Workspace(store_of(settings), settings)


def save_onnx(network, path, card=None, shape=(2, 3, SIDE, SIDE), free_batch=True):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.rand(shape),),
            buffer,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": {0: "n"}, "y": {0: "n"}} if free_batch else None,
            dynamo=False,
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(buffer.getvalue())
    if card is not None:
        path.with_suffix(".yaml").write_text(yaml.safe_dump(card))
    return path


CORNER = {"rows": slice(0, 6), "columns": slice(0, 6)}
IN_A_LUNG = {"rows": slice(26, 34), "columns": slice(16, 22)}


def with_patch(image, place, level, softness=0):
    """A sharp patch is taken for a mark, and a soft one for tissue."""
    cover, scale = np.zeros(image.shape, np.float32), len(image) // SIDE
    cover[tuple(slice(place[axis].start * scale, place[axis].stop * scale) for axis in ("rows", "columns"))] = 1
    cover = blur(cover, softness) if softness else cover
    return (image * (1 - 0.7 * cover) + level * cover).astype(np.uint8)


def marked_films(folder, place, number=80, first=0, softness=0):
    """Films whose cases are bright in one place, with a labels.csv."""
    files, rows = {}, []
    for seed in range(first, first + number):
        files[f"{seed}.png"] = with_patch(film(seed), place, 150 if seed % 2 else 15, softness)
        rows.append({"path": f"{seed}.png", "label": "case" if seed % 2 else "control"})
    write_rows(put(folder, files) / "labels.csv", rows)
    return folder
