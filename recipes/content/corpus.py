"""The public images that the recipe reads, and which of them train, choose thresholds, or test."""

import csv
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pydicom

from hilum.domain.arrays import SIDE, Array
from hilum.imaging.decode import decode
from hilum.imaging.filters import shrink
from hilum.imaging.limits import Budget

Part = Literal["train", "tune", "test"]

_FIRST_OWN_FILM = 2000
"""The Radiography Database's COVID films repeat Cohen's up to number 1,821, and its normal films repeat Kermany's."""
_CT_PARTS: dict[str, Part] = {"002": "test", "006": "test", "004": "tune"}
_COHEN_KINDS = {
    "PA": "frontal", "AP": "frontal", "AP Supine": "frontal", "L": "lateral", "Axial": "axial", "Coronal": "reformat",
}  # fmt: skip


@dataclass(frozen=True)
class Example:
    path: Path
    source: str
    kind: str
    part: Part
    ap: bool | None = None
    child: bool | None = None
    """None for teenagers too."""


def read_grey(path: Path) -> Array:
    content = path.read_bytes()
    return next(iter(decode(content, Budget(len(content))))).levels


def read_square(path: Path) -> Array:
    """As an audit stores it."""
    return shrink(read_grey(path), SIDE)


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _part(patient: str, test_share: float = 0.2) -> Part:
    place = hashlib.sha256(patient.encode()).digest()[0] / 256
    if place < test_share:
        return "test"
    return "tune" if place < test_share + 0.1 else "train"


def _is_child(age: str) -> bool | None:
    if not re.fullmatch(r"[\d.]+", age) or 13 <= float(age) < 18:
        return None
    return float(age) < 13


def _nih(data: Path) -> list[Example]:
    examples = []
    for row in _rows(data / "nih/labels.csv"):
        part = _part(str(int(float(row["patient"]))))  # the table spells some patients' numbers in two ways
        path = data / "nih" / row["path"]
        examples.append(Example(path, "nih", "frontal", part, row["view"] == "AP", _is_child(row["age"])))
    return examples


def _cohen(data: Path) -> list[Example]:
    examples = []
    for row in _rows(data / "cohen/metadata.csv"):
        path = data / "cohen/images" / row["filename"]
        if row["view"] in _COHEN_KINDS and path.exists():
            kind = _COHEN_KINDS[row["view"]]
            part = _part(row["patientid"].rstrip("abcdefgh"), 0.3)
            ap = row["view"] != "PA" if kind == "frontal" else None
            examples.append(Example(path, "cohen", kind, part, ap, _is_child(row["age"])))
    return examples


def _kermany(data: Path) -> list[Example]:
    examples = []
    for path in sorted((data / "kermany").rglob("*.jpeg")):
        patient = re.findall(r"person\d+|IM-\d+", path.name)[0]
        examples.append(Example(path, "kermany", "frontal", _part(patient), ap=True, child=True))
    return examples


def _tuberculosis(data: Path) -> list[Example]:
    """Montgomery is the hospital that neither training nor tuning sees."""
    shenzhen = [
        Example(data / "shenzhen" / row["path"], "shenzhen", "frontal", _part(row["path"]), child=_is_child(row["age"]))
        for row in _rows(data / "shenzhen/labels.csv")
    ]
    montgomery = sorted((data / "montgomery").glob("*.jpg"))
    return shenzhen + [Example(path, "montgomery", "frontal", "test") for path in montgomery]


def _radiography(data: Path) -> list[Example]:
    """It names no patients, so none of it can be held out."""
    films = sorted((data / "radiography/COVID").iterdir())
    own = [path for path in films if int(path.stem.split("-")[1]) >= _FIRST_OWN_FILM]
    return [Example(path, "radiography", "frontal", "train") for path in own]


def _body_parts(data: Path) -> list[Example]:
    """It names no patients either. It is the only source of other parts, so it is split by image."""
    examples = []
    for row in _rows(data / "body-parts/parts.csv"):
        kind = row["chest_view"] if "Chest" in row["body_part"] else "other_part"
        if kind:
            examples.append(Example(data / "body-parts" / row["path"], "body-parts", kind, _part(row["path"])))
    return examples


def _slices(data: Path) -> list[Example]:
    parts: dict[str, Part] = {"train": "train", "val": "tune", "test": "test"}
    figures = [
        Example(data / "covid-ct" / row["path"], "covid-ct", "axial", parts[row["split"]])
        for row in _rows(data / "covid-ct/labels.csv")
    ]
    lctsc = [
        Example(path, "lctsc", "axial", _CT_PARTS.get(path.stem.split("_")[1], "train"))
        for path in sorted((data / "lctsc").glob("*.jpg"))
    ]
    studies = [
        Example(path, "ct-studies", "axial", "train" if "LUNG1-001" in path.parts else "test")
        for path in sorted((data / "ct-studies").rglob("*.dcm"))
    ]
    return figures + lctsc + studies


def examples(data: Path) -> list[Example]:
    sources = (_nih, _cohen, _kermany, _tuberculosis, _radiography, _body_parts, _slices)
    return [example for source in sources for example in source(data)]


def volumes(among: list[Example], part: Part) -> list[Array]:
    """Each whole scan's slices, from the head down."""
    scans: dict[str, list[tuple[float, Path]]] = {}
    for example in among:
        if example.part == part and example.source == "lctsc":
            patient, place = example.path.stem.split("_z")
            scans.setdefault(patient, []).append((float(place), example.path))
        elif example.part == part and example.source == "ct-studies":
            header = pydicom.dcmread(example.path, stop_before_pixels=True)
            scans.setdefault(header.SeriesInstanceUID, []).append((header.ImagePositionPatient[2], example.path))
    return [np.stack([read_square(path) for _, path in sorted(scan, reverse=True)]) for scan in scans.values()]
