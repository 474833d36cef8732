"""Smooth Gradients (Smilkov 2017): the mean gradient over noisy copies of the image."""

import torch
from torch import Tensor

from hilum.attribution.subject import Subject

_NOISE = 0.15
"""As a share of the image's range."""


def noisy_copy(image: Tensor, generator: torch.Generator) -> Tensor:
    """The noise is drawn on the CPU, since a GPU draws other numbers from the same seed."""
    noise = torch.randn(image.shape, generator=generator).to(image.device)
    return torch.addcmul(image, noise, _NOISE * (image.max() - image.min()))


def explain(subject: Subject, samples: int) -> Tensor:
    def of_image(index: int) -> Tensor:
        image = subject.pixels[index]
        generator = torch.Generator().manual_seed(subject.seeds[index])
        total = torch.zeros_like(image)
        for batch in subject.batches(samples, differentiable=True):
            # Drawn one by one, so that the map does not depend on the size of a batch.
            copies = torch.stack([noisy_copy(image, generator) for _ in range(batch.start, batch.stop)])
            total += subject.gradients(copies, subject.classes[index]).sum(0)
        return (total / samples).abs().amax(0)

    return subject.each(of_image)
