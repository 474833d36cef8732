"""The samples of the lung checks."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.needs import Plan, Seconds, need
from hilum.checks.shared.cohort import FIT_SAMPLE, HAS_LUNGS, VIEW_SAMPLE, Cohort, along_series, design_for, draw, lungs
from hilum.classifier.measures import InsideLungs, OutsideLungs, ViewFeatures
from hilum.classifier.steps import Device, load_backbone
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Labelling, Target
from hilum.domain.specs import AuditSpec
from hilum.domain.values import Table, Value
from hilum.engine.measures import Measure
from hilum.imaging import regions
from hilum.ingestion.marks import Marks
from hilum.ingestion.measures import Traces
from hilum.stats.design import Design

LUNG_VIEWS = ViewFeatures(views=(regions.WHOLE, regions.LUNGS_ONLY, regions.LUNGS_REMOVED, regions.MASK_ONLY))


def has_targets(_: AuditSpec, labelling: Labelling) -> bool:
    return bool(labelling.targets)


def in_sample(seconds_each: float, size: int = VIEW_SAMPLE) -> Seconds:
    """The samples of several findings overlap."""
    return lambda images, targets: seconds_each * min(images, size * targets**0.75)


def by_field(records: Array) -> dict[str, Array]:
    return {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}


@need(early=True)
async def backbone(plan: Plan) -> Device:
    return await plan.steps.run(load_backbone())


class Measured(Value):
    """The cohort's tables, with what the probes see."""

    scored: Table
    sample: Table


@need(
    backbone,
    Traces(),
    Marks(),
    lungs,
    when=has_targets,
    seconds=lambda n, targets: 0.0026 * n + in_sample(0.009)(n, targets),
)
async def probe_inputs(plan: Plan) -> Measured | None:
    cohort = plan[lungs]
    if not cohort.targets:
        return None
    sample = await plan.measured(cohort.sample, LUNG_VIEWS)
    scored = await plan.measured(cohort.scored, OutsideLungs(region=cohort.outside))
    return Measured(scored=scored, sample=await plan.measured(sample, InsideLungs()))


class LungContext(Context):
    """For checks that compare classes."""

    @cached_property
    def cohort(self) -> Cohort:
        self.require_classes()
        cohort = self.require(lungs)
        if not cohort.targets:
            raise CannotAssessError(next(iter(cohort.skipped.values())))
        return cohort

    @cached_property
    def outside_cells(self) -> Array:
        return self.workspace.arrays(self.cohort.outside)["cells"]

    @cached_property
    def scored(self) -> pl.DataFrame:
        return self.rows_of(self.require(probe_inputs).scored)

    @cached_property
    def nearest_scored(self) -> pl.DataFrame:
        """`row`, and the `position` in `scored` of that image or, for a long series, of its nearest slice there."""
        series = ["dataset", "patient", "series"]
        passed_over = self.rows.filter(HAS_LUNGS, ~pl.col("row").is_in(self.scored["row"].implode()))
        if passed_over.is_empty():
            return self.scored.select("row", "position")
        ours, theirs = (
            along_series(rows).with_columns(pl.col("patient").fill_null("")).sort("place", "row")
            for rows in (passed_over, self.scored)
        )
        nearest = ours.join_asof(
            theirs.select(*series, "place", "position"),
            on="place",
            by=series,
            strategy="nearest",
            check_sortedness=False,
        )
        return pl.concat(rows.select("row", "position") for rows in (self.scored, nearest.drop_nulls("position")))

    def outside_in_parts(self) -> Iterator[tuple[Array, dict[str, Array]]]:
        """Of all of `scored`: positions in it, and what is outside those images' lungs."""
        for positions, records in OutsideLungs(region=self.cohort.outside).read_in_parts(self.workspace, self.scored):
            yield positions, by_field(records)

    def fitted(self, target: Target) -> "Sample":
        """The larger sample, which has only the measurements outside the lungs."""
        return Sample(self, target, draw(self.scored.head(self.cohort.fitted), target, FIT_SAMPLE))

    def viewed(self, target: Target) -> "Sample":
        return Sample(self, target, draw(self.rows_of(self.cohort.sample), target, VIEW_SAMPLE))


class Sample:
    """Rows drawn for one target, their design, and their measurements."""

    def __init__(self, context: LungContext, target: Target, rows: pl.DataFrame) -> None:
        self._context, self.target, self.rows = context, target, rows

    @cached_property
    def design(self) -> Design:
        return design_for(self.rows, self.target, self._context.catalogue, self._context.options)

    @cached_property
    def unwaived_design(self) -> Design:
        return design_for(self.rows, self.target, self._context.catalogue, self._context.options, waive=False)

    @cached_property
    def in_scored(self) -> Array:
        """The rows' positions in the cohort's `scored`."""
        positions = self._context.scored.select("row", "position")
        return self.rows.select("row").join(positions, on="row", maintain_order="left")["position"].to_numpy()

    def read(self, measure: Measure, table: Table) -> dict[str, Array]:
        """Each field of a measure for these rows, from a table that has it."""
        workspace = self._context.workspace
        rows = self.rows.select("row").join(workspace.table(table), on="row", maintain_order="left")
        return by_field(measure.read(workspace, rows))

    @cached_property
    def outside(self) -> dict[str, Array]:
        return self.read(OutsideLungs(region=self._context.cohort.outside), self._context.require(probe_inputs).scored)

    @cached_property
    def inside(self) -> dict[str, Array]:
        return self.read(InsideLungs(), self._context.require(probe_inputs).sample)

    @cached_property
    def views(self) -> dict[str, Array]:
        return self.read(LUNG_VIEWS, self._context.require(probe_inputs).sample)
