"""Draws a hospital's archive of distinct films: python benchmarks/archive.py SHARED FOLDER SIZE

Each film is a blend of three real ones, bent at random. The table is like NIH's: 14 findings, the rarest on 0.2% of
films, and three films a patient. AP films are brighter and have more findings, so there is a shortcut to explain.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np

SIDE = 224
GRID = np.dstack(np.mgrid[:SIDE, :SIDE][::-1]).astype(np.float32)
FINDINGS = {
    "Infiltration": 0.18, "Effusion": 0.12, "Atelectasis": 0.1, "Nodule": 0.056, "Mass": 0.052, "Pneumothorax": 0.047,
    "Consolidation": 0.042, "Pleural_Thickening": 0.03, "Cardiomegaly": 0.025, "Emphysema": 0.022, "Edema": 0.021,
    "Fibrosis": 0.015, "Pneumonia": 0.013, "Hernia": 0.002,
}  # fmt: skip


def real_films(shared):
    paths = sorted(Path(shared).glob("data/radiography/*/*"))
    return [cv2.resize(cv2.imread(str(path), 0), (SIDE, SIDE)) for path in paths]


def _bent(film, rng):
    field = cv2.resize(rng.normal(0, 7, (5, 5, 2)).astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return cv2.remap(film, GRID + field, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def distinct_film(films, rng):
    bent = [_bent(films[index], rng) for index in rng.integers(len(films), size=3)]
    return np.mean(bent, 0, np.float32).astype(np.uint8)


def draw_archive(shared, folder, size):
    """A smaller archive is the start of a larger one. Films that are there already are not drawn again."""
    films, rows = real_films(shared), []
    (Path(folder) / "images").mkdir(parents=True, exist_ok=True)
    for number in range(size):
        rng, patient = np.random.default_rng(number), np.random.default_rng([number // 3, 1])
        is_ap = rng.random() < 0.4
        found = [name for name, share in FINDINGS.items() if rng.random() < share * (1.6 if is_ap else 0.6)]
        row = {"path": f"images/{number:07d}.jpg", "finding": "|".join(found) or "No Finding", "patient": number // 3}
        rows.append(
            row | {"age": patient.integers(20, 90), "sex": patient.choice(["F", "M"]), "view": "AP" if is_ap else "PA"}
        )
        if not (path := Path(folder) / row["path"]).exists():
            cv2.imwrite(str(path), cv2.add(distinct_film(films, rng), 12 * is_ap), [cv2.IMWRITE_JPEG_QUALITY, 90])
    with (Path(folder) / "labels.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder


if __name__ == "__main__":
    draw_archive(sys.argv[1], sys.argv[2], int(sys.argv[3]))
