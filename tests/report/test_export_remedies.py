"""An export crops and equalises as its audit's `images.csv` asks, once, and says so."""

import cv2
import numpy as np
import pytest
from exports import Audited, contents, fill_columns

import hilum
from hilum.cli import commands
from hilum.domain.export import NO_MASK
from hilum.imaging.phantom import draw_film

from builders import audit, ct_slice, dicom, film, put, read_rows

NOISE = np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    files = {f"{'sick' if n % 2 else 'normal'}/{n}.png": n for n in range(4)}
    tall = cv2.resize(film(4), (300, 400))
    return Audited.of(put(folder / "set", files | {"normal/4.dcm": dicom(tall), "sick/noise.png": NOISE}), folder)


@pytest.fixture
def case(original, tmp_path):
    return original.copied(tmp_path)


def export(case, remedy, **options):
    fill_columns(case.audit / "images.csv", remedy=remedy)
    return case.export(**options)


def is_flat(picture):
    quartiles = np.quantile(picture / np.iinfo(picture.dtype).max, [0.25, 0.5, 0.75])
    return np.abs(quartiles - [0.25, 0.5, 0.75]).max() < 0.03


def test_cropping_leaves_the_audits_lungs_as_they_were_and_all_else_black(case, tmp_path):
    summary = export(case, "cropping")
    commands.segment(str(case.dataset), tmp_path / "masks", {"behind_heart": True})
    lungs = cv2.imread(str(tmp_path / "masks/sick/1.png"), cv2.IMREAD_GRAYSCALE) > 0
    assert 0.1 < lungs.mean() < 0.5
    assert (case.picture("sick/1.png") == film(1) * lungs).all()
    assert summary.applied == ["cropping"]
    assert any("The same must be done to every image" in note for note in summary.notes)
    assert case.left_out() == {"sick/noise.png": NO_MASK}
    assert any("1 of 3 'sick'" in warning for warning in summary.warnings)


@pytest.mark.parametrize("bits", [8, 16])
def test_tone_and_cropping_come_at_the_exports_size_and_depth(case, bits):
    export(case, "normalising", size=200, bits=bits)
    whole = case.picture("normal/4.dcm")
    assert (whole.shape, whole.itemsize * 8) == ((200, 150), bits)
    assert is_flat(whole)
    export(case, "cropping|normalising", size=200, bits=bits)
    cropped = case.picture("normal/4.dcm")
    assert 0.5 < (cropped == 0).mean() < 0.9
    assert abs(np.median(cropped[cropped > 0]) / 2**bits - 0.5) < 0.05


def test_exporting_again_after_the_remedy_changed_mixes_no_pictures(case, tmp_path):
    export(case, "", out=tmp_path / "plain")
    export(case, "cropping")
    assert export(case, "").applied == []
    assert contents(case.out) == contents(tmp_path / "plain")


def test_a_cropped_export_is_no_junk_passes_nothing_by_construction_and_is_not_cropped_again(case, tmp_path):
    fill_columns(case.audit / "images.csv", weights_from="scanner")
    export(case, "weighting|cropping", bits=16)
    rows = read_rows(case.out / "images.csv")
    assert {(row["remedy"], row["weights_from"], row["remedy_in_pixels"]) for row in rows} == {
        ("weighting|cropping", "scanner", "cropping")
    }
    report = hilum.audit(case.out, out=tmp_path / "again", checks="content,segmentation")
    assert (report.decision, report.dataset.modality) == (None, "cxr")
    assert report.checks["files"].status == "pass"
    assert {report.checks[name].status for name in ("content", "segmentation")} == {"not_assessed"}
    assert "The weights balance scanner." in report.dataset.understanding
    assert read_rows(tmp_path / "again/flags.csv") == []

    assert hilum.export(case.out, audit=tmp_path / "again", out=tmp_path / "twice", bits=16).applied == ["cropping"]
    pictures = [sorted(path.read_bytes() for path in out.rglob("*.png")) for out in (case.out, tmp_path / "twice")]
    assert pictures[0] == pictures[1]
    with pytest.raises(hilum.InputError, match="give their originals"):
        audit(case.out, case.dataset)


@pytest.mark.parametrize(("remedy", "carried"), [("matching", "apparent source"), ("weighting", "")])
def test_an_export_stays_matched_when_its_weights_are_not_used(case, remedy, carried):
    fill_columns(case.audit / "images.csv", weights_from="apparent source")
    export(case, remedy)
    (case.out / "hilum.yaml").unlink()  # which says `cleaned`
    _, rows = audit(case.out, labels=case.out / "images.csv", checks="files")
    assert {row["weights_from"] for row in rows.values()} == {carried}


def test_a_ct_slice_is_cropped_by_the_ct_segmenter(tmp_path):
    case = Audited.of(put(tmp_path / "ct", {f"a/{n}.png": ct_slice(n) for n in range(2)}), tmp_path, modality="ct")
    assert export(case, "cropping").images == 2
    picture = case.picture("a/0.png")
    assert 0.1 < (picture > 0).mean() < 0.3
    assert (picture == ct_slice(0))[picture > 0].all()


def test_it_says_that_it_cannot_use_the_masks_that_the_audit_was_given(tmp_path):
    drawn = draw_film(np.random.default_rng(0))
    dataset = put(tmp_path / "set", {"images/0.png": drawn.pixels, "masks/0.png": drawn.lungs * np.uint8(255)})
    hilum.audit(dataset, out=tmp_path / "audit", checks="segmentation")
    summary = export(Audited(dataset, tmp_path / "audit", tmp_path / "out"), "cropping")
    assert any("it crops to Hilum's own" in warning for warning in summary.warnings)


def test_it_warns_of_16_bit_pictures_that_cropping_leaves_too_dark_to_read_back(tmp_path):
    case = Audited.of(put(tmp_path / "set", {"a/0.png": film(0) // 2}), tmp_path)
    assert any("--bits 8" in warning for warning in export(case, "cropping", bits=16).warnings)
    assert not any("--bits 8" in warning for warning in export(case, "cropping").warnings)


def test_an_unknown_remedy_stops_it_before_anything_is_written(case):
    with pytest.raises(hilum.InputError, match="under 'remedy'"):
        export(case, "sharpening")
    assert not case.out.exists()
