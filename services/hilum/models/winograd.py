"""Winograd's 3 x 3 convolution (Lavin 2016) as plain matrix products, for Hilum's own networks. ONNX Runtime lacks it.

It takes a quarter to a third of the multiplications, and errs by about 1e-5. The transforms cost as much as they save
unless a map is small and has many channels.
"""

import math
from dataclasses import dataclass

import numpy as np

from hilum.domain.arrays import Array

BATCH = 16
"""With fewer pictures the products are too small to be fast, and with more they leave the cache."""
_POINTS = np.array([0, 1, -1, 2, -0.5, -2, 0.5])
"""Where polynomials are evaluated, besides infinity. These round least."""


def _evaluation(points: int, terms: int) -> Array:
    return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1:]])


@dataclass(frozen=True)
class Tiling:
    """A line of pixels, padded with a zero at each end, cut into tiles of `tile` outputs."""

    length: int
    tile: int

    @property
    def tiles(self) -> int:
        return math.ceil(self.length / self.tile)

    @property
    def points(self) -> int:
        return self.tile + 2

    def forward(self) -> Array:
        """Takes the line to each point of each tile, point by point."""
        matrix = np.zeros((self.points, self.tiles, self.tiles * self.tile + 2), np.float32)
        for number in range(self.tiles):
            start = number * self.tile
            matrix[:, number, start : start + self.points] = np.linalg.inv(_evaluation(self.points, self.points)).T
        return matrix[..., 1 : self.length + 1].reshape(-1, self.length)

    def back(self) -> Array:
        """Takes those, once multiplied by the kernel, to the output line."""
        matrix = np.einsum("po,tu->topu", _evaluation(self.points, self.tile), np.eye(self.tiles))
        return matrix.reshape(-1, self.points * self.tiles)[: self.length].astype(np.float32)

    def of_kernels(self) -> Array:
        """Takes a kernel's nine weights, row by row, to each pair of points."""
        along = _evaluation(self.points, 3)
        return np.kron(along, along).astype(np.float32)
