"""Turns what a reviewer asks for into rows of reviews."""

from typing import Literal, NamedTuple, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, model_validator

from hilum.app.database.tables import Ruling
from hilum.app.reviews.gallery import FlagFilter, classes_of, is_multi_label, matching_flags
from hilum.app.reviews.rulings import ABOUT_THE_LABEL, NEW_LABEL, Reviewed
from hilum.domain.catalogue import USABLE
from hilum.domain.errors import InputError, NotFoundError
from hilum.domain.wording import quoted
from hilum.ingestion.vocabulary import is_control


class FlagOfImage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    image: str
    flag: str


class ReviewRequest(BaseModel):
    """Give either `flags` or `filter`."""

    model_config = ConfigDict(extra="forbid")

    ruling: Literal["confirm", "overrule", "relabel", "undo"] = Field(
        description="`confirm` leaves the image out. `overrule` keeps it, unless another flag drops it."
    )
    label: str = Field(default="", description="For `relabel`: a class, or findings joined by `|`.")
    flags: list[FlagOfImage] = Field(default=[], max_length=10_000)
    filter: FlagFilter | None = None
    seen: int | None = Field(
        default=None,
        ge=0,
        lt=2**31,
        description="The `last_review` that you saw. What someone else has reviewed since is then left as it is.",
    )
    job_id: str | None = Field(default=None, description="The audit that you saw. If there is a later one, 409.")

    @model_validator(mode="after")
    def _names_flags_one_way(self) -> Self:
        if bool(self.flags) == (self.filter is not None):
            raise ValueError("give either 'flags' or 'filter'")
        return self


class Change(NamedTuple):
    image: str
    flag: str
    ruling: Ruling
    label: str | None


def _chosen(reviewed: Reviewed, request: ReviewRequest) -> pl.DataFrame:
    flags = matching_flags(reviewed, request.filter or FlagFilter())
    if request.filter:
        return flags
    named = pl.DataFrame([dict(each) for each in request.flags])
    if not named.join(flags, on=["image", "flag"], how="anti").is_empty():
        raise NotFoundError("the delivery's present audit has no such flag on that image")
    return flags.join(named, on=["image", "flag"], how="semi")


def _checked_label(images: pl.DataFrame, label: str) -> str:
    """Only the delivery's own classes, so that a slip makes no new one."""
    classes = classes_of(images)
    names = sorted(set(label.split("|"))) if is_multi_label(images) else [label]
    if not classes:
        raise InputError("the delivery has no labels; send a table of them first")
    if not set(names) <= set(classes):
        raise InputError(f"the label must be {quoted(classes, last='or')}")
    if len(names) > 1 and any(map(is_control, names)):
        raise InputError("an image cannot be normal and have a finding too")
    return "|".join(names)


def _with_copies(images: pl.DataFrame, chosen: pl.DataFrame) -> pl.DataFrame:
    """Copies have one label. An export leaves out those that disagree."""
    is_chosen = pl.col("row").is_in(chosen["row"].implode())
    is_copy = pl.col("duplicate_group").is_in(chosen["duplicate_group"].drop_nulls().implode())
    return images.filter(USABLE, is_chosen | is_copy.fill_null(value=False))


def _undoing(flags: pl.DataFrame) -> list[Change]:
    ruled = flags.filter(pl.col("ruling").is_in(["confirmed", "overruled"]))
    return [Change(image, flag, "undone", None) for image, flag in ruled.select("image", "flag").iter_rows()]


def _relabelling(reviewed: Reviewed, chosen: pl.DataFrame, label: str) -> list[Change]:
    images = _with_copies(reviewed.images, chosen)
    label = _checked_label(reviewed.images, label)
    superseded = reviewed.flags.filter(pl.col("flag").is_in(ABOUT_THE_LABEL)).join(images, on="row", how="semi")
    return [*_undoing(superseded), *(Change(image, NEW_LABEL, "relabelled", label) for image in images["image"])]


def _undoing_all(reviewed: Reviewed, chosen: pl.DataFrame) -> list[Change]:
    """A flag's own review; or if it has none, its image's new label."""
    unruled = chosen.filter(pl.col("ruling").fill_null("relabelled") == "relabelled")
    relabelled = _with_copies(reviewed.images, unruled).drop_nulls("new_label")
    return [*_undoing(chosen), *(Change(image, NEW_LABEL, "undone", None) for image in relabelled["image"])]


def _overrulable(chosen: pl.DataFrame) -> pl.DataFrame:
    """Neither a lost file nor a dispute about a label goes away by being overruled."""
    is_lost = pl.col("flag").is_in(["unreadable", "missing"])
    possible = chosen.filter(~is_lost, pl.col("flag") != "copies_disagree")
    if chosen.height and possible.is_empty():
        if chosen.filter(is_lost).height:
            raise InputError("a file that is missing or cannot be read cannot be kept; ask for it again")
        raise InputError("copies whose labels disagree are left out until they agree; relabel them")
    return possible


def changes_for(reviewed: Reviewed, request: ReviewRequest) -> list[Change]:
    chosen = _chosen(reviewed, request)
    if request.ruling == "relabel":
        changes = _relabelling(reviewed, chosen, request.label)
    elif request.ruling == "undo":
        changes = _undoing_all(reviewed, chosen)
    else:
        ruling: Ruling = "confirmed" if request.ruling == "confirm" else "overruled"
        rows = (chosen if ruling == "confirmed" else _overrulable(chosen)).select("image", "flag", "sent_label")
        changes = [Change(image, flag, ruling, label) for image, flag, label in rows.iter_rows()]
    return list(dict.fromkeys(changes))
