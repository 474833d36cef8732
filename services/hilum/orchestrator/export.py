"""The plan of an export."""

from hilum.domain.errors import InputError
from hilum.domain.export import ExportSummary
from hilum.domain.specs import ExportSpec, Job
from hilum.domain.values import Outputs
from hilum.engine.steps import Steps
from hilum.report.delivered import for_reviewers
from hilum.report.export.steps import finish_export, keep_summary, prepare_export, write_pictures

_MOST_FILES_PER_STEP = 50
_FEWEST_STEPS = 64
"""A file may be a whole scan, so small exports are cut fine to keep every worker busy."""


async def export(steps: Steps, spec: ExportSpec) -> ExportSummary:
    prepared = await steps.run(prepare_export(spec))
    parts = prepared.files.parts(min(_MOST_FILES_PER_STEP, len(prepared.files) // _FEWEST_STEPS + 1))
    outcomes = await steps.map([write_pictures(spec, prepared, part) for part in parts])
    return await steps.run(finish_export(spec, prepared, outcomes))


async def export_delivery(steps: Steps, job: Job) -> Outputs:
    if job.export is None:
        raise InputError("only a delivery can be exported by a server")
    return await steps.run(keep_summary(for_reviewers(await export(steps, job.export), job.export.audit)))
