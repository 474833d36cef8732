"""Gathers the findings into a report."""

import base64
import datetime
from collections.abc import Mapping
from importlib.metadata import version

from hilum.checks.context import Context
from hilum.checks.registry import WholePolicy
from hilum.domain import policy
from hilum.domain.catalogue import USABLE, class_sizes, describe_classes
from hilum.domain.dossier import Dossier
from hilum.domain.evidence import Gallery
from hilum.domain.policy import Policy
from hilum.domain.report import DatasetSummary, Finding, Report
from hilum.domain.values import Blob, Value
from hilum.domain.wording import listing
from hilum.report.anonymous import reworded, without_names, without_private_paths
from hilum.report.appendix import in_line_with_shortcuts
from hilum.report.command import Words, command_for
from hilum.report.decision import Decided
from hilum.report.delivered import as_site_settings, not_yet_compared
from hilum.report.headline import headline
from hilum.report.next_step import Situation, cost_of, next_step
from hilum.report.obstacle import obstacle_of


class Occasion(Value):
    """What the report is told of its job, and no check is."""

    date: datetime.date
    is_cleaned: bool
    is_watched: bool
    unread_deliveries: int = 0


def _dataset(context: Context) -> DatasetSummary:
    catalogue, rows = context.catalogue, context.rows.filter(USABLE)
    classes = class_sizes(rows, multi_label=catalogue.labelling.multi_label)
    understanding = [*catalogue.labelling.understanding, describe_classes(rows, catalogue.labelling)]
    if varying := [attribute.name for attribute in catalogue.attributes if rows[attribute.column].n_unique() > 1]:
        understanding.append(f"Attributes that vary: {listing(varying, most=30)}.")
    return DatasetSummary(
        names=list(catalogue.names),
        modality=catalogue.modality,
        usable=rows.height,
        patients=rows["patient"].drop_nulls().n_unique() or None,
        classes=classes,
        splits=dict(
            sorted(rows["split"].drop_nulls().value_counts().rows(), key=lambda size: (-size[1], size[0]))[:20]
        ),
        understanding=understanding,
    )


def compose_report(
    context: Context,
    findings: Mapping[str, Finding],
    decided: Decided,
    stand_ins: dict[str, str],
    occasion: Occasion,
    dossier: Dossier | None,
) -> Report:
    options = context.options
    decision, decision_reason, awaits_a_look = decided
    findings = in_line_with_shortcuts(findings)
    if occasion.unread_deliveries:
        findings = not_yet_compared(findings)
    if options.anonymous:
        findings = {
            name: f.model_copy(update={"evidence": [e for e in f.evidence if not e.identifying]})
            for name, f in findings.items()
        }
    verdict = policy.verdict(
        context.policy, {name: finding.status for name, finding in findings.items()}, options.checks
    )
    exhibits = [exhibit for finding in findings.values() for exhibit in finding.evidence]
    exhibits += dossier.exhibits if dossier else []
    galleries = [exhibit for exhibit in exhibits if isinstance(exhibit, Gallery)]
    keys = [tile.image for gallery in galleries for strip in gallery.strips for tile in strip.tiles]
    obstacle = obstacle_of(context, findings)
    step = next_step(
        Situation(options, findings, decision, obstacle, occasion.is_cleaned, occasion.is_watched, awaits_a_look)
    )
    report = Report(
        hilum_version=version("hilum"),
        date=occasion.date,
        decision=decision,
        decision_reason=decision_reason,
        verdict=verdict,
        headline=headline(options, verdict, findings, decision, obstacle, awaits_a_look=awaits_a_look),
        cost=cost_of(findings),
        next_step=" ".join(step.sentences),
        next_action=step.action,
        next_command=command_for(step.action, Words()),
        dataset=_dataset(context),
        checks=dict(findings),
        seed=options.seed,
        anonymous=options.anonymous,
        policy=Policy(**WholePolicy(**context.policy.model_dump()).model_dump()),
        evidence=dossier,
        images={key: base64.b64encode(context.workspace.blob(Blob(digest=key))).decode() for key in keys},
    )
    report = without_private_paths(report, context)
    if occasion.is_watched:
        report = reworded(report, as_site_settings)
    return without_names(report, context, stand_ins) if options.anonymous else report
