"""The training loop. An epoch depends only on the seed and the epoch before, so a run resumes exactly."""

import io
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hilum.classifier.training.augment import augment
from hilum.domain.arrays import Array
from hilum.domain.errors import InputError
from hilum.engine.progress import report_progress
from hilum.models.architectures import build_network, published_config, pull_architecture
from hilum.models.memory import explaining_lack_of_memory
from hilum.models.torch_runtime import device

if TYPE_CHECKING:  # so that this file runs without pydantic
    from hilum.domain.recipe import Recipe

_HEAD_RATE = 1e-3
"""While the rest is frozen."""
_WARM_UP_SHARE = 0.1
_EVALUATION_COST = 0.35
"""Of an image that is only scored, against one that is learnt from."""


@dataclass(frozen=True)
class Examples:
    load: Callable[[Array], Array]
    """From positions to pixels: image, channel, row, column, in 0..1."""
    answers: Array
    """A column of 1 and 0 for each class; NaN where a finding is unknown."""
    weights: Array
    multi_label: bool


def _batches(positions: Array, size: int) -> list[Array]:
    """Of nearly equal size, since batch norm cannot learn from a last batch of one."""
    return np.array_split(positions, max(round(len(positions) / size), 1))


def _explaining_lack_of_memory(recipe: "Recipe") -> AbstractContextManager[None]:
    task = f"train {recipe.arch} at {recipe.size} px in batches of {recipe.batch_size}"
    return explaining_lack_of_memory(task, "lower --batch-size or --size")


class Trainer:
    def __init__(self, recipe: "Recipe", examples: Examples, models: Path, seed: int) -> None:
        self._recipe, self._examples, self._seed, self._device = recipe, examples, seed, device()
        config = published_config(recipe.arch)
        self.mean, self.std = tuple(config.mean), tuple(config.std)
        self._mean, self._std = (torch.tensor(v, device=self._device).view(1, -1, 1, 1) for v in (self.mean, self.std))
        start = pull_architecture(recipe.arch, models) if recipe.pretrained else None
        network: Any = build_network(
            recipe.arch, recipe.head, examples.answers.shape[1], (recipe.size,) * 2, start_from=start, seed=seed
        )
        self.network, classifier = network, network.get_classifier()
        heads = classifier if isinstance(classifier, tuple) else [classifier]
        self._head = [parameter for head in heads for parameter in head.parameters()]
        for parameter in self._head[-2:]:  # two classes' logits then stay opposite, and each explains the decision
            nn.init.zeros_(parameter)
        with _explaining_lack_of_memory(recipe):
            self.network.to(self._device, memory_format=torch.channels_last)
        self._optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=recipe.weight_decay, fused=True)
        self._mixed = self._device.type == "cuda"
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self._mixed)
        self.epoch = 0
        self.epochs = recipe.frozen_epochs + recipe.epochs

    def checkpoint(self) -> bytes:
        parts = {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}
        buffer = io.BytesIO()
        torch.save({name: part.state_dict() for name, part in parts.items()} | {"epoch": self.epoch}, buffer)
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        state = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:  # a CPU scales nothing, and so saves nothing
            self._scaler.load_state_dict(state["scaler"])
        self.epoch = state["epoch"]

    def _thaw(self) -> None:
        learning = self._head
        if self.epoch >= self._recipe.frozen_epochs:
            learning = list(self.network.parameters())
            if self._recipe.trainable == "later_half":
                learning = learning[(len(learning) - len(self._head)) // 2 :]
            elif self._recipe.trainable == "last_two_convolutions":
                convolutions = [module for module in self.network.modules() if isinstance(module, nn.Conv2d)]
                learning = self._head + [parameter for conv in convolutions[-2:] for parameter in conv.parameters()]
        self.network.requires_grad_(False)
        for parameter in learning:
            parameter.requires_grad_(True)
        self.network.train()
        for module in self.network.modules():  # frozen layers keep their batch statistics too
            if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
                module.eval()

    def _rate(self, share_of_epoch: float) -> float:
        done = (self.epoch - self._recipe.frozen_epochs + share_of_epoch) / self._recipe.epochs
        if done < 0:
            return _HEAD_RATE
        if not self._recipe.cosine_decay:
            return self._recipe.learning_rate
        return self._recipe.learning_rate * min(1, done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2

    def _pixels(self, positions: Array) -> Tensor:
        return torch.from_numpy(self._examples.load(positions)).to(self._device)

    def _logits(self, pixels: Tensor, *, mixed: bool) -> Tensor:
        with torch.autocast(self._device.type, enabled=mixed):
            normalised = ((pixels - self._mean) / self._std).contiguous(memory_format=torch.channels_last)
            try:
                logits: Tensor = self.network(normalised)
            except (AssertionError, ValueError) as error:
                raise InputError(f"{self._recipe.arch} cannot take {self._recipe.size} px; change --size") from error
        return logits.float()

    def _training_logits(self, pixels: Tensor) -> Tensor:
        """In mixed precision on a GPU. A batch that overflows there is run again in full precision."""
        if self._mixed:
            before = [buffer.clone() for buffer in self.network.buffers()]
            logits = self._logits(pixels, mixed=True)
            if logits.isfinite().all():
                return logits
            del logits
            # The overflow has got into batch norm's running statistics, where it would stay.
            for buffer, saved in zip(self.network.buffers(), before, strict=True):
                buffer.copy_(saved)
        return self._logits(pixels, mixed=False)

    def _class_weights(self, training: Array) -> Array:
        """For each image and class, so that cases and controls, or all classes, count alike."""
        answers, weights = self._examples.answers, self._examples.weights[:, None]
        sides = [answers == 1, answers == 0][: 1 + self._examples.multi_label]
        balanced = sum(side * weights / np.maximum((side * weights)[training].sum(0), 1e-9) for side in sides)
        return np.asarray(balanced * len(training) / np.asarray(balanced)[training].sum(), np.float32)

    def _learn(self, batch: Array, weights: Array, generator: torch.Generator) -> float:
        with _explaining_lack_of_memory(self._recipe):
            pixels = self._pixels(batch)
            if self._recipe.augment:
                pixels = augment(pixels, generator)
            loss = self._loss(self._training_logits(pixels), batch, weights)
            self._optimiser.zero_grad()
            torch.autograd.backward(self._scaler.scale(loss))
            self._scaler.step(self._optimiser)
            self._scaler.update()
        return loss.item()

    def _loss(self, logits: Tensor, batch: Array, weights: Array) -> Tensor:
        answers, weighing = (
            torch.from_numpy(values[batch]).float().nan_to_num().to(self._device)
            for values in (self._examples.answers, weights)
        )
        if self._examples.multi_label:
            losses = functional.binary_cross_entropy_with_logits(logits, answers, reduction="none")
        else:
            losses = -logits.log_softmax(1)
        return (losses * weighing).sum() / len(batch)

    def _drawn(self, training: Array, epoch: int) -> Iterator[Array]:
        order = np.random.default_rng([self._seed, epoch]).permutation(training)
        yield from _batches(order[: self._recipe.most_images_per_epoch], self._recipe.batch_size)

    def run_epoch(self, training: Array) -> float:
        """Answers with the mean loss."""
        self._thaw()
        batches, weights, losses = list(self._drawn(training, self.epoch)), self._class_weights(training), []
        seed = int(np.random.default_rng([self._seed, self.epoch, 1]).integers(2**63))
        generator = torch.Generator().manual_seed(seed)
        with torch.random.fork_rng():
            torch.manual_seed(seed)  # for dropout
            for number, batch in enumerate(batches):
                report_progress(self.epoch * len(batches) + number, self.epochs * len(batches))
                for group in self._optimiser.param_groups:
                    group["lr"] = self._rate((number + 0.5) / len(batches))
                losses.append(self._learn(batch, weights, generator))
        if not math.isfinite(loss := float(np.mean(losses))):
            raise InputError(f"training diverged in epoch {self.epoch + 1}; lower --learning-rate")
        self.epoch += 1
        return loss

    @torch.no_grad()
    def probabilities(self, positions: Array) -> Array:
        """In full precision, as the finished model will run."""
        self.network.eval()
        batches = _batches(positions, self._recipe.batch_size)
        with _explaining_lack_of_memory(self._recipe):
            logits = torch.cat([self._logits(self._pixels(batch), mixed=False) for batch in batches]).double()
        return (logits.sigmoid() if self._examples.multi_label else logits.softmax(1)).cpu().numpy()

    def seconds_per_image(self) -> float:
        """Of learning, measured on a few images. It spoils the weights."""
        self.epoch = self._recipe.frozen_epochs
        self._thaw()
        batch = np.arange(min(self._recipe.batch_size if self._mixed else 4, len(self._examples.weights)))
        for _ in range(2):  # the first pass allocates
            start = time.perf_counter()
            self._learn(batch, np.ones(self._examples.answers.shape, np.float32), torch.Generator())
        return (time.perf_counter() - start) / len(batch)


def images_of_work(recipe: "Recipe", learnt: int, scored: int) -> float:
    """The cost of one training run, in images learnt from."""
    per_epoch = min(learnt, recipe.most_images_per_epoch or learnt) + _EVALUATION_COST * scored
    return per_epoch * (recipe.epochs + _EVALUATION_COST * recipe.frozen_epochs)
