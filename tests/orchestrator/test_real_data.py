"""Public images and tables; docs/architecture.md says what HILUM_TEST_DATA must hold."""

import json

import cv2
import numpy as np
import pytest

import hilum
from hilum.segmentation.segmenter import Segmenter
from hilum.segmentation.views import BEHIND_HEART

from builders import audit, run
from recipes.segmentation import corpus


def test_every_format_shows_the_reference(real_data):
    reference = hilum.read_image(real_data / "formats/reference.png").pixels
    errors = {
        path.name: np.abs(hilum.read_image(path).pixels - reference).mean()
        for path in (real_data / "formats/same").iterdir()
    }
    assert len(errors) > 20
    assert max(errors.values()) < 0.006, errors


def test_formats_are_one_group_and_no_header_value_escapes(real_data, tmp_path, weights):
    result = run("audit", real_data / "formats", "--out", tmp_path)
    checks = json.loads((tmp_path / "report.json").read_text())["checks"]
    assert (checks["duplicates"]["metrics"]["removable"], checks["files"]["metrics"]["unreadable"]) == (26, 9)
    assert "CANARY" not in result.stdout + result.stderr + "".join(path.read_text() for path in tmp_path.iterdir())


def test_each_broken_file_has_its_own_reason(real_data):
    _, rows = audit(real_data / "formats/broken")
    assert len({row["reason"] for row in rows.values() if row["status"] == "unreadable"}) == len(rows) == 9


def test_every_table_gives_the_stated_classes(real_data):
    for case in json.loads((real_data / "tables/expected.json").read_text()):
        options = {flag[2:]: value for flag, value in zip(case["args"][::2], case["args"][1::2], strict=True)}
        dataset = audit(real_data / "tables", labels=real_data / "tables" / case["table"], **options)[0].dataset
        assert (sorted(dataset.classes.values()), dataset.patients) == (case["class_sizes"], case["patients"]), case


def test_cohen_reads_from_its_own_table(real_data):
    dataset = audit(real_data / "cohen", label_column="finding", positive="COVID-19")[0].dataset
    assert dataset.classes == {"COVID-19": 506, "not COVID-19": 120}


def test_real_dicom_has_dark_lungs(real_data):
    for name, modality in (("cr-monochrome1-jpeg2000.dcm", "cxr"), ("ct-series/1-067.dcm", "ct")):
        picture = cv2.resize(hilum.read_image(real_data / "dicom" / name).levels, (256, 256))
        lungs = Segmenter(modality).segment(picture)
        assert lungs.problem() is None
        assert picture[lungs.mask(behind_heart=False)].mean() < picture[:, 118:138].mean() - 30


def test_lossless_jpeg_ct_is_read_through_the_lung_window(real_data):
    pixels = hilum.read_image(real_data / "dicom/ct-jpeg-lossless.dcm").pixels
    assert (pixels.shape, pixels.mean()) == ((400, 512), pytest.approx(0.5788, abs=1e-3))  # as GDCM decodes it


def test_a_ct_series_is_one_patient_with_no_copies(real_data):
    report, _ = audit(real_data / "dicom/ct-series", checks="segmentation")
    assert (report.dataset.modality, report.dataset.patients, report.checks["duplicates"].metrics["removable"]) == (
        "ct",
        1,
        0,
    )


def test_neighbouring_slices_are_no_copies(real_data):
    report, _ = audit(real_data / "lctsc", checks="duplicates")
    assert (report.dataset.modality, report.checks["duplicates"].metrics["removable"]) == ("ct", 0)


@pytest.mark.parametrize(
    ("modality", "examples", "floor"),
    [
        ("cxr", lambda data: corpus.tuberculosis_films(data, "montgomery"), 0.976),
        ("cxr", corpus.cohen_images, 0.955),
        ("ct", corpus.lctsc_slices, 0.96),
    ],
    ids=["montgomery", "cohen", "lctsc"],
)
def test_masks_of_held_out_images_overlap_the_published_ones(real_data, modality, examples, floor):
    segmenter, shared, total = Segmenter(modality), 0, 0
    for example in (example for example in examples(real_data) if example.held_out and example.mask):
        drawn = corpus.read_grey(example.mask) > 0
        found = segmenter.segment(corpus.read_square(example.image)).mask(
            drawn.shape[::-1], behind_heart=example.outline == BEHIND_HEART
        )
        shared, total = shared + (drawn & found).sum(), total + drawn.sum() + found.sum()
    assert 2 * shared / total >= floor
