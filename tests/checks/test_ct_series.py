"""CT is judged by series: its chest, its gaps, and its reconstructions."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from image_builders import PRONE, ct_dicom
from scan_builders import SCALES, STEP, drawn_scan, multi_frame, nifti, series, smoothed

import hilum
from hilum.imaging.decode import decode
from hilum.segmentation.measures import OwnMasks

from builders import hounsfield, put, read_rows

Z = STEP * np.arange(len(SCALES))
SHORT = 6
STUDY = {"StudyInstanceUID": "1.2.3", "PatientID": "P1", "AcquisitionTime": "101500"}
SERIES_FLAGS = {"beyond_lungs", "not_chest", "missing_slices", "chest_cut_off", "other_reconstruction"}


def audited(folder, files=None, checks="content", **options):
    """The report, and the rows of flags.csv and images.csv."""
    with tempfile.TemporaryDirectory() as out:
        report = hilum.audit(put(folder, files or {}), out=out, checks=checks, **options)
        return report, read_rows(Path(out) / "flags.csv"), read_rows(Path(out) / "images.csv")


def flagged(flags, name):
    return [row for row in flags if row["flag"] == name]


def folders(rows):
    return Counter(str(Path(row["path"]).parent) for row in rows)


def test_slices_beyond_the_lungs_are_dropped_in_every_format(tmp_path):
    files = series("files", drawn_scan(0)) | {
        "frames/scan.dcm": multi_frame(drawn_scan(1)[::-1], Z[::-1]),
        "volume/scan.nii": nifti(drawn_scan(2), head_first=True),
    }
    report, flags, _ = audited(tmp_path, files)
    assert {row["flag"] for row in flags} & SERIES_FLAGS == {"beyond_lungs"}
    assert report.checks["content"].metrics["series"] == 3
    dropped = {"files": set(), "frames": set(), "volume": set()}
    for row in flagged(flags, "beyond_lungs"):
        path, frame = Path(row["path"]), int(row["frame"])
        height = {"files": path.stem, "frames": len(Z) - 1 - frame, "volume": frame}[path.parent.name]
        dropped[path.parent.name].add(int(height))
    for heights in dropped.values():
        assert {0, 1, len(Z) - 1} <= heights
        assert all(SCALES[height] < 0.3 for height in heights)


def test_gaps_cut_offs_and_an_abdomen_are_reported_without_naming_anyone(tmp_path):
    kept = np.delete(np.arange(len(Z)), [11, 12, 13])
    files = series("Testperson_Gap", drawn_scan(0)[kept], Z[kept]) | {"top/scan.nii": nifti(drawn_scan(1)[:17])}
    files |= series("abdomen", np.concatenate([drawn_scan(2)[:6], drawn_scan(3)[:6]]))
    report, flags, _ = audited(tmp_path, files)
    finding = report.checks["content"]
    assert {
        (row["path"], row["detail"], row["action"]) for row in flags if row["flag"].endswith(("slices", "off"))
    } == {
        ("Testperson_Gap/010.dcm", "3 slices are missing between 150 and 210 mm", "review"),
        ("top/scan.nii", "the lungs are cut off at the top of the scan", "review"),
    }
    assert folders(row for row in flagged(flags, "not_chest") if row["action"] == "drop")["abdomen"] == 12
    assert finding.status in {"warn", "fail"}
    assert (finding.metrics["incomplete_series"], finding.metrics["series_without_chest"]) == (2, 1)
    assert "Testperson" in finding.model_dump_json()
    assert "Testperson" not in audited(tmp_path, anonymous=True)[0].model_dump_json()


def test_single_slices_are_said_to_be_unchecked(tmp_path):
    report, flags, _ = audited(tmp_path, {f"{n}.png": drawn_scan(0)[n] for n in (9, 12, 16)}, modality="ct")
    assert not {row["flag"] for row in flags} & SERIES_FLAGS
    assert any("3 CT slices have no recorded place" in note for note in report.checks["content"].notes)


def middle(seed):
    return drawn_scan(seed)[9 : 9 + SHORT]


def soft(folder, **fields):
    return series(folder, smoothed(middle(0)), ConvolutionKernel="SOFT", **fields)


def test_of_two_kernels_the_first_series_is_kept_and_neither_is_a_copy(tmp_path):
    files = series("series-1", middle(0), SeriesNumber=4, **STUDY) | soft("series-2", SeriesNumber=3, **STUDY)
    report, flags, _ = audited(tmp_path, files, checks="content,duplicates")
    assert folders(flagged(flags, "other_reconstruction")) == {"series-1": SHORT}
    assert report.checks["content"].metrics["reconstructions"] == 1
    assert report.checks["duplicates"].status == "pass"


def test_thin_slices_are_kept_rather_than_thick_ones_even_as_nifti(tmp_path):
    thick = middle(0).reshape(3, 2, 256, 256).mean(1).astype(np.uint8)
    files = series("thick", thick, Z[:6:2] + STEP / 2) | series("thin", middle(0))
    files |= {"a/scan.nii": nifti(middle(1)), "b/scan.nii": nifti(smoothed(middle(1)))}
    others = flagged(audited(tmp_path, files)[1], "other_reconstruction")
    assert set(folders(others)) in ({"thick", "a"}, {"thick", "b"})
    assert "the same scan with 30 mm slices, and the one that is kept has 15 mm" in {row["detail"] for row in others}


def test_a_second_export_is_still_a_copy(tmp_path):
    noisy = middle(0) + np.random.default_rng(0).integers(-1, 1, middle(0).shape)
    files = series("a", middle(0), SeriesNumber=1, **STUDY) | series("again", noisy, SeriesNumber=1, **STUDY)
    report, flags, _ = audited(tmp_path, files | soft("soft", SeriesNumber=2, **STUDY), checks="content,duplicates")
    assert set(folders(flagged(flags, "other_reconstruction"))) == {"soft"}
    assert report.checks["duplicates"].metrics["removable"] == SHORT


def test_two_scans_of_a_study_are_both_kept_however_alike(tmp_path):
    files = series("before", middle(0), **STUDY) | soft("after", **STUDY | {"AcquisitionTime": "101630"})
    _, flags, _ = audited(tmp_path, files, checks="content,duplicates")
    assert not flagged(flags, "other_reconstruction") + flagged(flags, "copy")


def test_two_scans_are_both_kept_when_only_their_pictures_differ(tmp_path):
    files = series("in", middle(1), **STUDY) | soft("out", **STUDY)
    assert audited(tmp_path, files)[0].checks["content"].metrics["reconstructions"] == 0


def test_reconstructions_under_two_patients_leak_across_a_split(tmp_path):
    other = {"StudyInstanceUID": "1.2.4", "PatientID": "P2", "AcquisitionTime": "230000"}
    files = series("train/covid", middle(0), **STUDY) | soft("test/normal", **other)
    report, flags, images = audited(tmp_path, files, checks="leakage")
    assert report.checks["leakage"].status == "fail"
    assert "1 scan is in several splits" in report.checks["leakage"].summary
    duplicates = report.checks["duplicates"]
    assert (duplicates.status, duplicates.metrics["removable"], duplicates.metrics["patient_conflicts"]) == (
        "warn",
        0,
        1,
    )
    assert "carry different labels" in duplicates.summary
    assert len(flagged(flags, "reconstructions_disagree")) == 2 * SHORT
    assert len({row["suggested_split"] for row in images}) == 1


def test_a_reconstruction_in_another_dataset_leaks(tmp_path):
    earlier = put(tmp_path / "earlier", soft("soft", **STUDY))
    report, _, _ = audited(tmp_path / "new", series("a", middle(0), **STUDY), checks="leakage", against=[earlier])
    assert report.checks["leakage"].status == "fail"


def test_each_slice_is_segmented_once(tmp_path, store, monkeypatch):
    segmented, compute = [], OwnMasks.compute

    def counting(self, batch):
        segmented.append(batch.rows.height)
        return compute(self, batch)

    monkeypatch.setattr(OwnMasks, "compute", counting)
    report, _, _ = audited(tmp_path, series("a", middle(0)), checks="content,segmentation")
    assert report.checks["content"].metrics["series"] == 1
    assert report.checks["segmentation"].metrics["valid_share"] > 0
    assert sum(segmented) == SHORT


def test_geometry_is_of_the_upright_slice_and_holds_no_text_or_date():
    fields = {"PixelSpacing": [1, 2], "ConvolutionKernel": "TESTPERSON", "AcquisitionDateTime": "20200304010203.5"}
    content = ct_dicom(hounsfield(drawn_scan(0)[9]), PRONE, ImagePositionPatient=[255, 127.5, -40], **fields)
    geometry = next(decode(content)).geometry
    expected = {"x": 0, "y": 0, "z": -40, "field_width": 512, "field_depth": 256, "seconds": 3723.5}
    assert expected.items() <= geometry.items()
    assert "TESTPERSON" not in json.dumps(geometry)
    assert "2020" not in json.dumps(geometry)


@pytest.mark.parametrize("position", [None, [0, 0], [0, 0, 1e12]])
def test_a_slice_with_no_sensible_position_has_no_geometry(position):
    assert next(decode(ct_dicom(hounsfield(drawn_scan(0)[9]), ImagePositionPatient=position))).geometry == {}


def test_real_studies_are_whole_and_one_has_two_reconstructions(real_data):
    report, flags, _ = audited(real_data / "ct-studies", checks="content,duplicates")
    assert report.checks["content"].status != "fail"
    assert report.checks["duplicates"].status == "pass"
    assert {row["flag"] for row in flags} & SERIES_FLAGS == {"beyond_lungs", "other_reconstruction"}
    assert folders(flagged(flags, "other_reconstruction")) == {"A0002/series-2": 30}
    assert 35 <= folders(flagged(flags, "beyond_lungs"))["LUNG1-001/series-1"] <= 48


def test_real_key_slices_are_no_fault(real_data):
    _, flags, _ = audited(real_data / "dicom/ct-series")
    assert not {row["flag"] for row in flags} & (SERIES_FLAGS - {"beyond_lungs"})


def test_the_bolus_tracking_of_a_whole_scan_is_not_asked_for_again(tmp_path):
    files = {f"{seed}.nii": nifti(drawn_scan(seed)[6:]) for seed in range(1, 4)}
    files |= series("scan", drawn_scan(0)[6:], **STUDY)
    files |= series("locator", middle(0)[:1], [45], SliceThickness=10, **STUDY)
    files |= series("remnant", middle(4)[:1], [45], SliceThickness=10, StudyInstanceUID="1.2.4", PatientID="P2")
    _, flags, _ = audited(tmp_path, files)
    assert folders(flagged(flags, "missing_slices")) == {"remnant": 1}


def test_a_series_whose_positions_were_all_zeroed_is_said_to_be_unchecked(tmp_path):
    pictures = drawn_scan(0)[[0, 1, 2, 3, 4, 5, 12]]
    report, flags, _ = audited(tmp_path, series("a", pictures, np.zeros(7), SliceThickness=5))
    # Each picture is still judged by itself, and these end below the lungs.
    assert not {row["flag"] for row in flags} & (SERIES_FLAGS - {"not_chest"})
    assert any("7 CT slices have no recorded place" in note for note in report.checks["content"].notes)
