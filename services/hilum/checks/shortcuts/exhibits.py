"""The pictures of the `shortcuts` check."""

import cv2
import numpy as np
import polars as pl

from hilum.checks.shared import pictures
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import Sample
from hilum.checks.shortcuts.location import Location
from hilum.domain.arrays import SIDE
from hilum.domain.catalogue import COLOURED_MARKS
from hilum.domain.evidence import Evidence, Gallery, Grid, Strip
from hilum.domain.wording import percent
from hilum.imaging.lettering import find_lettering
from hilum.imaging.regions import cells_to_pixels

_PER_ROW = 6
_GREY = 120


def where_it_shows(context: ProbeContext, sample: Sample, location: Location) -> Gallery:
    """A name on every film of a class is legible in their average, so an anonymous report draws only the lungs."""
    workspace = context.workspace
    shown = cells_to_pixels(context.outside_cells)
    drawn = []
    if context.options.anonymous:
        backdrop = _GREY + _GREY * workspace.masks(sample.rows["mask"]).mean(0)
    else:
        positive = sample.design.positive
        backdrop = np.zeros((SIDE, SIDE))
        for side, name in ((positive, sample.target.positive), (~positive, sample.target.negative)):
            of_class = pictures.average(workspace, sample.rows.filter(side))
            backdrop += of_class * side.mean()
            drawn.append((pictures.in_colour(of_class), f"The average {name} image"))
    average = pictures.veiled(pictures.in_colour(backdrop), shown)
    excess = location.aucs - 0.5
    caption = (
        f"The probe saw only the {percent(shown.mean())} of the frame that is hardly ever lung: the same region "
        "in every image."
    )
    if location.place:
        heat = cv2.resize(excess / excess.max(), (SIDE, SIDE)) * shown
        drawn.append((pictures.heated(average, heat**2), "Where the label shows"))
        caption += (
            " The brighter the colour, the better that spot alone tells the classes apart, up to AUC "
            f"{location.aucs.max():.2f}."
        )
    else:
        drawn.append((average, "No single spot gives the label away"))
    strips = pictures.one_by_one(pictures.tile(workspace, picture, label) for picture, label in reversed(drawn))
    return Gallery(
        title="Where", caption=caption, identifying=not context.options.anonymous, size="large", strips=strips
    )


def most_reliant(context: ProbeContext, sample: Sample, fit: OutsideFit) -> Gallery:
    rows = sample.rows.with_columns(score=context.scores(sample, fit))
    cases = (
        rows.filter(sample.design.positive)
        .sort("score", descending=True)
        .unique("group", keep="first", maintain_order=True)
    )
    controls = rows.filter(~sample.design.positive).sort("score").unique("group", keep="first", maintain_order=True)
    shown = pl.concat([cases.head(_PER_ROW), controls.head(_PER_ROW)]).iter_rows(named=True)
    strips = pictures.one_by_one(pictures.unmarked(context.workspace, row, row["label"]) for row in shown)
    return Gallery(
        title="The images that give their label away most",
        caption="Compare the two rows outside the lungs. 'shortcut_score' in images.csv ranks every image this way.",
        strips=strips,
    )


def marks_and_lettering(context: ProbeContext, sample: Sample) -> list[Evidence]:
    workspace, rows, positive = context.workspace, sample.rows, sample.design.positive
    boxes = [
        find_lettering(picture, mask)
        for picture, mask in zip(workspace.pictures(rows["picture"]), workspace.masks(rows["mask"]), strict=True)
    ]
    kinds = {
        "Lettering": np.array(list(map(bool, boxes))),
        "Coloured marks": (rows["colour"] == COLOURED_MARKS).to_numpy(),
    }
    if not any(found.any() for found in kinds.values()):
        return []
    strips = []
    sizes = np.array([sum(width * height for _, _, width, height in found) for found in boxes])
    for kind, found in kinds.items():
        commoner = positive == (found[positive].mean() >= found[~positive].mean())
        examples = (
            rows.with_columns(position=np.arange(rows.height), commoner=commoner, size=sizes * (kind == "Lettering"))
            .filter(found)
            .sort(~pl.col("commoner"), -pl.col("size"), "rank")
        )
        for row in examples.unique("group", keep="first", maintain_order=True).head(_PER_ROW).iter_rows(named=True):
            drawn = pictures.boxed(
                pictures.original(workspace, row), boxes[row["position"]] if kind == "Lettering" else []
            )
            strips.append(Strip(tiles=[pictures.tile(workspace, drawn, f"{kind} · {row['label']}", row)]))
    return [
        Gallery(
            title="Lettering and coloured marks",
            caption="A mark matters when one class has it more often, or in another place or style.",
            strips=strips,
        ),
        Grid(
            title="How often each class is marked",
            caption=f"Among {rows.height:,} sampled images. Lettering is found by its shape, in the corners only; "
            "some is missed and some is false, so the shares are rough.",
            columns=["", sample.target.positive, sample.target.negative],
            rows=[
                [kind, percent(found[positive].mean()), percent(found[~positive].mean())]
                for kind, found in kinds.items()
                if found.any()
            ],
        ),
    ]
