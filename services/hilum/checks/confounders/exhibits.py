"""What the `confounders` check says about remedies, and writes into `images.csv`."""

from typing import Any

import numpy as np
import polars as pl

from hilum.checks.confounders.remedies import Remedy
from hilum.checks.shared.figures import with_interval
from hilum.domain.evidence import Grid
from hilum.domain.flags import flag

COLLECT = (
    "Collect cases and controls from the same sources: for every hospital, device and export that supplies one class, "
    "images of the other class too."
)


def _name(remedy: Remedy) -> str:
    return {
        "none": "Nothing",
        "weighting": f"Weight by {remedy.cause}",
        "matching": f"Match on {remedy.cause}",
        "cropping": "Crop to the lungs",
        "normalising": "Normalise tone",
    }[remedy.kind]


def advice(remedies: list[Remedy], best: Remedy | None) -> list[str]:
    if best is None:
        return [f"No remedy that was tried removes the shortcut. {COLLECT}"]
    effect = (
        f"on images that did not choose it, the shortcut's AUC goes from {remedies[0].shortcut.auc:.2f} to "
        f"{with_interval(best.shortcut)}"
    )
    if best.kind == "cropping":
        return [f"Show models the lungs alone, with masks from 'hilum segment --behind-heart': {effect}."]
    if best.kind == "normalising":
        return [f"Equalise each image's histogram before training and use: {effect}."]
    return [
        f"{_name(best)}, with 'keep' and 'weight' from images.csv: {effect}. "
        f"That leaves {best.effective_images:,} effective images of {remedies[0].effective_images:,}.",
        "Confirm it by auditing again with --labels images.csv --cleaned.",
    ]


def as_records(remedies: list[Remedy], best: Remedy | None) -> list[dict[str, Any]]:
    return [
        {
            "remedy": remedy.kind,
            "attribute": remedy.cause,
            "recommended": remedy is best,
            "auc_shortcut": remedy.shortcut.auc,
            "auc_shortcut_low": remedy.shortcut.low,
            "auc_shortcut_high": remedy.shortcut.high,
            "auc_everything": remedy.everything.auc,
            "images": remedy.images,
            "effective_images": remedy.effective_images,
        }
        for remedy in remedies
    ]


def as_table(remedies: list[Remedy], best: Remedy | None) -> Grid:
    return Grid(
        title="What each remedy leaves",
        caption="AUCs on images that played no part in the choice. 'Everything left' includes the lungs, so real "
        "disease raises it too.",
        columns=["Remedy", "Shortcut left", "95% interval", "Everything left", "Images", "Effective images"],
        rows=[
            [
                f"{_name(r)} (recommended)" if r is best else _name(r),
                r.shortcut.auc,
                f"{r.shortcut.low:.2f} to {r.shortcut.high:.2f}",
                r.everything.auc,
                r.images,
                r.effective_images,
            ]
            for r in remedies
        ],
    )


def apply(rows: pl.DataFrame, best: Remedy | None) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """`weight` and `reason` under a remedy that balances, and flags for the images that it drops."""
    if best is None or best.cause is None:
        return rows.select("row"), []
    weights = pl.Series(np.round(best.weights, 6)).fill_nan(None)
    dropped = (weights == 0).fill_null(value=False)
    reason = pl.lit(f"no counterpart in the other class by {best.cause}")
    columns = rows.select(
        "row", weight=weights.fill_null(rows["weight"]), reason=pl.when(dropped).then(reason).otherwise("reason")
    )
    return columns, [flag(rows.filter(dropped), "no_counterpart", "drop", detail=reason)]
