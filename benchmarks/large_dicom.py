"""The screens of large DICOM films against a pydicom loop: python benchmarks/large_dicom.py SHARED RAW JPEG2000

RAW and JPEG2000 say how many files of each kind to make. Each is another cut of an RSNA film, enlarged to 3,000 px,
with 12 of its 16 bits in use and a detector's noise. JPEG 2000 is lossless. Each side is a process, whose start counts.
"""

import resource
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pydicom
from common import timed_command, timed_process
from pydicom import uid
from pydicom.encaps import encapsulate

from builders import as_bytes, dicom_dataset

SIDE = 3000
NOISE = 8
"""Of 4,095 levels."""
LOOP = """
import sys, pathlib, cv2, numpy as np, pydicom
from pydicom.pixels import apply_voi_lut
for path in pathlib.Path(sys.argv[1]).iterdir():
    dataset = pydicom.dcmread(path)
    windowed = apply_voi_lut(dataset.pixel_array, dataset).astype(np.float32)
    cv2.resize(windowed, (256, 256), interpolation=cv2.INTER_AREA)
"""


def large_film(films, number, kind):
    margin = 4 * (number // len(films))
    film = pydicom.dcmread(films[number % len(films)]).pixel_array[margin:, margin:].astype(np.float32)
    values = cv2.resize(film * 16, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    values += NOISE * np.random.default_rng(number).standard_normal(values.shape, np.float32)
    stored = values.clip(0, 4095).astype(np.uint16)
    dataset = dicom_dataset(stored, WindowCenter=2048, WindowWidth=4000)
    if kind == "JPEG 2000":
        stream = imagecodecs.jpeg2k_encode(stored, codecformat="J2K", bitspersample=12, reversible=True)
        dataset.PixelData = encapsulate([stream])
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    return as_bytes(dataset)


def write_films(shared, folder, files, kind):
    films = sorted(Path(shared).glob("data/rsna/*.dcm"))
    folder.mkdir()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: (folder / f"{n}.dcm").write_bytes(large_film(films, n, kind)), range(files)))


def with_cpu_seconds(run):
    """Seconds, and the CPU seconds of the process and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, _ = run()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(shared, files, kind):
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        write_films(shared, scratch / "films", files, kind)
        theirs, their_cpu = with_cpu_seconds(lambda: timed_process(sys.executable, "-c", LOOP, scratch / "films"))
        audit = ["audit", scratch / "films", "--checks", "files,content,privacy", "--out", scratch / "out"]
        ours, our_cpu = with_cpu_seconds(lambda: timed_command(*audit, store=scratch / "store"))
        if (scratch / "out/images.csv").read_text().count(",usable,") != files:
            raise SystemExit("Hilum did not read every file")
    print(
        f"{files} {kind} files: the loop {files / theirs:.2f}/s in {their_cpu:.0f} CPU s, "
        f"Hilum {files / ours:.2f}/s in {our_cpu:.0f} CPU s: {theirs / ours:.2f} times its rate",
        flush=True,
    )


def main(shared, raw, jpeg_2000):
    for kind, files in (("raw", int(raw)), ("JPEG 2000", int(jpeg_2000))):
        if files:
            compare(shared, files, kind)


if __name__ == "__main__":
    main(*sys.argv[1:])
