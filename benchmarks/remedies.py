"""Follows Hilum's remedy with a classifier that shares no code with it, and tests that on other patients.

python benchmarks/remedies.py SHARED opacity|labels [SEED]

Each fifth of NIH's patients is left out in turn. The rest is audited without the `view` column. For `labels` the
question is any finding against none.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

import hilum
from hilum.engine.settings import load_settings
from hilum.models.pretrained import pull

SIDE = 160
PENALTIES = (1, 0.1, 0.01)
"""scikit-learn's C."""


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@torch.no_grad()
def features_of(paths):
    """The means of the last three stages of a frozen ResNet-18."""
    network = timm.create_model("resnet18").eval()
    network.load_state_dict(load_file(pull(load_settings().models)))
    parts = []
    for start in range(0, len(paths), 32):
        films = [
            cv2.resize(cv2.imread(str(p)), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            for p in paths[start : start + 32]
        ]
        batch = (torch.tensor(np.stack(films)).permute(0, 3, 1, 2) / 255 - 0.449) / 0.226
        stages = network.forward_intermediates(batch, intermediates_only=True)[-3:]
        parts.append(torch.cat([stage.mean((2, 3)) for stage in stages], 1).numpy())
    return np.concatenate(parts)


def audit(folder, rows):
    """The `confounders` finding, and each row's weight."""
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch) / "set"
        (dataset / "images").mkdir(parents=True)
        for row in rows:
            shutil.copy(folder / row["path"], dataset / row["path"])
        with open(dataset / "labels.csv", "w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, [name for name in rows[0] if name != "view"], extrasaction="ignore")
            table.writeheader()
            table.writerows(rows)
        report = hilum.audit(dataset, out=Path(scratch) / "out", checks="content,confounders")
        weights = {row["path"]: float(row["weight"]) for row in read_rows(Path(scratch) / "out/images.csv")}
    return report.checks["confounders"], np.array([weights[row["path"]] for row in rows])


def aucs(features, is_case, is_ap, train, weights, test, penalty):
    """As usual, and between PA cases and AP controls."""
    scaled = (features - features[train].mean(0)) / (features[train].std(0) + 1e-6)
    kept = train[weights > 0]
    classifier = LogisticRegression(C=penalty, max_iter=1000).fit(scaled[kept], is_case[kept], weights[weights > 0])
    scores = classifier.decision_function(scaled)
    against = test[is_case[test] != is_ap[test]]
    return roc_auc_score(is_case[test], scores[test]), roc_auc_score(is_case[against], scores[against])


def main(shared, table, seed=0):
    folder = Path(shared) / "data/nih"
    rows = read_rows(folder / f"{table}.csv")
    is_case = np.array([row.get("label", row.get("finding")) not in {"normal", "No Finding"} for row in rows])
    is_ap = np.array([row["view"] == "AP" for row in rows])
    patients = [row["path"].partition("_")[0] for row in rows]
    features = features_of([folder / row["path"] for row in rows])
    splits = StratifiedGroupKFold(5, shuffle=True, random_state=int(seed)).split(rows, 2 * is_case + is_ap, patients)
    reported, measured = [], []
    for train, test in splits:
        finding, weights = audit(folder, [rows[at] for at in train])
        figures = finding.by_finding[0]
        reported.append(
            [figures[name] or np.nan for name in ("auc_usual", "auc_against_cause", "auc_against_cause_remedied")]
        )
        effective = weights.sum() ** 2 / (weights @ weights) / len(train)
        print(
            f"cause {figures['cause']}, remedy {finding.metrics['remedy']}, effective share {effective:.2f},",
            f"reported {np.round(reported[-1], 3)}",
            flush=True,
        )
        measured.append(
            [
                [aucs(features, is_case, is_ap, train, each, test, penalty) for each in (np.ones(len(train)), weights)]
                for penalty in PENALTIES
            ]
        )
    print(
        "Hilum, on average: usual {:.3f}, against the cause {:.3f}, after the remedy {:.3f}".format(
            *np.mean(reported, 0)
        )
    )
    for penalty, (before, after) in zip(PENALTIES, np.mean(measured, 0), strict=True):
        print(
            f"C={penalty}: usual {before[0]:.3f} to {after[0]:.3f}, against the view {before[1]:.3f} to {after[1]:.3f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
