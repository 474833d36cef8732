"""Models with a known answer: python benchmarks/attention.py SHARED WORK SIZE SEED... [tone] [train]

For each seed, faint opacities are drawn into half of 339 normal films. Three models are trained at SIZE px: on the
films with a stamp on 80% of cases and 20% of controls, on Hilum's remedy for those, and on the films with no stamp.
With `tone`, there is one model, and a tone curve takes the stamp's place. With `train`, the models are not judged.
Films and models stay in WORK, so that a run can be taken up again.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
from common import as_levels, load_plant

import hilum

FAINTNESS = 0.5
"""Of `plant.py`'s opacities, which are so plain that a model needs no shortcut."""
FIGURES = ("auc", "reliance", "reliance_low", "reliance_high", "sway", "mark_reliance", "cause_reliance", "fdr")


def stamp(image, rng):
    corner = (int(rng.integers(6, 20)), int(rng.integers(24, 34)))
    return cv2.putText(image.copy(), "AP", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2, cv2.LINE_AA)


def planted(shared, folder, trace, seed):
    if not folder.exists():
        plant, rng = load_plant(shared), np.random.default_rng(seed)
        plain = plant.opacities
        plant.opacities = lambda image, lungs, rng: as_levels(
            image + FAINTNESS * (plain(image, lungs, rng) - image.astype(float))
        )
        masks = {plant.DATA / m.parent.name / f"{m.stem}.jpg": m for m in sorted(plant.DATA.glob("masks/*/*CXR_*_0.png"))}
        plant.plant_shortcut(plant.draw(list(masks), len(masks), rng), folder, rng, trace, masks.__getitem__)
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


def main(shared, work, size, *words):
    for seed in filter(str.isdigit, words):
        models = (tone_models if "tone" in words else stamp_models)(shared, Path(work) / seed, size, int(seed))
        for dataset, model in [] if "train" in words else models:
            finding = hilum.audit(dataset, model=model, checks="attention", heatmap_budget=100).checks["attention"]
            figures = ", ".join(f"{name} {value:.2f}" for name in FIGURES if (value := finding.metrics.get(name)))
            print(f"Seed {seed}, {model.name}: {finding.status}; {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
