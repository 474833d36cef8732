"""Runs the commands of docs/tutorial.md, as they stand there, on drawn films."""

import json
import re
import shlex
from pathlib import Path

import pytest

from hilum.cli.demo import draw_dataset
from hilum.imaging.phantom import FAINT

from builders import read_rows, run

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
QUICKLY = {"train": ["--size", 64, "--epochs", 4], "audit": ["--heatmap-budget", 100]}


@pytest.mark.integration
def test_the_tutorial_leads_from_a_shortcut_to_a_model_that_reads_it_less(tmp_path, monkeypatch, weights):
    draw_dataset(tmp_path / "nih", patients=400, density=FAINT / 2)
    (tmp_path / "nih/labels.csv").rename(tmp_path / "nih/opacity.csv")
    monkeypatch.chdir(tmp_path)
    commands = [
        line for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL) for line in block.splitlines()
    ]
    for command in commands:
        words = shlex.split(command)[1:]
        done = run(*words, *QUICKLY.get(words[0], []))
        assert done.returncode in {0, 1}, done.stderr
    assert [command.split()[1] for command in commands] == ["audit", "export", "train", "train", "audit"]

    assert json.loads(Path("audit/report.json").read_text())["checks"]["confounders"]["metrics"]["remedy"]
    report = json.loads(Path("comparison/report.json").read_text())
    before, after = report["checks"]["attention"]["models"]
    assert (before["status"], before["remedied"], after["remedied"]) == ("fail", False, True)
    assert abs(after["mark_reliance"]) < before["mark_reliance"]
    assert report["next_action"] != "export"

    changes = {row["measure"]: row for row in report["checks"]["performance"]["comparisons"]}
    tested = [row for row in read_rows("audit/images.csv") if row["suggested_split"] == "test"]
    assert changes["auc"]["images"] == len(tested)
    assert changes["auc_against_cause"]["difference"] > 0
    assert changes["specificity_against_cause"]["images"] < changes["specificity"]["images"] / 3
