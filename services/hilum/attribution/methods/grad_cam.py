"""Grad-CAM (Selvaraju 2016): the last feature maps, each weighted by its mean gradient."""

import torch
from torch import Tensor
from torch.nn import functional

from hilum.attribution.subject import Subject
from hilum.models.memory import within_memory


def explain(subject: Subject, _samples: int) -> Tensor:
    def of_batch(pixels: Tensor, classes: Tensor) -> Tensor:
        if (watched := subject.model.layer_gradients(pixels, classes)) is None:
            return torch.zeros_like(pixels[:, 0])
        activations, gradients = (part.to(pixels.device, pixels.dtype) for part in watched)
        coarse = (activations * gradients.mean((2, 3), keepdim=True)).sum(1, keepdim=True).relu()
        return functional.interpolate(coarse, pixels.shape[2:], mode="bilinear")[:, 0]

    batches = subject.batches(len(subject.pixels), differentiable=True)
    maps = torch.cat([within_memory(of_batch, subject.pixels[batch], subject.classes[batch]) for batch in batches])
    return maps / maps.amax((1, 2), keepdim=True).clamp_min(1e-30)
