"""What the commands print."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from rich import progress as bars
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hilum.cli.text import printable
from hilum.domain.catalogue import USABLE, Labelling, describe_classes
from hilum.domain.hiding import Hider, stand_ins_for_splits
from hilum.domain.identities.paths import private_stand_ins
from hilum.domain.report import Finding, Report
from hilum.domain.wording import count, listing
from hilum.engine.local import Progress
from hilum.report.appendix import main_and_appendix
from hilum.report.command import explain_blanks
from hilum.report.opening import opening_of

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


def _say_findings(findings: dict[str, Finding]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=len("not assessed"))
    table.add_column(min_width=len("segmentation"))
    table.add_column(overflow="fold")
    for name, finding in findings.items():
        status = Text(finding.status.replace("_", " "), f"bold {_COLOURS[finding.status]}")
        table.add_row(status, name, Text(printable(finding.summary)))
    console.print(table)


def say_checks(report: Report) -> None:
    main, appendix = main_and_appendix(report.checks)
    console.print()
    _say_findings(main)
    if appendix:
        console.print()
        say("Appendix: the published analyses, which can only warn", "dim")
        _say_findings(appendix)


def _say_under(heading: str, *lines: str) -> None:
    console.print()
    say(heading, "bold")
    for line in filter(None, lines):
        console.print(Padding(Text(printable(line), overflow="fold"), (0, 0, 0, 2), expand=False))


def say_conclusion(report: Report, out: Path) -> None:
    """The same as the page opens with. It comes last, because the end is what stays on the screen."""
    opening = opening_of(report)
    console.print()
    console.rule(style="dim", characters="-")
    say(report.headline, f"bold {_COLOURS[opening.tone]}")
    decision = (report.decision or "no decision").replace("_", " ").upper()
    _say_under(f"The delivery: {decision}", report.decision_reason)
    summaries = [finding.summary for finding in opening.troubles.values()]
    _say_under(f"{opening.subject}: {report.verdict.upper()}", *summaries, opening.remark)
    if report.cost:
        _say_under("The cost", report.cost)
    if report.next_step:
        _say_under("What to do", report.next_step)
    console.print()
    say(f"Report: {out / 'report.html'}")
    if report.next_command:
        _say_under("Next command", explain_blanks(report.next_command))
        say(f"  {report.next_command}", "bold")  # on one line however long, so that it can be pasted
