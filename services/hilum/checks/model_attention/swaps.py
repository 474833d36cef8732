"""Chooses which films swap parts, and has the model score them."""

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.needs import Audit, Plan
from hilum.checks.shared.cohort import varied_first
from hilum.checks.shared.held_out import ModelStudy
from hilum.checks.shortcuts.location import OVER_A_LUNG, has_mark
from hilum.checks.suspects import FEWEST_AGAINST, Mark
from hilum.classifier.swaps import FIRST, HOST, SECOND, predict_swapped
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURABLE, Target
from hilum.domain.values import Blob, Table, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.marks import Marks

_MOST_ROUNDS = 3
"""A film is a host this often, if the films are few."""
_SWAPS_PER_STEP = 50


class Swaps(Value):
    table: Table
    """As `predict_swapped` takes it. Each film also has its `group`, and its `position` among the judged."""
    landing: Blob | None
    probabilities: tuple[Blob, ...]


def _dealt(pool: Array, host_groups: Array, groups: Array, rng: np.random.Generator) -> Array:
    """A donor for each host: all of the pool equally often, and where possible of another patient."""
    rounds = [rng.permutation(pool) for _ in range(len(host_groups) // len(pool) + 1)]
    donors = np.concatenate(rounds)[: len(host_groups)]
    for place in np.flatnonzero(groups[donors] == host_groups):
        donors[place] = rng.choice(pool[groups[pool] != host_groups[place]])
    return donors


def _donors_of_a_mark(workspace: Workspace, rows: pl.DataFrame, positive: Array, mark: Mark) -> tuple[Array, Array]:
    """Films that have it, of the class that mostly does; and films without it.

    Those are of the other class, where a film on which no mark was found most surely has none. On a lung they are of
    the same class if can be, so that no disease comes and goes with the mark.
    """
    marked = has_mark(Marks().read(workspace, rows), workspace.arrays(mark.landing)["cells"])
    usual_class = positive == mark.on_cases
    if mark.place.startswith(OVER_A_LUNG) and rows["group"].filter(usual_class & ~marked).n_unique() >= FEWEST_AGAINST:
        return usual_class & marked, usual_class & ~marked
    return usual_class & marked, ~usual_class & ~marked


@step("orchestrator", "Swapping parts of the images")
def choose_swaps(
    workspace: Workspace, audit: Audit, judged: Table, target: Target, most: int, mark: Mark | None
) -> Table | None:
    """The first donor is a case and the second a control; or with `mark`, the first has it and the second has not."""
    rows = varied_first(Context(workspace, audit).rows_of(judged).drop_nulls(target.column), target.column)
    positive, groups = rows[target.column].to_numpy() == 1, rows["group"].to_numpy()
    pools = _donors_of_a_mark(workspace, rows, positive, mark) if mark else (positive, ~positive)
    if min(len(np.unique(groups[pool])) for pool in pools) < FEWEST_AGAINST:
        return None
    hosts = np.tile(np.arange(rows.height), _MOST_ROUNDS)[:most]
    rng = np.random.default_rng(audit.options.seed)
    first, second = (_dealt(np.flatnonzero(pool), groups[hosts], groups, rng) for pool in pools)
    films = rows.select(*MEASURABLE, "width", "height", "group", "position").to_struct()
    return workspace.put_table(pl.DataFrame({HOST: films[hosts], FIRST: films[first], SECOND: films[second]}))


async def run_swaps(plan: Plan, study: ModelStudy, target: Target, most: int, mark: Mark | None = None) -> Swaps | None:
    """None if too few patients could be donors."""
    table = study.judged and await plan.steps.run(choose_swaps(plan.audit(), study.judged, target, most, mark))
    if not table:
        return None
    landing = mark.landing if mark else None
    tasks = [predict_swapped(study.model, part, landing) for part in table.parts(_SWAPS_PER_STEP)]
    return Swaps(table=table, landing=landing, probabilities=tuple(await plan.steps.map(tasks)))
