import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from hilum.imaging import dicom_jpeg2000
from hilum.imaging.decode import decode

from builders import as_bytes, dicom_dataset, film


def packed(kind, bits, *, reversible=True):
    lowest = -(2 ** (bits - 1)) if kind == "i2" else 0
    pixels = (film()[:70, :90] / 256 * 2**bits + lowest).astype(kind)
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="J2K", bitspersample=bits, reversible=reversible)
    dataset = dicom_dataset(pixels, bits=bits)
    dataset.PixelData = encapsulate([stream])
    dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
    return dataset


@pytest.mark.parametrize("has_wrong_sign", [False, True])
@pytest.mark.parametrize(("kind", "bits"), [("u1", 6), ("u1", 8), ("u2", 12), ("u2", 16), ("i2", 12), ("i2", 16)])
def test_lossless_pixels_are_those_that_pydicom_gives(kind, bits, has_wrong_sign, monkeypatch):
    dataset = packed(kind, bits)
    dataset.PixelRepresentation ^= has_wrong_sign
    assert dicom_jpeg2000.suits(dataset)
    (ours,) = decode(as_bytes(dataset))
    monkeypatch.setattr(dicom_jpeg2000, "PLUGIN", "pylibjpeg")
    (theirs,) = decode(as_bytes(dataset))
    assert np.array_equal(ours.grey, theirs.grey)


def test_lossy_streams_and_narrow_values_are_left_to_pydicom():
    assert not dicom_jpeg2000.suits(packed("u2", 12, reversible=False))
    narrow = packed("u1", 8)
    narrow.BitsAllocated = 16
    assert not dicom_jpeg2000.suits(narrow)
