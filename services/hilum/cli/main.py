"""The commands and their flags. The work is imported only when a command runs, so that help is instant."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hilum.cli.dataset_flags import reads_datasets
from hilum.domain.errors import HilumError, InputError

app = typer.Typer(
    help="Audit chest X-ray and CT datasets for shortcuts, duplicates and leaks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
models = typer.Typer(help="List or fetch pretrained weights.", rich_markup_mode=None)
app.add_typer(models, name="models")

_DATASET = "A folder, a zip or a label table."
Datasets = Annotated[list[str], typer.Argument(metavar="DATASET...", help=f"{_DATASET} Several are read as one merge.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"hilum {version('hilum')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
@reads_datasets
def audit(
    datasets: Datasets,
    out: Out,
    masks: Annotated[
        str | None, typer.Option(metavar="DIR", help="Your own lung masks, named as their images are.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="DATASET", help="Look for these images there too. Repeatable.")
    ] = None,
    checks: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Run only these, and what they need.")
    ] = None,
    profile: Annotated[Literal["standard"] | None, typer.Option(help="Linear probes on a frozen network.")] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Decides samples, folds and the suggested split. Default 0.")
    ] = None,
    cleaned: Annotated[
        bool, typer.Option("--cleaned", help="Audit what an images.csv, given with --labels, keeps.")
    ] = False,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Leave file names and patients' pictures out of the report.")
    ] = False,
    fdr_threshold: Annotated[
        float | None, typer.Option(metavar="X", help="Share of a heatmap's maximum that counts. Default 0.9.")
    ] = None,
    **reading: Any,
) -> None:
    """Audit a dataset, and write report.html, report.json and images.csv.

    Exit status: 0 pass or warn; 1 fail or inconclusive; 2 bad usage or input; 3 anything else.
    """
    from hilum.cli import commands

    options = {
        "masks": masks,
        "against": against,
        "checks": checks,
        "profile": profile,
        "seed": seed,
        "fdr_threshold": fdr_threshold,
    }
    report = commands.audit(
        datasets, out, reading | options | {"cleaned": cleaned or None, "anonymous": anonymous or None}
    )
    raise typer.Exit(0 if report.verdict in {"pass", "warn"} else 1)


@app.command()
@reads_datasets
def inspect(datasets: Datasets, **reading: Any) -> None:
    """Say how a dataset is understood and how long its audit will take. Decodes nothing."""
    from hilum.cli import commands

    commands.inspect(datasets, reading)


@app.command()
@reads_datasets
def segment(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help=_DATASET)],
    out: Out,
    behind_heart: Annotated[
        bool, typer.Option("--behind-heart", help="On X-rays, include the lung behind the heart.")
    ] = False,
    **reading: Any,
) -> None:
    """Write a 0/255 PNG lung mask for each image, at its own size and relative path."""
    from hilum.cli import commands

    commands.segment(dataset, out, reading, behind_heart=behind_heart)


@app.command()
def demo(out: Out = Path("hilum-demo")) -> None:
    """Draw a synthetic dataset with planted faults, and audit it."""
    from hilum.cli import commands

    commands.demo(out)


@models.callback(invoke_without_command=True)
def _list_models(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        from hilum.cli import commands

        commands.list_models()


@models.command()
def pull() -> None:
    """Download the pretrained weights into HILUM_MODELS, so that audits need no network."""
    from hilum.cli import commands

    commands.pull_models()


def _explain(error: BaseException) -> tuple[str, int]:
    if isinstance(error, HilumError):
        return str(error), 2 if isinstance(error, InputError) else 3
    # Another library's message may quote a table's cell, so only its kind is shown.
    return f"unexpected {type(error).__name__}; set HILUM_DEBUG=1 to see where", 3


def main() -> None:
    try:
        app(prog_name="hilum")
    except SystemExit as stop:
        if stop.code != 130:  # Typer's status for Ctrl-C
            raise
        message, status = "interrupted; run the same command to go on from here", 3
    except BaseException as error:  # Polars reports a panic outside Exception
        message, status = _explain(error)
        if os.environ.get("HILUM_DEBUG"):
            sys.excepthook(*sys.exc_info())
    from hilum.cli.text import printable

    print(f"hilum: {printable(message)}", file=sys.stderr)
    sys.exit(status)
