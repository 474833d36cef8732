"""The flags of a delivery, as a reviewer filters them and pages through them."""

from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from hilum.app.reviews.rulings import Reviewed
from hilum.domain.catalogue import ANOTHER_SOURCE, RARE, USABLE
from hilum.domain.flags import Action
from hilum.domain.images_csv import ATTRIBUTE_PREFIX, FINDING_PREFIX

_ATTRIBUTES = (ATTRIBUTE_PREFIX, "inferred:")
_URGENCY = pl.Enum(["review", "drop", "note"])
_OF_COPIES = ("copy", "copies_disagree", "across_splits")
_MOST_VALUES = 200


class FlagFilter(BaseModel):
    """What is left out does not filter."""

    model_config = ConfigDict(extra="forbid")

    flag: str = ""
    label: str = Field(default="", description="The class, or one finding, as the sender gave it.")
    attribute: str = Field(default="", description="`NAME=VALUE`, as under `choices`.")
    action: Action | None = Field(default=None, description="As the audit gave it.")
    ruling: Literal["open", "confirmed", "overruled", "relabelled"] | None = None


class Copy(BaseModel):
    """Another image of the same site."""

    delivery: str
    image: str
    path: str | None = None
    label: str | None = None


class FlaggedImage(BaseModel):
    image: str = Field(description="With `flag`, names what a review is about. Files with the same bytes share it.")
    flag: str
    check: str
    action: Action = Field(description="As the audit gave it.")
    detail: str | None
    score: float | None
    ruling: Literal["confirmed", "overruled", "relabelled"] | None
    by: str | None
    path: str
    frame: int | None
    has_picture: bool
    label: str | None
    sent_label: str | None
    keep: bool = Field(description="After all flags and reviews.")
    other_flags: list[str] = Field(description="Those of the image's other flags that drop it or await a review.")
    attributes: dict[str, str]
    its_copy: Copy | None


class Choices(BaseModel):
    """What there is to filter by, each with its number of flags."""

    flags: dict[str, int]
    labels: dict[str, int]
    attributes: dict[str, int]
    classes: list[str] = Field(description="What an image can be relabelled to.")
    is_multi_label: bool


class Tally(BaseModel):
    images: int
    kept: int
    open: int = Field(description="Flags that ask for a review and have none, on images that are kept.")
    reviewed: int
    last_review: int = Field(description="Send this as `seen` with a review.")


class FlagPage(BaseModel):
    flags: list[FlaggedImage]
    next_page_token: str
    matching: int
    tally: Tally
    choices: Choices
    job_id: str


def _attribute_columns(images: pl.DataFrame) -> dict[str, str]:
    """By the name that people see."""
    named = {}
    for column in images.columns:
        if column.startswith(_ATTRIBUTES):
            kind, _, name = column.partition(":")
            named[f"{name.removesuffix(' (pixels)')} (inferred)" if kind == "inferred" else name] = column
    return named


def is_multi_label(images: pl.DataFrame) -> bool:
    return any(column.startswith(FINDING_PREFIX) for column in images.columns)


def _sent_labels(images: pl.DataFrame) -> pl.Expr:
    return pl.col("sent_label").str.split("|") if is_multi_label(images) else pl.concat_list("sent_label")


def classes_of(images: pl.DataFrame) -> list[str]:
    """The commonest first."""
    labels = images.filter(USABLE).select(label=_sent_labels(images)).explode("label").drop_nulls()
    return labels.group_by("label").len().sort("len", "label", descending=[True, False])["label"].to_list()


def _with_images(reviewed: Reviewed) -> pl.DataFrame:
    """The most urgent first. No review changes the order, so a page stays put while people work on it."""
    images = reviewed.images
    wanted = ["row", "path", "frame", "status", "label", "sent_label", "keep", "duplicate_group", "elsewhere_id"]
    columns = [column for column in [*wanted, *_attribute_columns(images).values()] if column in images.columns]
    flags = reviewed.flags.join(images.select(columns), on="row").with_columns(pl.col("score").cast(pl.Float64))
    group = pl.when(pl.col("flag").is_in(_OF_COPIES)).then(pl.col("duplicate_group").cast(pl.Int64))
    return flags.sort(pl.col("audit_action").cast(_URGENCY), "flag", group, -pl.col("score"), "row", nulls_last=True)


def _matching(flags: pl.DataFrame, images: pl.DataFrame, wanted: FlagFilter) -> pl.DataFrame:
    if wanted.flag:
        flags = flags.filter(flag=wanted.flag)
    if wanted.action:
        flags = flags.filter(audit_action=wanted.action)
    if wanted.label:
        flags = flags.filter(_sent_labels(images).list.contains(wanted.label))
    if wanted.ruling:
        flags = flags.filter(pl.col("ruling").fill_null("open") == wanted.ruling)
    if wanted.attribute:
        pairs = [pl.lit(f"{name}=") + pl.col(column) for name, column in _attribute_columns(images).items()]
        flags = flags.filter(pl.any_horizontal(pl.lit(value=False), *(pair == wanted.attribute for pair in pairs)))
    return flags


def matching_flags(reviewed: Reviewed, wanted: FlagFilter) -> pl.DataFrame:
    return _matching(_with_images(reviewed), reviewed.images, wanted)


def _counts(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.drop_nulls().rename("value").value_counts().rows())[:_MOST_VALUES])


def _choices(flags: pl.DataFrame, images: pl.DataFrame) -> Choices:
    attributes = {
        f"{name}={value}": size
        for name, column in _attribute_columns(images).items()
        for value, size in _counts(flags[column]).items()
    }
    return Choices(
        flags=_counts(flags["flag"]),
        labels=_counts(flags.select(_sent_labels(images).explode()).to_series()),
        attributes=attributes,
        classes=classes_of(images)[:_MOST_VALUES],
        is_multi_label=is_multi_label(images),
    )


def tally_of(reviewed: Reviewed) -> Tally:
    kept = reviewed.images.filter("keep")
    return Tally(
        images=reviewed.images.filter(USABLE).height,
        kept=kept.height,
        open=reviewed.flags.filter(action="review").join(kept, on="row", how="semi").height,
        reviewed=reviewed.flags["ruling"].count(),
        last_review=reviewed.last_review,
    )


def _copy_of(row: dict[str, Any], groups: pl.DataFrame, site: str, name: str) -> Copy | None:
    if row["flag"] == "delivered_before" and row.get("elsewhere_id") and row["detail"] != ANOTHER_SOURCE:
        other = row["detail"].removeprefix(f"{site}/")
        return None if "/" in other else Copy(delivery=other, image=row["elsewhere_id"])  # an earlier version has none
    if row["flag"] not in _OF_COPIES or row["duplicate_group"] is None:
        return None
    others = groups.filter(pl.col("duplicate_group") == row["duplicate_group"], pl.col("row") != row["row"])
    if others.is_empty():
        return None
    is_alike = pl.col("sent_label").eq_missing(pl.lit(row["sent_label"], pl.String)) & (
        row["flag"] == "copies_disagree"
    )
    other = others.sort(is_alike, pl.col("dropped_by").is_not_null(), "row").row(0, named=True)
    return Copy(delivery=name, image=other["image"], path=other["path"], label=other["label"])


def _described(page: pl.DataFrame, reviewed: Reviewed, site: str, name: str) -> list[FlaggedImage]:
    attributes = _attribute_columns(reviewed.images)
    groups = reviewed.images.join(page, on="duplicate_group", how="semi").select(
        "row", "image", "path", "label", "sent_label", "duplicate_group", "dropped_by"
    )
    pressing = reviewed.flags.filter(pl.col("action") != "note").join(page, on="row", how="semi")
    flags_of = dict(pressing.group_by("row").agg("flag").iter_rows())
    described = []
    for row in page.iter_rows(named=True):
        derived = {
            "action": row["audit_action"],
            "has_picture": row["status"] == "usable",
            "other_flags": [flag for flag in flags_of.get(row["row"], []) if flag != row["flag"]],
            "attributes": {
                title: row[column] for title, column in attributes.items() if row[column] not in {None, RARE}
            },
            "its_copy": _copy_of(row, groups, site, name),
        }
        described.append(FlaggedImage.model_validate(row | derived))
    return described


def flag_page(
    reviewed: Reviewed, wanted: FlagFilter, start: int, size: int, *, site: str, name: str, job_id: str
) -> FlagPage:
    """`start` counts among all flags, so reviews that take some out of the filter make no page skip others."""
    flags = _with_images(reviewed).with_row_index("place")
    matching = _matching(flags, reviewed.images, wanted)
    page = matching.filter(pl.col("place") >= start).head(size + 1)
    return FlagPage(
        flags=_described(page.head(size), reviewed, site, name),
        next_page_token=str(page["place"][size]) if page.height > size else "",
        matching=matching.height,
        tally=tally_of(reviewed),
        choices=_choices(flags, reviewed.images),
        job_id=job_id,
    )
