"""Judges each finding's labels in a step of its own."""

import polars as pl

from hilum.checks.context import Context
from hilum.checks.labels.judging import Judgement, Limits, judge
from hilum.checks.labels.scoring import lung_scores, scored_for
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import lungs
from hilum.checks.shared.outside import ProbeContext, outside_fits
from hilum.checks.shared.samples import has_targets
from hilum.domain.catalogue import Target
from hilum.domain.policy import Status
from hilum.domain.values import Table, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace


class Judged(Value):
    """A `Judgement`, with its rows in the store."""

    target: Target
    status: Status
    reason: str | None
    auc: float | None
    catches: float | None
    rows: Table | None
    claims: Table
    """`row` and `lungs`, of the controls that look like cases."""

    def opened(self, workspace: Workspace) -> Judgement:
        rows = None if self.rows is None else workspace.table(self.rows)
        return Judgement(self.target, self.status, self.reason, self.auc, self.catches, rows)


def has_several_classes(context: Context) -> bool:
    labelling = context.catalogue.labelling
    return len(labelling.targets) > 1 and not labelling.multi_label


@step("orchestrator", "Judging labels")
def judge_labels(workspace: Workspace, audit: Audit, target: Target) -> Judged:
    context = ProbeContext(workspace, audit)
    scored = scored_for(context, target)
    found = judge(scored, context.thresholds(Limits), only_cases=has_several_classes(context))
    rows = None if found.rows is None else workspace.put_table(found.rows)
    claims = scored.rows.filter(~pl.col("positive"), pl.col("lungs") > 0).select("row", "lungs")
    return Judged.model_validate(vars(found) | {"rows": rows, "claims": workspace.put_table(claims)})


@need(outside_fits, lung_scores, when=has_targets)
async def judged_labels(plan: Plan) -> list[Judged]:
    audit = plan.audit(outside_fits, lung_scores)
    return await plan.steps.map([judge_labels(audit, target) for target in plan[lungs].targets])
