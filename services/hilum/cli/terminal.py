"""What the commands print."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hilum.cli.text import printable
from hilum.domain.catalogue import USABLE, Labelling, describe_classes
from hilum.domain.hiding import Hider, stand_ins_for_splits
from hilum.domain.identities.paths import private_stand_ins
from hilum.domain.report import Report
from hilum.domain.wording import count, listing
from hilum.engine.local import Progress

_COLOURS = {
    "pass": "green", "warn": "yellow", "fail": "red", "not_assessed": "dim", "inconclusive": "magenta",
    "accept": "green", "accept_in_part": "yellow", "send_back": "red",
}  # fmt: skip

console = Console(highlight=False)


def say(line: str, style: str = "") -> None:
    console.print(Text(printable(line), style), soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """One bar for the current stage. Without a terminal, each stage's name goes to standard error."""
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    errors, announced = Console(stderr=True), set()
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        task = display.add_task("Starting", total=None)

        def update(title: str, done: int, total: int) -> None:
            display.update(task, description=title, completed=done, total=max(total, 1))
            if not console.is_terminal and total > 1 and title not in announced:
                announced.add(title)
                errors.print(f"{title}...", highlight=False)

        yield update


def _describe_files(files: pl.DataFrame) -> str:
    images = files.filter(USABLE)
    line = count(images.height, "image file")
    if patients := images.drop_nulls("patient").n_unique(["source", "patient"]):
        line += f" of {count(patients, 'patient')}"
    if splits := sorted(images["split"].drop_nulls().value_counts().rows()):
        line += f" ({listing(f'{name} {size:,}' for name, size in splits)})"
    if others := sorted(files.filter(~USABLE)["status"].value_counts().rows()):
        line += f"; {listing(f'{size:,} {status}' for status, size in others)}"
    return f"{line}."


def say_understanding(files: pl.DataFrame, labelling: Labelling, *, anonymous: bool = False) -> None:
    """What a terminal shows often ends up in a log, so `anonymous` holds here too."""
    lines = (*labelling.understanding, describe_classes(files.filter(USABLE), labelling), _describe_files(files))
    private = private_stand_ins(files, "\n".join((*lines, *labelling.warnings)))
    hide = Hider(stand_ins_for_splits(files) | labelling.stand_ins | private if anonymous else private)
    for line in lines:
        say(hide(line))
    for warning in labelling.warnings:
        say(hide(f"Warning: {warning}."), "yellow")


def say_report(report: Report, out: Path) -> None:
    table = Table.grid(padding=(0, 2))
    for name, finding in report.checks.items():
        table.add_row(
            Text(finding.status.replace("_", " "), f"bold {_COLOURS[finding.status]}"),
            name,
            Text(printable(finding.summary)),
        )
    console.print()
    if report.decision:
        say(
            f"{report.decision.replace('_', ' ').upper()}. {report.decision_reason}",
            f"bold {_COLOURS[report.decision]}",
        )
        console.print()
    console.print(table, "")
    say(f"{report.verdict.upper()}. {report.headline}", f"bold {_COLOURS[report.verdict]}")
    say(f"Report: {out / 'report.html'}")
