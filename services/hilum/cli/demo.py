"""A synthetic dataset with known faults."""

import csv
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from hilum.domain.arrays import Array, Rng
from hilum.imaging.phantom import draw_film

STORY = (
    "The demo dataset is drawn by a program. Its planted faults: scanner B stamps its films and took most of "
    "the cases; "
    "some films were copied, edited and filed under the test split; one file is cut short; one row has no file."
)
_COPY_EDITS: tuple[Callable[[Array], Array], ...] = (
    lambda film: film,
    lambda film: film[:, ::-1],
    lambda film: film[14:-8, 10:-18],
    lambda film: (255 * (film / 255) ** 0.6).astype(np.uint8),
    lambda film: cv2.resize(film, (180, 180), interpolation=cv2.INTER_AREA),
    lambda film: 255 - film,
)


def _stamped(film: Array, rng: Rng) -> Array:
    corner = (int(rng.integers(6, 14)), int(rng.integers(16, 22)))
    return cv2.putText(film.copy(), "PORT", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.42, 255, 1, cv2.LINE_AA)


def _png(film: Array) -> bytes:
    return cv2.imencode(".png", film)[1].tobytes()


def draw_dataset(folder: Path, *, patients: int = 240, seed: int = 0, faults: bool = True) -> None:
    """Cases have opacities in their lungs. `ward` follows the label but leaves no trace."""
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows: list[dict[str, str]] = []

    def add(content: bytes | None, facts: dict[str, str]) -> None:
        rows.append({"path": f"images/{len(rows):04d}.png"} | facts)
        if content is not None:
            (folder / rows[-1]["path"]).write_bytes(content)

    for patient in range(patients):
        case = patient % 2 == 1
        scanner_b, west = rng.random(2) < (0.85 if case else 0.15)
        film = draw_film(rng, diseased=case).pixels
        film = _stamped(film, rng) if faults and scanner_b else film
        facts = {
            "label": "pneumonia" if case else "normal",
            "patient": f"P{patient:04d}",
            "split": "test" if patient % 10 >= 8 else "train",
            "scanner": "B" if scanner_b else "A",
            "ward": "west" if west else "east",
            "age": str(rng.integers(20, 85)),
        }
        add(_png(film), facts)
        if faults and patient < len(_COPY_EDITS):
            add(_png(_COPY_EDITS[patient](film)), facts | {"split": "test"})
    if faults:
        add(_png(film)[:5000], facts)
        add(None, facts)
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as table:
        writer = csv.DictWriter(table, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
