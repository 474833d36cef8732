"""What the commands do."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from hilum.api import run_audit
from hilum.cli.terminal import progress_bar, say, say_report, say_understanding
from hilum.config import build_request
from hilum.demo import STORY, draw_dataset
from hilum.domain.errors import InputError
from hilum.domain.manifest import USABLE
from hilum.domain.options import AuditRequest
from hilum.domain.report import Report
from hilum.domain.wording import count, quoted
from hilum.embedded import embedded
from hilum.ingestion.files import without_suffix
from hilum.ingestion.reading import root_of
from hilum.ingestion.steps import SURVEY, Survey, SurveyRequest
from hilum.models import pretrained
from hilum.orchestrator import plan
from hilum.orchestrator.checks import select_checks
from hilum.orchestrator.duration import expected_seconds
from hilum.outputs import check_spares_inputs, check_writable, write_output
from hilum.runtime.settings import load_settings

Flags = dict[str, Any]
_DEMO_MARK = ".hilum-demo"


def _request(datasets: Sequence[str], flags: Flags) -> AuditRequest:
    return build_request(
        datasets, {name: value for name, value in flags.items() if name != "config"}, flags.get("config")
    )


def audit(datasets: Sequence[str], out: Path, flags: Flags) -> Report:
    request = _request(datasets, flags)
    surveys: list[Survey] = []

    def say_first_survey(response: object) -> None:
        if isinstance(response, Survey) and not surveys:
            surveys.append(response)
            say_understanding(hilum.workspace.table(response.listing), response.labelling)

    with progress_bar() as progress, embedded(progress, say_first_survey) as hilum:
        report = run_audit(hilum, request, out)
    say_report(report, out)
    return report


def inspect(datasets: Sequence[str], flags: Flags) -> None:
    request = _request(datasets, flags)
    with embedded() as hilum:
        survey = hilum.steps.complete(hilum.steps.run(SURVEY, SurveyRequest(datasets=request.datasets)))
        files = hilum.workspace.table(survey.listing)
        seconds = expected_seconds(survey, select_checks(request.options)) / hilum.settings.workers
    say_understanding(files, survey.labelling)
    if columns := sorted({name for values in files["table_values"].unique() for name in json.loads(values)}):
        say(f"Other columns, tried as attributes: {quoted(columns, most=40)}.")
    if survey.withheld:
        say(f"Columns left out because they may identify someone: {quoted(survey.withheld, most=40)}.")
    if not files["patient"].count():
        say(
            "No table or pattern names the patients. Unless DICOM headers do, patient leakage is not "
            "assessed; see --patient-pattern."
        )
    duration = count(max(round(seconds / 60), 1), "minute") if seconds < 7200 else count(round(seconds / 3600), "hour")
    say(f"A first audit should take about {duration} on {count(hilum.settings.workers, 'core')}.")


def _mask_names(rows: pl.DataFrame) -> dict[int, str]:
    """The image's stem, with the frame for a volume, or its whole name where two files share a stem."""
    stems = {path: without_suffix(path) for path in rows["path"]}
    sharing, frames = Counter(stem.casefold() for stem in stems.values()), Counter(rows["path"])
    names = {}
    for row, path, frame in rows.select("row", "path", "frame").iter_rows():
        name = (path if sharing[stems[path].casefold()] > 1 else stems[path]) + f"_{frame:04d}" * (frames[path] > 1)
        names[row] = "/".join(part for part in PurePosixPath(name).parts if part not in {"/", ".."}) + ".png"
    return names


def segment(dataset: str, out: Path, flags: Flags, *, behind_heart: bool) -> None:
    request = _request([dataset], flags)
    check_writable(out)
    with progress_bar() as progress, embedded(progress) as hilum:
        work = plan.segment(hilum.steps, request.datasets[0], request.options.modality, behind_heart=behind_heart)
        manifest, parts = hilum.steps.complete(work)
        rows = hilum.workspace.table(manifest.table)
        names, doubtful = _mask_names(rows.filter(USABLE)), []
        root = root_of(request.datasets[0].location)
        check_spares_inputs((out / name for name in names.values()), (root / path for path in rows["path"]))
        for part in parts:
            for row, problem, png in hilum.workspace.table(part).iter_rows():
                write_output(out, names[row], png)
                doubtful += [(names[row], problem)] if problem else []
    for path, reason in rows.filter(status="unreadable").select("path", "reason").sort("path").iter_rows():
        say(f"Unreadable: {path}: {reason}.", "yellow")
    if not names:
        raise InputError(f"no image in {dataset} could be read")
    for name, problem in sorted(doubtful):
        say(f"Doubtful: {name}: {problem}.", "yellow")
    kind = "CT" if manifest.modality == "ct" else "X-ray"
    say(
        f"Wrote {count(len(names), f'{kind} lung mask')} to {out}"
        + f"; {len(doubtful):,} doubtful" * bool(doubtful)
        + "."
    )


def demo(out: Path) -> None:
    check_writable(out)
    dataset = out / "demo-dataset"
    if dataset.exists() and not (dataset / _DEMO_MARK).exists():
        raise InputError(f"{dataset} exists and is not Hilum's; choose another --out")
    write_output(dataset, _DEMO_MARK, b"")
    say(STORY)
    draw_dataset(dataset)
    audit([str(dataset)], out, {})


def list_models() -> None:
    path = pretrained.weights_path(load_settings().models)
    say(f"{pretrained.BACKBONE}: " + (str(path) if path.exists() else "not downloaded; run 'hilum models pull'"))
    say("In the package: the X-ray and CT lung segmenters, and the duplicate fingerprint.")


def pull_models() -> None:
    say(f"{pretrained.BACKBONE}: {pretrained.pull(load_settings().models)}")
