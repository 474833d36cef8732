"""Collections: remember a dataset's images, and ask later whether an image has been seen."""

import tempfile
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from hilum.app.app import App, Caller
from hilum.app.jobs.local import run_measured
from hilum.app.options.building import NamedDataset, callers_job
from hilum.app.uses.images import ImageUses, NamedImage
from hilum.domain.catalogue import USABLE
from hilum.domain.errors import InputError, NotFoundError
from hilum.domain.specs import AuditSpec, Dataset, Job
from hilum.engine.local import LocalSteps
from hilum.engine.workspace import Workspace
from hilum.ingestion.collections import forget
from hilum.orchestrator.images import deduplicate


class CollectionUses:
    def __init__(self, app: App, images: ImageUses) -> None:
        self._app = app
        self._images = images

    def _rows(self, job: Job, workers: int) -> pl.DataFrame:
        fresh = tuple(dataset.model_copy(update={"reading": uuid.uuid4().hex}) for dataset in job.datasets)

        def rows(workspace: Workspace) -> pl.DataFrame:
            steps = LocalSteps(partial(run_measured, workspace), workers)
            return workspace.table(steps.complete(deduplicate(steps, job.model_copy(update={"datasets": fresh}))).table)

        return self._app.live.repairing(rows)

    def ingest(self, caller: Caller, dataset: NamedDataset, against: Sequence[str], collection: str) -> pl.DataFrame:
        """The dataset's catalogue. It is remembered if `collection` names it."""
        if collection == "*":
            raise InputError("a collection cannot be named *")
        with self._app.admission.turn():
            job = callers_job("audit", [dataset], {"collections": list(against)}, caller.locator)
            return self._rows(job.model_copy(update={"remember_as": collection or None}), self._app.settings.workers)

    def find_copy(self, caller: Caller, image: NamedImage, collections: Sequence[str]) -> dict[str, Any]:
        """The image's row, which says where it is `elsewhere`."""
        with self._app.admission.turn(), tempfile.TemporaryDirectory() as folder:
            Path(folder, "image").write_bytes(self._images.content(caller, image))
            dataset = Dataset(name="image", location=folder, files=("image",))
            rows = self._rows(Job(datasets=(dataset,), options=AuditSpec(collections=tuple(collections) or ("*",))), 1)
        if rows.filter(USABLE).is_empty():
            raise InputError(rows["reason"][0])
        found = rows.filter(USABLE, frame=image.frame)
        if found.is_empty():
            raise InputError(f"the image has no frame {image.frame}")
        return found.row(0, named=True)

    def delete(self, _caller: Caller, collection: str) -> None:
        if not forget(self._app.store, collection):
            raise NotFoundError(f"there is no collection '{collection[:128]}'")
