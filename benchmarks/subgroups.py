"""Gaps between groups of patients, in made-up scores: python benchmarks/subgroups.py SHARED

400 NIH films of different patients keep their age, sex and view, and get a random label and one of two wards.
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import common  # noqa: F401  it puts the tests' builders on the path
import numpy as np
import scipy

import hilum

from builders import read_rows, write_rows

PATIENTS = 400
APART = 2
"""The classes' scores, in standard deviations: an AUC of 0.92 in each ward."""
# The share of cases, each ward's sensitivity, and how many draws.
TRIALS = [(0.5, 0.84, 0.84, 100), (0.5, 0.9, 0.6, 20), (0.5, 0.65, 0.35, 20), (0.25, 0.8, 0.5, 20)]


def main(shared):
    nih = Path(shared) / "data/nih"
    films = list({row["path"].partition("_")[0]: row for row in read_rows(nih / "labels.csv")}.values())[:PATIENTS]
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch) / "set"
        (dataset / "images").mkdir(parents=True)
        for film in films:
            shutil.copy(nih / film["path"], dataset / film["path"])
        for prevalence, east, west, draws in TRIALS:
            rng = np.random.default_rng(0)
            is_west, is_case = rng.permutation(PATIENTS) % 2 == 1, rng.random(PATIENTS) < prevalence
            rows = [
                {name: film[name] for name in ("path", "age", "sex", "view")}
                | {"label": "pneumonia" if case else "normal", "ward": "west" if ward else "east"}
                for film, case, ward in zip(films, is_case, is_west, strict=True)
            ]
            write_rows(dataset / "labels.csv", rows)
            statuses, worst = Counter(), Counter()
            for _ in range(draws):
                of_cases = scipy.stats.norm.ppf(np.where(is_west, west, east))
                logits = APART * (of_cases - APART * ~is_case + rng.normal(size=PATIENTS))
                scores = [
                    {"path": row["path"], "score": score}
                    for row, score in zip(rows, scipy.special.expit(logits), strict=True)
                ]
                table = write_rows(Path(scratch) / "scores.csv", scores)
                finding = hilum.audit(dataset, predictions=table, checks="performance").checks["performance"]
                statuses[finding.status] += 1
                worst[finding.metrics["worst_group"]] += 1
            print(
                f"{prevalence:.0%} cases, sensitivities {east} and {west}: {dict(statuses)}; {dict(worst)}", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
