"""Wrong labels, against cleanlab: python benchmarks/labels.py SHARED SET FIRST_SEED COUNT.

SET is nih, shenzhen or covid-ct. With one of plant.py's traces, as in nih+gamma or nih+marker, 80% of cases and 20% of
controls get that trace. The set is audited with its own labels, and then with 5% flipped for each seed. The table that
Hilum reads never has the view or the trace. Needs `pip install cleanlab`.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from common import load_plant
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.preprocessing import scale

from hilum.classifier.lung_features import lung_features
from hilum.domain.arrays import SIDE
from hilum.engine.settings import load_settings
from hilum.imaging.decode import decode
from hilum.imaging.filters import shrink
from hilum.models.backbone import Backbone
from hilum.models.placement import Placement
from hilum.segmentation.segmenter import Segmenter

from builders import audit, encoded, read_rows, write_rows

FLIPPED = 0.05


def gather(shared, name, folder):
    """Fills the folder. Each row has `path`, `patient`, `case`, and `shortcut`: whether that points to a case."""
    data = Path(shared) / "data"
    if name == "nih":
        rows = read_rows(data / "nih/opacity.csv")
        rows = [row | {"case": row["label"] == "opacity", "shortcut": row["view"] == "AP"} for row in rows]
    elif name == "covid-ct":
        rows = [row | {"case": row["label"] == "COVID"} for row in read_rows(data / "covid-ct/labels.csv")]
    else:
        files = sorted((data / name).glob("*.jpg"))
        rows = [{"path": file.name, "patient": file.stem, "case": file.stem.endswith("1")} for file in files]
    for row in rows:
        (folder / row["path"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / name / row["path"], folder / row["path"])
    return rows


def plant_trace(plant, trace, folder, rows):
    rng = np.random.default_rng(0)
    for row in rows:
        row["shortcut"] = rng.random() < (0.8 if row["case"] else 0.2)
        path = folder / row["path"]
        image = plant.SCANNER_TRACES[trace](plant.read(path), rng) if row["shortcut"] else plant.read(path)
        path.write_bytes(encoded(image))


def features_of(folder, rows, modality):
    """The check's own features, and which rows have the valid mask that they need."""
    pictures = np.stack([shrink(next(iter(decode((folder / row["path"]).read_bytes()))).levels, SIDE) for row in rows])
    found = list(Segmenter(modality).segment_all(pictures))
    valid = np.array([lungs.problem() is None for lungs in found])
    masks = np.stack([lungs.mask(behind_heart=True) for lungs in found])
    network = Backbone(load_settings().models, Placement())
    network.load()
    start = time.process_time()
    features = lung_features(network, pictures[valid], masks[valid])
    print(f"features: {1000 * (time.process_time() - start) / valid.sum():.1f} CPU ms an image")
    return scale(np.array([np.concatenate(each) for each in features], float)), valid


def by_cleanlab(features, valid, labels, patients):
    """Scores that are highest for the most suspect, and its issues."""
    known = labels[valid].astype(int)
    probabilities = cross_val_predict(
        LogisticRegression(C=0.01),
        features,
        known,
        groups=patients[valid],
        cv=StratifiedGroupKFold(5),
        method="predict_proba",
    )
    scores, named = np.full(len(labels), -np.inf), np.zeros(len(labels), bool)
    scores[valid] = -get_label_quality_scores(known, probabilities)
    named[valid] = find_label_issues(known, probabilities, n_jobs=1)
    return scores, named


def by_hilum(folder, rows, labels):
    table = [
        {"path": row["path"], "label": "disease" if label else "normal", "patient": row["patient"]}
        for row, label in zip(rows, labels, strict=True)
    ]
    write_rows(folder / "labels.csv", table)
    report, images = audit(folder, checks="labels")
    scores = np.array([float(images[row["path"]]["label_score"] or "-inf") for row in rows])
    return scores, scores >= 1, report.checks["labels"]


def counts(scores, named, flipped, against):
    """An image without a score is never found. Only a rightly labelled image counts as going against the shortcut."""
    tenth = np.zeros(len(scores), bool)
    tenth[np.argsort(-scores, kind="stable")[: len(scores) // 10]] = True
    tenth &= np.isfinite(scores)
    parts = [flipped, tenth & flipped, tenth & ~flipped, tenth & ~flipped & against]
    return np.sum([*parts, named & flipped, named & ~flipped, named & ~flipped & against], axis=1)


def show(name, totals):
    flipped, found, others, against, named_flipped, named_others, named_against = totals
    print(
        f"  {name}: the top tenth has {found} of {flipped} flipped ({found / max(flipped, 1):.1%}) and {others} "
        f"others, {against / max(others, 1):.0%} against the shortcut; it names {named_flipped} flipped and "
        f"{named_others} others, {named_against / max(named_others, 1):.0%} against"
    )


def main(shared, name, first_seed, seeds):
    with tempfile.TemporaryDirectory() as scratch:
        name, _, trace = name.partition("+")
        folder = Path(scratch) / name
        rows = gather(shared, name, folder)
        if trace:
            plant_trace(load_plant(shared), trace, folder, rows)
        truth, patients = (np.array([row[column] for row in rows]) for column in ("case", "patient"))
        against = truth != [row.get("shortcut", row["case"]) for row in rows]
        print(f"{len(rows)} images, {against.mean():.0%} against a known shortcut")
        features, valid = features_of(folder, rows, "ct" if name == "covid-ct" else "cxr")
        totals = {"Hilum": 0, "cleanlab": 0}
        for seed in (None, *range(int(first_seed), int(first_seed) + int(seeds))):
            flipped = np.zeros(len(rows), bool)
            if seed is not None:
                flipped[np.random.default_rng(seed).permutation(len(rows))[: round(FLIPPED * len(rows))]] = True
            *ours, finding = by_hilum(folder, rows, truth ^ flipped)
            print("untouched" if seed is None else f"seed {seed}", finding.status, finding.summary)
            for method, result in (
                ("Hilum", ours),
                ("cleanlab", by_cleanlab(features, valid, truth ^ flipped, patients)),
            ):
                counted = counts(*result, flipped, against)
                show(method, counted)
                totals[method] += counted * (seed is not None)
        print("all seeds")
        for method, counted in totals.items():
            show(method, counted)


if __name__ == "__main__":
    main(*sys.argv[1:])
