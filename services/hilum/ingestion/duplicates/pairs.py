"""The distinct pictures of a search, and which pairs of them are worth comparing."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from hilum.domain.arrays import Array
from hilum.domain.catalogue import USABLE
from hilum.domain.geometry import SAME_PLACE, with_geometry
from hilum.stats.grouping import components

PAIRS = pl.Schema({"first": pl.String(), "second": pl.String(), "likeness": pl.Float32(), "is_ct": pl.Boolean()})
VERIFIED = pl.Schema(
    {
        "first": pl.String(),
        "second": pl.String(),
        "is_copy": pl.Boolean(),
        "score": pl.Float32(),
        "differences": pl.Int32(),
    }
)
_SECONDS_APART = 5
"""Two breath-holds are further apart. Two reconstructions give a place nearly the same time."""
_OF_SCAN = ("study", "geometry", "scan", "reconstruction")


def acquired_apart(first: pl.DataFrame, second: pl.DataFrame) -> pl.Series:
    """For pairs of slices with their geometry: whether the headers say that they are from two scans of one study."""
    differ = (
        ((first["seconds"] - second["seconds"]).abs() > _SECONDS_APART)
        | (first["acquisition"] != second["acquisition"])
        | (first["contrast"] != second["contrast"])
    )
    return ((first["study"] == second["study"]) & differ).fill_null(False)


def _known_to_differ(first: pl.DataFrame, second: pl.DataFrame) -> pl.Series:
    """Thin slices, reconstructions and two scans of a study can be as alike as copies are, and yet are none."""
    first, second = (with_geometry(side.select("series", "slice_place", *_OF_SCAN)) for side in (first, second))
    neighbours = (first["series"] == second["series"]) & (first["slice_place"] != second["slice_place"])
    other_slice = (first["reconstruction"] != second["reconstruction"]) | (
        (first["z"] - second["z"]).abs() > SAME_PLACE
    )
    within_scan = (first["scan"] == second["scan"]) & other_slice
    return (neighbours | within_scan | acquired_apart(first, second)).fill_null(False)


def distinct_pictures(images: pl.DataFrame, references: pl.DataFrame | None) -> pl.DataFrame:
    """One row for each distinct set of pixels, those of the audited images first."""
    columns = ["pixel_digest", "key", "picture", "measure:fingerprint", "is_ct", "series", "slice_place"]
    sides = [images.filter(USABLE).select(*columns, *_OF_SCAN, own=True)]
    if references is not None:  # another reconstruction in another dataset must still match, since it is a leak
        sides.append(references.filter(USABLE).select(*columns, own=False))
    return pl.concat(sides, how="diagonal").unique("pixel_digest", keep="first", maintain_order=True)


class Pictures:
    """The `distinct_pictures` of a search, and the pairs of them that have been compared."""

    def __init__(self, rows: pl.DataFrame, verified: pl.DataFrame) -> None:
        self.rows = rows
        self.own = rows["own"].to_numpy()
        self.verified = verified
        self._known = rows.select("key").with_row_index("position").unique("key", keep="last")

    def positions(self, pairs: pl.DataFrame) -> Array:
        sides = [
            pairs.select(key=side).join(self._known, on="key", maintain_order="left") for side in ("first", "second")
        ]
        return np.column_stack([side["position"] for side in sides]).astype(np.int64)

    def groups(self) -> Array:
        """A reference picture joins no groups: two crops of it need not overlap."""
        copies = self.positions(self.verified.filter("is_copy"))
        return components(self.rows.height, copies[self.own[copies].all(1)])

    def remaining(self) -> Array:
        """The references, and one picture of each group that matches none of them."""
        groups, copies = self.groups(), self.positions(self.verified.filter("is_copy"))
        return np.setdiff1d(groups, groups[copies[~self.own[copies[:, 1]], 0]])

    def as_table(self, pairs: Array, likeness: Array) -> pl.DataFrame:
        first, second = self.rows[pairs[:, 0]], self.rows[pairs[:, 1]]
        is_ct = first["is_ct"] | second["is_ct"]
        columns = {"first": first["key"], "second": second["key"], "likeness": likeness, "is_ct": is_ct}
        return pl.DataFrame(columns, PAIRS).filter(~(is_ct & _known_to_differ(first, second)))

    def undecided(self, candidates: pl.DataFrame, *, spanning: bool) -> pl.DataFrame:
        untried = candidates.join(self.verified, on=["first", "second"], how="anti", maintain_order="left")
        ends = self.groups()[self.positions(untried)]
        apart = ends[:, 0] != ends[:, 1]
        untried, ends = untried.filter(apart), ends[apart]
        if not spanning or untried.is_empty():
            return untried
        order = np.argsort(-untried["likeness"].to_numpy(), kind="stable")
        order = order[np.sort(np.unique(np.sort(ends[order], 1), axis=0, return_index=True)[1])]
        costs = coo_array((np.arange(1, len(order) + 1), tuple(ends[order].T)), (self.rows.height,) * 2)
        return untried[np.sort(order[minimum_spanning_tree(costs).data.astype(np.int64) - 1])]
