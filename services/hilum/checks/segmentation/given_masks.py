"""The part of `segmentation` that says what became of the masks that the user gave."""

from typing import Any

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.shared import pictures
from hilum.checks.shared.figures import cells, partial
from hilum.domain.evidence import Gallery, Grid, Strip
from hilum.domain.masks import MaskFault
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing

METRICS = ("masks_given", "masks_used", "masks_rejected", "masks_unconfirmed")

_SHOWN, _LISTED, _FAULTS_NAMED = 6, 1000, 3
_STRAY_SHARE = 0.01
_STRAYS = (MaskFault.OTHER_LUNGS, MaskFault.WRONG_VIEW, MaskFault.SUSPECT)
"""Sound sets have a few of these, since Hilum's own masks err too. They warn only above `_STRAY_SHARE`."""

_FAULT = pl.col("mask_fault")
_GIVEN = pl.col("mask_given") | _FAULT.is_not_null()
_UNCONFIRMED = pl.col("mask_given") & ~pl.col("mask_confirmed") & pl.col("mask_problem").is_null()

_ADVICE = {
    (MaskFault.INVERTED,): "Save the masks with the lungs white and everything else black.",
    (MaskFault.MIRRORED, MaskFault.UPSIDE_DOWN, MaskFault.TURNED, MaskFault.TRANSPOSED): (
        "Save each mask the same way up and round as its image."
    ),
    (MaskFault.REVERSED, MaskFault.FRAMES): "Save each volume's mask with the image's slices, in the image's order.",
    (MaskFault.SHIFTED, MaskFault.OTHER_LUNGS): (
        "Check that each mask has its own image's name, and that it was cropped or padded as that image was."
    ),
    (
        MaskFault.ONE_LUNG,
    ): "Put both lungs in each mask, or give both files, in folders such as leftMask and rightMask.",
    (MaskFault.BOX, MaskFault.SMALLER, MaskFault.LARGER): (
        "Give outlines of the lungs alone: not boxes, lesions, the heart or the body."
    ),
    (MaskFault.EMPTY, MaskFault.FULL, MaskFault.UNREADABLE): (
        "Export the blank or unreadable masks again, as PNG or NIfTI with 0 outside the lungs."
    ),
    (MaskFault.WRONG_VIEW,): "Remove the images of other views or body parts; a mask does not make them usable.",
}


def _describe_rejected(finding: Finding, faults: dict[str, int], given: int) -> None:
    rejected = sum(faults.values())
    kinds = [f"{fault} ({size:,})" for fault, size in faults.items()]
    if len(kinds) > _FAULTS_NAMED:
        kinds = [*kinds[:_FAULTS_NAMED], "and others"]
    verb = "was" if rejected == 1 else "were"
    finding.summary = (
        f"{rejected:,} of {count(given, 'given mask')} {verb} not used: {'; '.join(kinds)}. "
        f"With Hilum's own instead, {finding.summary}"
    )
    if rejected == given and set(faults) - {MaskFault.EMPTY} == {MaskFault.SMALLER}:
        finding.status = "warn"
        finding.advice.append(
            "These look like masks of lesions, which Hilum does not use. If so, they may be sound: name their folder "
            "'lesion masks', and Hilum ignores them. If they are meant to be lungs, export them again."
        )
    elif rejected > _STRAY_SHARE * given or not set(faults) <= set(_STRAYS):
        finding.status = "warn"
        remedies = [advice for fault in faults for causes, advice in _ADVICE.items() if fault in causes]
        finding.advice = [*dict.fromkeys(remedies), *finding.advice]
        if set(faults) != {MaskFault.WRONG_VIEW}:
            finding.advice.append("Do not train or measure anything with these masks until they are mended.")
    if MaskFault.SUSPECT in faults:
        finding.notes.append(
            "Another person's mask can fit fairly well. So where many masks are wrong, only those that fit closely "
            "are used, and some of the others may be sound."
        )


def _describe_uneven(finding: Finding, unused: int) -> None:
    finding.status = "warn"
    finding.summary += (
        f" Sound masks were given for more of one class than of another, so Hilum's own replaced {unused:,} of them."
    )
    finding.advice.append(
        "Give masks for every class, drawn in one way, or for none. Otherwise the style of an outline gives the "
        "label away, to these checks and to any model that is trained on masked images."
    )


def _describe_unconfirmed(finding: Finding, unconfirmed: pl.DataFrame, used: int) -> None:
    uncompared = unconfirmed["own_problem"].count()
    remarks = []
    if different := unconfirmed.height - uncompared:
        remarks.append(f"{count(different, 'differs', 'differ')} from Hilum's own, though not enough to be wrong")
    if uncompared:
        remarks.append(f"{uncompared:,} could not be compared, because Hilum's own failed")
    finding.notes.append(f"Of the {count(used, 'given mask')} in use, {listing(remarks)}.")
    if uncompared > used / 2:
        finding.status = "warn"
        finding.summary += " Most of the given masks could not be checked."
        finding.advice.append("Look at the given masks that could not be checked: the lung checks rest on them.")


def _side_by_side(context: Context, row: dict[str, Any]) -> Strip:
    picture = pictures.original(context.workspace, row)
    given, own = context.workspace.masks([row["given_mask"], row["own_mask"]])
    colour = pictures.RED if row["mask_fault"] else pictures.AMBER
    # Filled, since an inverted mask has the right outline.
    tinted = np.where(given[..., None], 0.7 * picture + 0.3 * np.array(colour), picture).astype(np.uint8)
    own_label = f"Hilum's own: {row['own_problem']}" if row["own_problem"] else "Hilum's own"
    given_label = f"Given: {row['mask_fault']}" if row["mask_fault"] else "Given"
    return Strip(
        tiles=[
            pictures.tile(context.workspace, pictures.outlined(tinted, given, colour), given_label, row),
            pictures.tile(context.workspace, pictures.outlined(picture, own), own_label, row),
        ]
    )


def _gallery(context: Context, title: str, rows: pl.DataFrame) -> list[Gallery]:
    readable = rows.drop_nulls("given_mask")
    in_turn = readable.sort(pl.int_range(pl.len()).over("mask_fault"), maintain_order=True).head(_SHOWN)
    strips = [_side_by_side(context, row) for row in in_turn.iter_rows(named=True)]
    caption = partial(len(strips), rows.height)
    return [Gallery(title=title, caption=caption, strips=strips)] if strips else []


def _which_images(context: Context, rejected: pl.DataFrame) -> Grid:
    """A volume has one line for each fault."""
    name = pl.col("path") if len(context.catalogue.names) == 1 else pl.format("{}: {}", "dataset", "path")
    files = rejected.group_by(name.alias("file"), "mask_fault").len().sort("file", "mask_fault")
    columns = ["Image", "What is wrong with its mask", "Slices"]
    if files["len"].max() == 1:
        files = files.drop("len")
    return Grid(
        title="Images whose given mask was not used",
        caption=partial(_LISTED, files.height, listed_in="images.csv"),
        identifying=True,
        columns=columns[: files.width],
        rows=cells(files.head(_LISTED)),
    )


def describe_given_masks(context: Context, rows: pl.DataFrame, finding: Finding) -> None:
    """Adds to the finding, and makes it a warning if the masks call for one."""
    given, used = rows.filter(_GIVEN).height, int(rows["mask_given"].sum())
    rejected = rows.filter(_FAULT.ne(MaskFault.FOLLOWS_LABEL.value))
    unconfirmed = rows.filter(_UNCONFIRMED)
    finding.metrics |= dict(zip(METRICS, (given, used, rejected.height, unconfirmed.height), strict=True))
    if rejected.height:
        faults = rejected.group_by("mask_fault").len().sort("len", "mask_fault", descending=[True, False])
        _describe_rejected(finding, dict(faults.rows()), given)
        finding.evidence += _gallery(context, "Given masks that were not used", rejected)
        if faults.height > _FAULTS_NAMED:
            by_fault = cells(faults)
            finding.evidence.append(Grid(title="Not used, by fault", columns=["Fault", "Masks"], rows=by_fault))
    if unused := given - used - rejected.height:
        _describe_uneven(finding, unused)
    if given and used == given:
        finding.summary += f" {count(given, 'given mask was', 'given masks were')} used."
    if unconfirmed.height:
        _describe_unconfirmed(finding, unconfirmed, used)
        finding.evidence += _gallery(context, "Given masks that were used, but are not confirmed", unconfirmed)
    if rejected.height:
        finding.evidence.append(_which_images(context, rejected))
