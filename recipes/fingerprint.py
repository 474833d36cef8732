"""Train the fingerprint network: python -m recipes.fingerprint DATA OUT.

It learns, without labels, to give two edits of one picture the same vector. `radiography/Normal`
is left out, so that the benchmark's planted copies are of films it never saw.
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hilum.domain.arrays import Array, Rng
from hilum.imaging.filters import orientations, shrink
from hilum.imaging.phantom import draw_film, draw_slice
from hilum.ingestion.duplicates.fingerprint import INPUT_SIDE, LENGTH, network_input

from recipes.training import Residual, conv, export_onnx, minimise

SOURCE_SIDE = 128
PAIRS_PER_BATCH = 112
TEMPERATURE = 0.1
TURNED_SHARE = 0.12


class Fingerprinter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.Conv2d(1, 16, 5, 2, 2, bias=False)
        self.body = nn.Sequential(
            nn.BatchNorm2d(16),
            conv(16, 32, stride=2),
            conv(32, 64, stride=2),
            Residual(64),
            conv(64, 128, stride=2),
            conv(128, 384, kernel=1),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.BatchNorm1d(384),
        )
        self.vector = nn.Linear(384, LENGTH)
        self.ct_and_upright = nn.Linear(384, 2)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(self.edges(pixels).abs())  # without a sign, a negative looks the same
        return self.vector(features), self.ct_and_upright(features)


def _edit(picture: Array, rng: Rng) -> Array:
    side = SOURCE_SIDE
    if rng.random() < 0.8:
        kind = rng.random()
        low, high = (0, 0.17) if kind < 0.6 else (-0.14, 0) if kind < 0.72 else (-0.05, 0.05)
        left, top, right, bottom = rng.uniform(low, high, 4) * side
        frame = np.array([[1 - (left + right) / side, 0, left], [0, 1 - (top + bottom) / side, top], [0, 0, 1]])
        tilt = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(-11, 11) * (rng.random() < 0.35), 1)
        flags, fill = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, int(rng.choice([0, 0, 255]))
        picture = cv2.warpAffine(picture, tilt @ frame, (side, side), flags=flags, borderValue=fill)
    if rng.random() < 0.2:
        picture = cv2.createCLAHE(rng.uniform(1.5, 4), (8, 8)).apply(picture)
    curve = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.35)) * rng.uniform(0.9, 1.2) - rng.uniform(-0.03, 0.08)
    picture = cv2.LUT(picture, (curve.clip(0, 1) * 255).astype(np.uint8))
    if rng.random() < 0.35:
        corner, start = rng.integers(0, side - 10, (2, 2))
        text = "".join(rng.choice(list("ABLRP 012"), rng.integers(1, 9)))
        cv2.putText(picture, text, corner.tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.25 + 0.6 * rng.random() ** 2, 255)
        cv2.arrowedLine(picture, start.tolist(), (start + rng.integers(-25, 25, 2)).tolist(), int(rng.choice([0, 255])))
    if rng.random() < 0.15:
        corner = rng.integers(-20, side, 2)
        cv2.rectangle(
            picture, corner.tolist(), (corner + rng.integers(10, 50, 2)).tolist(), int(rng.choice([0, 255])), -1
        )
    if rng.random() < 0.15:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < 0.25:
        encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])[1]
        picture = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return network_input(picture)


def _read_corpus(data: Path, rng: Rng) -> tuple[list[Array], Array]:
    """The pictures, and which of them are CT."""
    kinds = {"radiography/COVID": False, "kermany": False, "shenzhen": False, "covid-ct": True, "lctsc": True}
    paths = {
        path: is_ct
        for folder, is_ct in kinds.items()
        for path in sorted((data / folder).rglob("*.*"))
        if path.suffix != ".csv"
    }
    with (data / "cohen/metadata.csv").open(encoding="utf-8") as table:
        paths |= {data / "cohen/images" / row["filename"]: row["modality"] == "CT" for row in csv.DictReader(table)}
    examples = [(np.asarray(cv2.imread(str(path), 0)), is_ct) for path, is_ct in paths.items() if path.exists()]
    examples += [(draw_film(rng, diseased=bool(n % 2)).pixels, False) for n in range(300)]
    examples += [(draw_slice(rng, diseased=bool(n % 2)).pixels, True) for n in range(100)]
    return [shrink(picture, SOURCE_SIDE) for picture, _ in examples], np.array([is_ct for _, is_ct in examples])


def _batch(inputs: list[Array]) -> Tensor:
    return torch.from_numpy(np.stack(inputs))[:, None].contiguous(memory_format=torch.channels_last)


def train(data: Path, out: Path, steps: int) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    pictures, is_ct = _read_corpus(data, rng)
    network = Fingerprinter()

    def batch_loss() -> Tensor:
        chosen = rng.choice(len(pictures), PAIRS_PER_BATCH, replace=False)
        # Mostly upright: pictures that lie differently are told apart too easily to teach anything.
        turns = rng.integers(1, 4, len(chosen)) * (rng.random(len(chosen)) < TURNED_SHARE)
        poses = turns + 4 * rng.integers(2, size=len(chosen))
        turned = [
            np.ascontiguousarray(orientations(pictures[index])[pose]) for index, pose in zip(chosen, poses, strict=True)
        ]
        vectors, logits = network(_batch([_edit(picture, rng) for picture in turned * 2]))
        unit = functional.normalize(vectors)
        likeness = (unit @ unit.T - 9 * torch.eye(len(unit))) / TEMPERATURE
        partner = torch.arange(len(unit)).roll(PAIRS_PER_BATCH)
        facts = torch.from_numpy(np.tile(np.column_stack([is_ct[chosen], turns == 0]), (2, 1))).float()
        return functional.cross_entropy(likeness, partner) + 2 * functional.binary_cross_entropy_with_logits(
            logits, facts
        )

    minimise(network, batch_loss, steps, 6e-3)
    export_onnx(network, INPUT_SIDE, ["vector", "ct_and_upright"], out / "fingerprint.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=3500)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    train(arguments.data, arguments.out, arguments.steps)
