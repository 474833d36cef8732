"""Where a DICOM header, or the label table, contradicts the picture."""

from typing import Any

import numpy as np
import polars as pl

from hilum.domain.flags import flag
from hilum.imaging.dicom_view import OTHER_PART
from hilum.imaging.picture import Picture
from hilum.ingestion.measures import OriginalMeasure

SURE_FROM = 0.98
"""The chance from which the picture is believed against its header."""

_VIEWS = {
    "PA": "PA", "AP": "AP", "AP SUPINE": "AP",
    "L": "lateral", "LL": "lateral", "RL": "lateral", "LAT": "lateral", "LATERAL": "lateral",
}  # fmt: skip
_TABLE_VIEW = "attribute:view"


class Stated(OriginalMeasure):
    """What a header says of its picture. The catalogue's attributes would not do: they pool rare values."""

    name = "stated"
    version = 1
    title = "Reading images"

    def record(self) -> np.dtype[Any]:
        """Each is empty where the header does not say."""
        return np.dtype([("stated_view", "U7"), ("stated_age", "U5"), ("stated_modality", "U3")])

    def of_picture(self, picture: Picture) -> tuple[str, str, str]:
        view = _VIEWS.get(picture.header.get("view", "").upper(), "")
        years = int(picture.header.get("age", 0))  # anonymisers write 0, so that says nothing
        age_group = "adult" if years >= 18 else "child" if 0 < years < 13 else ""
        modality = ""
        if picture.format == "DICOM" and picture.is_ct is not None:
            modality = "ct" if picture.is_ct else "cxr"
        return view, age_group, modality


def _sure(chance: pl.Expr) -> pl.Expr:
    return chance >= SURE_FROM


def header_flags(seen: pl.DataFrame) -> pl.DataFrame:
    """Of rows with their chances, what is `Stated`, and their reasons."""
    view = pl.col("stated_view")
    if _TABLE_VIEW in seen.columns:
        in_table = pl.col(_TABLE_VIEW).str.to_uppercase().replace_strict(_VIEWS, default="")
        view = pl.when(view == "").then(in_table).otherwise(view)
    age, modality = pl.col("stated_age"), pl.col("stated_modality")
    ap, child = pl.col("ap"), pl.col("child")
    is_frontal = _sure(pl.col("frontal"))
    # The view and the age are read only from films that have nothing else wrong with them.
    is_sound = is_frontal & pl.col("flag").is_null()
    names_other_part = pl.col("notes").str.contains(OTHER_PART, literal=True)
    contradictions = {
        "recorded as CT, but it looks like an X-ray": (modality == "ct") & _sure(pl.col("frontal") + pl.col("lateral")),
        "recorded as an X-ray, but it looks like CT": (modality == "cxr") & _sure(pl.col("axial")),
        "recorded as another part of the body, but it looks like a chest": names_other_part & is_frontal,
        "recorded as lateral, but it looks frontal": (view == "lateral") & is_frontal,
        "recorded as frontal, but it looks lateral": view.is_in(["AP", "PA"]) & _sure(pl.col("lateral")),
        "recorded as an adult, but it looks like a child": (age == "adult") & is_sound & _sure(child),
        "recorded as a child, but it looks like an adult": (age == "child") & is_sound & _sure(1 - child),
        "recorded as PA, but it looks AP": (view == "PA") & is_sound & _sure(ap),
        "recorded as AP, but it looks PA": (view == "AP") & is_sound & _sure(1 - ap),
    }
    first = pl.coalesce(pl.when(holds).then(pl.lit(detail)) for detail, holds in contradictions.items())
    return flag(seen.filter(first.is_not_null()), "header_disagrees", "review", detail=first)
