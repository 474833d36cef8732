"""LIME (Ribeiro 2016): a linear model of the class's probability as superpixels are blacked out."""

import numpy as np
import torch
from torch import Tensor

from hilum.attribution.designs import balanced_design
from hilum.attribution.subject import Subject
from hilum.domain.arrays import Array

_SUPERPIXELS = 15
_KERNEL_WIDTH = 0.25


def superpixels(image: Tensor) -> Array:
    """Numbered from 0."""
    from skimage.segmentation import slic  # here, since Squaregrid uses this file and needs no scikit-image

    colour = image.expand(3, -1, -1).permute(1, 2, 0).cpu().numpy()
    labels = slic(colour, _SUPERPIXELS, compactness=20, sigma=1, start_label=0)
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)


def closeness(shown: Array) -> Array:
    """LIME's kernel, on the cosine distance between a row and the row that shows everything."""
    return np.exp(-np.square((1 - np.sqrt(shown.mean(-1))) / _KERNEL_WIDTH) / 2)


def explain_parts(subject: Subject, index: int, parts: Array, samples: int) -> Tensor:
    """`parts` numbers each pixel's part."""
    rng, size = np.random.default_rng(subject.seeds[index]), int(parts.max()) + 1
    part_of = torch.from_numpy(parts).to(subject.pixels.device)
    shown = balanced_design(size, samples, rng)
    rows = subject.pixels.new_tensor(shown)
    answers = subject.probabilities(index, len(rows), lambda batch: rows[batch][:, part_of]).cpu().numpy()
    root = np.sqrt(closeness(shown))
    terms = np.column_stack([shown, np.ones(len(shown))])
    effects = np.linalg.lstsq(terms * root[:, None], (answers - answers[0]) * root)[0]
    return subject.pixels.new_tensor(effects)[part_of]


def explain(subject: Subject, samples: int) -> Tensor:
    return subject.each(lambda index: explain_parts(subject, index, superpixels(subject.pixels[index]), samples))
