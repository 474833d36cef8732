"""The plan of an audit, which follows from what its checks need."""

import datetime
from collections.abc import Iterable
from typing import Any

import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Check
from hilum.checks.needs import Audit, Need, Plan, in_order
from hilum.checks.performance.scored import given_scores
from hilum.checks.registry import checks_for, select_checks
from hilum.checks.shared.held_out import model_studies
from hilum.domain.catalogue import Catalogue
from hilum.domain.dossier import Dossier
from hilum.domain.flags import joined
from hilum.domain.outputs import PREDICTIONS
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec, Job
from hilum.domain.values import Outputs, Table, Value
from hilum.engine.measures import Measure
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion.measures import OriginalMeasure
from hilum.ingestion.remembering import remember
from hilum.ingestion.steps import Survey, ingest, surveyed
from hilum.report.compose import Occasion, compose_report
from hilum.report.decision import decide
from hilum.report.dossier.compose import compose_dossier, predictions_csv, score_all
from hilum.report.page import render_page
from hilum.report.sheet import SHEET_FILE, requests_for, sheet_csv
from hilum.report.tables import flags_csv, images_csv


def _rounded(value: Any) -> Any:
    """Digits past these are noise, and differ between machines."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.4g}") if abs(value) < 1 else round(value, 4)
    return value


class CheckResult(Value):
    finding: Finding
    flags: Table
    columns: Table | None
    stand_ins: dict[str, str]


@step("orchestrator", "Running checks")
def run_check(workspace: Workspace, audit: Audit, check: str) -> CheckResult:
    answer = checks_for(audit.options)[check].run(Context(workspace, audit))
    return CheckResult(
        finding=Finding.model_validate(_rounded(answer.finding.model_dump())),
        flags=workspace.put_table(joined(answer.flags).with_columns(check=pl.lit(check))),
        columns=None if answer.columns is None else workspace.put_table(answer.columns),
        stand_ins=answer.stand_ins,
    )


@step("orchestrator", "Writing the report", pure=False)
def today(_workspace: Workspace) -> datetime.date:
    """A step of its own, since a plan has no clock and the report's step is cached."""
    return datetime.date.today()


@step("orchestrator", "Writing the report")
def write_report(workspace: Workspace, audit: Audit, by_check: dict[str, CheckResult], occasion: Occasion) -> Outputs:
    results = by_check.values()
    context = Context(workspace, audit)
    stand_ins = {text: stand_in for result in results for text, stand_in in result.stand_ins.items()}
    findings = {name: result.finding for name, result in by_check.items()}
    columns = [workspace.table(result.columns) for result in results if result.columns is not None]
    flags = workspace.tables([result.flags for result in results]).unique(["row", "flag"], keep="last")
    requests = requests_for(context.rows, flags)
    scored = score_all(context) if "performance" in findings else []
    dossier = (
        Dossier.model_validate(_rounded(compose_dossier(context, scored, findings).model_dump())) if scored else None
    )
    report = compose_report(context, findings, decide(context, findings, flags, requests), stand_ins, occasion, dossier)
    files = {
        SHEET_FILE: sheet_csv(
            context.rows, requests, findings, wants_all=occasion.is_watched and report.decision == "send_back"
        ),
        "images.csv": images_csv(context.rows, context.catalogue, columns, flags),
        "flags.csv": flags_csv(context.rows, flags),
        "report.html": render_page(report),
        "report.json": report.model_dump_json(indent=1),
    }
    if scored:
        files[PREDICTIONS] = predictions_csv(context, scored)
    return Outputs(files={name: workspace.put_blob(text.encode()) for name, text in files.items()})


@step("orchestrator", "Running checks")
def set_aside(workspace: Workspace, catalogue: Catalogue, flags: list[Table]) -> Catalogue:
    """The catalogue with `screened_out`: why a screen drops the image."""
    dropped = workspace.tables(flags).filter(action="drop").unique("row", keep="first", maintain_order=True)
    reasons = dropped.select("row", screened_out=pl.coalesce("detail", "flag"))
    rows = workspace.table(catalogue.table).drop("screened_out")
    rows = rows.join(reasons, on="row", how="left", maintain_order="left")
    return workspace.put_catalogue(catalogue, rows.with_columns(reason=pl.coalesce("screened_out", "reason")))


def needs_of(checks: Iterable[Check], options: AuditSpec, found: Survey) -> list[Need[Any] | Measure]:
    declared = [each for check in checks for each in check.needs]
    return in_order(declared, lambda when: when(options, found.labelling))


async def _run_checks(plan: Plan, checks: list[Check], found: Survey) -> dict[str, CheckResult]:
    for wanted in needs_of(checks, plan.options, found):
        if plan.catalogue.usable or (isinstance(wanted, Need) and wanted.without_images):
            await plan.prepare(wanted)
    results = await plan.steps.map([run_check(plan.audit(*check.needs), check.name) for check in checks])
    return {check.name: result for check, result in zip(checks, results, strict=True)}


async def _audit(steps: Steps, job: Job, options: AuditSpec) -> Outputs:
    plan = Plan(steps, job, options)
    checks = select_checks(options)
    found = await surveyed(steps, job.datasets)
    needs = needs_of(checks, options, found)
    for each in needs:
        if isinstance(each, Need) and each.early:
            await plan.prepare(each)
    of_originals = [each for each in needs if isinstance(each, OriginalMeasure)]
    while_decoding = tuple(each.name for each in of_originals if not each.identity())
    plan.catalogue = await ingest(steps, job.datasets, found, options, while_decoding)
    # These depend on nothing, and the tables that other needs draw from the catalogue should have them.
    for measure in of_originals if plan.catalogue.usable else ():
        await plan.prepare(measure)
    results = await _run_checks(plan, [check for check in checks if check.screens], found)
    if results:
        plan.catalogue = await steps.run(set_aside(plan.catalogue, [result.flags for result in results.values()]))
    results |= await _run_checks(plan, [check for check in checks if not check.screens], found)
    by_check = {check.name: results[check.name] for check in checks}
    if job.remember_as:
        await remember(steps, job.remember_as, plan.catalogue.table)
    occasion = Occasion(
        date=await steps.run(today()),
        is_cleaned=[dataset.options.cleaned for dataset in job.datasets] == [True],
        is_watched=bool(job.remember_as),
        unread_deliveries=job.delivered.unread if job.delivered else 0,
    )
    return await steps.run(write_report(plan.audit(given_scores, model_studies), by_check, occasion))


async def audit(steps: Steps, job: Job) -> Outputs:
    return await _audit(steps, job, job.spec(AuditSpec))


async def compare(steps: Steps, job: Job) -> Outputs:
    """An audit that has no verdict without `external`."""
    options = job.spec(AuditSpec)
    required = tuple(dict.fromkeys([*options.policy.required, "external"]))
    policy = options.policy.model_copy(update={"required": required})
    options = options.model_copy(update={"checks": ("external",), "policy": policy, "against": ()})
    return await _audit(steps, job, options)
