"""The tables, bars and pictures of the `shortcuts` check."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import polars as pl

from hilum.checks.shared import pictures
from hilum.checks.shared.detectors import DETECTOR_NAMES
from hilum.checks.shared.figures import NO_SHORTCUT, bar
from hilum.checks.shared.outside import OutsideFit, ProbeContext
from hilum.checks.shared.samples import Sample
from hilum.checks.shortcuts.location import Location
from hilum.checks.shortcuts.sentences import place_in_words, too_rare
from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import COLOURED_MARKS
from hilum.domain.evidence import Bars, Evidence, Gallery, Grid, Tone
from hilum.domain.policy import Status
from hilum.domain.wording import count, percent
from hilum.imaging.lettering import boxes_around
from hilum.imaging.regions import cells_to_pixels
from hilum.stats.auc import Estimate

_PER_ROW = 6
_GREY = 120
RESULTS: dict[Status, str] = {
    "fail": "A shortcut",
    "warn": "A weak shortcut",
    "not_assessed": "Too few to tell",
    "pass": NO_SHORTCUT,
}
_TONES: dict[Status, Tone] = {"fail": "bad", "warn": "bad", "not_assessed": "main", "pass": "good"}


def each_finding(context: ProbeContext) -> Grid:
    rows: list[list[str | int | float | None]] = []
    for fit in context.fits:
        interval = f"95% interval {fit.estimate.low:.2f} to {fit.estimate.high:.2f}"
        rows.append([fit.target.positive, RESULTS[context.status_of(fit)], fit.estimate.auc, interval])
    for name, reason in context.cohort.skipped.items():
        rows.append([name, RESULTS["not_assessed"] if name in too_rare(context) else "Not tested", None, reason])
    return Grid(
        title="Each finding",
        caption=f"Each is compared with all the other images. What follows is about {rows[0][0]} only.",
        columns=["Finding", "Result", "AUC from the background and marks", "Detail"],
        rows=rows,
    )


def how_strong(fit: OutsideFit, status: Status, others: Mapping[str, Estimate], others_images: int) -> Bars:
    if fit.images == others_images:
        basis = f"All are from {count(fit.images, 'image')}"
    else:
        basis = f"The first is from {count(fit.images, 'image')}, and the others from a sample of {others_images:,}"
    return Bars(
        title="How well each part of the picture tells the classes apart",
        caption="AUCs with their 95% intervals: 0.5 is guessing and 1 is perfect. Only the first decides this check, "
        f"since disease shows in the others. The last four look at shapes and patterns only. {basis}.",
        bars=[bar("The background and marks", fit.estimate, _TONES[status])]
        + [bar(name, estimate) for name, estimate in others.items()],
    )


def kinds_of_trace(detectors: Sequence[tuple[str, Estimate]]) -> Bars:
    return Bars(
        title="What differs between the classes",
        caption="The AUC from each kind of difference alone. Stamps, letters and arrows are looked for in the whole "
        "frame, and the rest in the background.",
        bars=[bar(DETECTOR_NAMES[name], estimate) for name, estimate in detectors],
    )


def where_it_shows(context: ProbeContext, sample: Sample, location: Location, lungs: Array) -> Gallery:
    """A name on every film of a class is legible in their average, so an anonymous report draws only the lungs."""
    workspace = context.workspace
    shown = cells_to_pixels(context.outside_cells)
    drawn = []
    if context.options.anonymous:
        backdrop = _GREY + _GREY * lungs
    else:
        positive = sample.design.positive
        backdrop = np.zeros((SIDE, SIDE))
        for side, name in ((positive, sample.target.positive), (~positive, sample.target.negative)):
            of_class = pictures.average(workspace, sample.rows.filter(side))
            backdrop += of_class * side.mean()
            drawn.append((pictures.in_colour(of_class), f"The average {name} image"))
    plain = pictures.in_colour(backdrop)
    # Half veiled, so that a reader can still tell the spine from a lung.
    average = cv2.addWeighted(plain, 0.4, pictures.veiled(plain, shown), 0.6, 0)
    excess = location.aucs - 0.5
    caption = (
        f"The dimmed {percent(1 - shown.mean())} of the frame is lung in some of the images, so it was searched for "
        "artificial marks only."
    )
    if location.place:
        heat = cv2.resize(excess / excess.max(), (SIDE, SIDE))
        drawn.append((pictures.heated(average, heat**2), "Where the label shows"))
        caption = f"The brighter the colour, the better that spot alone tells the classes apart. {caption}"
    else:
        drawn.append((average, "No single spot gives the label away"))
    strips = pictures.one_by_one(pictures.tile(workspace, picture, label) for picture, label in reversed(drawn))
    return Gallery(
        title="Where to look", caption=caption, identifying=not context.options.anonymous, size="large", strips=strips
    )


def _first_of_each_patient(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.unique("group", keep="first", maintain_order=True).head(_PER_ROW)


def most_reliant(context: ProbeContext, sample: Sample, fit: OutsideFit) -> Gallery:
    rows = sample.rows.with_columns(score=context.scores(sample, fit))
    cases = _first_of_each_patient(rows.filter(sample.design.positive).sort("score", descending=True))
    controls = _first_of_each_patient(rows.filter(~sample.design.positive).sort("score"))
    shown = pl.concat([cases, controls]).iter_rows(named=True)
    strips = pictures.one_by_one(pictures.unmarked(context.workspace, row, row["label"]) for row in shown)
    return Gallery(
        title="The images that give their label away most",
        caption=f"Only {len(strips)} of {count(rows.height, 'image')} are shown: {sample.target.positive} first, then "
        f"{sample.target.negative}. Compare their backgrounds and marks. 'shortcut_score' in images.csv ranks all.",
        strips=strips,
    )


def marked_images(context: ProbeContext, sample: Sample, location: Location) -> list[Evidence]:
    """Examples of marked images, and how often each class is marked. A mark that gives the label away comes alone."""
    workspace, rows, positive = context.workspace, sample.rows, sample.design.positive
    stamps = sample.outside["stamps"]
    kind = "A mark anywhere"
    if location.mark is not None:
        stamps = stamps & location.mark
        kind = f"A mark {place_in_words(location)}"
    kinds = {kind: np.asarray(stamps.any((1, 2))), "Coloured marks": (rows["colour"] == COLOURED_MARKS).to_numpy()}
    kinds = {name: found for name, found in kinds.items() if found.any()}
    if not kinds:
        return []
    tiles = []
    for name, found in kinds.items():
        commoner = positive == (found[positive].mean() >= found[~positive].mean())
        examples = rows.with_columns(position=np.arange(rows.height), commoner=commoner).filter(found)
        for row in _first_of_each_patient(examples.sort(~pl.col("commoner"), "rank")).iter_rows(named=True):
            boxes = boxes_around(stamps[row["position"]]) if name == kind else []
            drawn = pictures.boxed(pictures.original(workspace, row), boxes)
            tiles.append(pictures.tile(workspace, drawn, row["label"], row))
    marked = int(np.any(list(kinds.values()), axis=0).sum())
    examples_of = f"These are examples from {count(marked, 'image')} with a mark."
    return [
        Gallery(
            title="Marked images",
            caption=f"{examples_of} A mark matters when one class has it more often, or in another place or style.",
            strips=pictures.one_by_one(tiles),
        ),
        Grid(
            title="How often each class is marked",
            caption=f"Among the {count(rows.height, 'image')} that were compared. A faint mark can be missed, and a "
            "lead or a clip can be taken for one.",
            columns=["Mark", sample.target.positive, sample.target.negative],
            rows=[
                [name, percent(found[positive].mean()), percent(found[~positive].mean())]
                for name, found in kinds.items()
            ],
        ),
    ]
