"""The tables and pictures of the interventions."""

from collections.abc import Sequence

import cv2
import numpy as np

from hilum.checks.context import Context
from hilum.checks.model_attention.judging import Swapped, Tested
from hilum.checks.model_attention.rule import STATUS, Rule
from hilum.checks.shared import pictures
from hilum.checks.shared.figures import bar, partial
from hilum.classifier.swaps import FIRST, HOST, SECOND, swapped
from hilum.domain.arrays import SIDE
from hilum.domain.evidence import Bars, Gallery, Grid, Strip, Tile
from hilum.domain.model import Framing
from hilum.domain.wording import percent
from hilum.stats.reliance import Reliance

_SHOWN = 3
_MOST_ROWS = 40


def _cell(figure: Reliance | None) -> str | None:
    return "{:.2f} ({:.2f} to {:.2f})".format(*figure.interval).replace("-0.00", "0.00") if figure else None


def interventions(tested: Sequence[Tested], rule: Rule) -> Grid:
    several = len({each.target for each in tested}) > 1
    rows: list[list[str | int | float | None]] = []
    for each in tested[:_MOST_ROWS]:
        figures = each.figures
        dependence = figures.causes[0].dependence if figures.causes else None
        rows.append(
            [
                f"{each.model}: {each.target.positive}" if several else each.model,
                each.images,
                *map(_cell, (figures.surroundings, figures.sway, figures.mark, dependence)),
                STATUS[rule.outcome(figures)].replace("_", " "),
            ]
        )
    part = partial(_MOST_ROWS, len(tested), "rows", listed_in="report.json")
    return Grid(
        title="What moves the score",
        caption="Each figure is a share of the difference between two scores, with its 95% interval: 0 is none of it, "
        "and 1 is all. The last compares images of one class that differ in the dataset's likeliest cause. A dash is a "
        f"test that did not apply, or could not be made. {part}".strip(),
        columns=[
            "Model",
            "Images",
            "The other class's surroundings",
            "Any surroundings",
            "The mark",
            "The cause",
            "Result",
        ],
        rows=rows,
    )


def aucs(tested: Sequence[Tested]) -> Bars:
    bars = []
    for each in tested:
        views = {"all images": each.figures.whole}
        for cause, figures in zip(each.suspects.causes if each.suspects else (), each.figures.causes, strict=True):
            if figures.against:
                views[f"against the {cause.word}"] = figures.against
        if each.removed:
            views["lungs blacked out"] = each.removed
        for view, estimate in views.items():
            bars.append(bar(f"{each.model}: {view}" if len(tested) > 1 else view[0].upper() + view[1:], estimate))
    caption = "On images that it did not learn from."
    if any(each.removed for each in tested):
        caption += (
            " With the lungs blacked out even the faintest clue can rank the images, so that figure decides nothing."
        )
    return Bars(title="The model's AUC", caption=caption, bars=bars)


def _tile(context: Context, swaps: Swapped, place: int, donor: str, framing: Framing, label: str) -> Tile:
    workspace, swap = context.workspace, swaps.table[place]
    landing = workspace.arrays(swaps.swaps.landing)["cells"] if swaps.swaps.landing else None
    pixels = np.broadcast_to(swapped(workspace, landing, donor, swap, framing)[0], (3, *framing.size))
    picture = cv2.resize((pixels[::-1].transpose(1, 2, 0) * 255).astype(np.uint8), (SIDE, SIDE))
    host, giver = (context.rows.row(swap[role].struct["row"][0], named=True) for role in (HOST, donor))
    return pictures.tile(
        workspace, pictures.covered_as_framed(workspace, picture, giver, framing), label, host, framing
    )


def examples(context: Context, tested: Tested, *, of_mark: bool) -> list[Gallery]:
    """The swaps that moved the score most."""
    swaps, target = tested.mark if of_mark else tested.surroundings, tested.target
    if swaps is None or tested.study is None:
        return []
    framing = tested.study.study.model.framings[0]
    names = (
        ("With the mark", "Without") if of_mark else (f"Around it: {target.positive}", f"Around it: {target.negative}")
    )
    order = np.argsort(-np.abs(swaps.first - swaps.second), kind="stable")
    firsts = np.sort(np.unique(swaps.of(HOST, "row")[order], return_index=True)[1])
    strips = []
    for place in order[firsts[:_SHOWN]].tolist():
        tiles = [
            _tile(context, swaps, place, donor, framing, f"{name}. Score {percent(scores[place])}")
            for donor, name, scores in zip((FIRST, SECOND), names, (swaps.first, swaps.second), strict=True)
        ]
        strips.append(Strip(tiles=tiles))
    return [
        Gallery(
            title="The same image, with the mark and without" if of_mark else "The same lungs in other surroundings",
            caption=f"The {len(strips)} of {swaps.table.height:,} swaps that most changed the score of "
            f"'{tested.model}' for {target.positive}. Even a sound model has a few such.",
            strips=strips,
        )
    ]
