"""What a cause costs: a classifier's AUC as usual, and on the images that go against the cause."""

from functools import cached_property

import numpy as np
import polars as pl

from hilum.checks.confounders.diagnosis import deciding, diagnoses, worst_of
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.confounders.remedies import EQUALISED_VIEW, Remedy, pixel_remedies
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import MIN_GROUPS, VIEW_SAMPLE, draw, varied_first
from hilum.checks.shared.samples import LUNG_VIEWS, Sample, has_targets, probe_inputs
from hilum.classifier.measures import ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Target
from hilum.domain.values import Table, Value
from hilum.engine.progress import report_progress
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.regions import EQUALISED, LUNGS_ONLY, WHOLE
from hilum.stats.against import Against, case_excess
from hilum.stats.auc import Change, Estimate
from hilum.stats.classifier import Classifier, classifier_inputs
from hilum.stats.design import Design

COST_SAMPLE = 2000


class CostImages(Value):
    """The images that classifiers are trained on, measured in each view that a remedy which may work would show."""

    wanted: Table
    further: Table
    """Those that the cohort's sample lacks."""
    further_views: tuple[str, ...] = (WHOLE,)


@step("orchestrator", "Trying remedies")
def choose_cost_images(workspace: Workspace, audit: Audit) -> CostImages:
    """Few images go against a cause, so the foremost questions get more than the cohort's sample."""
    context = CauseContext(workspace, audit)
    found = context.require(diagnoses)
    foremost = (worst_of(context, found), deciding(context, found))
    sampled = workspace.table(context.cohort.sample)["row"].to_list()
    rows = set(sampled)
    for diagnosis in found:
        cause = diagnosis.likeliest
        has_cost = cause is not None and cause.role != "inseparable" and not diagnosis.is_unexplained
        size = COST_SAMPLE if has_cost and diagnosis in foremost else VIEW_SAMPLE
        rows.update(draw(context.sample(diagnosis.target).rows, diagnosis.target, size)["row"])
    wanted = context.scored.filter(pl.col("row").is_in(rows)).select(MEASURABLE)
    further = wanted.filter(~pl.col("row").is_in(sampled))
    return CostImages(wanted=workspace.put_table(wanted), further=workspace.put_table(further))


@need(pixel_remedies, when=has_targets, seconds=lambda images, _: ViewFeatures.seconds * min(images, COST_SAMPLE))
async def cost_images(plan: Plan) -> CostImages | None:
    remedies = plan[pixel_remedies]
    if remedies is None:
        return None
    images = await plan.steps.run(choose_cost_images(plan.audit(diagnoses)))
    views = (WHOLE,) if remedies.cropping.objection else (WHOLE, LUNGS_ONLY)
    further = await plan.measured(images.further, ViewFeatures(views=views), "Trying remedies")
    wanted = images.wanted if remedies.normalising.objection else await plan.measured(images.wanted, EQUALISED_VIEW)
    return CostImages(wanted=wanted, further=further, further_views=views)


def fair_sample(rows: pl.DataFrame, target: Target, measured: pl.Series) -> pl.DataFrame:
    """Each class in the order of drawing, up to its first row that was not measured.

    Later rows were measured for another finding's sake, and would fill the controls with other diseases.
    """
    is_unbroken = (~pl.col("row").is_in(measured.implode())).cum_sum().over(target.column) == 0
    return draw(varied_first(rows, target.column).filter(is_unbroken), target, COST_SAMPLE)


class Costing:
    """Classifiers for one question, all on the same images and folds.

    `levels` and `trace` are of the cause, for each row of the sample. They are None if there is no cause.
    """

    def __init__(self, context: CauseContext, sample: Sample, levels: Array | None, trace: Array | None) -> None:
        self._context = context
        self.target = sample.target
        self._images = context.require(cost_images)
        rows = fair_sample(sample.rows, sample.target, context.workspace.table(self._images.wanted)["row"])
        chosen = sample.rows["row"].is_in(rows["row"].implode()).to_numpy()
        self._rows = sample.rows["row"].filter(chosen)
        self._trace = None if trace is None else trace[chosen]
        # Accepting a confounder changes no weight in images.csv, so a classifier still learns it.
        self.design = sample.unwaived_design.subset(chosen)
        self.images = rows.height
        self.against = None if levels is None else Against.of(levels[chosen], self.design, MIN_GROUPS)

    def _features(self, view: str) -> Array:
        context = self._context
        sources = [
            (LUNG_VIEWS, context.require(probe_inputs).sample),
            (ViewFeatures(views=self._images.further_views), self._images.further),
        ]
        if view == EQUALISED:
            sources = [(EQUALISED_VIEW, self._images.wanted)]
        wanted = self._rows.to_frame().with_row_index("place")
        places, parts = [], []
        for measure, table in sources:
            rows = wanted.join(context.workspace.table(table), on="row", maintain_order="left")
            places.append(rows["place"].to_numpy())
            parts.append(measure.read(context.workspace, rows, view))
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]

    def _inputs_of(self, view: str) -> Array:
        # Cropping and normalising are tried only once the detectors have failed to find the trace in what they leave.
        return classifier_inputs(self._features(view), self._trace if view == WHOLE else None)

    def _design_with(self, remedy: Remedy) -> Design:
        return self.design.weighted(remedy.factors[self._rows])

    def leans_to_cases(self, levels: Array) -> Array:
        """Whether each row's level has more than its share of this question's cases. Both are for the catalogue."""
        names, codes = np.unique(levels[self._rows], return_inverse=True)
        return np.isin(levels, names[case_excess(codes, self.design, np.ones(len(codes))) > 0])

    def ties_to(self, side: Array, remedy: Remedy) -> tuple[Change, Change]:
        """How far from 0.5 the AUC of `side` alone lies: without the remedy's weights, and with them."""
        scores = side[self._rows].astype(float)
        before, before_error = self.design.auc(scores)
        after, after_error = self._design_with(remedy).auc(scores)
        return Change(abs(before - 0.5), before_error), Change(abs(after - 0.5), after_error)

    def trained_with(self, remedy: Remedy) -> Classifier | None:
        """None if the remedy leaves too few of a class."""
        report_progress()
        design = self._design_with(remedy)
        return Classifier(self._inputs_of(remedy.view), design) if design.smaller_class >= MIN_GROUPS else None

    def untouched(self) -> Classifier:
        report_progress()
        return Classifier(self._inputs_of(WHOLE), self.design)

    @cached_property
    def scores(self) -> Array:
        """With no remedy. The classifier itself is too large to keep one for each of many findings."""
        return self.untouched().scores

    @cached_property
    def usual(self) -> Estimate:
        return self.design.rough_estimate(self.scores)

    @cached_property
    def against_cause(self) -> Estimate | None:
        return self.against.design.rough_estimate(self.scores) if self.against else None
