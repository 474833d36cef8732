"""Plants faults in real CT scans, and counts how many `content` finds: python benchmarks/ct_series.py DATA

The scans are the two of `ct-studies/`, and the nine of `lctsc/`, which has every second slice of the lungs as JPEG.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import common
import cv2
import numpy as np
import pydicom
from scan_builders import measured_stack, series, smoothed

import hilum
from hilum.checks.content.series_judgement import judge_stack
from hilum.imaging.decode import read_image
from hilum.imaging.filters import blur, shrink
from hilum.segmentation.segmenter import Segmenter

from builders import put, read_rows

RNG = np.random.default_rng(0)
SEGMENTER = Segmenter("ct")
TALLY = defaultdict(list)


class Scan(NamedTuple):
    pictures: np.ndarray
    z: np.ndarray
    field: float
    masks: np.ndarray


def masks_of(pictures):
    return np.stack([lungs.mask(behind_heart=True) for lungs in SEGMENTER.segment_all(pictures)])


def load(files, z, field):
    pictures = np.stack([shrink(read_image(file).levels, 256) for file in files])
    return Scan(pictures, np.array(z, float), field, masks_of(pictures))


def real_scans(data):
    for folder in sorted(data.glob("ct-studies/*/series-1")):
        headers = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda header: header.ImagePositionPatient[2])
        z = [header.ImagePositionPatient[2] for header in headers]
        yield load([header.filename for header in headers], z, 256 * headers[0].PixelSpacing[0])
    for patient in range(9):
        files = sorted(data.glob(f"lctsc/Case_{patient:03d}_*"))
        # The JPEG files have no geometry. This is that of the set's one DICOM series.
        yield load(files, [3 * int(file.stem[-3:]) for file in files], 500)


def judge(scan, kept=slice(None), *, numbered=False):
    z, masks = scan.z[kept], scan.masks[kept]
    body = (masks | (scan.pictures[kept] > 140)).sum((1, 2))
    width = max(np.ptp(np.flatnonzero(mask.any(0))) if mask.any() else 0 for mask in masks) * scan.field / 256
    numbers = {"instance": np.arange(len(scan.z), dtype=float)[kept]} if numbered else {}
    return judge_stack(measured_stack(z, masks.mean((1, 2)), share=masks.sum((1, 2)) / body, width=width, **numbers))


def without_sparse_ends(scan):
    """Beyond the lungs `lctsc/` has only every twelfth slice, and those gaps are not planted."""
    steps = np.diff(scan.z)
    even = np.flatnonzero(steps == np.median(steps))
    kept = slice(even[0], even[-1] + 2)
    return Scan(scan.pictures[kept], scan.z[kept], scan.field, scan.masks[kept])


def lungs_of(scan):
    return np.flatnonzero(scan.masks.any((1, 2)))


def untouched(scan):
    judged, lungs = judge(scan), scan.z[lungs_of(scan)]
    even = judge(without_sparse_ends(scan))
    TALLY["untouched: flagged"].append(bool(even.faults or even.no_chest))
    dropped = judged.beyond_lungs["z"].to_numpy()
    TALLY["untouched: slices with lung dropped"] += list(np.isin(lungs, dropped))
    far = scan.z[(scan.z < lungs[0] - 20) | (scan.z > lungs[-1] + 20)]
    TALLY["untouched: slices over 20 mm beyond the lungs dropped"] += list(np.isin(far, dropped))


def gaps(whole):
    scan = without_sparse_ends(whole)
    lungs = lungs_of(scan)
    for size in (1, 3, 8):
        for start in RNG.integers(lungs[0] + 1, lungs[-1] - size, 10):
            kept = np.delete(np.arange(len(scan.z)), range(start, start + size))
            for numbered in (True, False):
                details = [fault.detail for fault in judge(scan, kept, numbered=numbered).faults]
                right = len(details) == 1 and details[0].startswith(f"{size} slice")
                TALLY[f"a gap of 1, 3 or 8 slices, counted right; instance numbers {numbered}"].append(right)
    for share in (0.1, 0.3, 0.5):
        for _ in range(10):
            kept = np.delete(np.arange(len(scan.z)), RNG.choice(lungs, round(share * len(lungs)), replace=False))
            TALLY[f"{share:.0%} of slices lost at random: flagged"].append(
                bool(judge(scan, kept, numbered=True).faults)
            )


def cuts(scan):
    low, high = scan.z[lungs_of(scan)[[0, -1]]]
    for lost in (10, 20, 30, 50, 100):
        for end, kept in (("bottom", scan.z >= low + lost), ("top", scan.z <= high - lost)):
            details = [fault.detail for fault in judge(scan, kept).faults if fault.flag == "chest_cut_off"]
            TALLY[f"{lost} mm cut from the {end}"].append(len(details) == 1 and end in details[0])
    for shown in (0, 30, 60):
        kept = scan.z < low + shown
        if kept.any() and (judged := judge(scan, kept)).is_scan:
            TALLY["an abdomen with 0, 30 or 60 mm of lung: dropped"].append(bool(judged.no_chest))
            TALLY["the same: dropped or flagged"].append(bool(judged.no_chest or judged.faults))


def consolidation(scan):
    """Soft tissue in place of all lung, over a part of its height."""
    lungs = lungs_of(scan)
    fifth = len(lungs) // 5
    parts = {"lowest fifth": lungs[:fifth], "lower two fifths": lungs[: 2 * fifth], "top fifth": lungs[-fifth:]}
    for name, part in (parts | {"middle fifth": lungs[2 * fifth : 3 * fifth]}).items():
        pictures, masks = scan.pictures.copy(), scan.masks.copy()
        for at in part:
            dense = blur(cv2.dilate(masks[at].astype(np.uint8), np.ones((7, 7), np.uint8)), 1)
            pictures[at] = np.maximum(pictures[at], common.as_levels(dense * RNG.normal(230, 3, dense.shape)))
        masks[part] = masks_of(pictures[part])
        judged = judge(Scan(pictures, scan.z, scan.field, masks))
        dropped = np.isin(scan.z[part], judged.beyond_lungs["z"]) | bool(judged.no_chest)
        TALLY[f"the {name} airless: its slices kept"] += list(~dropped)


def other_breath(pictures, masks):
    """The chest wall stays, and the lungs' content lies one slice higher."""
    inside = np.stack([blur(mask, 2) for mask in masks])
    return common.as_levels(inside * np.roll(pictures, 1, 0) + (1 - inside) * pictures)


def second_series(scan):
    """Each as pictures, places, field of view and thickness. No header says which scan it is from."""
    lungs = lungs_of(scan)[3:-3]
    pictures, z = scan.pictures[lungs], scan.z[lungs]
    noisy = 2.0 * pictures - smoothed(pictures, 1) + RNG.normal(0, 4, pictures.shape)
    pairs = len(z) // 2 * 2
    thick = pictures[:pairs].reshape(-1, 2, 256, 256).mean(1)
    zoomed = np.stack([cv2.resize(picture[32:-32, 32:-32], (256, 256)) for picture in pictures])
    return {
        "first": (pictures, z, scan.field),
        "a sharper, noisier kernel": (common.as_levels(noisy), z, scan.field),
        "twice as thick and softer": (smoothed(common.as_levels(thick)), z[:pairs].reshape(-1, 2).mean(1), scan.field),
        "a smaller field of view": (zoomed, z, scan.field * 0.75),
        "another breath": (other_breath(pictures, scan.masks[lungs]), z, scan.field),
    }


def reconstructions(scans):
    """Each kind is audited beside the first series of all patients."""
    made = [second_series(scan) for scan in scans]
    for kind in list(made[0])[1:]:
        with tempfile.TemporaryDirectory() as folder:
            for patient, kinds in enumerate(made):
                for name in ("first", kind):
                    pictures, z, field = kinds[name]
                    put(
                        f"{folder}/in",
                        series(f"{patient}/{name}", pictures, z, field=field, ConvolutionKernel=name[:9]),
                    )
            hilum.audit(f"{folder}/in", out=f"{folder}/out", checks="content")
            flags = read_rows(f"{folder}/out/flags.csv")
        dropped = {Path(row["path"]).parent for row in flags if row["flag"] == "other_reconstruction"}
        patients = [int(each.parent.name) for each in dropped]
        TALLY[f"{kind}: one of the two dropped"] = [patients.count(patient) == 1 for patient in range(len(scans))]


if __name__ == "__main__":
    scans = list(real_scans(Path(sys.argv[1])))
    for scan in scans:
        for plant in (untouched, gaps, cuts, consolidation):
            plant(scan)
    reconstructions(scans)
    for name, results in TALLY.items():
        print(f"{sum(results):4} of {len(results):4}  {name}")
