"""The tables and pictures of a model's heatmaps."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.model_attention.maps import Maps, agreement
from hilum.checks.shared import pictures
from hilum.checks.shared.figures import ranged
from hilum.checks.shared.held_out import ModelStudy
from hilum.domain.arrays import SIDE
from hilum.domain.evidence import Gallery, Grid, Strip, Tile
from hilum.domain.wording import percent
from hilum.imaging.filters import blur, shrink
from hilum.ingestion.measures import Framed

_SHOWN = 12
_FAITHFUL = {True: "yes", False: "no: not evidence", None: "too few maps to tell"}


def by_method(by_model: Mapping[str, Sequence[Maps]]) -> Grid:
    return Grid(
        title="By method",
        caption="A method is faithful if replacing the hottest part of its maps hurts the prediction more than "
        "replacing the same shape elsewhere. The first faithful method is the one shown.",
        columns=[
            "Method",
            "Maps",
            "Empty maps",
            "False discovery rate",
            "All attention outside",
            "At random",
            "Faithful",
        ],
        rows=[
            [
                f"{model}: {maps.method.title}" if len(by_model) > 1 else maps.method.title,
                maps.rows.height,
                maps.invalid,
                ranged(maps.fdr),
                float(maps.outside_shares.mean()),
                maps.chance,
                _FAITHFUL[maps.faithful],
            ]
            for model, of_model in by_model.items()
            for maps in of_model
        ],
    )


def _tile(context: Context, study: ModelStudy, maps: Maps, index: int, label: str) -> Tile:
    row, framing = maps.rows.row(index, named=True), study.model.framing
    framed = Framed(framing=framing)
    pixels = np.broadcast_to(
        framed.pixels(context.workspace, pl.DataFrame({framed.column: [row[framed.column]]}))[0], (3, *framing.size)
    )
    picture = cv2.resize((pixels[::-1].transpose(1, 2, 0) * 255).astype(np.uint8), (SIDE, SIDE))
    heat = cv2.resize(maps.support[index], (SIDE, SIDE))
    heat = blur(heat, 2) if maps.method.scale == "magnitude" else heat  # single pixels would not show
    heated = pictures.heated(picture, (heat / max(heat.max(), 1e-9)) ** 2)
    drawn = pictures.outlined(heated, shrink(maps.lungs[index].astype(np.float32), SIDE) >= 0.5)
    return pictures.tile(context.workspace, drawn, label, row, framing)


def worst_images(context: Context, study: ModelStudy, maps: Maps) -> Gallery:
    strips = []
    for index in np.lexsort((-maps.outside_shares, -maps.rates))[:_SHOWN].tolist():
        called, truth, probability = maps.rows.select("explained", "label", "probability").row(index)
        label = f"Called {study.model.card.classes[called]} ({percent(probability)}); labelled {truth}"
        strips.append(Strip(tiles=[_tile(context, study, maps, index, label)]))
    return Gallery(
        title="The heatmaps that stray furthest from the lungs",
        caption=f"{maps.method.title} of '{study.model.name}', on the worst {len(strips)} of "
        f"{maps.rows.height:,} images.",
        strips=strips,
    )


def side_by_side(context: Context, study: ModelStudy, methods: Sequence[Maps]) -> list[Gallery]:
    shared = set.intersection(*(set(maps.rows["position"]) for maps in methods))
    if len(methods) < 2 or not shared:
        return []
    position = max(sorted(shared)[:2])  # the classes take turns, and controls come first
    tiles = [_tile(context, study, m, m.rows["position"].to_list().index(position), m.method.title) for m in methods]
    caption = "'hilum explain' draws this for any image, with more samples."
    return [Gallery(title="One image by every method", caption=caption, strips=pictures.one_by_one(tiles))]


def agreements(model: str, methods: Sequence[Maps]) -> list[Grid]:
    def correlation(one: Maps, other: Maps) -> float | None:
        found = None if one is other else agreement(one, other)
        return found[0] if found else None

    grid = Grid(
        title="Do the methods agree?",
        caption=f"The mean rank correlation of two methods' maps of '{model}': 1 is the same order, 0 no relation.",
        columns=["", *(maps.method.title for maps in methods)],
        rows=[[one.method.title, *(correlation(one, other) for other in methods)] for one in methods],
    )
    return [grid] if len(methods) > 1 else []
