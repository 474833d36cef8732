"""Recall and precision on planted copies: python benchmarks/duplicates.py SHARED planted|other SEED..."""

import json
import sys
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from common import as_levels, load_plant, normals

import hilum

from builders import read_rows


def other_edits(plant):
    """Ordinary edits that plant.py does not make."""

    def deep_crop(image, rng):
        top, bottom, left, right = (rng.uniform(0.05, 0.16, 4) * len(image)).astype(int)
        return image[top:-bottom, left:-right]

    def three_at_once(image, rng):
        for name in rng.choice(list(plant.COPY_EDITS)[:-1], 3, replace=False):
            image = np.ascontiguousarray(plant.COPY_EDITS[name](image, rng))
        return image

    def captioned(image, _rng):
        framed = cv2.copyMakeBorder(image, 6, 34, 6, 6, cv2.BORDER_CONSTANT, value=255)
        return cv2.putText(framed, "Fig. 2. Chest film", (8, len(framed) - 12), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 0)

    def redacted(image, _rng):
        covered = cv2.rectangle(image.copy(), (0, 0), (80, 36), 0, cv2.FILLED)
        return cv2.putText(covered, "SAMPLE", (60, 130), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)

    return {
        "deep crop": deep_crop,
        "three at once": three_at_once,
        "captioned": captioned,
        "redacted": redacted,
        "blur": lambda image, rng: cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 1.8)),
        "noise": lambda image, rng: as_levels(image + rng.normal(0, rng.uniform(2, 8), image.shape)),
        "sharpen": lambda image, _: cv2.addWeighted(image, 2.5, cv2.GaussianBlur(image, (0, 0), 2), -1.5, 0),
        "thumbnail": lambda image, _: cv2.resize(image, (96, 96), interpolation=cv2.INTER_AREA),
        "contrast": lambda image, rng: as_levels((image - 128.0) * 1.5 + rng.uniform(110, 145)),
        "equalise": lambda image, _: cv2.equalizeHist(image),
        "letterbox": lambda image, _: cv2.copyMakeBorder(image, 0, 0, 70, 70, cv2.BORDER_CONSTANT),
        "upside down": lambda image, _: image[::-1],
    }


def main(shared, kind, *seeds):
    plant = load_plant(shared)
    edits = plant.COPY_EDITS if kind == "planted" else other_edits(plant)
    found, joined, false = defaultdict(list), 0, 0
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            dataset, out, rng = Path(scratch) / "set", Path(scratch) / "out", np.random.default_rng(int(seed))
            plant.plant_duplicates(plant.draw(normals(shared), 1000, rng), dataset, rng, edits)
            hilum.audit(dataset, out=out, checks="duplicates")
            groups = defaultdict(list)
            for row in read_rows(out / "images.csv"):
                if row["duplicate_group"]:
                    groups[row["duplicate_group"]].append(row["path"])
            pairs = {frozenset(pair) for group in groups.values() for pair in combinations(group, 2)}
            answers = {
                frozenset((a["original"], a["copy"])): a["edit"]
                for a in json.loads(dataset.with_suffix(".json").read_text())
            }
            for pair, edit in answers.items():
                found[edit].append(pair in pairs)
            joined, false = joined + len(pairs), false + len(pairs - answers.keys())
    print(", ".join(f"{edit} {np.mean(hits):.2f}" for edit, hits in found.items()))
    print(f"recall {np.mean(list(found.values())):.4f}, precision {1 - false / joined:.4f} ({false} false of {joined})")


if __name__ == "__main__":
    main(*sys.argv[1:])
