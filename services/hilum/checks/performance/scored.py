"""A model's scores for one target, whether Hilum ran the model or was given a table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.earlier_remedy import notes_on_model
from hilum.checks.needs import Plan, need
from hilum.checks.shared.copies import copies
from hilum.checks.shared.held_out import (
    HELD_OUT,
    ModelStudy,
    class_columns,
    describe_held_out,
    probabilities_of,
    with_parts,
)
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT, Target
from hilum.domain.errors import InputError
from hilum.domain.model import UNNAMED_CLASSES
from hilum.domain.splits import split_roles
from hilum.domain.wording import count, listing, spelling
from hilum.ingestion.predictions import Scores, read_scores
from hilum.stats.auc import Estimate
from hilum.stats.performance import Interval, calibration_metrics, decision_metrics, fixed_auc


@dataclass(frozen=True)
class Scored:
    model: str
    target: Target
    rows: pl.DataFrame
    """The catalogue's, with `part`, `leaked`, `score`, and `called`, which is null without a threshold."""
    are_probabilities: bool
    seed: int
    unscored: int
    """Held-out images that have an answer but no score."""
    may_have_learnt: bool
    """Nothing else could be held out, so it is judged on the dataset's training split."""

    def where(self, condition: pl.Expr) -> "Scored":
        return replace(self, rows=self.rows.filter(condition))

    @property
    def positive(self) -> Array:
        return self.rows[self.target.column].to_numpy() == 1

    @property
    def is_judgeable(self) -> bool:
        patients = [self.rows.filter(side)["group"].n_unique() for side in (self.positive, ~self.positive)]
        return min(patients) >= MIN_PATIENTS_TO_PRINT

    @cached_property
    def auc(self) -> Estimate | None:
        return fixed_auc(self.rows["score"].to_numpy(), self.positive, self.rows["group"].to_numpy())

    @cached_property
    def measures(self) -> dict[str, Interval | None]:
        groups = self.rows["group"].to_numpy()
        scores = self.rows["score"].to_numpy()
        measures = {"auc": Interval(self.auc.auc, self.auc.low, self.auc.high) if self.auc else None}
        if self.rows["called"].count():
            measures |= decision_metrics(self.rows["called"].to_numpy(), self.positive, groups)
        if self.are_probabilities and len(scores):
            measures |= calibration_metrics(scores, self.positive, groups, self.seed)
        return measures


def _scored(
    context: Context,
    name: str,
    rows: pl.DataFrame,
    scores: dict[Target, Array],
    winners: dict[Target, Array],
    *,
    lists_its_images: bool = False,
) -> Iterator[Scored]:
    """`winners` says where each class is the likeliest, if the classes exclude each other."""
    threshold = context.options.threshold
    for target, values in scores.items():
        bounded = not ((values < 0) | (values > 1)).any()
        if threshold is not None or (bounded and target not in winners):
            called = pl.Series(values >= (0.5 if threshold is None else threshold))
        else:
            called = pl.Series(winners.get(target, [None] * len(values)), dtype=pl.Boolean)
        # The lung checks blank the answers of classes that lie outside the lungs.
        is_case = (
            pl.col(target.column) if context.catalogue.labelling.multi_label else pl.col("label") == target.positive
        )
        known = rows.with_columns(is_case.cast(pl.Int8).alias(target.column), score=values, called=called).filter(
            pl.col(target.column).is_not_null()
        )
        scored = known.filter(pl.col("score").is_not_nan())
        judged = scored.filter(part=HELD_OUT)
        unscored = known.filter(part=HELD_OUT).height - judged.height
        may_have_learnt = not lists_its_images and "train" in set(split_roles(judged))
        yield Scored(name, target, scored, bounded, context.options.seed, unscored, may_have_learnt)


def of_model(context: Context, study: ModelStudy) -> tuple[list[Scored], list[str]]:
    """And notes on how the scores came about."""
    model = study.model
    probabilities = probabilities_of(context.workspace, study)
    rows = context.rows_of(study.rows)
    columns = class_columns(model, context.catalogue)
    exclusive = not model.card.multi_label
    scores = {target: probabilities[:, column] for target, column in columns.items()}
    winners = {target: probabilities.argmax(1) == column for target, column in columns.items() if exclusive}
    notes = [
        f"{model.name} ran with {study.device}, and is judged on "
        f"{describe_held_out(rows.filter(part=HELD_OUT), model)}."
    ]
    notes += notes_on_model(model, rows.filter(np.isnan(probabilities[:, 0])).filter(part=HELD_OUT))
    assumed = model.assumptions
    if model.card.classes == UNNAMED_CLASSES and spelling(next(iter(columns)).positive) not in UNNAMED_CLASSES:
        assumed.append(f"its one output means {next(iter(columns)).positive}")
    if assumed:
        notes.append(f"Its card does not say so, but Hilum took it that {listing(assumed)}.")
    if unknown := [target.positive for target in context.catalogue.labelling.targets if target not in columns]:
        notes.append(f"It has no output for {listing(unknown)}.")
    return list(_scored(context, model.name, rows, scores, winners, lists_its_images=bool(model.seen))), notes


def _named_apart(tables: list[Scores]) -> list[Scores]:
    """Two runs' `predictions.csv` are told apart by their place in the list. A folder's name could be a person's."""
    repeats = Counter(table.name for table in tables)
    return [
        table.model_copy(update={"name": f"{table.name} ({number})"}) if repeats[table.name] > 1 else table
        for number, table in enumerate(tables, 1)
    ]


@need(copies)
async def given_scores(plan: Plan) -> list[Scores]:
    options = plan.options
    tasks = [read_scores(plan.catalogue, at, options.score_column) for at in options.predictions]
    return _named_apart(await plan.steps.map(tasks))


def _best_of_the_rest(rows: pl.DataFrame, has_score: pl.Expr) -> pl.DataFrame:
    """Scores that leave out the held-out images are judged on the validation split, or else as they are."""
    if rows.filter(has_score, part="val").height:
        return rows.filter(pl.col("part") != HELD_OUT).with_columns(pl.col("part").replace("val", HELD_OUT))
    return rows.filter(has_score).with_columns(part=pl.lit(HELD_OUT), leaked=False)


def of_table(context: Context, table: Scores) -> tuple[list[Scored], list[str]]:
    given = context.workspace.table(table.table)
    targets = [target for target in context.catalogue.labelling.targets if target.column in given.columns]
    given = given.select("row", pl.concat_list(target.column for target in targets).alias("given"))
    rows = with_parts(context.rows, {"train": [], "val": []}).join(given, on="row", how="left", maintain_order="left")
    has_score = pl.col("given").list.drop_nulls().list.len().fill_null(0) > 0
    if rows.filter(has_score).is_empty():
        raise InputError(f"{table.name} has a score for no labelled image")
    if rows.filter(has_score, part=HELD_OUT).is_empty():
        rows = _best_of_the_rest(rows, has_score)
    notes = list(table.notes)
    unscored = rows.filter(~has_score, part=HELD_OUT)
    notes.append(f"The scores are judged on {describe_held_out(rows.filter(has_score, part=HELD_OUT), None)}.")
    if unscored.height:
        by_class = listing(f"{size:,} {label}" for label, size in sorted(unscored["label"].value_counts().rows()))
        notes.append(
            f"{count(unscored.height, 'image has', 'images have')} no score ({by_class}), which can bias every figure."
        )
    values = np.array([given or [None] * len(targets) for given in rows["given"].to_list()], float)
    complete = (
        len(targets) == len(context.catalogue.labelling.targets) > 1 and not context.catalogue.labelling.multi_label
    )
    likeliest = np.nan_to_num(values, nan=-np.inf).argmax(1)
    winners = {target: likeliest == column for column, target in enumerate(targets) if complete}
    return list(_scored(context, table.name, rows, dict(zip(targets, values.T, strict=True)), winners)), notes
