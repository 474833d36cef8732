"""benchmarks/gpu.py runs with nothing but torch, timm and ONNX Runtime, and notices a disagreement."""

import re
import runpy
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.requirements import Requirement

SCRIPT = Path(__file__).parents[2] / "benchmarks/gpu.py"
VALUES = np.linspace(0, 1, 10)
BLANK = np.zeros(10)


def with_requirements(*names):
    found, wanted = {}, list(names)
    while wanted:
        if (package := distribution(wanted.pop())).name not in found:
            found[package.name] = package
            needs = map(Requirement, package.requires or ())
            wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found.values()


def bare_python(folder):
    """That of a new environment, with links to the three packages and what they require."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for package in with_requirements("torch", "timm", "onnxruntime"):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(package.locate_file(name))
    return folder / "bin/python"


def test_it_runs_on_a_bare_machine_and_says_what_it_could_not(tmp_path):
    python, environment = bare_python(tmp_path), {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    assert subprocess.run([python, "-c", "import pydantic"], env=environment, capture_output=True, check=False).stderr
    sizes = ["--arch=test_resnet", "--size=48", "--images=8", "--maps=1", "--most-samples=2", "--step=1"]
    done = subprocess.run([python, SCRIPT, *sizes], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 3, done.stderr
    timed = re.findall(r"^(\S.*?) {2,}[\d.]+$", done.stdout, re.MULTILINE)
    assert {"Training", "Predictions, torch", "Grad-CAM", "Squaregrid", "Smooth Gradients", "cxr.onnx"} <= set(timed)
    assert "Not run: LIME; it needs scikit-image." in done.stdout
    assert "nothing was compared" in done.stdout


@pytest.mark.parametrize(
    ("on_cpu", "on_cuda", "on_gpu", "status", "words"),
    [
        (VALUES, VALUES + 1e-6, True, 0, "agree in all"),
        (VALUES, VALUES + 0.01, True, 1, "DISAGREE: Work"),
        (VALUES, VALUES * np.nan, True, 1, "DISAGREE: Work"),
        (BLANK, VALUES, True, 1, "DISAGREE: Work"),
        (BLANK, BLANK, True, 0, "Not compared: Work"),
        (VALUES, VALUES, False, 0, "Not run on CUDA: Work"),
    ],
)
def test_the_exit_status_says_whether_the_devices_agree(on_cpu, on_cuda, on_gpu, status, words, capsys, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)  # which also undoes the script's own change of the path
    script = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
    sides = [{"Work": script.Result([values], 1, on_gpu, script.FULL_PRECISION)} for values in (on_cpu, on_cuda)]
    assert script.report(*sides) == status
    assert words in capsys.readouterr().out
