"""The decision on a delivery, and the sheet for its sender."""

import csv

import numpy as np
import pytest

import hilum
from hilum.report.sheet import REQUESTS

from builders import dicom, film, put, run

SOUND = {f"{number}.png": number for number in range(10)}
SCREENS = "privacy,content,duplicates"
NAME = "Quillfeather^Zebedee"


@pytest.fixture
def deliver(tmp_path):
    """Audits files without labels, and answers with the report and the rows of the sheet."""

    def audit(files, checks=SCREENS, **options):
        report = hilum.audit(put(tmp_path / "in", files), out=tmp_path / "out", checks=checks, **options)
        with open(tmp_path / "out/for-the-sender.csv", newline="", encoding="utf-8-sig") as file:
            return report, list(csv.DictReader(file))

    return audit


def test_a_sound_delivery_is_accepted_without_labels(deliver):
    report, sheet = deliver(SOUND)
    assert (report.decision, sheet) == ("accept", [])
    assert report.decision_reason == "Take all 10 images. None has to be sent again."


def test_the_sheet_has_every_file_to_fix_with_the_needed_ones_first(deliver):
    report, sheet = deliver(SOUND | {"copy.png": 0, "side.png": np.rot90(film(20)), "=cut.png": b"\x89PNG\r\n\x1a\n"})
    assert report.decision == "accept_in_part"
    assert report.decision_reason.startswith(
        "Take 10 images, and leave out 1 file that cannot be read, 1 copy and 1 unusable image. "
        "Ask the sender about 2 files"
    )
    assert [(row["File"], row["Needed"]) for row in sheet][:2] == [("'=cut.png", "yes"), ("side.png", "yes")]
    assert [(row["What is wrong"], row["Needed"]) for row in sheet[2:]] == [(REQUESTS["copy"].problem, "check")]


def test_lost_and_unusable_files_count_together(deliver):
    files = SOUND | {"a.png": b"", "b.png": b"", "c.png": 255 - film(20), "d.png": 255 - film(21)}
    report, _ = deliver(files)
    assert (report.checks["files"].status, report.checks["content"].status) == ("warn", "warn")
    assert report.decision == "send_back"
    assert report.decision_reason.startswith("4 of 14 images (29%) are missing or unusable.")
    assert deliver(files, policy={"lost_files_fail": 0.3})[0].decision == "accept_in_part"


def test_images_that_their_headers_exclude_count_as_unusable(deliver):
    scans = {f"{number}.dcm": dicom(film(20 + number), Modality="MR") for number in range(5)}
    assert deliver(SOUND | scans)[0].decision == "send_back"


def test_one_identity_sends_it_back_and_is_on_no_sheet(deliver, tmp_path):
    named = {"a.dcm": dicom(film(20), PatientName=NAME), "Zebedee_Quillfeather_1961-04-23/b.png": b""}
    report, sheet = deliver(SOUND | named)
    assert report.decision == "send_back"
    withheld = "[withheld 1]/b.png (ask us for line 12 of images.csv)"
    assert [row["File"] for row in sheet] == ["a.dcm", withheld, withheld]
    assert (tmp_path / "out/images.csv").read_text().splitlines()[11].startswith("Zebedee")
    assert "quillfeather" not in f"{sheet}{report.model_dump_json()}".lower()


def test_a_table_outside_the_dataset_is_on_the_sheet_if_it_has_names(deliver, tmp_path):
    rows = "".join(f"{path},normal,{NAME}{'a' * number}\n" for path, number in SOUND.items())
    table = put(tmp_path, {"t.csv": f"path,label,Patient name\n{rows}"}) / "t.csv"
    report, sheet = deliver(SOUND, labels=table)
    assert (report.decision, [row["File"] for row in sheet]) == ("send_back", ["The table of labels"])


@pytest.mark.parametrize("checks", ["files", "content", "privacy"])
def test_nothing_is_accepted_unless_both_screens_ran(deliver, checks):
    assert deliver(SOUND, checks)[0].decision is None


def test_the_sheet_names_no_other_dataset(deliver, tmp_path):
    _, sheet = deliver(SOUND, against=put(tmp_path / "north-site", {"theirs.png": 3}))
    assert [(row["File"], row["What is wrong"]) for row in sheet] == [("3.png", "We have this image already.")]


def test_a_dropped_copy_gives_way_to_the_sound_one(deliver):
    report, sheet = deliver(SOUND | {"large.png": np.kron(255 - film(0), np.ones((2, 2), np.uint8))})
    assert [(row["File"], row["Needed"]) for row in sheet] == [("large.png", "check")]
    assert report.decision_reason.startswith("Take 10 images")


def test_the_terminal_ends_with_the_decision_and_the_next_command(tmp_path):
    printed = run("audit", put(tmp_path / "in", SOUND), "--checks", SCREENS, "--out", tmp_path / "out").stdout
    places = [printed.index(words) for words in ("privacy", "ACCEPT", "Take all 10 images.", "What to do")]
    assert places == sorted(places)
    assert printed.endswith(f"hilum audit {tmp_path / 'in'} --out {tmp_path / 'out-2'}\n")
