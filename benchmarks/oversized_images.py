"""Seconds and peak memory of an audit that meets a small file which would unpack to very much.

    python benchmarks/oversized_images.py [NAME...]

Each lies beside three sound films, in a process that may take 3 GB. Those from `largest` on are within the limits.
"""

import os
import resource
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

import common  # noqa: F401
import cv2
import imagecodecs
import numpy as np
from archive_builders import zipped
from image_builders import blank_png, deflated_dicom, jpeg_claiming, nifti_of_frames, tiff_of_pages, units, volume

from builders import encoded, film, put, read_rows

CAP_BYTES = 3 * 10**9


def many_zips():
    """Each unpacks to 190 times its size."""
    rng = np.random.default_rng(0)
    content = zipped({"a.png": encoded(film()) + rng.bytes(400_000) + bytes(10**8)})
    return {f"{number}.zip": content for number in range(40)}


def many_entries(entries=2_000_001):
    """Only the index repeats the entry, which is all that a listing reads."""
    single = zipped({"a.png": b""}, zipfile.ZIP_STORED)
    start, end = single.index(b"PK\x01\x02"), single.index(b"PK\x05\x06")
    index = single[start:end] * entries
    ending = struct.pack("<4s4xHHIIH", b"PK\x05\x06", 0xFFFF, 0xFFFF, len(index), start, 0)
    return {"many.zip": single[:start] + index + ending}


def many_scans():
    """A progressive JPEG whose decoder would go over the picture 20,000 times."""
    content = encoded(np.pad(film(), 1900), ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1)
    last = content.rindex(b"\xff\xda")
    return {"a.jpg": content[:-2] + content[last : last + 12] * 20_000 + content[-2:]}


def huge_tiles():
    """A small TIFF whose one tile is far larger than the picture."""
    content = imagecodecs.tiff_encode(film(), tile=(256, 256), compression="deflate")
    for tag in (322, 323):
        at = min(at for kind in (3, 4) if (at := content.find(struct.pack("<HHI", tag, kind, 1))) > 0)
        content = content[:at] + struct.pack("<HHII", tag, 4, 1, 46_000) + content[at + 12 :]
    return {"a.tif": content}


def padded_copies(picture):
    """Two files, with enough bytes after their end to be allowed those pixels."""
    content = encoded(picture) + bytes(2**20)
    return {"a.png": content, "b.png": content + b"."}


def long_scan():
    """600 slices of 512 x 512, and their mask."""
    slices = [np.kron(units(seed), np.ones((2, 2), np.int16)) for seed in range(6)]
    mask = np.zeros((600, 512, 512), np.uint8)
    mask[250:350, 150:350, 100:220] = 1
    return {"scan.nii.gz": volume(slices[at % 6] + at // 6 % 5 for at in range(600)), "scan_mask.nii.gz": volume(mask)}


def many_masks():
    """200 short scans, each with a mask that is nearly empty and stored as float64."""
    mask = np.zeros((4, 256, 256))
    mask[2, 80:170, 50:110] = 1
    drawn, slices = volume(mask), units()
    files = {
        f"images/{number}.nii.gz": volume([slices + number % 20 - number // 20 * at for at in range(4)])
        for number in range(200)
    }
    return files | {f"masks/{number}.nii.gz": drawn for number in range(200)}


INPUTS = {
    "nothing": dict,
    "deflated-dicom": lambda: {"a.dcm": deflated_dicom(megabytes=1600)},
    "dicom-fields": lambda: {"a.dcm": deflated_dicom(struct.pack("<HH2sH", 0x7FE1, 0x10, b"LO", 0) * 4 * 10**6)},
    "nifti-frames": lambda: {"a.nii.gz": nifti_of_frames(16, 2000)},
    "nifti-voxels": lambda: {"a.nii.gz": nifti_of_frames(512, 1000)},
    "tiff-pages": lambda: {"a.tif": tiff_of_pages(64, 100_000)},
    "tiff-tiles": huge_tiles,
    "png": lambda: {
        f"{number}.png": content + bytes(number) for content in [blank_png(10_000, 16)] for number in range(50)
    },
    "jpeg": lambda: {"a.jpg": jpeg_claiming(10_000)},
    "jpeg-scans": many_scans,
    "jpeg-2000": lambda: {"a.jp2": imagecodecs.jpeg2k_encode(np.zeros((7000, 7000), np.uint8))},
    "many-zips": many_zips,
    "zip-entries": many_entries,
    "largest": lambda: padded_copies(np.pad(film().astype(np.uint16) * 16, 3400)),
    "largest-8-bit": lambda: padded_copies(np.pad(film(), 4872)),
    "largest-colour": lambda: padded_copies(np.dstack([np.pad(film(), 2372)] * 4)),
    "bordered-film": lambda: {"a.png": encoded(np.pad(np.kron(film(), np.ones((8, 8), np.uint8)), 3000))},
    "long-scan": long_scan,
    "many-masks": many_masks,
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


def measure(name, folder):
    # Another process builds the input, since a child's peak starts at its parent's.
    subprocess.run([sys.executable, __file__, "--build", name, folder / "data"], check=True)
    size = sum(path.stat().st_size for path in (folder / "data").rglob("*.*") if not path.name.startswith("sound"))
    command = [sys.executable, "-m", "hilum", "audit", folder / "data", "--checks", "files", "--out", folder / "out"]
    start = time.perf_counter()
    with open(folder / "log", "w") as log:
        environment = os.environ | {"HILUM_STORE": str(folder / "store")}
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, preexec_fn=cap_memory)  # noqa: PLW1509
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    if (table := folder / "out/images.csv").exists():
        outcome = dict(Counter(row["reason"] or row["status"] for row in read_rows(table)))
    else:
        outcome = (folder / "log").read_text().splitlines()[-1]
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{name}: {size:,} bytes, {seconds:.1f} s, {cpu:.1f} CPU s, {megabytes:.0f} MB; {outcome}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--build"]:
        put(sys.argv[3], INPUTS[sys.argv[2]]() | {f"sound-{seed}.png": seed for seed in range(3)})
    else:
        for name in sys.argv[1:] or INPUTS:
            with tempfile.TemporaryDirectory() as scratch:
                measure(name, Path(scratch))
