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
from hilum.domain.manifest import USABLE, Labelling, describe_classes
from hilum.domain.report import Report
from hilum.domain.wording import count, listing
from hilum.runtime.local import Progress

_COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "not_assessed": "dim", "inconclusive": "magenta"}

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


def say_understanding(files: pl.DataFrame, labelling: Labelling) -> None:
    images = files.filter(USABLE)
    for line in (*labelling.understanding, describe_classes(images, labelling)):
        say(line)
    others = [f"{size:,} {status}" for status, size in sorted(files.filter(~USABLE)["status"].value_counts().rows())]
    patients = images.drop_nulls("patient").n_unique(["dataset", "patient"])
    splits = listing(f"{name} {size:,}" for name, size in sorted(images["split"].drop_nulls().value_counts().rows()))
    line = (
        count(images.height, "image file")
        + f" of {count(patients, 'patient')}" * bool(patients)
        + f" ({splits})" * bool(splits)
    )
    say(line + f"; {listing(others)}" * bool(others) + ".")
    for warning in labelling.warnings:
        say(f"Warning: {warning}.", "yellow")


def say_report(report: Report, out: Path) -> None:
    table = Table.grid(padding=(0, 2))
    for name, finding in report.checks.items():
        table.add_row(
            Text(finding.status.replace("_", " "), f"bold {_COLOURS[finding.status]}"),
            name,
            Text(printable(finding.summary)),
        )
    console.print("", table, "")
    say(f"{report.verdict.upper()}. {report.headline}", f"bold {_COLOURS[report.verdict]}")
    say(f"Report: {out / 'report.html'}")
