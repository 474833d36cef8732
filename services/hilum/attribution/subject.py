"""What a heatmap method works on: a model, some images, and the class to explain in each. Needs torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hilum.engine.progress import report_progress
from hilum.models.loaded import Loaded
from hilum.models.memory import BatchMemory, within_memory


@dataclass(frozen=True)
class Subject:
    model: Loaded
    pixels: Tensor
    """Image, channel, row, column; in 0..1."""
    classes: Tensor
    seeds: Sequence[int]
    memory: BatchMemory

    def batches(self, total: int, *, differentiable: bool) -> Iterator[slice]:
        size = self.model.batch_size(self.memory, differentiable=differentiable)
        for start in range(0, total, size):
            report_progress()
            yield slice(start, min(start + size, total))

    def gradients(self, pixels: Tensor, classes: Tensor) -> Tensor:
        """Of each image's class, by its pixels."""
        return within_memory(self.model.gradients, pixels, classes.expand(len(pixels)))

    def probabilities(self, image: int, total: int, masks: Callable[[slice], Tensor]) -> Tensor:
        """Of the image's class, under each of `total` masks. They are made a batch at a time.

        Half precision would not do on a GPU: in it a sigmoid is exactly 1 above 8.3, and a confident model's map flat.
        """
        answers = [
            within_memory(self.model.probabilities, self.pixels[image] * masks(batch)[:, None])
            for batch in self.batches(total, differentiable=False)
        ]
        return torch.cat(answers)[:, self.classes[image]]

    def each(self, explain: Callable[[int], Tensor]) -> Tensor:
        return torch.stack([explain(image) for image in range(len(self.pixels))])
