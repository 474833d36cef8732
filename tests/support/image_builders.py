"""Builds CT files, and files that are small and would decode to very much."""

import gzip
import struct
import zlib

import cv2
import nibabel
import numpy as np
from pydicom import uid

from builders import as_bytes, ct_slice, dicom_dataset, film, hounsfield

SUPINE, PRONE, CORONAL = [1, 0, 0, 0, 1, 0], [-1, 0, 0, 0, -1, 0], [1, 0, 0, 0, 0, -1]


def units(seed=0):
    """A drawn slice in Hounsfield units, with the air, the fat and the noise of a real one."""
    drawn = hounsfield(ct_slice(seed)).astype(np.float32)
    body = cv2.medianBlur(drawn, 5) > -400
    fat = body & (cv2.erode(body.astype(np.uint8), np.ones((9, 9))) == 0)
    outside = np.pad(~body, 1, constant_values=True).astype(np.uint8)
    cv2.floodFill(outside, None, (0, 0), 2)
    values = np.select([outside[1:-1, 1:-1] == 2, fat, body], [-1000, -100, 40], drawn)
    return np.rint(values + np.random.default_rng(seed).normal(0, 12, values.shape)).astype(np.int16)


def ct_dicom(values, orientation=SUPINE, **fields):
    fields = {"Modality": "CT", "SOPClassUID": uid.CTImageStorage, "ImageOrientationPatient": orientation} | fields
    return as_bytes(dicom_dataset(values, bits=16, **fields))


def volume(slices, stored_as=None):
    """A .nii.gz of upright slices. With `stored_as`, nibabel scales the values to fill that type."""
    image = nibabel.Nifti1Image(np.stack(list(slices)).T[::-1, ::-1], np.eye(4), dtype=stored_as)
    return gzip.compress(image.to_bytes(), 6)


def deflated_zeros(before, megabytes):
    """A raw deflate stream, built without holding what it unpacks to."""
    packer = zlib.compressobj(9, wbits=-zlib.MAX_WBITS)
    start = packer.compress(before) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + block * megabytes + packer.flush()


def deflated_dicom(extra=b"", megabytes=0):
    """A sound film, with `extra` and then that many zeros after its last field."""
    dataset = dicom_dataset(film().astype(np.uint16))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    content = as_bytes(dataset)
    start = 144 + int.from_bytes(content[140:144], "little")
    if megabytes:
        extra += struct.pack("<HH2s2xI", 0xFFFC, 0xFFFC, b"OB", megabytes * 2**20)
    return content[:start] + deflated_zeros(zlib.decompress(content[start:], -zlib.MAX_WBITS) + extra, megabytes)


def nifti_of_frames(side, frames):
    values = np.zeros((side, side, frames), np.uint8)
    values[0, 0] = 255
    return gzip.compress(nibabel.Nifti1Image(values, np.eye(4)).to_bytes())


def blank_png(side, depth=8):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    packer, row = zlib.compressobj(), bytes(1 + side * depth // 8)
    rows = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, depth, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def jpeg_claiming(side):
    """A film whose header states that size. A decoder fills in the rest."""
    content = cv2.imencode(".jpg", film())[1].tobytes()
    at = content.index(b"\xff\xc0") + 5
    return content[:at] + struct.pack(">HH", side, side) + content[at + 4 :]


def tiff_of_pages(side, pages):
    """Every page points at the same pixels."""
    pixels = zlib.compress(bytes([255]) + bytes(side * side - 1))
    pixels += bytes(len(pixels) % 2)
    fields = {256: side, 257: side, 258: 8, 259: 8, 262: 1, 273: 8, 278: side, 279: len(pixels)}
    page = struct.pack("<H", len(fields)) + b"".join(struct.pack("<HHII", tag, 4, 1, n) for tag, n in fields.items())
    first = 8 + len(pixels)
    following = [first + number * (len(page) + 4) for number in range(1, pages)] + [0]
    return b"II*\0" + struct.pack("<I", first) + pixels + b"".join(page + struct.pack("<I", at) for at in following)
