"""Squaregrid (Palatnik 2019): LIME on centred grids of growing fineness, summed."""

import numpy as np
import torch
from torch import Tensor

from hilum.attribution.methods.lime import explain_parts
from hilum.attribution.subject import Subject
from hilum.domain.arrays import Array

SQUARES_PER_SIDE = (2, 4, 8)


def grid(size: tuple[int, ...], squares: int) -> Array:
    """What does not divide evenly goes to the squares at the edges."""
    rows, columns = (((np.arange(n) - n % squares // 2) // (n // squares)).clip(0, squares - 1) for n in size)
    return rows[:, None] * squares + columns


def explain(subject: Subject, samples: int) -> Tensor:
    size, (coarsest, *finer) = tuple(subject.pixels.shape[2:]), np.square(SQUARES_PER_SIDE).tolist()
    # The coarsest grid has only 16 combinations, and all are tried.
    shares = [2**coarsest, *(max(samples - 2**coarsest, 0) * cells // sum(finer) for cells in finer)]

    def of_image(index: int) -> Tensor:
        maps = [
            explain_parts(subject, index, grid(size, squares), share)
            for squares, share in zip(SQUARES_PER_SIDE, shares, strict=True)
        ]
        return torch.stack(maps).sum(0)

    return subject.each(of_image)
