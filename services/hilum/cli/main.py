"""The commands and their flags. The work is imported only when a command runs, so that help is instant."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from hilum.cli.flags import ConfigFlag, with_flags
from hilum.cli.memory import keep_freed_memory
from hilum.domain.errors import InputError, explanation
from hilum.domain.specs import (
    AuditSpec,
    CompareSpec,
    DatasetOptions,
    EnsembleSpec,
    ExplainSpec,
    ExportOptions,
    SegmentSpec,
    Spec,
    TrainSpec,
)

app = typer.Typer(
    help="Audit chest X-ray and CT datasets, and classifiers trained on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
models = typer.Typer(help="List or fetch pretrained weights.", rich_markup_mode=None)
app.add_typer(models, name="models")

_READING = (DatasetOptions, ConfigFlag)
_ELSEWHERE = ("against", "collections")
_DATASET = "A folder, a zip, a label table or s3://bucket/prefix."
Datasets = Annotated[list[str], typer.Argument(metavar="DATASET", help=f"{_DATASET} Several are read as one merge.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]
Dataset = Annotated[str, typer.Argument(metavar="DATASET", help=_DATASET)]
ModelOut = Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write the model to.")]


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


def _exit_with(verdict: str) -> None:
    raise typer.Exit(0 if verdict in {"pass", "warn"} else 1)


@app.command()
@with_flags(AuditSpec, *_READING, without={"preset", "snapshots_above"})
def audit(datasets: Datasets, out: Out, **flags: Any) -> None:
    """Audit a dataset, or a model on it.

    Writes report.html, report.json, images.csv, flags.csv and for-the-sender.csv; with a model, predictions.csv too.
    Exit status: 0 pass or warn; 1 fail or inconclusive; 2 bad usage or input; 3 anything else.
    """
    from hilum.cli import commands

    _exit_with(commands.audit("audit", datasets, out, flags).verdict)


@app.command()
@with_flags(ExportOptions, without={"server"})
def export(
    datasets: Datasets,
    audit: Annotated[str, typer.Option(metavar="DIR", help="The folder of its audit. Edits to flags.csv count.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="An empty folder or s3:// prefix, or an earlier export.")],
    **flags: Any,
) -> None:
    """Write the images that an audit keeps as a training set.

    They are PNG files with no metadata, in train, val and test, for Hugging Face's imagefolder and for MONAI.
    After an interruption, or edits to flags.csv or images.csv, run the same command again.
    """
    from hilum.cli import commands

    commands.export(datasets, audit, out, flags)


@app.command()
@with_flags(Spec, *_READING, without={"seed", "masks", "cleaned"})
def inspect(datasets: Datasets, **flags: Any) -> None:
    """Say how a dataset is understood. Also estimates an audit's time, and decodes nothing."""
    from hilum.cli import commands

    commands.inspect(datasets, flags)


@app.command()
@with_flags(SegmentSpec, *_READING, without={"seed", "masks", "cleaned"})
def segment(dataset: Dataset, out: Out, **flags: Any) -> None:
    """Write each image's lung mask. It is a 0/255 PNG, at the image's size and relative path."""
    from hilum.cli import commands

    commands.segment(dataset, out, flags)


@app.command()
@with_flags(CompareSpec, *_READING, without={*_ELSEWHERE, "preset", "snapshots_above", "masks", "cleaned"})
def compare(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET DATASET...", help=_DATASET)], out: Out, **flags: Any
) -> None:
    """Train on each dataset and test on the others. Reports and exits as an audit does."""
    from hilum.cli import commands

    _exit_with(commands.audit("compare", datasets, out, flags).verdict)


@app.command()
@with_flags(TrainSpec, *_READING, without={*_ELSEWHERE, "anonymous", "masks"})
def train(dataset: Dataset, out: ModelOut, **flags: Any) -> None:
    """Train a classifier. After an interruption, the same command goes on from the last epoch."""
    from hilum.cli import model_commands

    model_commands.train(dataset, out, flags)


@app.command()
@with_flags(ExplainSpec)
def explain(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE", help="Image files, or folders of them.")],
    out: Out,
    **flags: Any,
) -> None:
    """Draw each model's heatmaps by each method, and save the arrays."""
    from hilum.cli import model_commands

    model_commands.explain(images, out, flags)


@app.command()
@with_flags(EnsembleSpec, *_READING, without={*_ELSEWHERE, "anonymous", "masks", "model", "seed"})
def ensemble(
    models: Annotated[list[str], typer.Argument(metavar="MODEL", help="Up to 20 models with the same classes.")],
    data: Annotated[str, typer.Option(metavar="DATASET", help="Its validation images decide.")],
    out: ModelOut,
    **flags: Any,
) -> None:
    """Find the most accurate ensemble of some models. Every equal-weight one is tried."""
    from hilum.cli import model_commands

    model_commands.ensemble(models, data, out, flags)


@app.command()
def serve(
    services: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SERVICE",
            help="ingestion, segmentation, classifier, attribution, orchestrator, training or gateway.",
        ),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For gRPC. Default: HILUM_LISTEN, or 127.0.0.1:50051.")
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Also serve the console and the HTTP API. Default: HILUM_HTTP_LISTEN."),
    ] = None,
    dicom: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also receive DICOM. Default: HILUM_DICOM_LISTEN.")
    ] = None,
) -> None:
    """Run Hilum as a service. With no name, all five gRPC services in one process.

    The gateway is the console, the HTTP API and the DICOM receiver. It also watches HILUM_INCOMING, if that is set.
    """
    from hilum.engine.settings import load_settings
    from hilum.server.serve import serve

    serve(services or [], listen, load_settings(), http=http, dicom=dicom)


@app.command()
def watch(
    incoming: Annotated[
        str | None, typer.Argument(metavar="INCOMING", help="A folder or s3:// prefix. Default: HILUM_INCOMING.")
    ] = None,
) -> None:
    """Audit deliveries as they arrive. Each lies at INCOMING/SITE/NAME, and waits until it is complete."""
    from hilum.engine.settings import load_settings
    from hilum.server.watch import watch

    watch(incoming, load_settings())


@app.command()
def expire(
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", min=0, max=36500, help="Delete finished jobs and uploads.")
    ] = None,
    fingerprints: Annotated[
        bool, typer.Option("--fingerprints", help="Also the remembered pictures of deliveries that old.")
    ] = False,
    cache: Annotated[
        bool, typer.Option("--cache", help="Empty the cache, which holds a copy of every picture.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete old data from the store. Models and input files are never touched."""
    from hilum.cli import commands

    commands.expire(older_than, cache=cache, fingerprints=fingerprints, dry_run=dry_run)


@app.command()
@with_flags()
def demo(
    out: Out = Path("hilum-demo"),
    console: Annotated[bool, typer.Option("--console", help="Start the console, with two demo sites.")] = False,
    **flags: Any,
) -> None:
    """Draw a synthetic dataset with planted faults, audit it, and export what is sound."""
    if console:
        from hilum.cli.demo_console import demo_console

        demo_console(out)
        return
    from hilum.cli import commands

    commands.demo(out, flags)


@models.callback(invoke_without_command=True)
def _list_models(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        from hilum.cli import model_commands

        model_commands.list_models()


@models.command()
def pull(
    architectures: Annotated[
        list[str] | None, typer.Argument(metavar="ARCHITECTURE", help="timm names to train from.")
    ] = None,
) -> None:
    """Download the pretrained weights into HILUM_MODELS, so that audits need no network."""
    from hilum.cli import model_commands

    model_commands.pull_models(architectures or [])


def main() -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name may be outside the terminal's code page
    try:
        app(prog_name="hilum")
    except SystemExit as stop:
        if stop.code != 130:  # Typer's status for Ctrl-C
            raise
        message, status = "interrupted; run the same command to go on from here", 3
    except BaseException as error:  # Polars reports a panic outside Exception
        message = explanation(error)
        status = 2 if isinstance(error, InputError) else 3
        if os.environ.get("HILUM_DEBUG"):
            sys.excepthook(*sys.exc_info())
    from hilum.cli.text import printable

    print(f"hilum: {printable(message)}", file=sys.stderr)
    sys.exit(status)
