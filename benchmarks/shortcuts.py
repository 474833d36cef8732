"""Planted shortcuts over many seeds: python benchmarks/shortcuts.py SHARED FAULT,... FIRST_SEED COUNT.

A fault is one of `plant.py`'s or of `OTHER_TRACES`; a disease of `stamps.py`; or a stamp of `stamps.py` and its place,
as in `letter@spine`, and on the NIH's PA films `letter@spine@nih`.
"""

import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import as_levels, load_plant, normals
from sklearn.metrics import roc_auc_score
from stamps import DISEASES, PLACES, sicken, stamp

import hilum

from builders import read_rows

WITH_REMEDY = ("marker", "border", "gamma", "sharpen")
LARGE = 2000
STAMPED = 300


OTHER_TRACES = {
    "noise": lambda image, rng: as_levels(image + rng.normal(0, 2, image.shape)),
    "compression": lambda image, _: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0),
    # Dithering restores a continuous signal, so the curve leaves no gaps in the histogram.
    "smooth-tone": lambda image, rng: as_levels(
        255 * (np.abs(image + rng.uniform(-0.5, 0.5, image.shape)) / 255) ** 0.7
    ),
}


def enlarge(dataset, rng):
    """2,000 px films with the same grain, which scanner B smooths slightly. At 256 px the two look alike."""
    grain = rng.standard_normal((2 * LARGE, 2 * LARGE), np.float32) * 3
    grains = {"A": grain, "B": cv2.GaussianBlur(grain, (0, 0), 0.5)}
    for row in read_rows(dataset / "labels.csv"):
        path, (top, left) = str(dataset / row["path"]), rng.integers(0, LARGE, 2)
        film = cv2.resize(cv2.imread(path, 0).astype(np.float32), (LARGE, LARGE))
        film = cv2.convertScaleAbs(film + grains[row["scanner"]][top : top + LARGE, left : left + LARGE])
        Path(path).write_bytes(cv2.imencode(".bmp", film)[1].tobytes())


def nih_films(plant):
    """A PA film for each patient of `opacity.csv`, none of whom trained the network that finds marks."""
    films = {float(row["patient"]): row for row in read_rows(plant.DATA / "nih/labels.csv") if row["view"] == "PA"}
    patients = sorted({float(row["patient"]) for row in read_rows(plant.DATA / "nih/opacity.csv")} & films.keys())
    return [plant.DATA / "nih" / films[patient]["path"] for patient in patients]


def plant_fault(plant, shared, fault, dataset, rng):
    if "@" in fault:
        kind, place, *nih = fault.split("@")
        films = nih_films(plant) if nih else normals(shared)
        plant.plant_shortcut(plant.draw(films, STAMPED, rng), dataset, rng, stamp(kind, place))
        return
    if fault == "disease" or fault in DISEASES:
        plant = load_plant(shared)  # a copy, whose disease can be replaced
        plant.opacities = sicken(fault) if fault in DISEASES else plant.opacities
        masks = {
            plant.DATA / m.parent.name / f"{m.stem}.jpg": m for m in sorted(plant.DATA.glob("masks/*/*CXR_*_0.png"))
        }
        plant.plant_shortcut(
            plant.draw(list(masks), len(masks), rng), dataset, rng, plant.SCANNER_TRACES["none"], masks.get
        )
        return
    trace = (plant.SCANNER_TRACES | OTHER_TRACES)["none" if fault == "large" else fault]
    plant.plant_shortcut(
        plant.draw(normals(shared), 300 if fault in {"noise", "compression", "large"} else 600, rng),
        dataset,
        rng,
        trace,
    )
    if fault == "large":
        enlarge(dataset, rng)


def after_remedy(dataset, out, report):
    cleaned = (
        hilum.audit(dataset, labels=out / "images.csv", cleaned=True, checks="shortcuts").checks["shortcuts"].metrics
    )
    with open(out / "images.csv", newline="", encoding="utf-8") as table:
        weights = np.array([float(row["weight"]) for row in csv.DictReader(table) if row["keep"] == "true"])
    return {
        "first": report.checks["confounders"].ranking[0]["attribute"],
        "remedy": report.checks["confounders"].metrics["remedy"],
        "effective": weights.sum() ** 2 / (weights @ weights),
        **{
            f"cleaned {name}": cleaned[name]
            for name in ("auc_outside", "auc_whole", "auc_lungs_only", "auc_everything")
        },
    }


def trial(plant, shared, fault, seed):
    with tempfile.TemporaryDirectory() as scratch:
        dataset, out = Path(scratch) / "set", Path(scratch) / "out"
        plant_fault(plant, shared, fault, dataset, np.random.default_rng(seed))
        report = hilum.audit(dataset, out=out, checks="confounders" if fault in WITH_REMEDY else "shortcuts")
        shortcuts, rows = report.checks["shortcuts"], read_rows(dataset / "labels.csv")
        result = {
            "status": shortcuts.status,
            **{name: shortcuts.metrics[name] for name in ("auc_outside", "auc_lungs_only", "place", "extent")},
        }
        result["scanner"] = roc_auc_score(
            [row["label"] == "case" for row in rows], [row["scanner"] == "B" for row in rows]
        )
        if "@" in fault:
            hotspot = np.array([shortcuts.metrics["hotspot_x"], shortcuts.metrics["hotspot_y"]], float)
            result["hotspot off by"] = float(np.linalg.norm(hotspot - PLACES[fault.split("@")[1]]))
        return result | (after_remedy(dataset, out, report) if fault in WITH_REMEDY else {})


def main(shared, faults, first_seed, count):
    plant = load_plant(shared)
    for fault in faults.split(","):
        results = [trial(plant, shared, fault, seed) for seed in range(int(first_seed), int(first_seed) + int(count))]
        print(fault, flush=True)
        for name in results[0]:
            values = [result[name] for result in results]
            numbers = isinstance(values[0], float)
            print(
                f"  {name}:",
                f"mean {np.mean(values):.3f}, {min(values):.3f} to {max(values):.3f}"
                if numbers
                else dict(Counter(values)),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
