"""From verified pairs to groups, the copy to keep, and a split that nothing crosses."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.catalogue import ANOTHER_SOURCE, COLOURED_MARKS, USABLE, Target
from hilum.domain.copies import Difference
from hilum.domain.flags import copy_flags, elsewhere_flags, flag, is_kept, joined
from hilum.ingestion.duplicates.pairs import Pictures
from hilum.ingestion.vocabulary import is_control
from hilum.stats.grouping import components, pairs_sharing, seeded_ranks
from hilum.stats.splitting import FREE, TEST, TRAIN, VAL, stable_split

_PARTS = {"train": TRAIN, "val": VAL, "test": TEST}
_AS_TYPICAL = 0.1
_LOSSY = ("JPEG", "WEBP")


def _typicality(outlines: Array) -> Array:
    """How much each picture looks like the average one; a turned or inverted copy does not."""
    centred = outlines.astype(np.float32) - outlines.mean(1, keepdims=True, dtype=np.float32)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)
    average = units.mean(0)
    typicality: Array = units @ average / max(float(np.linalg.norm(average)), 1e-6)
    return typicality


def _match_summaries(pictures: Pictures, groups: Array) -> pl.DataFrame:
    """For each group: how its copies differ, its weakest match, and a reference picture that it matches."""
    copies = pictures.verified.filter("is_copy")
    ends = pictures.positions(copies)
    copies = copies.with_columns(copy_of=groups[ends[:, 0]], within=pictures.own[ends[:, 1]])
    inner = (
        copies.filter("within")
        .group_by("copy_of")
        .agg(pl.col("differences").bitwise_or(), match_score=pl.col("score").min())
    )
    outer = copies.filter(~pl.col("within")).sort("score", "second").group_by("copy_of")
    return inner.join(
        outer.agg(elsewhere_key=pl.col("second").last(), elsewhere_score=pl.col("score").last()),
        on="copy_of",
        how="full",
        coalesce=True,
    )


def _find_elsewhere(rows: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    rows = rows.with_columns(searched_elsewhere=references is not None)
    if references is None:
        return rows.with_columns(elsewhere=pl.lit(None, pl.String), elsewhere_path=pl.lit(None, pl.String))
    known = references.filter(USABLE)
    identical = known.unique("pixel_digest", keep="first").select("pixel_digest", identical_key="key")
    rows = rows.join(identical, on="pixel_digest", how="left", maintain_order="left").with_columns(
        elsewhere_key=pl.coalesce(pl.col("identical_key").min().over("copy_of"), "elsewhere_key"),
        elsewhere_score=pl.when(pl.col("identical_key").count().over("copy_of") > 0)
        .then(1.0)
        .otherwise("elsewhere_score"),
    )
    may_show = pl.col("dataset") != ANOTHER_SOURCE
    places = known.unique("key", keep="first").select(
        elsewhere_key="key",
        elsewhere="dataset",
        elsewhere_path=pl.when(may_show).then("path"),
        elsewhere_picture=pl.when(may_show).then("picture"),
        elsewhere_id=pl.when(may_show).then("image_id"),
    )
    return rows.drop("identical_key").join(places, on="elsewhere_key", how="left", maintain_order="left")


def _disagree(targets: Sequence[Target]) -> pl.Expr:
    answers = [pl.col(target.column).drop_nulls().n_unique().over("copy_of") > 1 for target in targets]
    return pl.any_horizontal(pl.lit(value=False), *answers)


def _choose_copies(rows: pl.DataFrame, targets: Sequence[Target]) -> pl.DataFrame:
    """Keep the copy that is sound, labelled, upright, unmarked, largest and least compressed, in that order."""
    in_series = pl.col("is_ct") & pl.col("series").is_not_null()
    merits = [
        pl.col("screened_out").is_null(),
        pl.col("label").is_not_null(),
        pl.col("typicality") >= pl.col("typicality").max().over("copy_of") - _AS_TYPICAL,
        pl.col("colour") != COLOURED_MARKS,
        pl.col("width") * pl.col("height"),
        ~pl.col("format").is_in(_LOSSY),
        # Of a series that was sent twice, one is kept whole: the fuller.
        pl.when(in_series).then(pl.len().over("series")).otherwise(0),
        pl.when(in_series).then(pl.col("row").min().over("series")).otherwise(0),
        pl.col("bytes"),
    ]
    best = rows.sort(merits, descending=True, maintain_order=True).unique("copy_of", keep="first")["row"]
    is_best, shared = pl.col("row").is_in(best.implode()), pl.col("elsewhere").is_not_null()
    rows = rows.with_columns(is_best_copy=is_best, label_conflict=_disagree(targets))
    screened_out = flag(rows.drop_nulls("screened_out"), "screened_out", "drop")
    rows = rows.with_columns(keep=is_kept(joined([screened_out, copy_flags(rows), elsewhere_flags(rows)])))
    reason = (
        pl.when(pl.col("screened_out").is_not_null()).then("screened_out")
        .when(shared).then("also in " + pl.col("elsewhere"))
        .when("label_conflict").then(pl.lit("its copies have different labels"))
        .when(~is_best).then(pl.lit("a copy of the image that is kept"))
        .otherwise("reason")
    )  # fmt: skip
    return rows.with_columns(
        reason=reason, weight=pl.when(pl.col("keep") & ~pl.col("label_conflict")).then("weight").otherwise(0.0)
    )


def _joined_by(rows: pl.DataFrame, *columns: str) -> Array:
    return components(rows.height, np.concatenate([pairs_sharing(rows[column].to_list()) for column in columns]))


def _strata(rows: pl.DataFrame) -> Array:
    """A column for each class, controls last, in an order that no new image changes; then one for no label."""
    findings = rows["label"].str.split("|")
    classes = sorted(findings.explode().drop_nulls().unique(), key=lambda name: (is_control(name), name))
    columns = [findings.list.contains(name).fill_null(value=False) for name in classes]
    return np.column_stack([*columns, rows["label"].is_null()])


def _suggest_split(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    ranks = seeded_ranks(rows["image_id"], seed)
    counted = _strata(rows) & rows["keep"].to_numpy()[:, None]
    earlier = rows["earlier_split"].replace_strict(_PARTS, default=FREE).fill_null(FREE).to_numpy()
    parts = stable_split(_joined_by(rows, "copy_of", "may_be_patient", "scan"), counted, ranks, earlier)
    return rows.with_columns(
        group=_joined_by(rows, "copy_of", "patient", "study", "series", "scan"),
        rank=ranks,
        suggested_split=np.array(list(_PARTS))[parts],
    )


def group_copies(
    catalogue: pl.DataFrame,
    references: pl.DataFrame | None,
    pictures: Pictures,
    outlines: Array,
    targets: Sequence[Target],
    seed: int,
) -> pl.DataFrame:
    """`outlines` has a thumbnail for each of the audited pictures."""
    groups = pictures.groups()
    distinct = (
        pictures.rows.filter("own")
        .select("pixel_digest")
        .with_columns(copy_of=groups[pictures.own], typicality=_typicality(outlines))
    )
    rows = catalogue.filter(USABLE).join(distinct, on="pixel_digest", maintain_order="left")
    rows = rows.join(_match_summaries(pictures, groups), on="copy_of", how="left", maintain_order="left")
    has_copies = pl.len().over("copy_of") > 1
    resized = pl.struct("width", "height").n_unique().over("copy_of") > 1
    differences = pl.col("differences").fill_null(0)
    reframed = (differences & int(Difference.CROPPED | Difference.TURNED)) > 0
    rows = rows.with_columns(
        duplicate_group=pl.when(has_copies).then("copy_of").rank("dense"),
        differences=pl.when(resized & ~reframed)
        .then(differences & int(~Difference.REENCODED) | int(Difference.RESIZED))
        .otherwise(differences),
        match_score=pl.when(has_copies).then(pl.col("match_score").fill_null(1)),
    )
    rows = _suggest_split(_choose_copies(_find_elsewhere(rows, references), targets), seed)
    return pl.concat([rows.drop("copy_of", "typicality"), catalogue.filter(~USABLE)], how="diagonal").sort("row")
