"""Collections: remember a dataset's images, and ask later whether an image has been seen."""

import tempfile
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from hilum.app.access.activity import note_activity
from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.jobs.local import run_measured
from hilum.app.options.building import NamedDataset, callers_job
from hilum.app.uses.images import ImageUses, NamedImage
from hilum.domain.catalogue import ANOTHER_SOURCE, USABLE
from hilum.domain.errors import InputError, NotFoundError
from hilum.domain.specs import AuditSpec, Dataset, Job
from hilum.engine.local import LocalSteps
from hilum.engine.workspace import Workspace
from hilum.ingestion.collections import forget
from hilum.orchestrator.images import deduplicate


def _is_theirs(caller: Caller, collection: str) -> bool:
    site, slash, _ = collection.partition("/")
    return caller.belongs_to(site if slash else None)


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
        caller.require("admin")
        if collection == "*":
            raise InputError("a collection cannot be named *")
        with self._app.admission.turn():
            job = callers_job("audit", [dataset], {"collections": list(against)}, caller.locator)
            return self._rows(job.model_copy(update={"remember_as": collection or None}), self._app.settings.workers)

    def find_copy(self, caller: Caller, image: NamedImage, collections: Sequence[str]) -> dict[str, Any]:
        """The image's row, which says where it is `elsewhere`. Of another site's image, it says only that."""
        if not all(name == "*" or _is_theirs(caller, name) for name in collections):
            caller.require("admin")
        with self._app.admission.turn(), tempfile.TemporaryDirectory() as folder:
            Path(folder, "image").write_bytes(self._images.content(caller, image))
            dataset = Dataset(name="image", location=folder, files=("image",))
            rows = self._rows(Job(datasets=(dataset,), options=AuditSpec(collections=tuple(collections) or ("*",))), 1)
        if rows.filter(USABLE).is_empty():
            raise InputError(rows["reason"][0])
        found = rows.filter(USABLE, frame=image.frame)
        if found.is_empty():
            raise InputError(f"the image has no frame {image.frame}")
        row = found.row(0, named=True)
        if row["elsewhere"] and not _is_theirs(caller, row["elsewhere"]):
            return {"elsewhere": ANOTHER_SOURCE, "elsewhere_path": None, "elsewhere_score": None}
        return row

    def delete(self, caller: Caller, collection: str) -> None:
        caller.require("admin")
        if not forget(self._app.store, collection):
            raise NotFoundError(f"there is no collection '{collection[:128]}'")
        with self._app.database.writing() as session:
            note_activity(session, caller.name, "deleted", detail=f"the collection {collection}")
