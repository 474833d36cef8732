"""Decides which images an export gets, under which names, and with which weights."""

import polars as pl

from hilum.domain.catalogue import USABLE
from hilum.domain.errors import InputError
from hilum.domain.export import DISPUTED, DROPPED, NOT_KEPT, NOT_USABLE
from hilum.domain.flags import is_kept
from hilum.domain.identities.paths import private_labels
from hilum.domain.identities.text import signs_in
from hilum.domain.images_csv import FLAG_SEPARATOR
from hilum.domain.shard import digest
from hilum.report.export.edited_tables import IMAGES, finding_columns, refuse
from hilum.report.tables import flag_names

CHOSEN = pl.col("left_out").is_null()
WAS_DROPPED = pl.col("dropped_by").is_not_null()
_NEVER_DIVIDED = {"patient": "one patient", "duplicate_group": "copies of one image", "series": "one CT series"}


def was_flagged(*names: str) -> pl.Expr:
    """Whatever the flag's action is now, and also if it dropped the image and a person has deleted it."""
    known = pl.concat_str("flags", "dropped_by", separator=FLAG_SEPARATOR, ignore_nulls=True)
    return pl.any_horizontal(known.str.split(FLAG_SEPARATOR).list.contains(name) for name in names).fill_null(False)


def _is_disputed(images: pl.DataFrame) -> pl.Expr:
    """Going by the labels as they are now, since a changed flag does not say which of them is right."""
    columns = finding_columns(images) or ["label"]
    differ = [pl.col(column).filter(USABLE).drop_nulls().n_unique().over("duplicate_group") > 1 for column in columns]
    return pl.col("duplicate_group").is_not_null() & pl.any_horizontal(differ)


def _file_names(images: pl.DataFrame) -> pl.Series:
    """From the image's identity, so no edit and no new image changes one. Files with the same bytes are numbered."""
    numbered = images.select("image_id", number=pl.int_range(pl.len()).over("image_id"))
    names = [identity and f"{digest('export', identity, str(number))}.png" for identity, number in numbered.iter_rows()]
    return pl.Series(names, dtype=pl.String)


def _refuse_leaks(chosen: pl.DataFrame) -> None:
    """The audit's split has none, also among the images that it dropped. So only an edit can make one."""
    refuse(IMAGES, chosen.filter(pl.col("suggested_split").is_null()), "has nothing under 'suggested_split'")
    for column, what in _NEVER_DIVIDED.items():
        crossing = chosen.drop_nulls(column).filter(pl.col("suggested_split").n_unique().over(column) > 1)
        if crossing.height:
            one_group = crossing.filter(pl.col(column) == pl.col(column).first())
            first, second, *_ = one_group.group_by("suggested_split").agg(pl.col("line").min())["line"].sort()
            raise InputError.naming_nobody(
                f"lines {first} and {second} of {IMAGES} put {what} in two splits; give them one 'suggested_split'"
            )


def _refuse_names(images: pl.DataFrame) -> None:
    """A folder named after a patient can have become a label. Only the audit may know, from the headers."""
    chosen = images.filter(CHOSEN)
    labels = chosen["label"].drop_nulls().unique().to_list()
    names = [label for label in labels if any(sign.sure for sign in signs_in(label))]
    refuse(IMAGES, chosen.filter(pl.col("label").is_in(names)), "has a label that identifies someone; correct it")
    is_flagged = images.select(was_flagged("identity_in_name")).to_series()
    folders = private_labels(labels, images["path"], is_flagged)
    problem = "has a label that is the name of a folder which may identify someone; give its images another label"
    refuse(IMAGES, chosen.filter(pl.col("label").is_in(folders)), problem)


def choose(images: pl.DataFrame, flags: pl.DataFrame) -> pl.DataFrame:
    """The images with `left_out`, which is the reason or null, and `file`, their path in the export."""
    # Where no flag of the audit dropped an image, a person has set its `keep` to false. That counts as a flag.
    unwanted = images.filter(USABLE, ~pl.col("keep"), ~WAS_DROPPED)
    decisions = pl.concat([flags, unwanted.select("row", action=pl.lit("drop"))], how="diagonal")
    left_out = (
        pl.when(~USABLE).then(pl.format(NOT_USABLE, "status"))
        .when(~is_kept(flags)).then(pl.lit(DROPPED))
        .when(~is_kept(decisions)).then(pl.lit(NOT_KEPT))
        .when(_is_disputed(images)).then(pl.lit(DISPUTED))
    )  # fmt: skip
    # The audit gives 0 to what it drops and to disputed copies. The weights of its remedies average 1.
    was_zeroed = (pl.col("weight") == 0) & (WAS_DROPPED | pl.col("reason").eq_missing(DISPUTED))
    images = images.join(flag_names(flags, "flags"), on="row", how="left", maintain_order="left")
    images = images.with_columns(
        left_out=left_out,
        weight=pl.when(was_zeroed).then(1.0).otherwise("weight"),
        for_review=pl.col("row").is_in(flags.filter(action="review")["row"].implode()),
        file_name=_file_names(images),
    )
    _refuse_leaks(images.filter(CHOSEN))
    _refuse_names(images)
    return images.with_columns(file=pl.format("{}/{}", "suggested_split", "file_name"))
