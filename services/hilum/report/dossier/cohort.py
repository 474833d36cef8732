"""Who is in each split, and which images were left out of a model's test."""

import polars as pl

from hilum.checks.context import Context
from hilum.checks.performance.scored import Scored
from hilum.checks.performance.subgroups import values_of
from hilum.checks.shared.figures import partial
from hilum.checks.shared.held_out import HELD_OUT, with_parts
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT, RARE, class_sizes
from hilum.domain.dossier import CohortCount, Exclusion
from hilum.domain.evidence import Grid
from hilum.domain.wording import percent

_SPLITS = {"train": "Training", "val": "Validation", HELD_OUT: "Test"}
_OTHER = "Not used"
_MOST_ROWS = 80
_JUDGED = "Tested"
_LEFT_OUT = {
    "ignored": "No image, such as a table or a note",
    "missing": "Listed, but the file is not there",
    "unreadable": "The file cannot be read",
    "excluded": "Not in the label table, or left out by an option or its header; images.csv says which",
    "unlabelled": "It has no label",
    "train": "For training",
    "val": "For validation",
    "related": "Of a patient, or a copy of an image, that the model learnt from or was chosen on",
    "other": "In no split that is tested",
    "unscored": "The model gave it no score, or its answer is not known",
    HELD_OUT: _JUDGED,
}


def with_fates(context: Context, scored: list[Scored], seen: dict[str, list[str]]) -> pl.DataFrame:
    """Every row with its `fate`, a key of `_LEFT_OUT`. `scored` and `seen` are of one model."""
    parts = with_parts(context.rows, seen).select("row", "part")
    tested = pl.concat(each.rows.filter(part=HELD_OUT).select("row") for each in scored)["row"].implode()
    part = pl.col("part")
    fate = (
        pl.when(pl.col("status") != "usable")
        .then("status")
        .when(pl.col("row").is_in(tested))
        .then(pl.lit(HELD_OUT))
        .when(part.is_null())
        .then(pl.lit("unlabelled"))
        .when(part == HELD_OUT)
        .then(pl.lit("unscored"))
        .when(part.is_in(_LEFT_OUT))
        .then(part)
        .otherwise(pl.lit("other"))
    )
    return context.rows.join(parts, on="row", how="left", maintain_order="left").with_columns(fate=fate)


def exclusions(rows: pl.DataFrame) -> list[Exclusion]:
    sizes = dict(rows["fate"].value_counts().rows())
    return [
        Exclusion(reason=reason, images=sizes.get(fate, 0))
        for fate, reason in _LEFT_OUT.items()
        if fate in sizes or fate == HELD_OUT
    ]


def exclusions_table(found: list[Exclusion], model: str) -> Grid:
    rows: list[list[str | int | float | None]] = [["In all", sum(each.images for each in found)]]
    rows += [[each.reason, each.images] for each in found]
    return Grid(
        title="What was left out of the test, and why",
        caption=f"For '{model}'. A file, or a slice of a volume, is counted once.",
        columns=["", "Files or slices"],
        rows=rows,
    )


def _pooled(rows: pl.DataFrame, values: pl.Series) -> pl.Series:
    """An age band of a few patients could point to one of them."""
    in_order = dict.fromkeys([*values.drop_nulls().unique().sort(), RARE])
    is_rare = pl.col("value").is_not_null() & (pl.col("group").n_unique().over("value") < MIN_PATIENTS_TO_PRINT)
    pooled = pl.when(is_rare).then(pl.lit(RARE)).otherwise("value").cast(pl.Enum(list(in_order)))
    return rows.select("group", value=values.cast(pl.String)).select(pooled).to_series()


def count_cohort(context: Context, rows: pl.DataFrame) -> list[CohortCount]:
    """Of the labelled images. Each split has the same entries."""
    rows = rows.drop_nulls("part")
    split = rows["fate"].replace_strict(_SPLITS, default=_OTHER)
    multi_label = context.catalogue.labelling.multi_label
    attributes = sorted((*context.catalogue.attributes, *context.catalogue.inferred), key=lambda each: each.acquisition)
    traits = {each.title: _pooled(rows, values_of(rows, each)) for each in attributes if each.source != "file"}
    counts = []
    for name in (*_SPLITS.values(), _OTHER):
        here = rows.filter(split == name)
        if here.is_empty():
            continue
        entries: list[tuple[str, str | None, int]] = [("images", None, here.height)]
        if rows["patient"].count():
            entries.append(("patients", None, here["patient"].drop_nulls().n_unique()))
            entries.append(("patient identifier", None, here["patient"].null_count()))
        sizes = class_sizes(here, multi_label=multi_label)
        entries += [("label", label, sizes.get(label, 0)) for label in class_sizes(rows, multi_label=multi_label)]
        for title, values in traits.items():
            own = values.filter(split == name)
            entries += [(title, value, int((own == value).sum())) for value in values.drop_nulls().unique().sort()]
            entries.append((title, None, own.null_count()))
        counts += [CohortCount(split=name, trait=trait, value=value, count=size) for trait, value, size in entries]
    return counts


def cohort_table(counts: list[CohortCount], model: str) -> Grid:
    by_split: dict[str, list[CohortCount]] = {}
    for each in counts:
        by_split.setdefault(each.split, []).append(each)
    totals = [entries[0].count for entries in by_split.values()]
    rows: list[list[str | int | float | None]] = []
    for place, entries in enumerate(zip(*by_split.values(), strict=True)):
        trait, value = entries[0].trait, entries[0].value
        if place == 0 or (place == 1 and trait == "patients"):
            rows.append([trait.capitalize(), *(each.count for each in entries)])
        elif any(each.count for each in entries):
            cells = [
                f"{each.count:,}\N{NO-BREAK SPACE}({percent(each.count / total)})"
                for each, total in zip(entries, totals, strict=True)
            ]
            rows.append([f"{trait}: {'missing' if value is None else value}", *cells])
    part = partial(_MOST_ROWS, len(rows), "rows", listed_in="report.json")
    return Grid(
        title="The cohort by split",
        caption=f"Labelled images, as they are split for '{model}'. Where no row says 'missing', nothing is; no "
        f"value is filled in. {part}".strip(),
        columns=["", *by_split],
        rows=rows[:_MOST_ROWS],
    )
