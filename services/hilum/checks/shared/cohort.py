"""Chooses the images of the lung checks. Samples follow a seeded hash of content."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.copies import copies
from hilum.checks.shared.inferred import acceptable_attributes
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, USABLE, Catalogue, Target
from hilum.domain.errors import InputError
from hilum.domain.geometry import with_geometry
from hilum.domain.policy import lies_in_lungs
from hilum.domain.shard import CELLS
from hilum.domain.specs import AuditSpec
from hilum.domain.values import Blob, Table, Value
from hilum.domain.wording import count, percent, quoted
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.regions import never_lung
from hilum.segmentation.steps import find_lungs
from hilum.stats.balance import overlap_weights
from hilum.stats.design import Design

VIEW_SAMPLE = 600
CURVE_SAMPLE = 300
FIT_SAMPLE = 3000
SERIES_SAMPLE = 32
"""The most slices of one series, and of one label within it, that the probes see."""
MIN_GROUPS = 10
"""Patients, or unrelated images, that each class needs."""
NOT_RECORDED = "not recorded"

HAS_LUNGS = USABLE & pl.col("mask_problem").is_null()
COUNTED = pl.col("keep") & (pl.col("weight") > 0)
_WHOLLY_SAMPLED, _REGION_SAMPLE = 1000, 300
_MIN_OUTSIDE = 0.02


class Cohort(Value):
    """Which images the lung checks use."""

    catalogue: Catalogue
    """Without the answers of classes that lie outside the lungs."""
    scored: Table
    """All images with a valid mask, but only a sample of a long series. Those that are fitted on come first."""
    fitted: int
    sample: Table
    """The images whose views are probed."""
    curve_sample: Table
    """Half of them, for the many views of the occlusion curves."""
    outside: Blob
    targets: tuple[Target, ...]
    """Those that can be assessed."""
    skipped: dict[str, str]
    """Why each other target cannot."""


def varied_first(rows: pl.DataFrame, *classes: str) -> pl.DataFrame:
    """In seeded order, but every patient's first image before any second one, and the classes in turn."""
    by_patient = rows.sort(pl.col("rank").rank("ordinal").over("group", *classes), "rank")
    return by_patient.sort(pl.int_range(pl.len()).over(classes), *classes) if classes else by_patient


def along_series(rows: pl.DataFrame) -> pl.DataFrame:
    """With each slice's `place` in its series: its position, else its frame."""
    place = pl.coalesce("z", "frame").alias("place")
    return rows.with_columns(with_geometry(rows.select("geometry", "frame")).select(place))


def sample_long_series(rows: pl.DataFrame) -> pl.DataFrame:
    """Leaves a long series some of its kept slices, evenly spread, since neighbours tell a probe nothing new."""
    series = ("dataset", "patient", "series")
    is_long = pl.col("series").is_not_null() & (pl.len().over(series) > SERIES_SAMPLE)
    slices = along_series(rows.filter(is_long & COUNTED)).sort("place", "row")
    # Each label has its own share, or the few slices that show a nodule would be lost.
    number, size = pl.int_range(pl.len()).over(*series, "label"), pl.len().over(*series, "label").cast(pl.Int64)
    is_chosen = (number * SERIES_SAMPLE + size // 2) % size < SERIES_SAMPLE
    return rows.filter(~is_long | pl.col("row").is_in(slices.filter(is_chosen)["row"].implode()))


def draw(rows: pl.DataFrame, target: Target, size: int) -> pl.DataFrame:
    """Up to `size` rows, as balanced as can be, with as many different patients as can be."""
    # Only these columns are sorted: an archive's whole rows take hundreds of megabytes each time.
    keys = rows.select("rank", "group", target.column, counted=COUNTED).with_row_index("at")
    known = keys.filter("counted", pl.col(target.column).is_not_null())
    return rows[varied_first(known, target.column).head(size)["at"]].sort("row")


def levels_of(rows: pl.DataFrame, columns: Sequence[str]) -> Array:
    """Each row's combination of values in those attribute columns."""
    return (
        rows.select(pl.concat_str([pl.col(c).fill_null(NOT_RECORDED) for c in columns], separator=" / "))
        .to_series()
        .to_numpy()
        .astype(str)
    )


def accepted_columns(catalogue: Catalogue, options: AuditSpec) -> list[str]:
    attributes = (*catalogue.attributes, *catalogue.inferred)
    columns = {attribute.name.casefold(): attribute.column for attribute in attributes}
    for name in options.policy.accepted_confounders:
        if name.casefold() not in columns:
            raise InputError(
                f"the accepted confounder '{name}' is no attribute; there are {quoted(a.name for a in attributes)}"
            )
    return [columns[name.casefold()] for name in options.policy.accepted_confounders]


def design_for(
    rows: pl.DataFrame, target: Target, catalogue: Catalogue, options: AuditSpec, *, waive: bool = True
) -> Design:
    """With accepted confounders balanced out, unless `waive` is off."""
    positive = rows[target.column].to_numpy() == 1
    weights, groups, ranks = (rows[column].to_numpy() for column in ("weight", "group", "rank"))
    design = Design.build(positive, weights, groups, ranks, options.seed, per_patient=catalogue.modality == "ct")
    accepted = accepted_columns(catalogue, options) if waive else []
    return design.weighted(overlap_weights(levels_of(rows, accepted), positive, design.weights)) if accepted else design


def _obstacle(rows: pl.DataFrame, target: Target, catalogue: Catalogue, options: AuditSpec) -> str | None:
    for name in (target.positive, target.negative):
        if not lies_in_lungs(options.policy, name):
            return f"'{name}' lies outside the lungs, so a signal there is expected"
    return too_few(rows, target, catalogue, options)


def too_few(rows: pl.DataFrame, target: Target, catalogue: Catalogue, options: AuditSpec) -> str | None:
    """Why these rows are too few to compare the target's classes, if they are."""
    drawn = draw(rows, target, VIEW_SAMPLE)
    unit = "patient" if drawn["patient"].count() else "distinct image"
    for answer, name in ((1, target.positive), (0, target.negative)):
        if (size := drawn.filter(pl.col(target.column) == answer)["group"].n_unique()) < MIN_GROUPS:
            return (
                f"the {name} images that are kept and have a valid lung mask come to {count(size, unit)}, and at "
                f"least {MIN_GROUPS} are needed"
            )
    if options.policy.accepted_confounders and design_for(drawn, target, catalogue, options).smaller_class < MIN_GROUPS:
        return f"the accepted confounders leave under {MIN_GROUPS} comparable {unit}s in a class"
    return None


def _outside_region(workspace: Workspace, valid: pl.DataFrame) -> Array:
    """The cells that are not blanked, whatever the labels and the seed.

    If one cell of the region changes, every image is measured again. So a large dataset uses the 150 to 300 masks
    whose keys lie under a power of two: added images push none out, and bring few in.
    """
    distinct = valid.select("key", "image_id", "mask").unique("key", keep="first", maintain_order=True)
    is_sampled = distinct.height > _WHOLLY_SAMPLED
    if is_sampled:
        share = 2 ** -math.ceil(math.log2(distinct.height / _REGION_SAMPLE))
        distinct = distinct.filter(pl.col("image_id") < f"{int(share * 16**8):08x}")
    if distinct.is_empty():
        return np.ones((CELLS, CELLS), bool)
    return never_lung(workspace.masks(distinct["mask"]), steady=is_sampled)


@step("orchestrator", "Finding the lungs")
def choose_cohort(workspace: Workspace, audit: Audit) -> Cohort:
    catalogue, options = audit.catalogue, audit.options
    accepted_columns(catalogue, options)
    rows = workspace.table(catalogue.table)
    if not catalogue.labelling.multi_label:  # such a class would also set "the rest" apart
        elsewhere = [name for name in rows["label"].drop_nulls().unique() if not lies_in_lungs(options.policy, name)]
        rows = rows.with_columns(
            pl.when(~pl.col("label").is_in(elsewhere)).then(pl.col(t.column)) for t in catalogue.labelling.targets
        )
    valid = rows.filter(HAS_LUNGS)
    outside = _outside_region(workspace, valid)
    valid = sample_long_series(valid)
    cramped = (
        f"the lungs reach into all but {percent(outside.mean())} of the frame"
        if outside.mean() < _MIN_OUTSIDE
        else None
    )
    obstacles = {
        target: cramped or _obstacle(valid, target, catalogue, options) for target in catalogue.labelling.targets
    }
    targets = tuple(target for target, obstacle in obstacles.items() if obstacle is None)

    def in_sample(size: int) -> pl.Expr:
        return pl.col("row").is_in([row for target in targets for row in draw(valid, target, size)["row"]])

    fitted = valid.filter(in_sample(FIT_SAMPLE))
    scored = pl.concat([fitted, valid.join(fitted, on="row", how="anti", maintain_order="left")])
    return Cohort(
        catalogue=workspace.put_catalogue(catalogue, rows),
        scored=workspace.put_table(scored.select(MEASURABLE)),
        fitted=fitted.height,
        sample=workspace.put_table(valid.filter(in_sample(VIEW_SAMPLE)).select(MEASURABLE)),
        curve_sample=workspace.put_table(valid.filter(in_sample(CURVE_SAMPLE)).select(MEASURABLE)),
        outside=workspace.put_arrays({"cells": outside}),
        targets=targets,
        skipped={target.positive: obstacle for target, obstacle in obstacles.items() if obstacle},
    )


@need(copies, acceptable_attributes, seconds=lambda images, _: 0.0026 * images)
async def lungs(plan: Plan) -> Cohort:
    plan.catalogue = await find_lungs(plan.steps, plan.catalogue)
    cohort = await plan.steps.run(choose_cohort(plan.audit()))
    plan.catalogue = cohort.catalogue
    return cohort
