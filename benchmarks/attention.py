"""Models with a known answer: python benchmarks/attention.py SHARED WORK SIZE SEED... [tone] [train]

For each seed, half of 600 normal films are cases, and most of those get drawn opacities. Three models are trained at
SIZE px: on the films with a stamp on 80% of cases and 20% of controls, on Hilum's remedy for those, and with no stamp.
With `tone`, there is one model, and a tone curve takes the stamp's place. With `train`, the models are not judged.
Films and models stay in WORK, so that a run can be taken up again.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from common import load_plant, normals, timed_command
from PIL import Image

import hilum

VISIBLE = 0.6
"""The share of cases that show the disease. Where all do, a model has no need of the stamp, and hardly reads it."""
MEAN, STD = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
FIGURES = ("auc", "reliance", "reliance_low", "reliance_high", "sway", "mark_reliance", "mark_flips", "cause_reliance")


def stamp(image, rng):
    corner = (int(rng.integers(6, 20)), int(rng.integers(24, 34)))
    return cv2.putText(image.copy(), "AP", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2, cv2.LINE_AA)


def planted(shared, folder, trace, seed):
    if not folder.exists():
        plant, rng = load_plant(shared), np.random.default_rng(seed)
        sicken = plant.opacities
        plant.opacities = lambda image, lungs, rng: sicken(image, lungs, rng) if rng.random() < VISIBLE else image
        masks = folder.parents[1] / "masks"
        if not masks.exists():
            timed_command("segment", normals(shared)[0].parent, "--out", masks, store=folder.parents[1] / "store")
        films = plant.draw(normals(shared), 600, rng)
        plant.plant_shortcut(films, folder, rng, trace, lambda film: masks / f"{film.stem}.png")
    return folder


def trained(dataset, model, size, **options):
    if not (model / "model.json").exists():
        hilum.train(dataset, out=model, size=size, **options)
    return model


def stamp_models(shared, work, size, seed):
    """Each with the dataset that it is judged on."""
    stamped = planted(shared, work / "stamped", stamp, seed)
    plain = planted(shared, work / "plain", lambda image, _: image, seed)
    if not (work / "audit/report.json").exists():
        hilum.audit(stamped, out=work / "audit")
    cleaned = {"labels": work / "audit/images.csv", "cleaned": True}
    reader = trained(stamped, work / f"reader-{size}", size)
    return [
        (stamped, reader),
        (stamped, Path(shutil.copy(reader / "model.onnx", work / f"bare-reader-{size}.onnx"))),
        (stamped, trained(stamped, work / f"remedied-{size}", size, **cleaned)),
        (plain, trained(plain, work / f"unstamped-{size}", size)),
    ]


def tone_models(shared, work, size, seed):
    toned = planted(shared, work / "toned", load_plant(shared).SCANNER_TRACES["gamma"], seed)
    return [(toned, trained(toned, work / f"tone-{size}", size))]


def flips(shared, model, size):
    """The share of calls that the stamp changes on 100 other films, measured without Hilum."""
    onnx = model if model.is_file() else model / "model.onnx"
    session, rng = onnxruntime.InferenceSession(onnx), np.random.default_rng(0)
    films = [
        cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(Path(shared).glob("data/nih/**/*.jpg"))[:100]
    ]
    films = [cv2.resize(film, (224, 224), interpolation=cv2.INTER_AREA) for film in films]
    calls = []
    for pictures in (films, [stamp(film, rng) for film in films]):
        pixels = np.stack([Image.fromarray(each).resize((size, size), Image.Resampling.BILINEAR) for each in pictures])
        inputs = (pixels[:, None] / 255 - MEAN) / STD
        calls.append(session.run(None, {session.get_inputs()[0].name: inputs.astype(np.float32)})[0].argmax(1))
    return np.mean(calls[0] != calls[1])


def main(shared, work, size, *words):
    for seed in filter(str.isdigit, words):
        models = (tone_models if "tone" in words else stamp_models)(shared, Path(work) / seed, size, int(seed))
        for dataset, model in [] if "train" in words else models:
            finding = hilum.audit(dataset, model=model, checks="attention", heatmap_budget=100).checks["attention"]
            figures = ", ".join(f"{name} {value:.2f}" for name in FIGURES if (value := finding.metrics.get(name)))
            changed = flips(shared, model, int(size))
            print(f"Seed {seed}, {model.name}: {finding.status}; {figures}; the stamp flips {changed:.0%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
