"""Verified duplicates against Silva's pixel cosine: python benchmarks/duplicates_speed.py SHARED"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import in_turns, timed, timed_command


def pixel_cosine(files):
    pixels = np.stack([cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (256, 256)).ravel() for path in files])
    units = pixels.astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    cosines = units @ units.T
    return int(np.triu(cosines >= 0.998, 1).any(0).sum())


def verified(dataset):
    with tempfile.TemporaryDirectory() as scratch:
        seconds, _ = timed_command(
            "audit", dataset, "--checks", "duplicates", "--out", scratch, store=f"{scratch}/store"
        )
        metrics = json.loads(Path(scratch, "report.json").read_text())["checks"]["duplicates"]["metrics"]
    print(f"Hilum: {seconds:.1f} s, {metrics['removable']} removable", flush=True)
    return seconds


def by_cosine(dataset):
    seconds, removable = timed(lambda: pixel_cosine(sorted(dataset.iterdir())))
    print(f"NumPy: {seconds:.1f} s, {removable} removable", flush=True)
    return seconds


def main(shared):
    dataset = Path(shared) / "data/radiography/COVID"
    ours, theirs = in_turns(lambda: verified(dataset), lambda: by_cosine(dataset))
    print(f"{ours:.1f} s against {theirs:.1f} s: {ours / theirs:.2f} of NumPy's time")


if __name__ == "__main__":
    main(*sys.argv[1:])
