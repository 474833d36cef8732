"""Why an audit could not tell whether a dataset has a shortcut."""

from collections.abc import Mapping
from typing import Literal

from hilum.checks.context import Context
from hilum.checks.earlier_remedy import forbids_a_pass
from hilum.domain.policy import lies_in_lungs
from hilum.domain.report import Finding

Obstacle = Literal["no_labels", "one_class", "outside_the_lungs", "remedied", "no_masks", "too_few"]


def obstacle_of(context: Context, findings: Mapping[str, Finding]) -> Obstacle | None:
    """None if `shortcuts` was assessed, or did not run."""
    if "shortcuts" not in findings or findings["shortcuts"].status != "not_assessed" or not context.catalogue.usable:
        return None
    targets = context.catalogue.labelling.targets
    if not targets:
        return "one_class" if context.usable["label"].count() else "no_labels"
    if not any(all(lies_in_lungs(context.policy, name) for name in (t.positive, t.negative)) for t in targets):
        return "outside_the_lungs"
    was_measured = findings["shortcuts"].metrics.get("auc_outside") is not None
    if was_measured and forbids_a_pass(context.catalogue.labelling.remedy):
        return "remedied"
    return "no_masks" if context.usable["mask_problem"].count() > context.catalogue.usable / 2 else "too_few"
