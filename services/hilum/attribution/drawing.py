"""Runs a heatmap method by its name."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.heatmaps import METHODS

if TYPE_CHECKING:
    from hilum.attribution.subject import Subject


def draw_maps(subject: "Subject", method: str, samples: int) -> Array:
    maps = import_module(f"hilum.attribution.methods.{METHODS[method].name}").explain(subject, samples)
    return np.nan_to_num(maps.float().cpu().numpy(), posinf=0, neginf=0)
