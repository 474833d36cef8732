"""The ingestion service's measures: those that read a file at its own size, and the fingerprint."""

import io
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import PICTURE
from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.model import Framing, crop_column
from hilum.domain.shard import NATIVE
from hilum.domain.specs import Modality
from hilum.engine.measures import Batch, Measure
from hilum.engine.progress import report_progress
from hilum.engine.shards import read_values
from hilum.engine.workspace import Workspace
from hilum.imaging.decode import decode
from hilum.imaging.filters import shrink
from hilum.imaging.framing import frame_picture
from hilum.imaging.picture import Picture
from hilum.imaging.traces import measure_native
from hilum.ingestion.duplicates import fingerprint
from hilum.ingestion.identity import FileName
from hilum.ingestion.sources import sources
from hilum.models.network import Network


class OriginalMeasure(Measure):
    """Of the picture at its file's own size. If an audit needs it of every image, it is computed while decoding."""

    service = "ingestion"
    reads_files = True
    looks_at = ("dataset", "path")

    @abstractmethod
    def of_picture(self, picture: Picture) -> Any: ...

    def of_row(self, picture: Picture, _workspace: Workspace, _row: dict[str, Any]) -> Any:
        """For a measure that reads more of an image than its picture."""
        return self.of_picture(picture)

    def compute(self, batch: Batch) -> Iterable[Any]:
        rows = {row["key"]: row for row in batch.rows.iter_rows(named=True)}
        datasets = {dataset.name: dataset for dataset in batch.datasets}
        values = {}
        for dataset, path, keys in batch.rows.group_by("dataset", "path", maintain_order=True).agg("key").iter_rows():
            report_progress()
            try:
                content = batch.workspace.shared(sources).open(datasets[dataset]).read(path)
                name = FileName.of(content)
                for frame, picture in enumerate(decode(content)):
                    if name.key(frame) in keys:
                        values[name.key(frame)] = self.of_row(picture, batch.workspace, rows[name.key(frame)])
            except UnreadableImageError:
                pass
            if not values.keys() >= set(keys):
                raise InputError(f"a file of {dataset} changed while Hilum was reading it; run again")
        return [values[key] for key in batch.rows["key"]]


class Traces(OriginalMeasure):
    """What shrinking erases: noise, sharpness, compression and gaps in the histogram."""

    name = "traces"
    version = 1
    title = "Reading images"

    def record(self) -> np.dtype[Any]:
        return NATIVE

    def of_picture(self, picture: Picture) -> Array:
        return measure_native(picture)


class Framed(OriginalMeasure):
    """The picture at the size that a model wants, since the 256 px one is not what it was trained on."""

    name = "frame"
    version = 1
    title = "Reading images for the model"
    batch_size = 50

    framing: Framing

    def reads(self) -> Sequence[str]:
        return (PICTURE, crop_column(self.framing.modality)) if self.framing.crops else (PICTURE,)

    def record(self) -> np.dtype[Any]:
        """Bytes of an .npy file, since a picture keeps its own depth and colour. Read them with `pixels`."""
        return np.dtype(np.uint8)

    def of_picture(self, picture: Picture, lungs: Array | None = None) -> Array:
        npy = io.BytesIO()
        np.save(npy, frame_picture(picture, self.framing, lungs))
        return np.frombuffer(npy.getvalue(), np.uint8)

    def of_row(self, picture: Picture, workspace: Workspace, row: dict[str, Any]) -> Array:
        lungs = workspace.masks([row[crop_column(self.framing.modality)]])[0] if self.framing.crops else None
        return self.of_picture(picture, lungs)

    def pixels(self, workspace: Workspace, rows: pl.DataFrame, column: str | None = None) -> Array:
        """A batch for the model."""
        stored = read_values(workspace.store, rows[column or self.column])
        return self.framing.pixels([np.load(io.BytesIO(npy)) for npy in stored])


def _fingerprint_network(_: Workspace) -> Network:
    return Network(fingerprint.WEIGHTS.read_bytes())


class Fingerprint(Measure):
    """Every catalogue has it, since it also tells CT from X-ray."""

    name = "fingerprint"
    version = 2
    service = "ingestion"
    title = "Reading images"

    def record(self) -> np.dtype[Any]:
        return fingerprint.FINGERPRINT

    def made_with(self, workspace: Workspace) -> str:
        return workspace.shared(_fingerprint_network).digest

    def compute(self, batch: Batch) -> Array:
        return self.of_pictures(batch.workspace, batch.pictures())

    def of_pictures(self, workspace: Workspace, pictures: Sequence[Array] | Array) -> Array:
        return fingerprint.fingerprints(workspace.shared(_fingerprint_network), pictures)


def modality_of(workspace: Workspace, picture: Picture) -> Modality:
    is_ct = picture.is_ct
    if is_ct is None:
        network = workspace.shared(_fingerprint_network)
        is_ct = fingerprint.fingerprints(network, [shrink(picture.levels, SIDE)])["is_ct"][0]
    return "ct" if is_ct else "cxr"
