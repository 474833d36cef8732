"""Catalá's manifold of histograms."""

import numpy as np
from scipy.special import entr

from hilum.domain.arrays import Array

_DIMENSIONS = 10


def jensen_shannon_distances(shares: Array) -> Array:
    """Between all rows, in 0..1."""
    shares = shares.astype(np.float32)
    own = entr(shares).sum(1)
    mixed = np.stack([entr((row + shares) / 2).sum(1) for row in shares])
    distances: Array = np.sqrt(np.maximum(mixed - (own[:, None] + own) / 2, 0) / np.log(2))
    return distances


def embed(distances: Array) -> Array:
    """Classical multidimensional scaling, then the first two principal components."""
    squared = np.square(distances, dtype=np.float64)
    variances, axes = np.linalg.eigh(-(squared - squared.mean(0) - squared.mean(1)[:, None] + squared.mean()) / 2)
    points = axes[:, -_DIMENSIONS:] * np.sqrt(np.maximum(variances[-_DIMENSIONS:], 0))
    left, spreads, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    plane: Array = left[:, :2] * spreads[:2]
    signed: Array = plane * np.where((plane**3).sum(0) < 0, -1, 1)  # the same picture on every machine
    return signed
