"""What the architecture promises to someone who adds a check or an option."""

import json
import os
import re
import shutil
from pathlib import Path

import cv2
import pytest
from small_table import answer_of

import hilum
from hilum.checks import files, leakage
from hilum.domain.flags import joined

from builders import film, put, read_rows, run

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()


def test_a_check_runs_on_a_small_table():
    rows = [{"patient": "1", "split": "train"}, {"patient": "1", "split": "test"}, {"patient": "2", "split": "test"}]
    answer = answer_of(leakage.CHECK, rows)
    assert (answer.finding.status, answer.finding.metrics["patients_across_splits"]) == ("fail", 1)
    assert joined(answer.flags).select("row", "flag").rows() == [(0, "across_splits"), (1, "across_splits")]


@pytest.mark.parametrize(("policy", "status"), [({}, "fail"), ({"lost_files_fail": 0.5}, "warn")])
def test_a_check_takes_its_own_thresholds_from_the_policy(policy, status):
    answer = answer_of(files.CHECK, [{}, {}, {"status": "missing"}], policy=policy)
    assert answer.finding.status == status


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of Hilum that `run` uses."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "copy"), os.environ.get("PYTHONPATH", "")]))
    return shutil.copytree(Path(hilum.__file__).parent, tmp_path / "copy/hilum")


def add_line(path, after, line):
    assert path.read_text().count(after) == 1
    path.write_text(path.read_text().replace(after, after + line))


def test_the_example_of_a_measure_and_a_check_is_two_files_and_a_line(package, tmp_path):
    new_files = re.findall(r"```python\n# services/hilum/(\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(new_files) == 2
    put(package, dict(new_files))
    add_line(package / "checks/registry.py", '    "embeddings",\n', re.search(r'```text\n(    "\w+",\n)```', PAGE)[1])
    dataset = put(tmp_path / "set", {"a.png": 0, "b.png": 1, "c.png": cv2.GaussianBlur(film(2), (0, 0), 4)})
    done = run("audit", dataset, "--checks", "blur", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["verdict"], report["checks"]["blur"]["metrics"], report["policy"]["sharpness_warn"]) == (
        "warn",
        {"blurred": 1},
        1.5,
    )
    assert [(row["path"], row["flag"]) for row in read_rows(tmp_path / "out/flags.csv")] == [("c.png", "blurred")]
    assert [row["keep"] for row in read_rows(tmp_path / "out/images.csv")] == ["true", "true", "false"]
    put(dataset, {"hilum.yaml": "policy: {sharpness_warn: 0}"})
    assert "No fault was found" in run("audit", dataset, "--checks", "blur", "--out", tmp_path / "out").stdout


def test_the_example_of_an_option_is_one_declaration(package, tmp_path):
    declaration = re.search(r"```text\n(    \w+: Annotated.*\n)```", PAGE)[1]
    add_line(package / "domain/specs.py", "    history: Several = ()\n", declaration)
    audit = ("audit", put(tmp_path / "set", {"a.png": 0}), "--checks", "files", "--out", tmp_path / "out")
    assert "--gallery-size N" in run("audit", "--help").stdout
    assert run(*audit, "--gallery-size", 3).returncode == 0
    put(tmp_path / "set", {"hilum.yaml": "gallery_size: 0"})
    assert "gallery_size: " in run(*audit).stderr
