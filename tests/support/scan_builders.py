"""Builds CT series, from drawn slices or real ones."""

from functools import cache

import cv2
import nibabel
import numpy as np
import polars as pl
from image_builders import SUPINE, ct_dicom
from pydicom import Dataset, uid

from hilum.domain.geometry import GEOMETRY
from hilum.imaging.phantom import cloud, draw_slice

from builders import hounsfield

FIELD, STEP = 360, 15
"""Of a drawn scan, in millimetres."""
SCALES = [0] * 6 + [0.2, 0.5, 0.8] + [1] * 9 + [0.8, 0.6, 0.4, 0.2] + [0] * 3
"""The size of its lungs, from the feet up."""


@cache
def drawn_scan(seed=0):
    """Pictures from the feet up, STEP apart."""
    rng, pictures = np.random.default_rng(seed), []
    for scale in SCALES:
        drawn = draw_slice(rng)
        lungs = cv2.dilate(drawn.lungs.astype(np.uint8), np.ones((5, 5), np.uint8))
        depth = cv2.distanceTransform(lungs, cv2.DIST_L2, 3)
        filled = (lungs > 0) & (depth <= (1 - scale) * depth.max())
        pictures.append(np.where(filled, 224 + 7 * cloud(rng, 24), drawn.pixels).clip(0, 255).astype(np.uint8))
    return np.stack(pictures)


def smoothed(pictures, sigma=0.8):
    """As by a softer kernel."""
    return np.stack([cv2.GaussianBlur(picture, (0, 0), sigma) for picture in pictures])


def series(folder, pictures, z=None, *, field=FIELD, **fields):
    """The files of one series, by path."""
    z = STEP * np.arange(len(pictures)) if z is None else z
    pixel = field / pictures[0].shape[0]
    shared = {
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[folder]),
        "PixelSpacing": [round(pixel, 6)] * 2,
        "SliceThickness": round(float(np.median(np.diff(z))), 3) if len(z) > 1 else STEP,
        "ConvolutionKernel": "SHARP",
    }
    corner = round((pixel - field) / 2, 4)
    return {
        f"{folder}/{number:03d}.dcm": ct_dicom(
            hounsfield(picture),
            ImagePositionPatient=[corner, corner, round(float(height), 3)],
            SOPInstanceUID=uid.generate_uid(entropy_srcs=[folder, str(number)]),
            **shared | fields,
        )
        for number, (picture, height) in enumerate(zip(pictures, z, strict=True))
    }


def _item(**fields):
    item = Dataset()
    item.update(fields)
    return [item]


def multi_frame(pictures, z):
    """An enhanced CT file."""
    shared = _item(
        PixelMeasuresSequence=_item(PixelSpacing=[FIELD / 256] * 2, SliceThickness=STEP),
        PlaneOrientationSequence=_item(ImageOrientationPatient=SUPINE),
        CTReconstructionSequence=_item(ConvolutionKernel="SHARP"),
    )
    frames = [_item(PlanePositionSequence=_item(ImagePositionPatient=[0, 0, float(height)]))[0] for height in z]
    return ct_dicom(
        hounsfield(np.stack(pictures)), SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=frames
    )


def nifti(pictures, *, head_first=False):
    affine = np.diag([-FIELD / 256, -FIELD / 256, -STEP if head_first else STEP, 1])
    return nibabel.Nifti1Image(hounsfield(pictures[::-1] if head_first else pictures).T, affine).to_bytes()


def measured_stack(z, area, *, share=None, width=250, **columns):
    """What `judge_stack` is given, from each slice's area of lung."""
    area = np.asarray(area, float)
    usual = {"z_is_up": 1.0, "field_width": 500.0, "field_depth": 500.0, "label": None, "stack": 0}
    sizes = {"lung_area": area, "lung_share": 0.4 * area if share is None else share, "lung_span": width / 500}
    blank = {field.name: pl.Series([None] * len(z), dtype=field.dtype) for field in GEOMETRY.fields}
    return pl.DataFrame(blank | usual | sizes | {"z": np.asarray(z, float)} | columns).with_row_index("row")
