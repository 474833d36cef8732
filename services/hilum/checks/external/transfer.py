"""Silva's experiments: train on one dataset and test on the others, then fine-tune on shares of each."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import solve

from hilum.checks.context import Context
from hilum.checks.needs import Audit
from hilum.checks.shared.cohort import COUNTED, MIN_GROUPS, varied_first
from hilum.checks.shared.held_out import LABELLED
from hilum.checks.shared.training_sets import as_training_set
from hilum.classifier.measures import ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE
from hilum.domain.errors import InputError
from hilum.domain.training import TrainingSet
from hilum.domain.values import Blob, Table, Value
from hilum.domain.wording import listing, quoted
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.regions import WHOLE
from hilum.stats.design import FOLDS
from hilum.stats.grouping import partition
from hilum.stats.learners import Standardiser

SHARES = (0.05, 0.1, 0.25, 0.5, 1.0)
SHARED = pl.col("duplicate_group").is_not_null() & (pl.col("dataset").n_unique().over("duplicate_group") > 1)
_MOST_PER_DATASET = 3000
_VALIDATION_EVERY = 8
"""Of the four training folds, which gives Silva's 70, 10 and 20%."""
_PENALTY = 0.5
FEATURES = ViewFeatures(views=(WHOLE,))


class Trial(NamedTuple):
    """A model trained on `source`, or on nothing; then on a `share` of `target`, if there is one."""

    source: str | None
    fold: int
    target: str | None = None
    share: float = 1


def trials(names: Sequence[str]) -> list[Trial]:
    """Those without a target come first, since the others start from them."""
    return [Trial(name, fold) for name in names for fold in range(FOLDS)] + [
        Trial(source, fold, target, share)
        for target in names
        for source in (None, *names)
        if source != target
        for share in SHARES
        for fold in range(FOLDS)
    ]


def _common_classes(rows: pl.DataFrame, names: Sequence[str]) -> list[str]:
    sizes = {
        name: dict(rows.filter(dataset=name).group_by("label").agg(pl.col("group").n_unique()).rows()) for name in names
    }
    common = sorted(c for c in set(rows["label"]) if all(own.get(c, 0) >= MIN_GROUPS for own in sizes.values()))
    if len(common) < 2:
        found = "; ".join(
            f"{name} has {listing(f'{c!r} ({n:,})' for c, n in sorted(own.items())) or 'none'}"
            for name, own in sizes.items()
        )
        raise InputError(
            f"comparing needs two classes with {MIN_GROUPS} patients each in every dataset, once shared images are "
            f"removed: {found}. Join differently named classes with --class-map"
        )
    return common


@step("orchestrator", "Matching the datasets")
def choose_compared(workspace: Workspace, audit: Audit) -> Table:
    """One copy of each image of the classes that all datasets have, unless two datasets share it."""
    context = Context(workspace, audit)
    if context.catalogue.labelling.multi_label:
        findings = quoted(target.positive for target in context.catalogue.labelling.targets)
        raise InputError(f"comparing needs one class for each image; choose among {findings} with --positive")
    rows = context.usable.filter(~SHARED).filter(LABELLED, COUNTED)
    classes, parts = _common_classes(rows, context.catalogue.names), []
    for name in context.catalogue.names:
        own = rows.filter(pl.col("label").is_in(classes), dataset=name)
        own = varied_first(own, "label").head(_MOST_PER_DATASET)
        members = own["label"].to_numpy()[:, None] == np.array(classes)
        folds = partition(own["group"].to_numpy(), members, own["rank"].to_numpy(), [1 / FOLDS] * FOLDS)
        parts.append(own.select(*MEASURABLE, fold=folds))
    return workspace.put_table(pl.concat(parts))


class Compared(Value):
    rows: Table
    """With their `fold`, and with `FEATURES` unless networks were trained."""
    probabilities: tuple[Blob, ...] = ()
    """In the paper profile, those of each trial."""


class Comparison:
    def __init__(self, context: Context, compared: Compared) -> None:
        self._context, self._compared = context, compared
        self.trials = trials(context.catalogue.names)
        self.rows = context.rows_of(compared.rows)
        self.classes = sorted(set(self.rows["label"]))
        self.answers: Array = self.rows["label"].to_numpy()[:, None] == np.array(self.classes)
        self.datasets = self.rows["dataset"].to_numpy()
        self.folds = self.rows["fold"].to_numpy()

    def learnt(self, trial: Trial) -> Array:
        """Positions. A larger share holds the smaller ones, and each has two images of every class."""
        pool = (self.datasets == (trial.target or trial.source)) & (self.folds != trial.fold)
        by_class = [np.flatnonzero(pool & members) for members in self.answers.T]
        return np.concatenate([own[: max(round(trial.share * len(own)), 2)] for own in by_class])

    def tested(self, trial: Trial) -> Array:
        """Positions: the fold that was left out; and, before any fine-tuning, all of the other datasets."""
        home = self.datasets == (trial.target or trial.source)
        return np.flatnonzero((home & (self.folds == trial.fold)) | (~home & (trial.target is None)))

    def _training_set(self, trial: Trial) -> TrainingSet:
        learnt, tested = self.learnt(trial), self.tested(trial)
        rows = self.rows[learnt]
        place = pl.col("group").min().over("group").rank("dense").over("label")
        role = pl.when(place % _VALIDATION_EVERY == 1).then(pl.lit("val")).otherwise(pl.lit("train"))
        rows = pl.concat([rows.with_columns(role=role), self.rows[tested].with_columns(role=pl.lit("test"))])
        if rows.filter(role="train")["label"].n_unique() < len(self.classes):  # too few to spare any
            rows = pl.concat([rows, rows.filter(role="val").with_columns(role=pl.lit("train"))])
        training_set = as_training_set(
            self._context.workspace, rows, self.answers[rows["position"].to_numpy()], self.classes
        )
        return training_set.model_copy(update={"view": WHOLE})

    def training_sets(self) -> tuple[TrainingSet, ...]:
        return tuple(map(self._training_set, self.trials))

    @cached_property
    def _features(self) -> Array:
        raw = FEATURES.read(self._context.workspace, self.rows, WHOLE)
        return Standardiser(raw)(raw)

    def _probe(self, learnt: Array, start: Array) -> tuple[Array, Array]:
        """Class-balanced ridge regression, pulled toward `start`. Answers with coefficients and offsets."""
        answers = self.answers[learnt]
        weights = (answers / answers.sum(0)).sum(1, dtype=np.float32) / len(self.classes)
        centre = weights @ self._features[learnt]
        root = np.sqrt(weights * len(learnt))[:, None]
        centred = (self._features[learnt] - centre) * root
        missed = (answers - 1 / len(self.classes)).astype(np.float32) * root - centred @ start
        penalty = np.float32(_PENALTY * centred.shape[1])
        if len(centred) < centred.shape[1]:  # the same answer from the smaller system
            change = centred.T @ solve(centred @ centred.T + penalty * np.eye(len(centred)), missed, assume_a="pos")
        else:
            change = solve(centred.T @ centred + penalty * np.eye(centred.shape[1]), centred.T @ missed, assume_a="pos")
        coefficients = (start + change).astype(np.float32)
        return coefficients, -centre @ coefficients

    @cached_property
    def scores(self) -> dict[Trial, Array]:
        """For each trial's tested rows, a score for each class."""
        workspace, blobs = self._context.workspace, self._compared.probabilities
        if self._context.options.profile == "paper":
            return {t: workspace.arrays(blob)["probabilities"] for t, blob in zip(self.trials, blobs, strict=True)}
        nothing = np.zeros((self._features.shape[1], len(self.classes)), np.float32)
        fitted, scores = dict[Trial, Array](), {}
        for trial in self.trials:
            start = fitted[Trial(trial.source, trial.fold)] if trial.source and trial.target else nothing
            fitted[trial], offsets = self._probe(self.learnt(trial), start)
            scores[trial] = self._features[self.tested(trial)] @ fitted[trial] + offsets
        return scores
