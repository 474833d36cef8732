"""Finds the CT series that show one scan, and tells its reconstructions from a second export of one of them.

Anonymisers replace identifiers and NIfTI has none, so the pictures decide: two series are one scan if they show the
same anatomy at the same places on the table. Headers can only tell two scans of a study apart.
"""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import PICTURE, Catalogue
from hilum.domain.geometry import one_at_each_place, placed_slices
from hilum.engine.progress import report_progress
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import blur, shrink
from hilum.ingestion.duplicates.pairs import acquired_apart
from hilum.ingestion.duplicates.shortlist import shortlist
from hilum.ingestion.measures import Fingerprint
from hilum.stats.grouping import components

_FEWEST_SLICES, _SLICES_COMPARED, _SLICES_FINGERPRINTED = 3, 5, 16
_GRID, _TILES = 128, 16
_MIN_DETAIL = 2
"""Grey levels. A tile with less shows only air or even tissue."""
_MIN_TILES = 32
_WORST_TILES, _SAME_ANATOMY = 0.03, 0.9
"""In another breath-hold only the vessels may have moved, so even the worst tiles must correlate this well."""
_OTHER_SIZE, _OTHER_SHARPNESS = 1.05, 1.1


class Stack:
    """The slices of one series, one for each place."""

    def __init__(self, workspace: Workspace, slices: pl.DataFrame) -> None:
        self.workspace = workspace
        self.slices = slices
        self.z = slices["z"].to_numpy()
        self.step = float(np.median(np.diff(self.z)))
        self.facts = slices.row(slices.height // 2, named=True)
        self.thickness = max(self.facts["thickness"] or self.step, 0.1)

    @cached_property
    def field(self) -> Array:
        """The corners of the field of view: the lowest x and y, then the highest."""
        middle = np.array([self.facts["x"], self.facts["y"]])
        half = np.array([self.facts["field_width"], self.facts["field_depth"]]) / 2
        return np.array([middle - half, middle + half])

    def fingerprint(self) -> Array:
        vectors = Fingerprint().read(self.workspace, self.slices[_spread(len(self.z), _SLICES_FINGERPRINTED)], "vector")
        mean = vectors.astype(np.float32).mean(0)
        return mean / max(float(np.linalg.norm(mean)), 1e-6)

    def shares(self, z: float, thickness: float) -> Array:
        """How much of a slab each slice fills."""
        low = np.maximum(self.z - self.thickness / 2, z - thickness / 2)
        high = np.minimum(self.z + self.thickness / 2, z + thickness / 2)
        return (high - low).clip(0) / thickness

    def slab(self, shares: Array, field: Array) -> Array:
        """The slices averaged, and cut to that field."""
        within = np.flatnonzero(shares)
        mean = np.average(self.workspace.pictures(self.slices[PICTURE].gather(within)), 0, shares[within])
        start, stop = (field - self.field[0]) / (self.field[1] - self.field[0]) * SIDE
        scale = (stop - start) / SIDE
        back = np.column_stack([np.diag(scale), start + (scale - 1) / 2])
        cut = cv2.warpAffine(mean.astype(np.float32), back, (SIDE, SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return shrink(cut, _GRID)

    def nearest(self, z: float) -> pl.DataFrame:
        return self.slices[int(np.abs(self.z - z).argmin())]

    def sharpness(self, z: float) -> float:
        (picture,) = self.workspace.pictures(self.nearest(z)[PICTURE])
        return float(np.abs(cv2.Laplacian(picture, cv2.CV_32F)).mean())


def _spread(length: int, most: int) -> Array:
    return np.unique(((np.arange(most) + 0.5) * length / most).astype(int))


def _correlation(first: Array, second: Array) -> float:
    """Of detail that is coarse enough to survive any kernel."""
    ours, theirs = (blur(picture, 1) - blur(picture, 3) for picture in (first, second))
    shared, own, other = (shrink(product, _TILES) for product in (ours * theirs, ours * ours, theirs * theirs))
    detailed = np.maximum(own, other) > _MIN_DETAIL**2
    if detailed.sum() < _MIN_TILES:
        return 0
    return float(np.quantile((shared / np.sqrt(own * other + 1e-6))[detailed], _WORST_TILES))


def _agreements(first: Stack, second: Stack) -> Iterator[float]:
    """At a few places that both cover, with the thinner slices averaged to the thicker."""
    thin, thick = sorted((first, second), key=lambda stack: stack.thickness)
    field = np.array([np.maximum(thin.field[0], thick.field[0]), np.minimum(thin.field[1], thick.field[1])])
    covered = [z for z in thick.z if thin.shares(z, thick.thickness).sum() > 0.5]
    shared_length = min(thin.z[-1], thick.z[-1]) - max(thin.z[0], thick.z[0])
    # A neck and a chest from one run of the table are no alternatives to each other.
    overlap = shared_length >= min(np.ptp(thin.z), np.ptp(thick.z)) / 2
    if not overlap or len(covered) < _FEWEST_SLICES or (field[1] <= field[0]).any():
        yield 0
        return
    for z in np.array(covered)[_spread(len(covered), _SLICES_COMPARED)]:
        yield _correlation(thin.slab(thin.shares(z, thick.thickness), field), thick.slab(1.0 * (thick.z == z), field))


def _shared_middle(first: Stack, second: Stack) -> float:
    return float(max(first.z[0], second.z[0]) + min(first.z[-1], second.z[-1])) / 2


def is_one_scan(first: Stack, second: Stack) -> bool:
    z = _shared_middle(first, second)
    if acquired_apart(first.nearest(z), second.nearest(z)).item():
        return False
    return all(agreement >= _SAME_ANATOMY for agreement in _agreements(first, second))


def _differ(first: float | None, second: float | None, ratio: float) -> bool:
    return first is not None and second is not None and max(first, second) > ratio * min(first, second)


def is_other_reconstruction(first: Stack, second: Stack) -> bool:
    """Of two series of one scan. If not, one is an export of the other."""
    ours, theirs = first.facts, second.facts
    if any(_differ(ours[size], theirs[size], _OTHER_SIZE) for size in ("thickness", "field_width")):
        return True
    if ours["kernel"] and theirs["kernel"]:
        return bool(ours["kernel"] != theirs["kernel"])
    if _differ(first.step, second.step, _OTHER_SIZE):
        return True
    # Where no header names the kernel, its grain gives it away. But resizing an export changes the grain too.
    z = first.nearest(_shared_middle(first, second))["z"].item()
    return ours["width"] == theirs["width"] and _differ(first.sharpness(z), second.sharpness(z), _OTHER_SHARPNESS)


def _candidates(stacks: list[Stack]) -> Array:
    """Those that look most alike: among all, and within each study, where they may cover different lengths."""
    vectors = np.array([stack.fingerprint() for stack in stacks])
    studies = pl.DataFrame({"study": [stack.facts["study"] for stack in stacks]}).with_row_index().drop_nulls()
    crowds = [np.arange(len(stacks)), *map(np.array, studies.group_by("study").agg("index")["index"].to_list())]
    pairs = [crowd[shortlist(vectors[crowd], np.arange(len(crowd)))[0]] for crowd in crowds]
    return np.unique(np.concatenate(pairs), axis=0)


def _scans(stacks: list[Stack]) -> pl.DataFrame:
    """`stack`, `scan` and `reconstruction`, for the stacks that share their scan with another."""
    linked, exports = [], []
    for first, second in _candidates(stacks) if len(stacks) > 1 else ():
        report_progress()
        if is_one_scan(stacks[first], stacks[second]):
            linked.append((first, second))
            if not is_other_reconstruction(stacks[first], stacks[second]):
                exports.append((first, second))
    columns = {
        "stack": [stack.facts["stack"] for stack in stacks],
        "scan": components(len(stacks), np.array(linked)),
        "reconstruction": components(len(stacks), np.array(exports)),
    }
    found = pl.DataFrame(columns, {"stack": pl.UInt32, "scan": pl.Int64, "reconstruction": pl.Int64})
    return found.filter(pl.len().over("scan") > 1)


@step("ingestion", "Comparing CT series")
def identify_scans(workspace: Workspace, catalogue: Catalogue) -> Catalogue:
    """The catalogue with `scan` and `reconstruction`, which are null unless another series shows the same scan."""
    rows = workspace.table(catalogue.table)
    if "scan" in rows.columns:
        return catalogue
    slices = placed_slices(rows).filter(pl.col("field_width") > 0, pl.col("field_depth") > 0)
    enough = slices.filter(pl.len().over("stack") >= _FEWEST_SLICES)
    places = map(one_at_each_place, enough.partition_by("stack", maintain_order=True))
    stacks = [Stack(workspace, each) for each in places if each.height >= _FEWEST_SLICES]
    found = slices.select("row", "stack").join(_scans(stacks), on="stack").drop("stack")
    return workspace.put_catalogue(catalogue, rows.join(found, on="row", how="left", maintain_order="left"))
