"""What is wrong with one CT series, and which of a scan's reconstructions is kept."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hilum.checks.content.series_chest import Chest, find_chest, is_incidental
from hilum.checks.content.series_gaps import find_gaps, is_continuous
from hilum.domain.geometry import one_at_each_place
from hilum.domain.wording import count

CUT_OFF = 0.1
"""An end slice with this much of the largest area of lung is not the lungs' end."""
_SLAB = 60
"""Millimetres. A shorter run from the middle of the lungs was chosen, as around a nodule."""
_USUAL_WIDTH = 280
"""Of the lungs, where the file gives no pixel spacing."""
_AS_MUCH_LUNG = 0.9


@dataclass(frozen=True)
class Fault:
    row: int
    """The slice that is flagged: the last before a gap, or at the end that is cut off."""
    flag: str
    detail: str


@dataclass
class Judgement:
    slices: pl.DataFrame
    places: pl.DataFrame
    """One of the slices for each place, in order."""
    chest: Chest | None
    is_scan: bool
    """It is not a few slices that were chosen from a scan."""
    no_chest: str | None = None
    faults: list[Fault] = field(default_factory=list)

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.places.row(self.places.height // 2, named=True)

    @property
    def thickness(self) -> float:
        return float(self.facts["thickness"] or self.places.select(pl.col("z").diff().median()).item() or 0)

    @property
    def lung_in_view(self) -> float:
        """The lungs' volume, in no unit."""
        area = pl.col("lung_area") * pl.col("field_width") * pl.col("field_depth")
        return float(self.places.select((area * pl.col("z").diff().median()).sum()).item())

    @cached_property
    def beyond_lungs(self) -> pl.DataFrame:
        if self.chest is None or self.no_chest:
            return self.slices.clear()
        return self.slices.filter(~pl.col("z").is_between(self.chest.low, self.chest.high))


def _gaps(places: pl.DataFrame, chest: Chest) -> list[Fault]:
    """Those among the kept slices, or beside lung. Nobody needs the others sent again."""
    z, area = places["z"].to_numpy(), places["lung_area"].to_numpy()
    faults = []
    for after, missing in find_gaps(z, places["instance"].to_numpy()):
        low, high = z[after : after + 2]
        if (chest.low <= low and high <= chest.high) or area[after : after + 2].max() >= CUT_OFF * area.max():
            slices = count(missing, "slice is", "slices are")
            detail = f"{slices} missing between {round(low, 1):g} and {round(high, 1):g} mm"
            faults.append(Fault(places["row"][after], "missing_slices", detail))
    return faults


def _cut_ends(places: pl.DataFrame, chest: Chest, *, z_is_up: bool) -> list[Fault]:
    names = ("the bottom", "the top") if z_is_up else ("one end", "one end")
    return [
        Fault(places["row"][end], "chest_cut_off", f"the lungs are cut off at {name} of the scan")
        for end, name, area in zip((0, -1), names, chest.at_ends, strict=True)
        if area >= CUT_OFF
    ]


def judge_stack(slices: pl.DataFrame) -> Judgement:
    """The slices are in order, with their geometry and `LungSize`."""
    places = one_at_each_place(slices)
    z, area, share = (places[column].to_numpy() for column in ("z", "lung_area", "lung_share"))
    z_is_up = places["z_is_up"].null_count() == 0
    width = places.select((pl.col("lung_span") * pl.col("field_width")).max()).item() or _USUAL_WIDTH
    chest = find_chest(z, area, share, width, z_is_up=z_is_up)
    is_slab = chest is not None and np.ptp(z) < _SLAB and min(chest.at_ends) >= CUT_OFF
    judgement = Judgement(slices, places, chest, is_scan=is_continuous(z) and not is_slab)
    if chest is None:
        # A few chosen slices may all show lung that is airless, so only a person may drop those.
        if judgement.is_scan:
            judgement.no_chest = "the series shows little or no lung"
        elif not area.any():
            judgement.faults = [Fault(row, "not_chest", "no lung was found in this slice") for row in slices["row"]]
    elif judgement.is_scan and is_incidental(chest, z):
        judgement.no_chest = "the series shows only one end of the lungs, as a scan of the abdomen or neck does"
    elif judgement.is_scan:
        judgement.faults = _gaps(places, chest) + _cut_ends(places, chest, z_is_up=z_is_up)
    return judgement


def best_reconstruction(rivals: list[Judgement]) -> Judgement:
    """The one that is labelled, shows most lung, has no fault, is thinnest, and was made first, in that order."""
    labelled = [each for each in rivals if each.slices["label"].count()] or rivals
    most_lung = max(each.lung_in_view for each in labelled)

    def demerits(each: Judgement) -> tuple[float, ...]:
        shows_less = each.lung_in_view < _AS_MUCH_LUNG * most_lung
        number = each.facts["series_number"]
        # Rows are in order of their content's hash, which settles a tie whatever the files' order.
        return (
            not each.is_scan,
            shows_less,
            bool(each.faults),
            each.thickness,
            np.inf if number is None else number,
            each.facts["stack"],
        )

    return min(labelled, key=demerits)
