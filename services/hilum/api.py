"""The Python way in."""

from pathlib import Path
from typing import Any

from hilum.config import Location, build_request
from hilum.domain.options import AuditRequest
from hilum.domain.report import Report
from hilum.embedded import Embedded, embedded
from hilum.orchestrator import plan
from hilum.outputs import check_spares_inputs, check_writable, write_output


def run_audit(hilum: Embedded, request: AuditRequest, out: Path | None) -> Report:
    if out is not None:
        check_writable(out)
        check_spares_inputs(
            [out / "images.csv"], [path for d in request.datasets for path in (d.location, *d.options.labels)]
        )
    files = hilum.steps.complete(plan.audit(hilum.steps, request)).files
    for name, blob in files.items():
        if out is not None:
            write_output(out, name, hilum.workspace.blob(blob))
    return Report.model_validate_json(hilum.workspace.blob(files["report.json"]))


def audit(
    dataset: Location | list[Location],
    *more: Location,
    out: Location | None = None,
    config: Location | None = None,
    **options: Any,
) -> Report:
    """Audit a folder, zip or label table; several are audited as one merge.

    `options` are those of `hilum.yaml`, such as `label_column="finding"` or `checks=["duplicates"]`.
    With `out`, the three output files are written there. Raises `InputError` for bad input, and
    `HilumError` for any other failure that can be explained.
    """
    request = build_request([*(dataset if isinstance(dataset, list) else [dataset]), *more], options, config)
    with embedded() as hilum:
        return run_audit(hilum, request, None if out is None else Path(out))
