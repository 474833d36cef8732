"""For each question: its causes, and how much of the shortcut they explain together."""

from hilum.checks.confounders.causes import Cause, balanced_within, rank_causes
from hilum.checks.confounders.questions import CauseContext
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.cohort import FIT_SAMPLE, MIN_GROUPS, accepted_columns, levels_of
from hilum.checks.shared.detectors import outside_detectors
from hilum.checks.shared.inferred import inferred_attributes
from hilum.checks.shared.outside import outside_fits
from hilum.checks.shared.samples import Sample, has_targets
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Attribute, Target
from hilum.domain.values import Blob, Value
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace

FALSE_ALARM_SHARE = 0.15
_MOST_TOGETHER = 3
_ADDS = 0.015
"""The AUC that a further cause must take from the shortcut, to be counted with the others."""
_LEAST_EXPLAINED = 0.15
_COMMON = 0.1


class Diagnosis(Value):
    target: Target
    causes: tuple[Cause, ...]
    together: tuple[Attribute, ...] = ()
    """The likeliest cause, and those that explain more beside it."""
    auc_outside: float | None = None
    auc_within_together: float | None = None
    has_shortcut: bool = False
    is_common: bool
    """Whether enough images have the finding that it may set everyone's weights."""
    trace: Blob | None = None
    """`scores`: what the detectors read of the likeliest cause, in each image of the question's sample."""

    @property
    def likeliest(self) -> Cause | None:
        return self.causes[0] if self.causes and self.causes[0].is_likely else None

    @property
    def undecided(self) -> list[str]:
        """The names of the attributes that more images might show to be causes."""
        return [cause.attribute.name for cause in self.causes if cause.is_undecided]

    @property
    def named_cause(self) -> Attribute | None:
        return self.likeliest.attribute if self.likeliest and not self.is_unexplained else None

    @property
    def explained(self) -> float | None:
        """The share of the shortcut that is gone when cases meet only controls with the same causes."""
        if not self.has_shortcut or self.auc_outside is None:
            return None
        if self.likeliest is None:
            return 0
        if self.auc_within_together is None:
            return None
        return min(max((self.auc_outside - self.auc_within_together) / (self.auc_outside - 0.5), 0), 1)

    @property
    def is_unexplained(self) -> bool:
        """There is a shortcut, and its causes explain so little that a cost against them would falsely reassure."""
        return self.explained is not None and self.explained < _LEAST_EXPLAINED


def try_together(causes: list[Cause], sample: Sample, scores: Array) -> tuple[list[Attribute], float | None]:
    """The first cause and those that add to it, and the AUC of `scores` within their combinations."""
    together, left = [causes[0].attribute], causes[0].auc_within
    for cause in causes[1:]:
        if left is None or len(together) == _MOST_TOGETHER:
            break
        levels = levels_of(sample.rows, [attribute.column for attribute in (*together, cause.attribute)])
        within = sample.design.auc_within(scores, levels)
        is_comparable = balanced_within(levels, sample.design).smaller_class >= 2 * MIN_GROUPS
        if is_comparable and within is not None and within < left - _ADDS and left > 0.5 + _ADDS:
            together.append(cause.attribute)
            left = within
    return together, left


@step("orchestrator", "Looking for causes")
def list_questions(workspace: Workspace, audit: Audit) -> list[Target]:
    return CauseContext(workspace, audit).questions


@step("orchestrator", "Looking for causes")
def diagnose(workspace: Workspace, audit: Audit, target: Target, questions: int) -> Diagnosis:
    context = CauseContext(workspace, audit)
    sample, fit = context.sample(target), context.fit_of(target)
    scores = context.scores(sample, fit) if fit else None
    attributes = (*context.catalogue.attributes, *context.catalogue.inferred)
    causes, revealed = rank_causes(
        {attribute: levels_of(sample.rows, [attribute.column]) for attribute in attributes},
        sample.design,
        outside_detectors(sample.outside, context.outside_cells),
        scores,
        significance=context.policy.significance(FALSE_ALARM_SHARE, questions),
        accepted=accepted_columns(context.catalogue, context.options),
    )
    likely = [cause for cause in causes if cause.is_likely]
    together, within = [cause.attribute for cause in likely[:1]], None
    if likely and scores is not None:
        together, within = try_together(likely, sample, scores)
    answers = context.rows[target.column].filter(context.rows["keep"]).drop_nulls()
    return Diagnosis(
        target=target,
        causes=tuple(causes),
        together=tuple(together),
        auc_outside=fit.estimate.auc if fit else None,
        auc_within_together=within,
        has_shortcut=fit is not None and context.status_of(fit) in {"warn", "fail"},
        is_common=len(context.targets) == 1 or answers.sum() >= _COMMON * len(answers),
        trace=workspace.put_arrays({"scores": revealed[together[0]]}) if likely else None,
    )


@need(
    inferred_attributes,
    outside_fits,
    when=has_targets,
    seconds=lambda images, targets: 0.0003 * min(images, FIT_SAMPLE) * targets,
)
async def diagnoses(plan: Plan) -> list[Diagnosis]:
    if not plan[outside_fits]:
        return []
    audit = plan.audit(outside_fits)
    questions = await plan.steps.run(list_questions(audit))
    return await plan.steps.map([diagnose(audit, target, len(questions)) for target in questions])


def worst_of(context: CauseContext, found: list[Diagnosis]) -> Diagnosis:
    """That of the finding which `shortcuts` describes, unless there is nothing to say of it and more of another."""
    order = [fit.target for fit in context.fits] + list(context.targets)

    def priority(diagnosis: Diagnosis) -> tuple[bool, bool, int]:
        is_inseparable = diagnosis.likeliest is not None and diagnosis.likeliest.role == "inseparable"
        is_troubled = diagnosis.has_shortcut or diagnosis.likeliest is not None
        return not is_inseparable, not is_troubled, order.index(diagnosis.target)

    return min(found, key=priority)


def deciding(context: CauseContext, found: list[Diagnosis]) -> Diagnosis | None:
    """The question on which remedies are tried: any finding if it has a cause, else the worst common one that has."""
    worst = worst_of(context, found)  # only it is given apparent sources, in place of a cause
    common = [each for each in found if each.is_common and (each.named_cause or (each is worst and each.has_shortcut))]
    if not common:
        return None
    return common[0] if context.multi_label and common[0].target == context.targets[0] else worst_of(context, common)
