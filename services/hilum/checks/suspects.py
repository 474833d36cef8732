"""What the audit of the dataset found, as things to test a model against: a mark, and causes."""

import numpy as np
import polars as pl

from hilum.checks.confounders.diagnosis import Diagnosis, diagnoses
from hilum.checks.confounders.exhibits import shares_by_level
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.confounders.sentences import going_against
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import levels_of
from hilum.checks.shared.outside import TRACE_SHOWS, OutsideFit, trace_in_lungs
from hilum.checks.shared.samples import has_targets
from hilum.checks.shortcuts.location import OVER_A_LUNG, has_mark, locate
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Attribute, Target
from hilum.domain.values import Blob, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.stats.auc import Estimate
from hilum.stats.performance import fixed_auc

FEWEST_AGAINST = 5
"""Patients of a class, on one side of a cause."""
_FEWEST_FOR_AN_AUC = 3
_EXPLAINS_MOST = 0.5
_HARDLY_ANY = 0.05


class Mark(Value):
    landing: Blob
    """`cells`: where it lands."""
    place: str
    on_cases: bool
    """Whether more cases have it than controls."""
    may_be_lesion: bool
    """It lies on a lung, and in one class alone. A lesion with a sharp edge looks the same."""


class SuspectedCause(Value):
    attribute: Attribute | None
    """None for the look of the surroundings, as the outside probe reads it."""
    against: str
    """The images that go against it, in words."""
    sides: Blob
    """`sides`, for each row of the catalogue: 1 where it leans to cases, 0 to controls, and -1 if unknown."""

    @property
    def word(self) -> str:
        return self.attribute.word if self.attribute else "look of the surroundings"

    def sides_of(self, workspace: Workspace, rows: pl.DataFrame) -> Array:
        return np.asarray(workspace.arrays(self.sides)["sides"][rows["row"].to_numpy()])


class Suspects(Value):
    """For one target that has a shortcut or a cause."""

    target: Target
    mark: Mark | None
    causes: tuple[SuspectedCause, ...]
    in_lungs: bool
    """The trace may show in the lungs, where no swap reaches it."""


def going_against_cause(sides: Array, positive: Array, groups: Array) -> Array | None:
    """The rows that do. None if a class has hardly any: its other images would flatter a model that reads the cause."""
    cases, controls = positive & (sides == 0), ~positive & (sides == 1)
    has_both = min(len(np.unique(groups[rows])) for rows in (cases, controls)) >= _FEWEST_FOR_AN_AUC
    return cases | controls if has_both else None


def auc_against_cause(scores: Array, sides: Array, positive: Array, groups: Array) -> Estimate | None:
    against = going_against_cause(sides, positive, groups)
    return None if against is None else fixed_auc(scores[against], positive[against], groups[against])


def _mark(context: CauseContext, target: Target) -> Mark | None:
    fitted = context.fitted(target)
    lungs = context.workspace.masks(context.viewed(target).rows["mask"]).mean(0, dtype=np.float32)
    location = locate(fitted.outside, fitted.design, context.outside_cells, lungs, context.catalogue.modality)
    if location.mark is None:
        return None
    marked, positive = has_mark(fitted.outside["stamps"], location.mark), fitted.design.positive
    of_cases, of_controls = marked[positive].mean(), marked[~positive].mean()
    return Mark(
        landing=context.workspace.put_arrays({"cells": location.mark}),
        place=str(location.place),
        on_cases=of_cases > of_controls,
        may_be_lesion=str(location.place).startswith(OVER_A_LUNG) and min(of_cases, of_controls) < _HARDLY_ANY,
    )


def _named(context: CauseContext, target: Target, attribute: Attribute) -> SuspectedCause:
    levels = levels_of(context.rows, [attribute.column])
    shares = shares_by_level(context, target, levels)
    leaning = shares.filter(pl.col("cases") > pl.col("controls"))["level"].to_list()
    sides = np.where(np.isin(levels, shares["level"].to_list()), np.isin(levels, leaning), -1)
    return SuspectedCause(
        attribute=attribute,
        against=", and ".join(going_against(attribute.word, shares, target)),
        sides=context.workspace.put_arrays({"sides": sides.astype(np.int8)}),
    )


def _unnamed(context: CauseContext, fit: OutsideFit) -> SuspectedCause:
    sides, nearest = np.full(context.rows.height, -1, np.int8), context.nearest_scored
    scores = context.workspace.arrays(fit.scores)["scores"]
    sides[nearest["row"].to_numpy()] = scores[nearest["position"].to_numpy()] > 0
    return SuspectedCause(
        attribute=None,
        against="images whose surroundings look like the other class's",
        sides=context.workspace.put_arrays({"sides": sides}),
    )


@step("orchestrator", "Looking for causes")
def find_suspects(workspace: Workspace, audit: Audit, diagnosis: Diagnosis) -> Suspects:
    context = CauseContext(workspace, audit)
    target, fit = diagnosis.target, context.fit_of(diagnosis.target)
    causes = [_named(context, target, diagnosis.likeliest.attribute)] if diagnosis.likeliest else []
    if fit is None or not diagnosis.has_shortcut:
        return Suspects(target=target, mark=None, causes=tuple(causes), in_lungs=True)
    if diagnosis.explained is not None and diagnosis.explained < _EXPLAINS_MOST:
        causes.insert(0 if diagnosis.is_unexplained else 1, _unnamed(context, fit))
    in_lungs = trace_in_lungs(context, context.viewed(target), fit)[1] > TRACE_SHOWS
    return Suspects(target=target, mark=_mark(context, target), causes=tuple(causes), in_lungs=in_lungs)


@need(diagnoses, when=has_targets)
async def suspects(plan: Plan) -> list[Suspects]:
    audit = plan.audit(diagnoses)
    targets = plan.catalogue.labelling.targets
    troubled = [each for each in plan[diagnoses] if each.target in targets and (each.has_shortcut or each.likeliest)]
    return await plan.steps.map([find_suspects(audit, diagnosis) for diagnosis in troubled])
