"""Small files that would decode to very much are listed, and ordinary ones are read. benchmarks/ has the timings."""

import io
import struct
import tracemalloc
import zlib

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from archive_builders import zipped
from image_builders import blank_png, deflated_dicom, jpeg_claiming, nifti_of_frames, tiff_of_pages, units, volume
from PIL import Image
from pydicom import uid

from hilum.domain.errors import UnreadableImageError
from hilum.domain.masks import MaskFault
from hilum.imaging import limits
from hilum.imaging.decode import decode
from hilum.imaging.dicom_header import join_keys

from builders import as_bytes, audit, column, dicom_dataset, encoded, film, put


def dicom_of_streams(*streams):
    dataset = dicom_dataset(film(), bits=8)
    dataset.PixelData = pydicom.encaps.encapsulate(list(streams))
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return as_bytes(dataset)


def with_colour(png):
    header = png[12:24] + bytes([8, 6, 0, 0, 0])
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def with_tiny_precincts():
    stream = io.BytesIO()
    options = {"no_jp2": True, "num_resolutions": 1, "precinct_size": (64, 64), "codeblock_size": (16, 16)}
    Image.fromarray(film()[:16, :16]).save(stream, "JPEG2000", **options)
    content = bytearray(stream.getvalue())
    content[8:16] = content[24:32] = struct.pack(">II", 4000, 4000)
    content[content.index(b"\xff\x52") + 14] = 0x11
    return bytes(content)


def nifti_of_doubles():
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1)), np.eye(4)).header
    header.set_data_shape((512, 512, 1600))
    return header.binaryblock + bytes(14_000_000)


OVERSIZED = {
    "NIfTI of too many bytes": (nifti_of_doubles, "limit of 1.5 GB"),
    "JPEG 2000 of tiny precincts": (with_tiny_precincts, "limit"),
    "deflated DICOM": (lambda: deflated_dicom(megabytes=1600), "limit"),
    "DICOM of many fields": (lambda: deflated_dicom(struct.pack("<HH2sH", 0x7FE1, 0x10, b"LO", 0) * 10**6), "limit"),
    "DICOM whose JPEG is larger": (lambda: dicom_of_streams(jpeg_claiming(60000)), "damaged"),
    "NIfTI of many frames": (lambda: nifti_of_frames(16, 2000), "limit"),
    "NIfTI of empty frames": (lambda: nifti_of_frames(64, 500), "limit"),
    "TIFF of many pages": (lambda: tiff_of_pages(64, 1000), "limit"),
    "TIFF of large pages": (lambda: tiff_of_pages(4000, 10), "limit"),
    "PNG": (lambda: blank_png(10000, depth=1), "limit"),
    "PNG of too many bytes": (lambda: with_colour(blank_png(10000, depth=1)) + bytes(2**21), "limit of 100 MB"),
    "JPEG": (lambda: jpeg_claiming(10000), "limit"),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_it_is_refused_before_it_is_unpacked(kind):
    build, reason = OVERSIZED[kind]
    content = build()
    with pytest.raises(UnreadableImageError, match=reason):
        next(decode(content))


def test_the_header_of_a_deflated_file_is_read_without_the_rest():
    content = deflated_dicom(megabytes=1600)
    tracemalloc.start()
    keys = join_keys(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "SOPInstanceUID" in keys
    assert peak < 2**24


def test_they_are_listed_and_the_images_beside_them_audited(tmp_path):
    padded = zipped({"a.png": encoded(film()) + bytes(2 * limits.FREE_BYTES)})
    files = {"a.png": 0, "a_seg.png": blank_png(10000, depth=1), "b.dcm": deflated_dicom()}
    files |= {"c.dcm": deflated_dicom(megabytes=1600), "d.nii.gz": nifti_of_frames(16, 2000), "e.zip": padded}
    _, rows = audit(put(tmp_path, files))
    assert set(column(rows, "status")) == {"a.png", "b.dcm"}
    for name in ("c.dcm", "d.nii.gz", "e.zip/a.png"):
        assert (rows[name]["status"], "limit" in rows[name]["reason"]) == ("unreadable", True)


def test_a_zip_does_not_multiply_the_limit_whatever_was_read_before(tmp_path):
    blank = blank_png(8000, depth=1) + bytes(2**18)
    _, rows = audit(put(tmp_path / "both", {"a.png": blank, "b.zip": zipped({"a.png": blank})}))
    assert "same value" in rows["a.png"]["reason"]
    assert "limit" in rows["b.zip/a.png"]["reason"]


def test_a_film_in_a_wide_border_and_strong_jpeg_2000_are_read():
    bordered = np.pad(film(), 2800)
    strong = imagecodecs.jpeg2k_encode(np.kron(film(), np.ones((8, 8), np.uint16)) * 16, level=25)
    assert next(decode(encoded(bordered))).grey.shape == bordered.shape
    assert next(decode(strong)).grey.shape == (2048, 2048)


def test_a_nearly_empty_mask_is_measured_against_its_image(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 0)
    slices = [units(seed % 3)[::2, ::2] + seed for seed in range(40)]
    masks = np.zeros((40, 128, 128))
    masks[20, 40:80, 30:50] = 1
    data = put(tmp_path, {"images/a.nii.gz": volume(slices), "masks/a.nii.gz": volume(masks)})
    report, rows = audit(data, checks="segmentation")
    assert rows["images/a.nii.gz"]["status"] == "usable"
    assert rows["images/a.nii.gz"]["mask_fault"] not in {MaskFault.UNREADABLE, MaskFault.FRAMES}
    assert report.checks["segmentation"].metrics["masks_given"] > 0


def test_a_position_of_millions_of_values_is_passed_over():
    values = b"1\\" * 15_000_000
    assert next(decode(deflated_dicom(struct.pack("<HH2s2xI", 0x20, 0x32, b"UN", len(values)) + values))).grey.any()
