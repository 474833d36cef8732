"""Ingesting full-size files against a loop that decodes and resizes: python benchmarks/ingest_speed.py SHARED"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pydicom
from common import in_turns, timed
from pydicom.pixels import apply_voi_lut

from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.cli.memory import keep_freed_memory
from hilum.domain.specs import DatasetSpec
from hilum.ingestion.steps import ingest, surveyed

from builders import dicom

FILES = 1200


def opencv_loop(path):
    return cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (256, 256), interpolation=cv2.INTER_AREA)


def pydicom_loop(path):
    dataset = pydicom.dcmread(path)
    return cv2.resize(
        apply_voi_lut(dataset.pixel_array, dataset).astype(np.float32), (256, 256), interpolation=cv2.INTER_AREA
    )


FORMATS = {
    "jpg": (lambda film: cv2.imencode(".jpg", film, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes(), opencv_loop),
    "dcm": (lambda film: dicom(film, WindowCenter=2048, WindowWidth=4000), pydicom_loop),
}


def ingest_folder(folder):
    """All that an audit does to a file: hashing, decoding, measuring its traces, fingerprinting and storing."""
    datasets = build_job("audit", [folder], {}).datasets
    with tempfile.TemporaryDirectory() as store:
        os.environ["HILUM_STORE"] = store
        with embedded() as hilum:
            found = hilum.steps.complete(surveyed(hilum.steps, datasets))
            assert (
                hilum.steps.complete(ingest(hilum.steps, datasets, found, DatasetSpec(), ("traces",))).usable == FILES
            )


def compare(films, suffix):
    encode, loop = FORMATS[suffix]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.{suffix}") for number in range(FILES)]
        for number, path in enumerate(paths):
            path.write_bytes(encode(films[number % len(films)][number // len(films) :]))
        theirs, ours = in_turns(
            lambda: timed(lambda: list(map(loop, paths)))[0], lambda: timed(lambda: ingest_folder(folder))[0]
        )
    print(
        f"{suffix}: the loop {FILES / theirs:.0f}/s, Hilum {FILES / ours:.0f}/s: {theirs / ours:.2f} times its rate",
        flush=True,
    )


def main(shared, *suffixes):
    keep_freed_memory()  # as the command does; the loops gain from it too
    films = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(Path(shared).glob("data/full-size/*"))]
    print(f"{FILES} distinct files of {np.mean([film.size for film in films]) / 1e6:.1f} megapixels")
    for suffix in suffixes or FORMATS:
        compare(films, suffix)


if __name__ == "__main__":
    main(*sys.argv[1:])
