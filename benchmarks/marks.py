"""The network that finds marks, alone, on images that it never saw: python benchmarks/marks.py SHARED SEED."""

import sys
from pathlib import Path

import cv2
import numpy as np
from common import load_plant, normals
from stamps import DISEASES, PLACES, STAMPS, sicken, stamp

from hilum.imaging.decode import read_image
from hilum.imaging.filters import shrink
from hilum.ingestion.marks import find_marks

from builders import read_rows

EACH = 25
CHEST = np.s_[6:26, 5:27]
"""The cells that hold the lungs and the spine, and few of a film's own letters."""


def read(paths):
    return [read_image(path).levels for path in paths]


def near(marks, place):
    column, row = (np.array(PLACES[place]) * len(marks)).astype(int)
    return marks[row - 3 : row + 4, column - 3 : column + 4].any()


def stamps_found(shared, rng):
    data = Path(shared) / "data"
    nih = [data / "nih" / row["path"] for row in read_rows(data / "nih/opacity.csv")]
    sets = {"224 px": normals(shared), "320 px": nih, "1,024 px": sorted(data.glob("rsna/*.dcm"))[50:]}
    for name, paths in sets.items():
        films = read(rng.choice(paths, EACH, replace=False))
        print(f"{name}: found over the {', '.join(PLACES)}")
        plain = [find_marks(film) for film in films]
        print("  no stamp", *(f"{np.mean([near(marks, place) for marks in plain]):.2f}" for place in PLACES))
        for kind in STAMPS:
            shares = [np.mean([near(find_marks(stamp(kind, at)(film, rng)), at) for film in films]) for at in PLACES]
            print(f"  {kind}", *(f"{share:.2f}" for share in shares), flush=True)


def drawn_disease(shared, rng):
    plant = load_plant(shared)
    paths = rng.choice(sorted(plant.DATA.glob("masks/*/*CXR_*_0.png")), 4 * EACH, replace=False)
    films = read(plant.DATA / path.parent.name / f"{path.stem}.jpg" for path in paths)
    masks = [cv2.imread(str(path), 0) > 0 for path in paths]
    kinds = {"none": lambda film, *_: film, "opacities": plant.opacities} | {kind: sicken(kind) for kind in DISEASES}
    print("Films with a mark in the lungs")
    for kind, add in kinds.items():
        found = [
            find_marks(add(film, lungs, rng))[shrink(lungs.astype(np.float32), 32) > 0].any()
            for film, lungs in zip(films, masks, strict=True)
        ]
        print(f"  {kind} {np.mean(found):.2f}")


def real_disease(shared):
    data = Path(shared) / "data"
    tables = {
        "nih": [row for row in read_rows(data / "nih/opacity.csv") if row["view"] == "PA"],
        "covid-ct": [row for row in read_rows(data / "covid-ct/labels.csv") if row["split"] != "train"],
    }
    for name in ("shenzhen", "montgomery"):
        films = sorted(data.glob(f"{name}/*.jpg"))
        tables[name] = [{"path": film.name, "label": ["normal", "tuberculosis"][int(film.stem[-1])]} for film in films]
    print("Images with a mark over the chest")
    for name, rows in tables.items():
        for label in sorted({row["label"] for row in rows}):
            images = read(data / name / row["path"] for row in rows if row["label"] == label)
            print(f"  {name} {label}: {sum(find_marks(image)[CHEST].any() for image in images)} of {len(images)}")


if __name__ == "__main__":
    generator = np.random.default_rng(int(sys.argv[2]))
    stamps_found(sys.argv[1], generator)
    drawn_disease(sys.argv[1], generator)
    real_disease(sys.argv[1])
