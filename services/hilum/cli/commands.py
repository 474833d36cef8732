"""What the commands that work on datasets do."""

import gc
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import polars as pl

from hilum.api import run_audit, run_export
from hilum.app.embedded import embedded
from hilum.app.options.building import export_spec
from hilum.app.out_folder import check_spares_inputs, check_writable, write_outputs
from hilum.app.own_words import Typed
from hilum.cli.demo import STORY, add_unfit_images, draw_dataset
from hilum.cli.jobs import Flags, backend, job_of
from hilum.cli.terminal import progress_bar, say, say_checks, say_conclusion, say_understanding
from hilum.domain.catalogue import USABLE
from hilum.domain.errors import InputError
from hilum.domain.report import Report
from hilum.domain.specs import AuditSpec, JobKind
from hilum.domain.wording import count, duration, listing, quoted
from hilum.engine.opening import store_of
from hilum.engine.settings import load_settings
from hilum.imaging.phantom import FAINT
from hilum.ingestion.files import without_suffix
from hilum.ingestion.reading import root_of
from hilum.ingestion.steps import surveyed
from hilum.orchestrator.estimate import expected_seconds

_DEMO_MARK = ".hilum-demo"
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _audited(kind: JobKind, datasets: Sequence[str], out: Path, flags: Flags) -> Report:
    job = job_of(kind, datasets, flags)
    with backend(job, flags) as hilum:
        report = run_audit(hilum, job, out, Typed(datasets, flags))
    say_checks(report)
    return report


def audit(kind: JobKind, datasets: Sequence[str], out: Path, flags: Flags) -> Report:
    report = _audited(kind, datasets, out, flags)
    say_conclusion(report, out)
    return report


def export(datasets: Sequence[str], audit: str, out: str, flags: Flags) -> None:
    spec = export_spec(datasets, audit, out, flags)
    with progress_bar() as progress, embedded(progress) as hilum:
        summary = run_export(hilum, spec)
    for note in summary.notes:
        say(note)
    for warning in summary.warnings:
        say(f"Warning: {warning}", "yellow")
    say(f"Export: {out}")


def inspect(datasets: Sequence[str], flags: Flags) -> None:
    job = job_of("audit", datasets, flags | {"server": None})  # it only lists, so it always runs here
    options = job.spec(AuditSpec)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # else a fifth of the time goes to walking rows that are all in use
    with embedded() as hilum:
        found = hilum.steps.complete(surveyed(hilum.steps, job.datasets))
        files = hilum.workspace.table(found.listing)
        seconds = expected_seconds(hilum.workspace, job, found)
    say_understanding(files, found.labelling, anonymous=options.anonymous)
    if columns := sorted({name for values in files["table_values"].unique() for name in json.loads(values)}):
        say(f"Other columns, tried as attributes: {quoted(columns, most=40)}.")
    if found.withheld:
        say(f"Columns left out because they may identify someone: {quoted(found.withheld, most=40)}.")
    if not files["patient"].count():
        say(
            "No table or pattern names the patients. Unless DICOM headers do, patient leakage is not "
            "assessed; see --patient-pattern."
        )
    say(f"A first audit should take about {duration(seconds)} on {count(hilum.settings.workers, 'core')}.")


def _mask_names(rows: pl.DataFrame) -> dict[int, str]:
    """The image's stem, with the frame for a volume, or its whole name where two files share a stem."""
    stems = {path: without_suffix(path) for path in rows["path"]}
    sharing, frames = Counter(stem.casefold() for stem in stems.values()), Counter(rows["path"])
    names = {}
    for row, path, frame in rows.select("row", "path", "frame").iter_rows():
        name = path if sharing[stems[path].casefold()] > 1 else stems[path]
        if frames[path] > 1:
            name += f"_{frame:04d}"
        names[row] = "/".join(part for part in PurePosixPath(name).parts if part not in {"/", ".."}) + ".png"
    return names


def segment(dataset: str, out: Path, flags: Flags) -> None:
    job = job_of("segment", [dataset], flags)
    check_writable(out)
    kind = "X-ray"
    doubtful: list[tuple[str, str]] = []

    def mask_files() -> Iterator[tuple[str, bytes]]:
        nonlocal kind
        for table_name, masks in tables:
            if table_name.startswith("ct/"):
                kind = "CT"
            for row, problem, png in masks.iter_rows():
                if problem:
                    doubtful.append((names[row], problem))
                yield names[row], png

    with backend(job, flags) as hilum:
        tables = ((name, pl.read_parquet(content)) for name, content in hilum.run(job))
        _, rows = next(tables)
        names = _mask_names(rows.filter(USABLE))
        if "://" not in dataset:
            root = Path(str(root_of(job.datasets[0].location)))
            check_spares_inputs((out / name for name in names.values()), (root / path for path in rows["path"]))
        write_outputs(out, mask_files())
    for path, reason in rows.filter(status="unreadable").select("path", "reason").sort("path").iter_rows():
        say(f"Unreadable: {path}: {reason}.", "yellow")
    if not names:
        raise InputError(f"no image in {dataset} could be read")
    for name, problem in sorted(doubtful):
        say(f"Doubtful: {name}: {problem}.", "yellow")
    wrote = f"Wrote {count(len(names), f'{kind} lung mask')} to {out}"
    say(f"{wrote}; {len(doubtful):,} doubtful." if doubtful else f"{wrote}.")


def demo(out: Path, flags: Flags) -> None:
    check_writable(out)
    dataset = out / "demo-dataset"
    if dataset.exists() and not (dataset / _DEMO_MARK).exists():
        raise InputError(f"{dataset} exists and is not Hilum's; choose another --out")
    write_outputs(dataset, [(_DEMO_MARK, b"")])
    say(STORY)
    draw_dataset(dataset, density=FAINT)
    add_unfit_images(dataset)
    report = _audited("audit", [str(dataset)], out, flags)
    say("")
    say("A real delivery with names in it would go back to its sender. The demo exports this one, to show how.")
    export([str(dataset)], str(out), str(out / "training-set"), {})
    say_conclusion(report, out)


def expire(days: float | None, *, cache: bool, fingerprints: bool, dry_run: bool) -> None:
    from hilum.app import expiry

    if days is None and (fingerprints or not cache):
        raise InputError("give --older-than DAYS, or --cache alone")
    gone = expiry.expire(store_of(load_settings()), days, cache=cache, fingerprints=fingerprints, dry_run=dry_run)
    parts = ["the cache" if kind == "cache" else count(number, kind) for kind, number in gone.items()]
    say(f"{'Would delete' if dry_run else 'Deleted'} {listing(parts) or 'nothing'}.")
