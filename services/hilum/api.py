"""The Python way in."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from hilum.app.embedded import Embedded, embedded
from hilum.app.explanations import Explanations
from hilum.app.frames import as_files
from hilum.app.model_folder import check_model_folder, write_model
from hilum.app.options.building import build_job, export_spec
from hilum.app.options.locations import Location
from hilum.app.out_folder import (
    check_spares_foreign_flags,
    check_spares_images,
    check_spares_inputs,
    check_writable,
    sparing_predictions,
    write_outputs,
)
from hilum.app.own_words import Typed, own_words
from hilum.domain.errors import InputError
from hilum.domain.export import ExportSummary
from hilum.domain.report import Report, with_files
from hilum.domain.specs import AuditSpec, ExportSpec, Job, JobKind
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
    tables = [path for dataset in job.datasets for path in (dataset.location, *dataset.options.labels)]
    inputs = [*tables, *job.spec(AuditSpec).predictions]
    if out is not None:
        check_writable(out)
        check_spares_inputs([out / "images.csv", out / "flags.csv"], inputs)
        check_spares_foreign_flags(out)
    files = dict(backend.run(job))
    report = with_files(files)
    if out is None:
        return report
    if typed and report.next_action:
        report.next_command = command_for(report.next_action, own_words(typed, job, out, report))
        files["report.json"] = report.model_dump_json(indent=1).encode()
        files["report.html"] = with_command(files["report.html"].decode(), report).encode()
    written, obsolete = sparing_predictions(out, files, inputs)
    write_outputs(out, written.items(), obsolete=obsolete)
    return report


def _locations(first: Location | list[Location], more: tuple[Location, ...]) -> list[Location]:
    return [*(first if isinstance(first, list | tuple) else [first]), *more]


def _audited(
    kind: JobKind, datasets: list[Location], out: Location | None, config: Location | None, options: dict[str, Any]
) -> Report:
    with as_files(datasets, options) as saved:
        job = build_job(kind, datasets, saved, config)
        with embedded() as hilum:
            typed = Typed(datasets, options | {"config": config})
            return run_audit(hilum, job, None if out is None else Path(out), typed)


def audit(
    dataset: Location | list[Location],
    *more: Location,
    out: Location | None = None,
    config: Location | None = None,
    **options: Any,
) -> Report:
    """Audit a folder, zip, label table or `s3://` prefix; several are audited as one merge.

    `options` are those of `hilum.yaml`, such as `label_column="finding"` or `checks=["duplicates"]`. `model` may also
    be a `torch.nn.Module`, which is run as it is, and `labels` and `predictions` may be data frames or arrays.
    With `out`, the output files are written there.
    Raises `InputError` for bad input, and `HilumError` for any other failure that can be explained.
    """
    return _audited("audit", _locations(dataset, more), out, config, options)


def compare(
    dataset: Location | list[Location],
    *more: Location,
    out: Location | None = None,
    config: Location | None = None,
    **options: Any,
) -> Report:
    """Train on each hospital's dataset and test on the others, as `hilum compare` does. The rest is as in `audit`.

    To compare two models, give both to `audit`.
    """
    if options.get("model") is not None or options.get("predictions") is not None:
        raise InputError("compare is for datasets; to compare models, call audit(dataset, model=[first, second])")
    return _audited("compare", _locations(dataset, more), out, config, options)


def train(dataset: Location, *, out: Location, config: Location | None = None, **options: Any) -> Path:
    """Train a classifier, and write it to the folder `out`. That is returned, and can be given as `model`.

    `options` are the flags of `hilum train`. To apply an audit's remedy, give `labels=report.table, cleaned=True`.
    """
    with as_files([dataset], options) as saved:
        job = build_job("train", [dataset], saved, config)
        check_model_folder(job, Path(out))
        with embedded() as hilum:
            write_model(Path(out), hilum.run(job))
    return Path(out)


def explain(
    image: Location | list[Location], *more: Location, model: Any, out: Location | None = None, **options: Any
) -> Explanations:
    """Predict for some images, or those of a folder, and draw heatmaps. `model` may be a list.

    `options` are the flags of `hilum explain`, with `explained_class` for `--class`. With `out`, its files are written.
    """
    job = build_job("explain", _locations(image, more), options | {"model": model})
    if out is not None:
        check_spares_images(job, Path(out))
    with embedded() as hilum:
        files = dict(hilum.run(job))
    if out is not None:
        write_outputs(Path(out), files.items())
    return Explanations(files)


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
    spec = export_spec(_locations(dataset, more), audit, out, {"size": size, "bits": bits})
    with embedded() as hilum:
        return run_export(hilum, spec)
