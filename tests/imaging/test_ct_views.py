"""Only axial slices are judged, and they are upright."""

import cv2
import numpy as np
import pydicom
import pytest
from image_builders import CORONAL, PRONE, SUPINE, ct_dicom, units, volume
from pydicom import uid

from hilum.domain import reading_notes
from hilum.imaging.decode import decode, decode_mask
from hilum.imaging.phantom import draw_slice

from builders import as_bytes, audit, column, dicom, dicom_dataset, encoded, film, hounsfield, put, run

POSITIONS = {
    "prone": (PRONE, lambda pixels: pixels[::-1, ::-1]),
    "mirrored": ([-1, 0, 0, 0, 1, 0], np.fliplr),
    "on one side": ([0, 1, 0, -1, 0, 0], np.rot90),
    "on the other": ([0, -1, 0, 1, 0, 0], lambda pixels: np.rot90(pixels, -1)),
    "tilted": ([1, 0, 0, 0, 0.9, -0.436], lambda pixels: pixels),
    "malformed": ([0] * 6, lambda pixels: pixels),
}


@pytest.mark.parametrize("position", POSITIONS)
def test_a_slice_and_its_mask_are_upright_however_the_patient_lay(position):
    orientation, as_stored = POSITIONS[position]
    values = units()[20:]
    picture = next(decode(ct_dicom(as_stored(values), orientation)))
    assert np.array_equal(picture.levels, next(decode(ct_dicom(values))).levels)
    mask = (values < -400).astype(np.uint8)
    for content in (encoded(as_stored(mask)), volume([mask]), ct_dicom(as_stored(mask).astype(np.uint16), orientation)):
        assert np.array_equal(next(decode_mask(content, turn=picture.turn)), mask)


def test_masks_lie_as_a_prone_file_stores_its_pixels(tmp_path, weights):
    drawn = draw_slice(np.random.default_rng(0))
    data = put(tmp_path / "data", {"a.dcm": ct_dicom(hounsfield(drawn.pixels)[::-1, ::-1], PRONE)})
    assert run("segment", data, "--out", tmp_path / "masks").returncode == 0
    written = cv2.imread(str(next((tmp_path / "masks").rglob("a*.png"))), cv2.IMREAD_GRAYSCALE) > 0
    assert (written == drawn.lungs[::-1, ::-1]).mean() > 0.98
    _, rows = audit(data, masks=tmp_path / "masks", checks="segmentation")
    assert [rows["a.dcm"][name] for name in ("notes", "mask_fault", "mask_problem")] == [reading_notes.TURNED, "", ""]


def test_only_the_axial_slices_of_a_study_are_judged(tmp_path):
    screen = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesDescription": "Dose Report"}
    others = {
        "scout.dcm": (ct_dicom(units(2), CORONAL, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), "localiser"),
        "coronal.dcm": (ct_dicom(units(3), CORONAL), "reformat"),
        "sagittal.dcm": (ct_dicom(units(4), [0, 1, 0, 0, 0, -1]), "reformat"),
        "mip.dcm": (ct_dicom(units(5), ImageType=["DERIVED", "SECONDARY", "MIP"]), "projection"),
        "dose.dcm": (ct_dicom(units(6), None, **screen), "dose report"),
        "pet.dcm": (ct_dicom(units(7), Modality="PT"), "PET"),
    }
    axial = {
        "a.dcm": ct_dicom(units(0)),
        "b.dcm": ct_dicom(units(1), ImageType=["DERIVED", "SECONDARY", "REFORMATTED"]),
    }
    report, rows = audit(put(tmp_path, axial | {name: content for name, (content, _) in others.items()}))
    assert column(rows, "keep") == dict.fromkeys(axial, "true")
    for name, (_, reason) in others.items():
        assert (rows[name]["status"], rows[name]["keep"]) == ("excluded", "false")
        assert reason in rows[name]["reason"]
    files = report.checks["files"]
    assert (files.status, files.metrics["other_views"]) == ("warn", len(others))
    assert "6 pictures are no X-rays or axial CT slices" in files.summary


def test_a_film_is_never_turned_or_left_out_for_its_orientation():
    picture = next(decode(dicom(film(), ImageOrientationPatient=CORONAL)))
    assert (picture.turn, picture.view_problem) == (0, None)


def group(**macros):
    holder = pydicom.Dataset()
    for macro, fields in macros.items():
        item = pydicom.Dataset()
        item.update(fields)
        setattr(holder, macro, [item])
    return holder


def test_enhanced_ct_keeps_what_its_functional_groups_say():
    dataset = dicom_dataset(np.stack([units(), units()[::-1, ::-1]]), bits=16, Modality="CT")
    dataset.SharedFunctionalGroupsSequence = [
        group(CTXRayDetailsSequence={"KVP": "120"}, PixelMeasuresSequence={"PixelSpacing": ["0.7", "0.7"]})
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        group(PlaneOrientationSequence={"ImageOrientationPatient": cosines}) for cosines in (SUPINE, PRONE)
    ]
    first, second = decode(as_bytes(dataset))
    assert (second.header["kvp"], second.header["pixel spacing"]) == ("120", "0.7")
    assert np.array_equal(first.levels, second.levels)
