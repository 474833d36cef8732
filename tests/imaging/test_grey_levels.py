"""What a file says of its grey levels is checked against its pixels."""

import gzip
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from image_builders import ct_dicom, tiff_of_pages, units, volume
from pydicom import uid

from hilum.domain.errors import UnreadableImageError
from hilum.domain.reading_notes import FRAMES_LEFT_OUT, SHIFTED_UNITS, STALE_WINDOW, UNKNOWN_UNITS
from hilum.imaging.decode import decode, decode_mask

from builders import as_bytes, audit, column, ct_slice, dicom, dicom_dataset, encoded, film, put, twelve_bit


def read(content):
    return next(decode(content))


def shifted(values, offset):
    return np.maximum(values.astype(np.int32) + offset, 0).astype(np.uint16)


def with_metal(values):
    return np.where(np.indices(values.shape).sum(0) == 256, 20000, values)


def with_padding(values, padding):
    return np.where(np.hypot(*np.indices(values.shape) - 128) > 140, padding, values)


SHIFTED = {
    "PNG + 32768": lambda values: encoded(shifted(values, 32768)),
    "PNG + 1024": lambda values: encoded(shifted(values, 1024)),
    "PNG + 3000": lambda values: encoded(shifted(values, 3000)),
    "RGB PNG": lambda values: encoded(np.dstack([shifted(values, 32768)] * 3)),
    "float TIFF": lambda values: encoded(values.astype(np.float32), ".tif"),
    "NIfTI + 1024": lambda values: volume([shifted(values, 1024)] * 2),
    "DICOM without its intercept": lambda values: ct_dicom(shifted(values, 1024)),
    "padded, without its intercept": lambda values: ct_dicom(with_padding(values + 1024, -2000)),
}


@pytest.mark.parametrize("kind", SHIFTED)
def test_shifted_units_give_the_picture_of_their_twin(kind):
    picture = read(SHIFTED[kind](units()))
    assert np.abs(picture.pixels - read(ct_dicom(units())).pixels).mean() < 0.003
    assert (picture.is_ct, picture.notes) == (True, (SHIFTED_UNITS,))


def test_metal_and_padding_change_nothing_else():
    plain = read(encoded(shifted(units(), 32768))).pixels
    for values in (with_metal(units()), with_padding(units(), -3024)):
        assert np.abs(read(encoded(shifted(values, 32768))).pixels - plain).mean() < 0.005


@pytest.mark.parametrize("white", [1023, 1400, 4095, 65535])
def test_a_deep_film_is_not_taken_for_ct(white):
    for seed in range(5):
        picture = read(encoded(np.rint(film(seed) / 255 * white).astype(np.uint16)))
        assert (picture.is_ct, picture.notes) == (None, ())


def test_ct_in_units_that_are_not_recognised_is_reported(tmp_path):
    files = {"known.png": shifted(units(), 32768), "scaled.png": ct_slice(1).astype(np.uint16) * 40}
    report, rows = audit(put(tmp_path, files))
    assert column(rows, "notes") == {"known.png": SHIFTED_UNITS, "scaled.png": UNKNOWN_UNITS}
    assert (report.checks["files"].status, report.checks["files"].metrics["unknown_units"]) == ("warn", 1)


TWELVE_BIT_WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
STALE = {
    "eight bits": lambda: dicom_dataset(film(), bits=8, **TWELVE_BIT_WINDOW),
    "sixteen bits": lambda: dicom_dataset(film().astype(np.uint16) * 257, bits=16, **TWELVE_BIT_WINDOW),
    "all below": lambda: dicom_dataset(twelve_bit(film()), WindowCenter=30000, WindowWidth=4096),
    "all above": lambda: dicom_dataset(twelve_bit(film()), WindowCenter=-600, WindowWidth=400),
    "MONOCHROME1": lambda: dicom_dataset(255 - film(), "MONOCHROME1", 8, **TWELVE_BIT_WINDOW),
}


@pytest.mark.parametrize("kind", STALE)
def test_a_window_that_misses_the_pixels_is_not_used(kind):
    picture = read(as_bytes(STALE[kind]()))
    assert np.abs(picture.pixels - film() / 255).mean() < 0.01
    assert picture.notes == (STALE_WINDOW,)


def test_a_sound_window_is_used_though_it_clips_a_wide_border():
    picture = read(dicom(np.pad(film(), 200), WindowCenter=2048, WindowWidth=2048))
    expected = np.clip((np.pad(film(), 200) / 255 - 0.25) * 2, 0, 1)
    assert np.abs(picture.pixels - expected).max() < 0.002
    assert picture.notes == ()


def test_the_audit_says_which_windows_were_not_used(tmp_path):
    report, rows = audit(put(tmp_path, {"stale.dcm": as_bytes(STALE["all below"]()), "sound.dcm": dicom(film(1))}))
    assert column(rows, "notes") == {"stale.dcm": STALE_WINDOW, "sound.dcm": ""}
    assert "1 image was shown without the header's window" in report.checks["files"].summary


@pytest.mark.parametrize("field", [b"2048.0", b"4096.0"])
def test_a_window_in_words_is_no_window(field):
    content = dicom(film(), WindowCenter="2048.0", WindowWidth="4096.0").replace(field, b"N/A   ")
    assert np.abs(read(content).pixels - film() / 255).max() < 0.002


@pytest.mark.parametrize("function", ["LINEAR_EXACT", "LINEAR"])
def test_a_window_may_be_narrower_than_one(function):
    content = dicom(
        film(), RescaleSlope="0.0001", RescaleIntercept=0, WindowCenter=0.2, WindowWidth=0.2, VOILUTFunction=function
    )
    assert np.abs(read(content).pixels - np.clip((film() / 255 * 0.4095 - 0.1) / 0.2, 0, 1)).max() < 0.002


def with_stream(syntax, stream):
    dataset = dicom_dataset(film(), bits=8)
    dataset.PixelData = pydicom.encaps.encapsulate([stream])
    dataset.file_meta.TransferSyntaxUID = syntax
    return as_bytes(dataset)


STREAMS = {
    uid.JPEGBaseline8Bit: lambda: imagecodecs.jpeg8_encode(film(), level=95),
    uid.JPEGLosslessSV1: lambda: imagecodecs.jpeg8_encode(film(), lossless=True),
    uid.JPEGLSLossless: lambda: imagecodecs.jpegls_encode(film()),
    uid.JPEG2000Lossless: lambda: imagecodecs.jpeg2k_encode(film(), codecformat="j2k"),
}


@pytest.mark.parametrize("syntax", STREAMS)
@pytest.mark.parametrize("padding", [bytes(300), b"\xff" * 7, b"left over"])
def test_padding_may_follow_the_end_marker(syntax, padding):
    assert np.abs(read(with_stream(syntax, STREAMS[syntax]() + padding)).pixels - film() / 255).mean() < 0.008


def test_padding_does_not_hide_a_missing_end():
    with pytest.raises(UnreadableImageError, match="truncated"):
        read(with_stream(uid.JPEGBaseline8Bit, STREAMS[uid.JPEGBaseline8Bit]()[:4000] + bytes(300)))


def test_a_file_with_pages_that_were_not_read_is_reported(tmp_path):
    pages = imagecodecs.apng_encode(np.stack([film(0), film(1)]), photometric=0)
    report, rows = audit(put(tmp_path, {"two.png": pages, "slices.tif": tiff_of_pages(64, 2)}))
    assert column(rows, "notes") == {"two.png": FRAMES_LEFT_OUT, "slices.tif": ""}
    assert report.checks["files"].status == "warn"


LABELS = np.zeros((3, 64, 64), np.float32)
LABELS[1:, 10:50, 8:28], LABELS[1:, 10:50, 36:56] = 1, 2


def under_intercept(labels):
    content = gzip.decompress(volume(labels.astype(np.int16)))
    return content[:112] + struct.pack("<ff", 1, -1024) + content[120:]


MASKS = {
    "stored scaled": lambda: volume(LABELS, np.int16),
    "stored scaled, unsigned": lambda: volume(LABELS, np.uint8),
    "under its CT's intercept": lambda: under_intercept(LABELS),
    "far apart": lambda: volume(np.where(LABELS == 2, 255, LABELS).astype(np.uint8)),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_nifti_mask_keeps_both_lungs(kind):
    assert np.array_equal(list(decode_mask(MASKS[kind]())), LABELS > 0)


@pytest.mark.parametrize("highest", [0.4, 1, 100, 255])
def test_a_soft_nifti_mask_is_cut_at_half_its_highest_value(highest):
    ramp = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (2, 64, 1))
    assert np.array_equal(list(decode_mask(volume(ramp * highest))), ramp > 0.5)


def test_an_intercept_that_was_already_applied_is_set_aside():
    reference, stale = read(ct_dicom(units())), {"RescaleIntercept": -1024, "RescaleSlope": 1}
    eight_bit = as_bytes(dicom_dataset(reference.levels, bits=8, Modality="CT", **stale))
    for picture, note in ((read(ct_dicom(units(), **stale)), SHIFTED_UNITS), (read(eight_bit), STALE_WINDOW)):
        assert np.abs(picture.pixels - reference.pixels).max() < 0.01
        assert picture.notes == (note,)


def test_a_ct_whose_modality_was_blanked_is_known_by_its_class():
    assert (read(ct_dicom(units(), Modality="")).levels == read(ct_dicom(units())).levels).all()


def test_the_window_of_a_small_chest_on_a_large_plate_stands():
    plate = np.random.default_rng(0).normal(150, 30, (512, 512)).clip(0)
    plate[128:384, 128:384] = 2000 + film() * 4.0
    picture = read(as_bytes(dicom_dataset(plate.astype(np.uint16), WindowCenter=2512, WindowWidth=1024)))
    assert picture.notes == ()
    assert np.abs(picture.levels[128:384, 128:384].astype(int) - film()).max() <= 2


@pytest.mark.parametrize("header", [{"RescaleIntercept": -1024}, {"WindowCenter": 40, "WindowWidth": 400}])
@pytest.mark.parametrize("labels", [(1, 2), (255, 255)])
def test_a_dicom_mask_with_its_images_header_keeps_both_lungs(header, labels):
    mask = np.zeros((64, 64), np.uint16)
    mask[10:50, 8:28], mask[10:50, 36:56] = labels
    assert (next(decode_mask(ct_dicom(mask, **header))) == (mask > 0)).all()
