"""Gathers the findings into a report."""

import base64
from collections.abc import Mapping
from importlib.metadata import version

from hilum.domain.evidence import Gallery
from hilum.domain.manifest import USABLE, class_sizes, describe_classes
from hilum.domain.report import DatasetSummary, Finding, Report
from hilum.domain.steps import Blob
from hilum.domain.wording import listing
from hilum.orchestrator import policy
from hilum.orchestrator.context import Context
from hilum.orchestrator.report.anonymous import without_names
from hilum.orchestrator.report.headline import headline


def _dataset(context: Context) -> DatasetSummary:
    manifest, rows = context.manifest, context.rows.filter(USABLE)
    classes = class_sizes(rows, multi_label=manifest.labelling.multi_label)
    understanding = [*manifest.labelling.understanding, describe_classes(rows, manifest.labelling)]
    if varying := [attribute.name for attribute in manifest.attributes if rows[attribute.column].n_unique() > 1]:
        understanding.append(f"Attributes that vary: {listing(varying, most=30)}.")
    return DatasetSummary(
        names=list(manifest.names),
        modality=manifest.modality,
        usable=rows.height,
        patients=rows["patient"].drop_nulls().n_unique() or None,
        classes=classes,
        splits=dict(
            sorted(rows["split"].drop_nulls().value_counts().rows(), key=lambda size: (-size[1], size[0]))[:20]
        ),
        understanding=understanding,
    )


def compose_report(context: Context, findings: Mapping[str, Finding]) -> Report:
    options = context.options
    if options.anonymous:
        findings = {
            name: f.model_copy(update={"evidence": [e for e in f.evidence if not e.identifying]})
            for name, f in findings.items()
        }
    verdict = policy.verdict(
        context.policy, {name: finding.status for name, finding in findings.items()}, options.checks
    )
    galleries = [
        exhibit for finding in findings.values() for exhibit in finding.evidence if isinstance(exhibit, Gallery)
    ]
    keys = [tile.image for gallery in galleries for strip in gallery.strips for tile in strip.tiles]
    report = Report(
        hilum_version=version("hilum"),
        verdict=verdict,
        headline=headline(options, verdict, findings),
        dataset=_dataset(context),
        checks=dict(findings),
        seed=options.seed,
        anonymous=options.anonymous,
        policy=context.policy,
        images={key: base64.b64encode(context.workspace.blob(Blob(digest=key))).decode() for key in keys},
    )
    return without_names(report, context) if options.anonymous else report
