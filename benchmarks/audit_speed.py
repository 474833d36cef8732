"""The default audit against one embedding pass, and repeated: python benchmarks/audit_speed.py SHARED"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import timed, timed_command, timed_process

RELEASE_1 = (
    "files", "duplicates", "embeddings", "leakage", "segmentation", "shortcuts", "confounders", "occlusion",
    "histograms", "attention",
)  # fmt: skip


def embed(files):
    """What other tools ask for first: eager ResNet-18 at 224 px. Importing torch is not timed."""
    import torch

    from hilum.engine.settings import load_settings
    from hilum.models.architectures import build_network, pull_architecture

    weights = pull_architecture("resnet18", load_settings().models)
    network = build_network("resnet18", "linear", 0, (224, 224), start_from=weights).eval()

    def embedded(batch):
        pixels = np.stack(
            [cv2.resize(cv2.imread(str(path)), (224, 224), interpolation=cv2.INTER_AREA) for path in batch]
        )
        return network((torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255 - 0.45) / 0.226)

    with torch.inference_mode():
        return timed(lambda: [embedded(files[start : start + 16]) for start in range(0, len(files), 16)])[0]


def main(shared):
    with tempfile.TemporaryDirectory() as scratch:
        dataset, out, store = (Path(scratch) / name for name in ("radiography", "out", "store"))
        shutil.copytree(Path(shared) / "data/radiography", dataset, copy_function=shutil.copyfile)
        files = sorted(dataset.glob("*/*"))
        print(
            "hilum --help: "
            f"{min(timed_process(Path(sys.executable).with_name('hilum'), '--help')[0] for _ in range(5)):.2f} s"
        )

        first, megabytes = timed_command("audit", dataset, "--out", out, store=store)
        checks = json.loads((out / "report.json").read_text())["checks"]
        stored = sum(path.stat().st_size for path in store.rglob("*")) / len(files) / 1000
        print(f"first audit: {first:.1f} s, {megabytes:.0f} MB, {stored:.0f} KB of store an image")
        print(checks["shortcuts"]["metrics"], checks["duplicates"]["metrics"])
        again = timed_command("audit", dataset, "--out", out, store=store)[0]
        print(f"again: {again:.1f} s, {again / first:.3f} of the first")

        (dataset / "Normal").chmod(0o755)
        others = sorted(Path(shared).glob("data/nih/images/*"))
        for draw in range(5):
            chosen = np.random.default_rng(draw).choice(others, round(len(files) / 100), replace=False)
            added = [Path(shutil.copyfile(path, dataset / "Normal" / path.name)) for path in chosen]
            # Each draw starts from the first audit's store, and finds nothing of the draw before.
            copy = shutil.copytree(store, Path(scratch) / "copy", copy_function=os.link)
            grown = timed_command("audit", dataset, "--out", out, store=copy)[0]
            print(f"with 1% more: {grown:.1f} s, {grown / first:.3f} of the first", flush=True)
            shutil.rmtree(copy)
            for path in added:
                path.unlink()

        checks = ",".join(RELEASE_1)
        fewer = timed_command("audit", dataset, "--checks", checks, "--out", out, store=Path(scratch) / "other")[0]
        baseline = embed(files)
        print(
            f"embedding: {baseline:.1f} s, {len(files) / baseline:.1f} images/s; the audit takes "
            f"{first / baseline:.2f} of that, and {fewer / baseline:.2f} with release 1's checks"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
