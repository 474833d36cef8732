import gzip
import io
import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

import hilum
from hilum.domain.errors import UnreadableImageError
from hilum.imaging.decode import decode

from builders import as_bytes, audit, ct_slice, dicom, dicom_dataset, encoded, film, hounsfield, put, twelve_bit

FILM = film()[:208]


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def exif_rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.fromarray(np.rot90(FILM)), "JPEG", quality=95, exif=exif)


def compressed(syntax):
    dataset = dicom_dataset(twelve_bit(FILM))
    dataset.compress(syntax)
    return as_bytes(dataset)


def jpeg_dicom(syntax, pixels, photometric="MONOCHROME2", bits=12, **options):
    dataset = dicom_dataset(pixels, photometric, bits)
    dataset.PixelData = pydicom.encaps.encapsulate([imagecodecs.jpeg8_encode(pixels, bitspersample=bits, **options)])
    dataset.file_meta.TransferSyntaxUID = syntax
    return as_bytes(dataset)


def with_voi_table():
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [256, 1000, 12])
    table.add_new("LUTData", "US", twelve_bit(np.arange(256)).tolist())
    return as_bytes(dicom_dataset(FILM.astype(np.uint16) + 1000, VOILUTSequence=[table], WindowCenter=9, WindowWidth=9))


def with_eight_bit_voi_table():
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "OW", (np.arange(4096) // 16).astype("<u2").tobytes())
    return dicom(FILM, VOILUTSequence=[table])


def with_white_mark():
    marked = twelve_bit(FILM)
    marked[:5, :5] = 65535
    return encoded(marked)


def without_preamble_or_meta():
    dataset, buffer = dicom_dataset(twelve_bit(FILM)), io.BytesIO()
    del dataset.file_meta
    dataset.save_as(buffer, implicit_vr=True)
    return buffer.getvalue()


SAME = {
    "16 bits": lambda: encoded(FILM.astype(np.uint16) * 257),
    "12 bits in 16": lambda: encoded(twelve_bit(FILM)),
    "10 bits in a TIFF": lambda: encoded(FILM.astype(np.uint16) * 4, ".tif"),
    "12 bits in 16-bit RGB": lambda: encoded(np.dstack([twelve_bit(FILM)] * 3)),
    "float TIFF": lambda: encoded(FILM.astype(np.float32) / 255, ".tif"),
    **{
        mode: lambda mode=mode: saved(Image.fromarray(FILM).convert(mode), "PNG") for mode in ("RGB", "RGBA", "LA", "P")
    },
    "CMYK": lambda: saved(Image.fromarray(FILM).convert("CMYK"), "JPEG", quality=95),
    "EXIF rotation": exif_rotated,
    "WebP": lambda: saved(Image.fromarray(FILM), "WEBP", lossless=True),
    "BMP": lambda: encoded(FILM, ".bmp"),
    "DICOM": lambda: dicom(FILM),
    "MONOCHROME1": lambda: dicom(255 - FILM, photometric="MONOCHROME1"),
    "MONOCHROME1 and INVERSE": lambda: dicom(255 - FILM, photometric="MONOCHROME1", PresentationLUTShape="INVERSE"),
    "MONOCHROME1 with a window": lambda: as_bytes(
        dicom_dataset(1255 - FILM.astype(np.uint16), "MONOCHROME1", WindowCenter=1128, WindowWidth=256)
    ),
    "rescaled, two windows": lambda: as_bytes(
        dicom_dataset(
            FILM.astype(np.int16) - 300,
            bits=16,
            RescaleSlope=2,
            RescaleIntercept=100,
            WindowCenter=[-244.5, 0],
            WindowWidth=[511, 9],
        )
    ),
    "VOI table before window": with_voi_table,
    "VOI table of eight bits": with_eight_bit_voi_table,
    "12 bits with a 16-bit mark": with_white_mark,
    "decimal commas": lambda: dicom(FILM, WindowCenter="2048.0", WindowWidth="4096.0").replace(b"2048.0", b"2048,0"),
    "a film as NIfTI": lambda: nibabel.Nifti1Image(FILM[::-1, ::-1].T[:, None], np.eye(4)).to_bytes(),
    "RGB DICOM": lambda: as_bytes(dicom_dataset(np.dstack([FILM] * 3), "RGB", 8)),
    "RLE": lambda: compressed(uid.RLELossless),
    "JPEG": lambda: jpeg_dicom(uid.JPEGBaseline8Bit, FILM, bits=8, level=95),
    "colour JPEG": lambda: jpeg_dicom(uid.JPEGBaseline8Bit, np.dstack([FILM] * 3), "YBR_FULL", 8, level=95),
    "12-bit JPEG": lambda: jpeg_dicom(uid.JPEGExtended12Bit, twelve_bit(FILM), level=95),
    "lossless JPEG": lambda: jpeg_dicom(uid.JPEGLosslessSV1, twelve_bit(FILM), lossless=True),
    "JPEG-LS": lambda: compressed(uid.JPEGLSLossless),
    "JPEG 2000": lambda: compressed(uid.JPEG2000Lossless),
    "no preamble": lambda: dicom(FILM)[132:],
    "no preamble or meta": without_preamble_or_meta,
}


@pytest.mark.parametrize("encoding", SAME)
def test_every_encoding_gives_the_same_picture_whatever_the_name(tmp_path, encoding):
    pixels = hilum.read_image(put(tmp_path, {"film.JPG": SAME[encoding]()}) / "film.JPG").pixels
    assert pixels.dtype == np.float32
    assert np.abs(pixels - FILM / 255).mean() < 0.008


def test_sixteen_bits_keep_their_depth():
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    assert len(np.unique(next(decode(encoded(ramp))).pixels)) == 4096


def test_ct_is_shown_through_the_lung_window_with_padding_as_air():
    stored = hounsfield(ct_slice()) + 1024
    stored[:8] = 3000
    fields = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 40, "WindowWidth": 400}
    dataset = dicom_dataset(stored, bits=16, **fields)
    dataset.add_new("PixelPaddingValue", "SS", 3000)
    pixels = next(decode(as_bytes(dataset))).pixels
    assert np.abs(pixels[8:] - ct_slice()[8:] / 255).max() < 0.002
    assert pixels[:8] == pytest.approx(350 / 1500)


def nifti(slices, affine):
    right_front_head = np.stack(list(slices)).T[::-1, ::-1]
    volume = nibabel.Nifti1Image(right_front_head, np.eye(4))
    return gzip.compress(volume.as_reoriented(nibabel.io_orientation(affine)).to_bytes())


@pytest.mark.parametrize("affine", [np.eye(4), np.diag([-1, -1, 1, 1]), np.eye(4)[[2, 0, 1, 3]]])
def test_nifti_slices_are_upright_however_they_are_stored(affine):
    slices = [ct_slice(seed) for seed in range(3)]
    decoded = [picture.levels for picture in decode(nifti(map(hounsfield, slices), affine))]
    assert np.abs(np.array(decoded, int) - slices).max() <= 1


def test_volumes_are_slices_and_name_no_patient(tmp_path):
    frames = np.stack([hounsfield(ct_slice(seed)) for seed in range(5)])
    put(
        tmp_path,
        {
            "a.nii.gz": nifti(frames[:3], np.eye(4)),
            "b.dcm": as_bytes(dicom_dataset(frames[3:], bits=16, Modality="CT")),
        },
    )
    dataset = audit(tmp_path)[0].dataset
    assert (dataset.usable, dataset.patients, dataset.modality) == (5, None, "ct")


def giant_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 30000, 30000, 8, 0, 0, 0, 0)
    return encoded(FILM)[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded(FILM)[33:]


def test_each_broken_file_has_its_own_reason_and_the_audit_goes_on(tmp_path):
    broken = {
        "empty.png": (b"", "empty"),
        "black.png": (np.zeros((64, 64), np.uint8), "same value"),
        "page.jpg": ("<!DOCTYPE html><h1>403</h1>", "web page"),
        "pointer.png": ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        "cut.png": (encoded(FILM)[:9000], "PNG file is truncated"),
        "cut.jpg": (encoded(FILM, ".jpg")[:5000], "JPEG file is truncated"),
        "cut.dcm": (dicom(FILM)[:50000], "DICOM file is truncated"),
        "bare.dcm": (as_bytes(dicom_dataset(None)), "pixel data is missing"),
        "giant.png": (giant_png(), "limit of 100 megapixels"),
        "more.tar.gz": (gzip.compress(b"x"), "unpack it"),
    }
    report, rows = audit(
        put(tmp_path, {"good.png": 0} | {name: content for name, (content, _) in broken.items()}), checks="duplicates"
    )
    assert (report.dataset.usable, report.checks["files"].metrics["unreadable"]) == (1, len(broken))
    for name, (_, reason) in broken.items():
        assert (rows[name]["status"], rows[name]["duplicate_group"]) == ("unreadable", "")
        assert reason in rows[name]["reason"]


def test_an_audit_with_nothing_readable_fails(tmp_path):
    report, _ = audit(put(tmp_path, {"a.png": b""}), checks=[])
    assert (report.verdict, report.dataset.usable) == ("fail", 0)
    assert report.checks["shortcuts"].metrics["auc_outside"] is None


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.sampled_from(["RGB", "DICOM", "BMP", "RLE", "lossless JPEG", "10 bits in a TIFF"]),
    st.integers(0, 800),
    st.binary(min_size=1, max_size=4),
)
def test_damage_gives_a_picture_or_a_reason(encoding, offset, noise):
    content = SAME[encoding]()
    try:
        pictures = list(decode(content[:offset] + noise + content[offset + len(noise) :]))
    except UnreadableImageError as error:
        assert str(error)
    else:
        assert all(p.pixels.ndim == 2 and 0 <= p.pixels.min() <= p.pixels.max() <= 1 for p in pictures)
