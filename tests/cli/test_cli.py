import subprocess
import sys

import cv2
import numpy as np
import pytest
from image_builders import nifti_of_frames

from hilum.imaging.decode import extent_of
from hilum.imaging.phantom import draw_film, draw_slice

from builders import ct_slice, dicom, encoded, film, put, run


def assert_one_line(result, status, words):
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    assert words in result.stderr


@pytest.fixture
def dataset(tmp_path):
    return put(tmp_path / "set", {"train/normal/a.png": 0, "train/sick/b.png": 1, "test/sick/c.png": 1})


def test_the_output_opens_with_the_understanding_and_the_status_follows_the_verdict(dataset, tmp_path):
    passed, failed = (
        run("audit", dataset, "--out", tmp_path / "out", "--checks", checks) for checks in ("files", "files,leakage")
    )
    assert (passed.returncode, failed.returncode) == (0, 1)
    assert failed.stdout.splitlines()[:2] == [
        "Labels come from the folder names 'normal' and 'sick'.",
        "Classes: 'sick' (2) and 'normal' (1).",
    ]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "flags.csv",
        "for-the-sender.csv",
        "images.csv",
        "report.html",
        "report.json",
    ]


def test_bad_input_gets_one_line(dataset, tmp_path):
    (tmp_path / "empty").mkdir()
    out = tmp_path / "out"
    assert_one_line(run("audit", tmp_path / "empty", "--out", out), 2, "no images were found")
    assert_one_line(run("audit", tmp_path / "no\nwhere", "--out", out), 2, "does not exist")
    assert_one_line(run("audit", dataset, "--out", dataset / "test/sick/c.png/out"), 2, "cannot write to --out")
    assert_one_line(run("audit", dataset, "--out", out, "--checks", "nope"), 2, "no check named 'nope'")
    assert not out.exists()


def test_missing_weights_while_offline_get_one_line(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("HILUM_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_one_line(run("audit", dataset, "--out", tmp_path / "out"), 3, "hilum models pull")
    assert "not downloaded" in run("models").stdout


def test_no_input_is_ever_overwritten(dataset, tmp_path):
    run("audit", dataset, "--out", tmp_path, "--checks", "files")
    again = run("audit", dataset, "--labels", tmp_path / "images.csv", "--cleaned", "--out", tmp_path)
    assert_one_line(again, 2, "would overwrite the input")
    assert "would overwrite the input" in run("segment", dataset, "--out", dataset).stderr
    assert (cv2.imread(str(dataset / "train/normal/a.png"), 0) == film(0)).all()


def test_inspect_decodes_nothing_and_prints_no_control_codes(dataset, store):
    result = run("inspect", put(dataset, {"train/\x1b[31m[red]/d.png": b"not a picture"}))
    assert "4 image files (test 1 and train 3)" in result.stdout
    assert "should take about" in result.stdout
    assert r"\x1b[31m[red]" in result.stdout
    assert not list(store.glob("cache/shards"))


def test_the_estimate_goes_by_each_headers_frames_and_pixels():
    assert extent_of(encoded(np.zeros((30, 50), np.uint8))) == (1, 1500, False)
    assert extent_of(dicom(np.zeros((3, 30, 50)))) == (3, 1500, False)
    assert extent_of(nifti_of_frames(40, 7)) == (7, 1600, False)


@pytest.mark.parametrize("draw", [draw_film, draw_slice])
def test_segment_writes_a_mask_of_each_images_own_size(tmp_path, draw):
    phantom = draw(np.random.default_rng(5))
    put(
        tmp_path / "set",
        {
            "deep/a.jpg": cv2.resize(phantom.pixels, (400, 330)),
            "b.png": phantom.pixels,
            "b.jpg": phantom.pixels,
            "bad.png": b"",
        },
    )
    result = run("segment", tmp_path / "set", "--out", tmp_path / "masks")
    assert "Unreadable: bad.png" in result.stdout
    assert sorted(path.name for path in (tmp_path / "masks").rglob("*.png")) == ["a.png", "b.jpg.png", "b.png.png"]
    mask, truth = cv2.imread(str(tmp_path / "masks/deep/a.png"), -1), cv2.resize(phantom.lungs * 1.0, (400, 330)) > 0.5
    assert set(np.unique(mask)) == {0, 255}
    assert 2 * (truth & (mask > 0)).sum() / (truth.sum() + (mask > 0).sum()) > 0.95


def test_segment_says_which_masks_are_doubtful(tmp_path):
    put(tmp_path / "set", {"a.png": 0, "b.dcm": dicom(film(1)), "ct.png": ct_slice(), "turned.png": np.rot90(film(2))})
    doubts = [
        line
        for line in run("segment", tmp_path / "set", "--out", tmp_path / "masks").stdout.splitlines()
        if line.startswith("Doubtful")
    ]
    assert doubts == [
        "Doubtful: ct.png: a CT slice among X-rays.",
        "Doubtful: turned.png: not an upright frontal chest.",
    ]


def test_help_loads_no_numerical_library_and_an_audit_no_torch():
    script = (
        "import sys, hilum.cli.main; assert 'numpy' not in sys.modules; import hilum.cli.commands; assert "
        "'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_name_that_the_terminal_cannot_show_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = run("inspect", put(tmp_path, {"肺炎/a.png": 0, "normal/b.png": 1}))
    assert (done.returncode, r"\u80ba\u708e" in done.stdout) == (0, True)
