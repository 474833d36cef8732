"""The Python way in."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from hilum.app.embedded import Embedded, embedded
from hilum.app.options.building import build_job, export_spec
from hilum.app.options.locations import Location
from hilum.app.out_folder import check_spares_foreign_flags, check_spares_inputs, check_writable, write_outputs
from hilum.app.own_words import Typed, own_words
from hilum.domain.export import ExportSummary
from hilum.domain.report import Report
from hilum.domain.specs import AuditSpec, ExportSpec, Job
from hilum.orchestrator import export as export_plan
from hilum.report.command import command_for
from hilum.report.page import with_command


class Backend(Protocol):
    """This process, or a server."""

    def run(self, job: Job) -> Iterator[tuple[str, bytes]]:
        """The job's files, one at a time."""
        ...


def run_audit(backend: Backend, job: Job, out: Path | None, typed: Typed | None = None) -> Report:
    """With `out` and `typed`, it fills in the next command. So the user's paths reach no server and no cache."""
    if out is not None:
        check_writable(out)
        inputs = [path for dataset in job.datasets for path in (dataset.location, *dataset.options.labels)]
        check_spares_inputs([out / "images.csv", out / "flags.csv"], [*inputs, *job.spec(AuditSpec).predictions])
        check_spares_foreign_flags(out)
    files = dict(backend.run(job))
    report = Report.model_validate_json(files["report.json"])
    if out is None:
        return report
    if typed and report.next_action:
        report.next_command = command_for(report.next_action, own_words(typed, job, out, report))
        files["report.json"] = report.model_dump_json(indent=1).encode()
        files["report.html"] = with_command(files["report.html"].decode(), report).encode()
    write_outputs(out, files.items())
    return report


def audit(
    dataset: Location | list[Location],
    *more: Location,
    out: Location | None = None,
    config: Location | None = None,
    **options: Any,
) -> Report:
    """Audit a folder, zip, label table or `s3://` prefix; several are audited as one merge.

    `options` are those of `hilum.yaml`, such as `label_column="finding"` or `checks=["duplicates"]`. `model` may also
    be a `torch.nn.Module`, which is run as it is. With `out`, the output files are written there.
    Raises `InputError` for bad input, and `HilumError` for any other failure that can be explained.
    """
    datasets = [*(dataset if isinstance(dataset, list) else [dataset]), *more]
    job = build_job("audit", datasets, options, config)
    with embedded() as hilum:
        return run_audit(hilum, job, None if out is None else Path(out), Typed(datasets, options | {"config": config}))


def run_export(hilum: Embedded, spec: ExportSpec) -> ExportSummary:
    return hilum.steps.complete(export_plan.export(hilum.steps, spec))


def export(
    dataset: Location | list[Location],
    *more: Location,
    audit: Location,
    out: Location,
    size: int | None = None,
    bits: int = 8,
) -> ExportSummary:
    """Write the images that an audit keeps as a training set, in a folder or an `s3://` prefix.

    `audit` is the folder of that audit, whose `flags.csv` and `images.csv` may have been edited. `size` is the most
    pixels on an image's longer side, and `bits` is 8 or 16. Read the result's `warnings`. Raises as `audit` does.
    """
    datasets = [*(dataset if isinstance(dataset, list) else [dataset]), *more]
    spec = export_spec(datasets, audit, out, {"size": size, "bits": bits})
    with embedded() as hilum:
        return run_export(hilum, spec)
