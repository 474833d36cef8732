"""The public datasets that the recipe reads, and which of their images are kept out of training."""

import csv
import hashlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hilum.domain.arrays import SIDE, Array
from hilum.segmentation.views import BEHIND_HEART, VISIBLE

HELD_OUT_SHARES = {"montgomery": 0.25, "shenzhen": 0.08, "cohen": 0.18}
HELD_OUT_CT_PATIENTS = ("002", "006")


@dataclass(frozen=True)
class Example:
    image: Path
    patient: str
    view: str
    mask: Path | None = None
    outline: int = VISIBLE
    held_out: bool = False


def read_grey(path: Path) -> Array:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def read_square(path: Path, *, binary: bool = False) -> Array:
    picture = read_grey(path)
    if binary:
        picture = (picture > 0).astype(np.uint8) * 255
    return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _falls_in(patient: str, share: float) -> bool:
    return hashlib.sha256(patient.encode()).digest()[0] < 256 * share


def tuberculosis_films(data: Path, hospital: str) -> list[Example]:
    return [
        Example(
            data / hospital / f"{mask.stem}.jpg",
            mask.stem,
            "frontal",
            mask,
            VISIBLE,
            _falls_in(mask.stem, HELD_OUT_SHARES[hospital]),
        )
        for mask in sorted((data / "masks" / hospital).iterdir())
    ]


def cohen_images(data: Path) -> list[Example]:
    views = {"PA": "frontal", "AP": "frontal", "AP Supine": "frontal", "L": "lateral", "Axial": "ct"}
    with (data / "cohen/metadata.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["view"] in views]
    examples = []
    for row in rows:
        image = data / "cohen/images" / row["filename"]
        mask = data / "masks/cohen" / f"{image.stem}.png"
        if image.exists():
            patient, view = row["patientid"], views[row["view"]]
            drawn = mask if mask.exists() else None
            examples.append(
                Example(image, patient, view, drawn, BEHIND_HEART, _falls_in(patient, HELD_OUT_SHARES["cohen"]))
            )
    return examples


def lctsc_slices(data: Path) -> list[Example]:
    examples = []
    for image in sorted((data / "lctsc").glob("*.jpg")):
        patient = image.stem.split("_")[1]
        mask = data / "masks/lctsc" / f"{image.stem}.png"
        examples.append(Example(image, patient, "ct", mask, VISIBLE, patient in HELD_OUT_CT_PATIENTS))
    return examples


def view_only_images(data: Path) -> list[Example]:
    """Images without masks, which teach the view alone."""
    films = sorted((data / "kermany/train").rglob("*.jpeg"))[::4] + sorted((data / "radiography/Normal").iterdir())[::8]
    with (data / "covid-ct/labels.csv").open(encoding="utf-8") as table:
        slices = [data / "covid-ct" / row["path"] for row in csv.DictReader(table) if row["split"] == "train"]
    return [Example(path, path.stem, "frontal") for path in films] + [Example(path, path.stem, "ct") for path in slices]
