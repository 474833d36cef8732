"""Builds the files that tests read."""

import csv
import io
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom import uid

import hilum
from hilum.imaging.phantom import draw_film, draw_slice
from hilum.report.command import Words, command_for


@cache
def film(seed=0, diseased=False):
    return draw_film(np.random.default_rng(seed), diseased=diseased).pixels


@cache
def ct_slice(seed=0, diseased=False):
    return draw_slice(np.random.default_rng(seed), diseased=diseased).pixels


def encoded(image, suffix=".png", *options):
    return cv2.imencode(suffix, np.ascontiguousarray(image), list(options))[1].tobytes()


def put(folder, files):
    """Text and bytes are written as they are, arrays as images, and a number as that film."""
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        value = film(content) if isinstance(content, int) else content
        path.write_bytes(
            value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else encoded(value)
        )
    return Path(folder)


def dicom_dataset(pixels, photometric="MONOCHROME2", bits=12, **fields):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.DigitalXRayImageStorageForPresentation, uid.generate_uid()
    dataset.Modality = "DX"
    if pixels is not None:
        dataset.set_pixel_data(np.ascontiguousarray(pixels), photometric, bits, generate_instance_uid=False)
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    return dataset


def as_bytes(dataset):
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def twelve_bit(image):
    return np.rint(image / 255 * 4095).astype(np.uint16)


def dicom(image, **fields):
    return as_bytes(dicom_dataset(twelve_bit(image), **fields))


def hounsfield(image):
    return np.rint(image / 255 * 1500 - 1350).astype(np.int16)


def read_rows(table):
    with open(table, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(table, rows):
    with open(table, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return table


def audit(*datasets, checks="files", **options):
    """The report, and the rows of images.csv by path."""
    with tempfile.TemporaryDirectory() as out:
        report = hilum.audit(*datasets, out=out, checks=checks, **options)
        report.next_command = command_for(report.next_action, Words())  # so that reports of two runs can be compared
        return report, {row["path"]: row for row in read_rows(Path(out) / "images.csv")}


def column(rows, name):
    return {path: row[name] for path, row in rows.items() if row["status"] == "usable"}


def run(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "hilum", *map(str, arguments)], capture_output=True, text=True, check=False
    )


def labels_of(result):
    return list(column(result[1], "label").values())


def table(header, *values):
    return "\n".join([f"path,{header}", *(f"{number:03d}.png,{value}" for number, value in enumerate(values, 1))])
