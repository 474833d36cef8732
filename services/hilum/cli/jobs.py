"""Runs a command's job, and tells the user how it goes."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from hilum.api import Backend
from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.app.options.locations import ClientLocator
from hilum.cli.terminal import progress_bar, say, say_understanding
from hilum.domain.specs import DatasetSpec, Job, JobKind
from hilum.domain.values import Notice
from hilum.ingestion.steps import Survey

Flags = dict[str, Any]
_NOT_OPTIONS = ("config", "server")


def job_of(kind: JobKind, datasets: Sequence[str], flags: Flags) -> Job:
    options = {name: value for name, value in flags.items() if name not in _NOT_OPTIONS}
    return build_job(kind, datasets, options, flags.get("config"), ClientLocator() if flags.get("server") else None)


@contextmanager
def _remote(address: str) -> Iterator[Backend]:
    from hilum.client.client import Client, Remote

    said: set[str] = set()

    def show(job: Any) -> None:
        for line in (f"Job {job.id} on {address}.", job.progress.note):
            if line and line not in said:
                said.add(line)
                say(line)
        progress(job.progress.stage or "Waiting", job.progress.done, job.progress.total)

    with progress_bar() as progress, Client(address) as client:
        progress("Uploading", 0, 1)
        yield Remote(client, show)


def backend(job: Job, flags: Flags) -> AbstractContextManager[Backend]:
    return _remote(flags["server"]) if flags.get("server") else _local(job)


@contextmanager
def _local(job: Job) -> Iterator[Backend]:
    described = job.kind in {"segment", "explain"}  # these read no labels

    def watch(response: object) -> None:
        nonlocal described
        if isinstance(response, Survey) and not described:
            described = True
            say_understanding(
                hilum.workspace.table(response.listing), response.labelling, anonymous=job.spec(DatasetSpec).anonymous
            )
        elif isinstance(response, Notice):
            say(response.sentence)

    with progress_bar() as progress, embedded(progress, watch) as hilum:
        yield hilum
