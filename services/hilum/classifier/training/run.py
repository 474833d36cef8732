"""One training run from its request to its weights, with a checkpoint after each epoch."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from safetensors.torch import load

from hilum.classifier.training.trainer import Examples, Trainer
from hilum.domain.arrays import Array
from hilum.domain.shard import digest
from hilum.domain.training import TrainRequest
from hilum.domain.values import Blob, Value
from hilum.engine import layout
from hilum.engine.workspace import Workspace
from hilum.imaging.regions import WHOLE, Views
from hilum.ingestion.measures import Framed
from hilum.models.architectures import weights_of
from hilum.stats.auc import auc_and_error

_VERSION = "1"
"""Raise it when a checkpoint would lead to other weights."""
_MOST_SNAPSHOTS = 5
_MOST_VALIDATED = 2000
_LENGTH_BYTES = 8


class Epoch(Value):
    epoch: int
    loss: float
    val_auc: float
    val_accuracy: float


class History(Value):
    epochs: tuple[Epoch, ...] = ()

    @property
    def best(self) -> Epoch:
        """By AUC and accuracy together, since an epoch can rank well with a useless threshold; then the latest."""
        return max(self.epochs, key=lambda epoch: (epoch.val_auc + epoch.val_accuracy, epoch.epoch))

    def snapshots(self, above: float | None) -> list[Epoch]:
        good = [epoch for epoch in self.epochs if above is not None and epoch.val_accuracy > above]
        return sorted(good, key=lambda epoch: (epoch.val_accuracy, epoch.val_auc, epoch.epoch))[-_MOST_SNAPSHOTS:]


class Run:
    def __init__(self, workspace: Workspace, models: Path, request: TrainRequest) -> None:
        self._workspace, self._request = workspace, request
        self.rows = workspace.table(request.training_set.rows)
        self._answers = self.rows["answers"].to_numpy()
        examples = Examples(self._load, self._answers, self.rows["weight"].to_numpy(), request.training_set.multi_label)
        self.trainer = Trainer(request.recipe, examples, models, request.seed)
        self.history = History()
        self._folder = f"{layout.TRAINING}/{digest(_VERSION, request.model_dump_json())}"

    def positions(self, role: str) -> Array:
        return np.flatnonzero(self.rows["role"] == role)

    @property
    def kept_as(self) -> Literal["best", "last"]:
        can_choose = len(self.positions("val")) >= self._request.recipe.least_validation_images
        return "best" if can_choose else "last"

    @property
    def chosen(self) -> Epoch:
        """The epoch whose weights the model gets."""
        return self.history.best if self.kept_as == "best" else self.history.epochs[-1]

    def _load(self, positions: Array) -> Array:
        rows, view, size = self.rows[positions], self._request.training_set.view, self._request.recipe.size
        if view is None:
            return Framed(framing=self._request.training_set.framing(size)).pixels(self._workspace, rows)
        pictures = self._workspace.pictures(rows["picture"])
        if view != WHOLE:
            masks = self._workspace.masks(rows["mask"])
            pictures = np.stack([Views(*pair).render(view) for pair in zip(pictures, masks, strict=True)])
        sized = np.stack([cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA) for picture in pictures])
        return (sized[:, None] / np.float32(255)).repeat(3, 1)

    def _validate(self, loss: float) -> Epoch:
        """With a remedy's weights, or else the epoch that leans most on the shortcut would be the best."""
        positions = self.positions("val")[:_MOST_VALIDATED]
        weights = np.ones(len(positions))
        if self._request.training_set.remedy.weights_from:
            weights = self.rows["weight"].to_numpy()[positions]
        probabilities, answers = self.trainer.probabilities(positions), self._answers[positions]
        known = ~np.isnan(answers)
        aucs = [
            auc_and_error(scores[has], truth[has] == 1, weights[has], np.arange(has.sum()))[0]
            for scores, truth, has in zip(probabilities.T, answers.T, known.T, strict=True)
        ]
        if self._request.training_set.multi_label:
            accuracy = np.average((probabilities >= 0.5) == answers, weights=known * weights[:, None])
        else:
            accuracy = np.average(probabilities.argmax(1) == answers.argmax(1), weights=weights)
        figures = {"loss": loss, "val_auc": np.mean(aucs), "val_accuracy": accuracy}
        return Epoch(epoch=self.trainer.epoch, **{name: round(float(value), 4) for name, value in figures.items()})

    def weights(self, epoch: Epoch) -> bytes:
        return self._workspace.store.get(f"{self._folder}/epoch-{epoch.epoch}")

    def _resume(self) -> None:
        store, start = self._workspace.store, self._request.start_from
        if store.exists(f"{self._folder}/checkpoint"):
            saved = store.get(f"{self._folder}/checkpoint")
            end = _LENGTH_BYTES + int.from_bytes(saved[:_LENGTH_BYTES])
            self.history = History.model_validate_json(saved[_LENGTH_BYTES:end])
            self.trainer.restore(saved[end:])
        elif isinstance(start, Blob):
            self.trainer.network.load_state_dict(load(self._workspace.blob(start)))

    def _kept(self) -> set[int]:
        snapshots = self.history.snapshots(self._request.recipe.snapshots_above)
        return {epoch.epoch for epoch in (self.chosen, *snapshots)} if self.history.epochs else set()

    def finish(self) -> None:
        """Leaves the trainer with the chosen epoch's weights."""
        self._resume()
        store = self._workspace.store
        while self.trainer.epoch < self.trainer.epochs:
            before, epoch = self._kept(), self._validate(self.trainer.run_epoch(self.positions("train")))
            self.history = History(epochs=(*self.history.epochs, epoch))
            if epoch.epoch in self._kept():
                store.put(f"{self._folder}/epoch-{epoch.epoch}", weights_of(self.trainer.network))
            history = self.history.model_dump_json().encode()
            store.put(
                f"{self._folder}/checkpoint", len(history).to_bytes(_LENGTH_BYTES) + history + self.trainer.checkpoint()
            )
            for beaten in before - self._kept():
                store.delete(f"{self._folder}/epoch-{beaten}")
        self.trainer.network.load_state_dict(load(self.weights(self.chosen)))

    def clean_up(self) -> None:
        for name in ("checkpoint", *(f"epoch-{number}" for number in self._kept())):
            self._workspace.store.delete(f"{self._folder}/{name}")
