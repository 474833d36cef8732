"""Turns the network's chances into at most one reason for each image."""

import polars as pl

from hilum.domain.specs import Modality

DROP_FROM = 0.8
REVIEW_FROM = 0.5
"""Of the chance that an image is unfit. Try a change with the benchmark's `--part tune`, not on its test images."""
MIRRORED_FROM = 0.8
BLANK_FROM = 0.97
"""Of `saturated`. Beyond it nothing is left by which the network could tell what the picture was."""
SMALLEST_SIDE = {"cxr": 128, "ct": 100}
"""In pixels, of the longer side. Slices are smaller to begin with, and papers crop them."""

_NO_XRAY = ("not_chest", "not an X-ray or a CT slice")
_WRONG_KINDS = {
    "cxr": {
        "lateral": ("lateral", "a lateral view, not a frontal one"),
        "axial": ("not_chest", "a CT slice, not a chest X-ray"),
        "reformat": ("not_chest", "a CT reformat, not a chest X-ray"),
        "other_part": ("not_chest", "shows another part of the body"),
        "other_picture": _NO_XRAY,
    },
    "ct": {
        "frontal": ("not_axial", "a chest X-ray, not an axial CT slice"),
        "lateral": ("not_axial", "a lateral view, not an axial CT slice"),
        "reformat": ("not_axial", "a coronal or sagittal reformat, not an axial slice"),
        "other_part": ("not_chest", "shows another part of the body"),
        "other_picture": _NO_XRAY,
    },
}
"""The flag and its detail, for each kind of picture that does not belong in such a dataset."""
_FAULTS = {
    "screenshot": "a screenshot, not the image itself",
    "exposure": "too bright, too dark or too faint to read",
    "inverted": "black and white are swapped",
    "turned": "on its side or upside down",
    "cropped": "part of the chest is cut off",
}
_MIRRORED = "left and right look swapped: mirrored, or dextrocardia"


def _reason(name: str, detail: str | pl.Expr, score: pl.Expr, action: str) -> pl.Expr:
    said = pl.lit(detail) if isinstance(detail, str) else detail
    return pl.struct(flag=pl.lit(name), detail=said, score=score.cast(pl.Float64), action=pl.lit(action))


def _likeliest(chances: dict[tuple[str, str], pl.Expr], score: pl.Expr, action: str) -> pl.Expr:
    """The flag and detail that have the highest chance."""
    highest = pl.max_horizontal(chances.values())
    prefix = "possibly: " if action == "review" else ""
    return pl.coalesce(
        pl.when(chance == highest).then(_reason(name, prefix + detail, score, action))
        for (name, detail), chance in chances.items()
    )


def with_reasons(seen: pl.DataFrame, modality: Modality, *, allow_laterals: bool = False) -> pl.DataFrame:
    """Adds `flag`, `detail`, `score` and `action`, null for a sound image. Needs the chances, `width` and `height`."""
    wrong_kinds = dict(_WRONG_KINDS[modality])
    if allow_laterals and modality == "cxr":
        del wrong_kinds["lateral"]
    belongs = 1 - pl.sum_horizontal(*wrong_kinds)
    unfit = 1 - belongs * (1 - pl.max_horizontal(*_FAULTS))
    chances = {reason: pl.col(kind) for kind, reason in wrong_kinds.items()}
    chances |= {(fault, detail): belongs * pl.col(fault) for fault, detail in _FAULTS.items()}

    is_small = pl.max_horizontal("width", "height") < SMALLEST_SIDE[modality]
    size = pl.format("only {} by {} pixels", "width", "height")
    mirrored = pl.col("frontal") * pl.col("mirrored")
    reason = (
        pl.when(is_small)
        .then(_reason("too_small", size, pl.lit(1), "drop"))
        .when(pl.col("saturated") >= BLANK_FROM)
        .then(_reason("exposure", _FAULTS["exposure"], pl.col("saturated"), "drop"))
        .when(unfit >= DROP_FROM)
        .then(_likeliest(chances, unfit, "drop"))
        .when(mirrored >= MIRRORED_FROM)
        .then(_reason("mirrored", _MIRRORED, mirrored, "review"))
        .when(unfit >= REVIEW_FROM)
        .then(_likeliest(chances, unfit, "review"))
    )
    return seen.with_columns(found=reason).unnest("found")


def why_unfit(seen: pl.DataFrame, modality: Modality | None, *, allow_laterals: bool = False) -> pl.Series:
    """Why `content` would drop each image; null if it would not. Without a modality, each is judged as its own."""
    if modality is None:
        as_slice = why_unfit(seen, "ct")
        return as_slice.zip_with(seen["axial"] > 0.5, why_unfit(seen, "cxr", allow_laterals=allow_laterals))
    judged = with_reasons(seen, modality, allow_laterals=allow_laterals)
    return judged.select(pl.when(pl.col("action") == "drop").then("detail")).to_series()
