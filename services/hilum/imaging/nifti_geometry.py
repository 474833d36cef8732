"""Where the axial slices of a NIfTI volume lie in the patient. See `domain/geometry.py`."""

from typing import Any

import nibabel
import numpy as np

from hilum.domain.geometry import Geometry

_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""By the header's code for metres and microns."""


def slice_geometries(header: Any) -> list[Geometry]:
    """From the feet up, as the slices are decoded."""
    axes: Any = nibabel.orientations
    shape = (*header.get_data_shape(), 1)[:3]
    affine = header.get_best_affine()
    orientation = axes.io_orientation(affine)
    upright = (affine @ axes.inv_ornt_aff(orientation, shape))[:3] * _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1)
    columns, rows, slices = (shape[axis] for axis in np.argsort(orientation[:, 0]))
    shared = {"field_width": upright[0, 0] * columns, "field_depth": upright[1, 1] * rows}
    if header["sform_code"] or header["qform_code"]:
        shared["z_is_up"] = 1
    found: list[Geometry] = []
    for number in range(slices):
        right, front, z = upright @ [(columns - 1) / 2, (rows - 1) / 2, number, 1]
        place = shared | {"x": -right, "y": -front, "z": z}
        found.append({name: round(float(value), 3) for name, value in place.items()})
    return found if np.isfinite(upright).all() else [{}] * slices
