"""Applies people's reviews to an audit's flags and images."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hilum.app.database.tables import Review
from hilum.domain.export import DISPUTED
from hilum.domain.flags import is_kept
from hilum.domain.images_csv import FINDING_PREFIX

ABOUT_THE_LABEL = ("suspect_label", "copies_disagree", "rows_disagree", "unlisted")
"""A new label settles these. A review of one holds only while the sender's label is the same."""
NEW_LABEL = ""
"""In place of a flag, for a review that relabels an image."""
_CARRIED_OVER = {
    "flag": "suspect_label",
    "check": "labels",
    "action": "review",
    "detail": "a reviewer doubted its label in an earlier version",
}
_REVIEWS = pl.Schema({"id": pl.Int64(), **dict.fromkeys(("image", "flag", "ruling", "label", "by"), pl.String())})


@dataclass(frozen=True)
class Reviewed:
    """Both tables have `row`, and `image`, by which reviews know an image."""

    images: pl.DataFrame
    """With `label`, `keep` and `weight` as they now are, and `sent_label`."""
    flags: pl.DataFrame
    """With `action` as it now is, and `audit_action`, `ruling` and `by`."""
    last_review: int


def _in_force(reviews: Sequence[Review]) -> pl.DataFrame:
    table = pl.DataFrame([[getattr(review, name) for name in _REVIEWS] for review in reviews], _REVIEWS, orient="row")
    return table.sort("id").unique(["image", "flag"], keep="last").filter(pl.col("ruling") != "undone")


def _relabelled(images: pl.DataFrame, reviews: pl.DataFrame) -> pl.DataFrame:
    """A class that this version no longer has is given to no image."""
    classes = images["label"].drop_nulls().str.split("|").explode().unique().implode()
    is_known = pl.col("label").str.split("|").list.set_difference(classes).list.len() == 0
    labels = reviews.filter(is_known, flag=NEW_LABEL).select("image", new_label="label", relabelled_by="by")
    images = images.join(labels, on="image", how="left", maintain_order="left")
    findings = []
    for column in images.columns:
        if column.startswith(FINDING_PREFIX):  # a finding that was unknown, and is not named now, stays unknown
            is_named = pl.col("new_label").str.split("|").list.contains(column.removeprefix(FINDING_PREFIX))
            was_taken_off = pl.col("new_label").is_not_null() & (pl.col(column) == "1")
            mark = pl.when(is_named).then(pl.lit("1")).when(was_taken_off).then(pl.lit("0")).otherwise(column)
            findings.append(mark.alias(column))
    return images.with_columns(*findings, sent_label="label", label=pl.coalesce("new_label", "label"))


def _carried_over(
    flags: pl.DataFrame, images: pl.DataFrame, reviews: pl.DataFrame, rulings: pl.DataFrame
) -> pl.DataFrame:
    """Flags for the labels that people have doubted, where this version's audit has none."""
    # Which labels look wrong depends on the other images, so a new version may not flag this one again.
    unflagged = rulings.filter(flag="suspect_label", ruling="confirmed").join(flags, on=["row", "flag"], how="anti")
    # An image with a new label stays in the gallery too, where that can be seen, undone or given again.
    relabelled = images.filter(~pl.col("label").eq_missing(pl.col("sent_label")) | pl.col("new_label").is_null())
    relabelled = relabelled.join(reviews.filter(flag=NEW_LABEL), on="image", how="semi")
    is_shown = pl.col("flag").is_in(ABOUT_THE_LABEL) | pl.col("row").is_in(
        images.drop_nulls("new_label")["row"].implode()
    )
    unshown = relabelled.join(flags.filter(is_shown), on="row", how="anti")
    carried_over = pl.concat([unflagged.select("row", "image"), unshown.select("row", "image")]).unique("row")
    return carried_over.with_columns(**{name: pl.lit(text) for name, text in _CARRIED_OVER.items()})


def _ruled(flags: pl.DataFrame, images: pl.DataFrame, reviews: pl.DataFrame) -> pl.DataFrame:
    rulings = reviews.filter(pl.col("flag") != NEW_LABEL).join(images.select("image", "row", "sent_label"), on="image")
    rulings = rulings.filter(~pl.col("flag").is_in(ABOUT_THE_LABEL) | pl.col("label").eq_missing(pl.col("sent_label")))
    flags = pl.concat([flags, _carried_over(flags, images, reviews, rulings)], how="diagonal")
    flags = flags.join(
        rulings.select("row", "flag", "ruling", "by"), on=["row", "flag"], how="left", maintain_order="left"
    )
    flags = flags.join(images.select("row", "relabelled_by"), on="row", how="left", maintain_order="left")
    is_settled = pl.col("flag").is_in(ABOUT_THE_LABEL) & pl.col("relabelled_by").is_not_null()
    flags = flags.with_columns(
        ruling=pl.coalesce("ruling", pl.when(is_settled).then(pl.lit("relabelled"))),
        by=pl.coalesce("by", pl.when(is_settled).then("relabelled_by")),
    )
    action = (
        pl.when(pl.col("ruling") == "confirmed").then(pl.lit("drop"))
        .when(pl.col("ruling").is_not_null()).then(pl.lit("note"))
        .otherwise("action")
    )  # fmt: skip
    return flags.with_columns(audit_action="action", action=action).drop("relabelled_by")


def _weight() -> pl.Expr:
    """The audit gave 0 to what it dropped, and to copies whose labels disagree. A remedy's weights average 1."""
    labels = pl.col("label").drop_nulls().n_unique().over("duplicate_group")
    is_disputed = pl.col("duplicate_group").is_not_null() & (labels > 1)
    was_zeroed = pl.col("dropped_by").is_not_null() | pl.col("reason").eq_missing(DISPUTED)
    return (
        pl.when(~pl.col("keep") | (is_disputed & pl.col("new_label").is_not_null())).then(pl.lit("0.0"))
        .when(was_zeroed & ~is_disputed).then(pl.lit("1.0"))
        .otherwise("weight")
    )  # fmt: skip


def with_reviews(images: pl.DataFrame, flags: pl.DataFrame, reviews: Sequence[Review]) -> Reviewed:
    """Confirming a flag leaves the image out. Overruling it keeps the image, unless another flag drops it."""
    in_force = _in_force(reviews)
    images = _relabelled(images, in_force)
    flags = _ruled(flags, images, in_force)
    images = images.with_columns(keep=is_kept(flags)).with_columns(weight=_weight())
    return Reviewed(images, flags, max((review.id for review in reviews), default=0))
