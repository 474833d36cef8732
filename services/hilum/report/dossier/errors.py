"""Where a model is wrong: the confusion matrix, and its worst errors."""

import polars as pl

from hilum.checks.context import Context
from hilum.checks.performance.scored import Scored
from hilum.checks.shared import pictures
from hilum.checks.shared.figures import partial
from hilum.domain.dossier import Confusion
from hilum.domain.evidence import Gallery, Grid
from hilum.domain.wording import percent

_SHOWN = 6
_MOST_CLASSES = 8
_MOST_ROWS = 40


def count_calls(scored: Scored) -> Confusion | None:
    """None without a threshold."""
    if not scored.rows["called"].count():
        return None
    called, positive = scored.rows["called"].to_numpy(), scored.positive
    return Confusion(
        model=scored.model,
        finding=scored.target.positive,
        true_positives=(called & positive).sum(),
        false_negatives=(~called & positive).sum(),
        false_positives=(called & ~positive).sum(),
        true_negatives=(~called & ~positive).sum(),
    )


def _by_class(by_target: list[Scored]) -> Grid | None:
    """If the model calls each image one of the dataset's classes, and no other."""
    calls = pl.concat(
        each.rows.filter("called").select("row", "label", call=pl.lit(each.target.positive)) for each in by_target
    )
    classes = [each.target.positive for each in by_target]
    is_one_each = calls["row"].is_unique().all() and all(each.rows.height == calls.height for each in by_target)
    if not is_one_each or not calls["label"].is_in(classes).all() or len(classes) > _MOST_CLASSES:
        return None
    return Grid(
        title=f"Confusion matrix of '{by_target[0].model}'",
        columns=["Labelled", *(f"Called {name}" for name in classes)],
        rows=[[label, *(calls.filter(label=label, call=call).height for call in classes)] for label in classes],
    )


def confusion_matrix(context: Context, by_target: list[Scored]) -> list[Grid]:
    """Of one model."""
    counts = [found for each in by_target if (found := count_calls(each))]
    if not counts:
        return []
    title, threshold = f"Confusion matrix of '{by_target[0].model}'", context.options.threshold
    caption = "" if threshold is None else f"An image is called a case from a score of {threshold:g}."
    if len(by_target) == 1:
        (only,), target = counts, by_target[0].target
        rows: list[list[str | int | float | None]] = [
            [target.positive, only.true_positives, only.false_negatives],
            [target.negative, only.false_positives, only.true_negatives],
        ]
        # A model may know classes that the dataset lacks, so what is not called a case need not be called a control.
        columns = ["Labelled", f"Called {target.positive}", f"Not called {target.positive}"]
        return [Grid(title=title, caption=caption, columns=columns, rows=rows)]
    if not context.catalogue.labelling.multi_label and (matrix := _by_class(by_target)):
        return [matrix]
    return [
        Grid(
            title=title,
            caption=f"{caption} {partial(_MOST_ROWS, len(counts), 'findings', listed_in='report.json')}".strip(),
            columns=["Finding", "Found", "Missed", "False alarms", "Rightly cleared"],
            rows=[
                [each.finding, each.true_positives, each.false_negatives, each.false_positives, each.true_negatives]
                for each in counts[:_MOST_ROWS]
            ],
        )
    ]


def worst_errors(context: Context, by_target: list[Scored]) -> list[Gallery]:
    """Of one model's wrong calls: the cases that it scores lowest, and the controls that it scores highest."""
    rows = pl.concat(
        each.rows.with_columns(is_case=each.positive, finding=pl.lit(each.target.positive)) for each in by_target
    ).filter(pl.col("called").ne_missing(pl.col("is_case")))
    has_calls = rows["called"].count() > 0
    galleries = []
    for is_case, errors, extremes in (
        (True, "missed cases", "lowest cases"),
        (False, "false alarms", "highest controls"),
    ):
        wrong = rows.filter(is_case=is_case).sort("score", "row", descending=[not is_case, False])
        wrong = wrong.unique("row", keep="first", maintain_order=True)
        tiles = []
        for row in wrong.head(_SHOWN).iter_rows(named=True):
            score = percent(row["score"]) if by_target[0].are_probabilities else f"{row['score']:.3g}"
            tiles.append(
                pictures.unmarked(context.workspace, row, f"{score} for {row['finding']}; labelled {row['label']}")
            )
        title = f"worst {errors}" if has_calls else extremes
        part = partial(len(tiles), wrong.height, listed_in="predictions.csv")
        if tiles:
            galleries.append(
                Gallery(
                    title=f"The {title} of '{by_target[0].model}'",
                    caption=f"The label may be what is wrong. {part}".strip(),
                    strips=pictures.one_by_one(tiles),
                )
            )
    return galleries
