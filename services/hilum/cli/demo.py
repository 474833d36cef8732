"""A synthetic dataset with known faults."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pydicom

from hilum.domain.arrays import Array, Rng
from hilum.imaging.phantom import PLAIN, draw_film

STORY = (
    "The demo dataset is drawn by a program. Its planted faults: scanner B stamps its films and took most of the "
    "cases; some films were copied, edited and filed under the test split; one file is cut short; one row has no "
    "file; five images are turned, inverted, cut off, burnt out or no X-ray; one has an invented name in its header "
    "and one in its picture; three have the wrong label."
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


def draw_dataset(
    folder: Path, *, patients: int = 240, seed: int = 0, faults: bool = True, density: float = PLAIN
) -> None:
    """Cases have opacities of that `density` in their lungs. `ward` follows the label but leaves no trace."""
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
        film = draw_film(rng, diseased=case, density=density).pixels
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


def _as_dicom(film: Array) -> bytes:
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    dataset.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=["demo"])
    dataset.Modality = "DX"
    dataset.PatientName = "Examplesen^Wilhelmina"
    dataset.PatientBirthDate = "19570314"
    dataset.set_pixel_data(film, "MONOCHROME2", 8, generate_instance_uid=False)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _with_name(film: Array) -> Array:
    large = cv2.resize(film, (768, 768), interpolation=cv2.INTER_CUBIC)
    for line, text in enumerate(("EXAMPLESEN, BARNABY", "DOB 14/03/1957")):
        cv2.putText(large, text, (470, 32 + 28 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 1, cv2.LINE_AA)
    return large


def _form() -> Array:
    page = np.full((256, 256), 245, np.uint8)
    for top in range(30, 230, 22):
        cv2.rectangle(page, (20, top), (236, top + 14), 90)
    return page


def add_unfit_images(folder: Path) -> None:
    """Adds to a drawn dataset what the screens are to find."""
    rng = np.random.default_rng(1)
    films = [draw_film(rng, diseased=False).pixels for _ in range(6)]
    files = {
        "turned.png": _png(np.rot90(films[0]).copy()),
        "inverted.png": _png(255 - films[1]),
        "cut-off.png": _png(films[2][:, :128].copy()),
        "burnt-out.png": _png(cv2.convertScaleAbs(films[3], alpha=3.5)),
        "form.png": _png(_form()),
        "header.dcm": _as_dicom(films[4]),
        "overlay.png": _png(_with_name(films[5])),
    }
    files |= {f"ill-{number}.png": _png(draw_film(rng, diseased=True).pixels) for number in range(3)}
    with (folder / "labels.csv").open("a", newline="", encoding="utf-8") as table:
        for number, (name, content) in enumerate(files.items()):
            (folder / "images" / name).write_bytes(content)
            csv.writer(table).writerow([f"images/{name}", "normal", f"Q{number:04d}", "train", "A", "east", 50])
