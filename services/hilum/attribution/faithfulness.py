"""Does a heatmap point at what the model uses? Needs torch."""

import numpy as np
import torch
from torch import Tensor

from hilum.attribution.subject import Subject
from hilum.domain.arrays import Array
from hilum.domain.heatmaps import FAITHFULNESS_SAMPLES
from hilum.imaging.filters import blur
from hilum.models.loaded import log_odds
from hilum.models.memory import within_memory

_REPLACED = 0.15


def _hottest(support: Array) -> Array:
    smooth = blur(support, 0.015 * len(support))
    return smooth >= max(np.quantile(smooth, 1 - _REPLACED), 1e-6)


def deletion_gains(subject: Subject, support: Array, donors: Tensor) -> Array:
    """For each map, in log-odds: how much more the class loses when its hottest part is replaced than when the
    same shape is replaced somewhere else.

    The new pixels come from a donor, an image that the model gives to another class. Black would not remove a
    dark mark, and would flatter the methods that explain by blacking out.
    """
    gains = []
    for index, (image, donor) in enumerate(zip(subject.pixels, donors, strict=True)):
        region = torch.from_numpy(_hottest(support[index])).to(image.device)
        rng = np.random.default_rng([subject.seeds[index], 1])
        offsets = (rng.uniform(0.15, 0.85, (FAITHFULNESS_SAMPLES - 1, 2)) * region.shape).astype(int).tolist()
        regions = torch.stack([region, *(region.roll(offset, (0, 1)) for offset in offsets)])[:, None]
        answers = [
            within_memory(subject.model.probabilities, torch.where(regions[batch], donor, image))
            for batch in subject.batches(len(regions), differentiable=False)
        ]
        odds = log_odds(torch.cat(answers), multi_label=subject.model.multi_label)[:, subject.classes[index]]
        gains.append(float(odds[1:].mean() - odds[0]))
    return np.array(gains)
