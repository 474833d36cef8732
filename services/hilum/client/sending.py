"""Turns a job over local files into uploads, and a request that names them."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from google.protobuf.json_format import ParseDict

from hilum.domain.errors import InputError
from hilum.domain.model import MODULE
from hilum.domain.shard import digest
from hilum.domain.specs import LOCATION_OPTIONS, Dataset, Job, ModelSpec
from hilum.domain.values import Blob, Value
from hilum.engine.places import relative_path
from hilum.ingestion.reading import is_table, read_dataset, root_of
from hilum.ingestion.source import Source
from hilum.ingestion.walking import is_hidden
from hilum.models.folder import model_files, read_model, split_architecture
from hilum.v1 import orchestrator_pb2 as messages

_CHUNK_BYTES = 2**20
Content = bytes | Path
Send = Callable[[Iterable[tuple[str, Content]]], str]
"""Uploads files by their paths, and answers with the upload's location."""


def chunks_of(files: Iterable[tuple[str, Content]]) -> Iterator[messages.UploadRequest]:
    for path, content in files:
        yield messages.UploadRequest(path=path)
        if isinstance(content, bytes):
            yield from (
                messages.UploadRequest(content=content[at : at + _CHUNK_BYTES])
                for at in range(0, len(content), _CHUNK_BYTES)
            )
            continue
        try:
            with content.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield messages.UploadRequest(content=chunk)
        except OSError as error:
            raise InputError(f"cannot read {content}: {error.strerror}") from error


def _files_of(source: Source, only: set[str] | None) -> dict[str, Content]:
    """Hidden files and broken links travel empty, so that the report still counts them."""
    files: dict[str, Content] = {}
    for path, place in source.files_on_disk():
        is_zip = path.lower().endswith(".zip")
        if only is None or path in only or (is_zip and any(name.startswith(f"{path}/") for name in only)):
            empty = path.endswith("/") or any(map(is_hidden, path.split("/"))) or not place.is_file()
            files[f"{path}.hidden" if path.endswith("/") else path] = b"" if empty else place
    return files


class Sender:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._sent: dict[str, str] = {}

    def _folder(self, root: Path, only: set[str] | None = None) -> str:
        files, name = _files_of(Source(root), only), root.name or "root"
        if not files:
            raise InputError(f"no images were found in {root}")
        there = f"{self._send((f'{name}/{path}', content) for path, content in files.items())}/{name}"
        return self._sent.setdefault(str(root), there) if only is None else there

    def location(self, location: str) -> str:
        """What lies in something already sent stays there, since its place can mean something."""
        if "://" in location:
            return location
        for here, there in self._sent.items():
            if (inner := relative_path(location, here)) is not None:
                return there if inner == "." else f"{there}/{inner}"
        if not (path := Path(location)).exists():
            raise InputError(f"{location} does not exist")
        if path.is_dir():
            return self._folder(path)
        return self._sent.setdefault(location, f"{self._send([(path.name, path)])}/{path.name}")

    def dataset(self, dataset: Dataset) -> list[str]:
        """Of a table's folder, only the files that it names are sent."""
        if "://" in dataset.location or not (dataset.files or is_table(dataset.location)):
            return [self.location(dataset.location)]
        root = Path(str(root_of(dataset.location)))
        if dataset.files:
            there = self._folder(root, set(dataset.files))
            return [f"{there}/{name}" for name in dataset.files]
        used = [
            e
            for e in read_dataset(dataset, Source(root)).entries
            if not e.unlisted and e.status not in {"ignored", "missing"}
        ]
        paths = {path for entry in used for path in (entry.path, *entry.masks)}
        table = PurePath(dataset.location).name
        if any(PurePath(path).anchor or path.startswith("../") for path in paths):
            raise InputError(f"{table} names images outside its folder, which cannot be uploaded")
        return [f"{self._folder(root, paths | {table})}/{table}"]

    def model(self, location: str, card: dict[str, Any] | None) -> str:
        """As a folder, with any pickle already turned into safetensors."""
        if location.startswith(MODULE):
            raise InputError("a torch module cannot be sent to a server; export it to ONNX, or save its weights")
        if "://" in split_architecture(location)[1]:
            return location
        blobs: dict[str, bytes] = {}

        def put(content: bytes) -> Blob:
            blobs[digest(content)] = content
            return Blob(digest=digest(content))

        model = read_model(location, card, put, pickles=True)
        files = [(f"{model.name}/{name}", blobs[blob.digest]) for name, blob in model_files(model, put).items()]
        return f"{self._send(files)}/{model.name}"

    def _options(self, options: Value) -> dict[str, Any]:
        """With each location as the server will know it."""
        fields = options.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"against"})
        for name in (name for name in LOCATION_OPTIONS if name in fields):
            value = fields[name]
            fields[name] = self.location(value) if isinstance(value, str) else list(map(self.location, value))
        return fields

    def request(self, job: Job, job_id: str) -> messages.CreateJobRequest:
        datasets = []
        for dataset in job.datasets:
            locations = self.dataset(dataset)
            options = self._options(dataset.options)
            options["class_map"] = {old: new or "" for old, new in dataset.options.class_map.items()}
            merged_here = "://" not in dataset.location
            datasets += [
                {"location": at, "name": dataset.name, "options": options, "ignore_config": merged_here}
                for at in locations
            ]
        against = [self.dataset(reference)[0] for reference in job.references]
        models = job.spec(ModelSpec)
        options = self._options(job.options) | {"against": against}
        options["model"] = [self.model(location, models.model_card) for location in models.model]
        fields = {"job_id": job_id, "kind": f"JOB_KIND_{job.kind.upper()}", "datasets": datasets, "options": options}
        return ParseDict(fields, messages.CreateJobRequest())
