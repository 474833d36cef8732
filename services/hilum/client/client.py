"""The Python client."""

import json
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import cv2
import grpc
import numpy as np
from google.protobuf.json_format import ParseDict

from hilum.api import run_audit
from hilum.app.frames import as_files
from hilum.app.options.building import build_job
from hilum.app.options.locations import ClientLocator, Location
from hilum.app.own_words import Typed
from hilum.client.sending import Content, Sender, chunks_of
from hilum.domain import errors
from hilum.domain.arrays import Array
from hilum.domain.report import Report
from hilum.domain.specs import Job, JobKind
from hilum.engine.addresses import is_loopback
from hilum.engine.places import is_plain_path
from hilum.engine.settings import Settings, load_settings, revealed
from hilum.v1 import (
    attribution_pb2,
    attribution_pb2_grpc,
    classifier_pb2,
    classifier_pb2_grpc,
    common_pb2,
    ingestion_pb2,
    ingestion_pb2_grpc,
    orchestrator_pb2_grpc,
    segmentation_pb2,
    segmentation_pb2_grpc,
)
from hilum.v1 import orchestrator_pb2 as messages

_ERRORS: dict[grpc.StatusCode, type[errors.HilumError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: errors.InputError,
    grpc.StatusCode.UNAUTHENTICATED: errors.ForbiddenError,
    grpc.StatusCode.PERMISSION_DENIED: errors.ForbiddenError,
    grpc.StatusCode.NOT_FOUND: errors.NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: errors.ConflictError,
    grpc.StatusCode.FAILED_PRECONDITION: errors.NotReadyError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.OverloadedError,
    grpc.StatusCode.DATA_LOSS: errors.UnreadableRecordError,
    grpc.StatusCode.UNAVAILABLE: errors.OutageError,
}
_OPTIONS = [
    ("grpc.max_receive_message_length", 64 * 2**20),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
]
_LARGEST_INLINE = 32 * 2**20
Image = Location | bytes


def _warn_if_unfit(reason: str) -> None:
    if reason:
        warnings.warn(f"the image is unfit for a prediction: {reason}", stacklevel=3)


def _channel(address: str, settings: Settings) -> grpc.Channel:
    if not settings.tls_ca and (is_loopback(address) or settings.insecure):
        return grpc.insecure_channel(address, _OPTIONS)
    parts = (path.read_bytes() if path else None for path in (settings.tls_ca, settings.tls_key, settings.tls_cert))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*parts), _OPTIONS)


class Client:
    """Local paths are uploaded; `s3://`, `upload://`, `model://` and `triton://` are left to the server.

    `token` defaults to HILUM_TOKEN. The connection uses TLS, trusting HILUM_TLS_CA or else the system's authorities,
    unless no HILUM_TLS_CA is set and the address is loopback or HILUM_INSECURE is true. `timeout` is the deadline of
    each short call, and how long a server may be away while a job is awaited. A failure is a `HilumError`, whose
    `__cause__` has the status code.
    """

    def __init__(self, address: str, *, token: str | None = None, timeout: float = 600) -> None:
        settings = load_settings()
        token = token or revealed(settings.token)
        self._address = address
        self._timeout = timeout
        self._channel = _channel(address, settings)
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._jobs = orchestrator_pb2_grpc.OrchestratorServiceStub(self._channel)
        self._classifier = classifier_pb2_grpc.ClassifierServiceStub(self._channel)
        self._ingestion = ingestion_pb2_grpc.IngestionServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code == grpc.StatusCode.UNIMPLEMENTED:
                details = "it does not run the service that this call needs"
            elif code == grpc.StatusCode.UNAVAILABLE and "connect" in details:
                details = "no connection; is it running, and do both sides agree on TLS (HILUM_TLS_CA)?"
            raise _ERRORS.get(code, errors.HilumError)(f"{self._address}: {details}") from error

    def _ask(self, call: Callable[..., Any], request: object) -> Any:
        with self._explained():
            return call(request, metadata=self._metadata, timeout=self._timeout)

    def _stream(self, call: Callable[..., Any], request: object) -> Iterator[Any]:
        with self._explained():
            yield from call(request, metadata=self._metadata)

    def _upload(self, files: Iterable[tuple[str, Content]]) -> str:
        problems: list[Exception] = []

        def chunks() -> Iterator[messages.UploadRequest]:
            try:
                yield from chunks_of(files)
            except errors.InputError as error:  # gRPC would swallow it
                problems.append(error)
                raise

        try:
            with self._explained():
                return self._jobs.Upload(chunks(), metadata=self._metadata).location
        except errors.HilumError as error:
            raise (problems[0] if problems else error) from error.__cause__

    def upload(self, path: Location) -> str:
        """Send a file or folder once, to name it in several calls."""
        return Sender(self._upload).location(ClientLocator().dataset(path, ""))

    def _submit(self, job: Job, job_id: str = "") -> str:
        request = Sender(self._upload).request(job, job_id)
        return self._ask(self._jobs.CreateJob, request).job.id

    def submit(
        self, kind: JobKind, *datasets: Location, job_id: str = "", config: Location | None = None, **options: Any
    ) -> str:
        """Start an audit, compare, train, ensemble or explain job, and answer with its id.

        Each call uploads local paths anew. To repeat one under its `job_id`, `upload` them once and name the results.
        """
        return self._submit(build_job(kind, datasets, options, config, ClientLocator()), job_id)

    def job(self, job_id: str) -> messages.Job:
        return self._ask(self._jobs.GetJob, messages.GetJobRequest(job_id=job_id)).job

    def jobs(self) -> Iterator[messages.Job]:
        token = None
        while token != "":
            page = self._ask(self._jobs.ListJobs, messages.ListJobsRequest(page_token=token or ""))
            token = page.next_page_token
            yield from page.jobs

    def watch(self, job_id: str) -> Iterator[messages.Job]:
        """The job as it changes, until it ends. It outlasts a server's restart."""
        deadline = None
        while True:
            try:
                for response in self._stream(self._jobs.WatchJob, messages.WatchJobRequest(job_id=job_id)):
                    deadline = None
                    yield response.job
                return
            except (errors.OutageError, errors.OverloadedError):
                if time.monotonic() > (deadline := deadline or time.monotonic() + self._timeout):
                    raise
            time.sleep(1)

    def wait(self, job_id: str, on_change: Callable[[messages.Job], None] = lambda _: None) -> messages.Job:
        """Raises if the job fails or is cancelled."""
        for job in self.watch(job_id):
            on_change(job)
        if job.state != messages.JOB_STATE_SUCCEEDED:
            raise (errors.InputError if job.bad_input else errors.HilumError)(
                job.error or f"the job {job_id} was cancelled"
            )
        return job

    def fetch(self, job_id: str, name: str = "report.json") -> bytes:
        return b"".join(
            part.content
            for part in self._stream(self._jobs.FetchFile, messages.FetchFileRequest(job_id=job_id, name=name))
        )

    def report(self, job_id: str) -> Report:
        return Report.model_validate_json(self.fetch(job_id))

    def cancel(self, job_id: str) -> messages.Job:
        return self._ask(self._jobs.CancelJob, messages.CancelJobRequest(job_id=job_id)).job

    def delete(self, job_id: str) -> None:
        self._ask(self._jobs.DeleteJob, messages.DeleteJobRequest(job_id=job_id))

    def audit(
        self, *datasets: Location, out: Location | None = None, config: Location | None = None, **options: Any
    ) -> Report:
        """As `hilum.audit`, but on the server."""
        typed = Typed(datasets, options | {"config": config, "server": self._address})
        with as_files(list(datasets), options) as saved:
            job = build_job("audit", datasets, saved, config, ClientLocator())
            return run_audit(Remote(self), job, None if out is None else Path(out), typed)

    def _image(self, image: Image, frame: int) -> common_pb2.Image:
        if isinstance(image, bytes):
            return common_pb2.Image(content=image, frame=frame)
        if Path(image).is_file() and Path(image).stat().st_size <= _LARGEST_INLINE:
            return common_pb2.Image(content=Path(image).read_bytes(), frame=frame)
        return common_pb2.Image(location=self.upload(image), frame=frame)

    def _model(self, model: Location, card: dict[str, Any] | None) -> common_pb2.Model:
        location = Sender(self._upload).model(ClientLocator().model(model, ""), card)
        return ParseDict({"location": location, "card": card}, common_pb2.Model())

    def segment(
        self, image: Image, *, frame: int = 0, modality: str = "", behind_heart: bool = False
    ) -> tuple[Array, str | None]:
        """A boolean mask at the image's own size, and why it should not be trusted, if it should not."""
        request = segmentation_pb2.SegmentImageRequest(
            image=self._image(image, frame), modality=modality, behind_heart=behind_heart
        )
        answer = self._ask(segmentation_pb2_grpc.SegmentationServiceStub(self._channel).SegmentImage, request)
        return np.asarray(
            cv2.imdecode(np.frombuffer(answer.mask_png, np.uint8), cv2.IMREAD_GRAYSCALE)
        ) > 0, answer.problem or None

    def register_model(self, name: str, model: Location, *, model_card: dict[str, Any] | None = None) -> str:
        """Answers with `model://NAME`."""
        request = classifier_pb2.RegisterModelRequest(name=name, model=self._model(model, model_card))
        return self._ask(self._classifier.RegisterModel, request).location

    def predict(
        self, image: Image, model: Location, *, frame: int = 0, model_card: dict[str, Any] | None = None
    ) -> dict[str, float]:
        request = classifier_pb2.PredictRequest(model=self._model(model, model_card), image=self._image(image, frame))
        answer = self._ask(self._classifier.Predict, request)
        _warn_if_unfit(answer.unfit)
        return dict(answer.probabilities)

    def heatmap(
        self, image: Image, model: Location, *, frame: int = 0, model_card: dict[str, Any] | None = None, **fields: Any
    ) -> Array:
        """At the size of the model's input. `fields` are `method`, `explained_class`, `samples` and `seed`."""
        request = attribution_pb2.ExplainRequest(
            model=self._model(model, model_card), image=self._image(image, frame), **fields
        )
        answer = self._ask(attribution_pb2_grpc.AttributionServiceStub(self._channel).Explain, request)
        if not answer.valid:
            raise errors.HilumError(f"the {answer.method} map is the same everywhere, and so invalid")
        _warn_if_unfit(answer.unfit)
        return np.frombuffer(answer.values, "<f4").reshape(answer.height, answer.width)

    def ingest(
        self, dataset: Location, *, collection: str = "", against: Sequence[str] = (), **options: Any
    ) -> list[ingestion_pb2.ImageRow]:
        """Deduplicate a dataset, and with `collection` remember its images."""
        (sent,) = (
            Sender(self._upload).request(build_job("audit", [dataset], options, None, ClientLocator()), "").datasets
        )
        request = ingestion_pb2.IngestDatasetRequest(dataset=sent, collection=collection, against=against)
        return [row for part in self._stream(self._ingestion.IngestDataset, request) for row in part.images]

    def find_copy(
        self, image: Image, *, frame: int = 0, collections: Sequence[str] = ()
    ) -> ingestion_pb2.FindCopyResponse:
        return self._ask(
            self._ingestion.FindCopy,
            ingestion_pb2.FindCopyRequest(image=self._image(image, frame), collections=collections),
        )


class Remote:
    """A server as the backend of a command. An interruption cancels the job."""

    def __init__(self, client: Client, on_change: Callable[[messages.Job], None] = lambda _: None) -> None:
        self._client, self._on_change = client, on_change

    def run(self, job: Job) -> Iterator[tuple[str, bytes]]:
        job_id = self._client._submit(job)
        try:
            done = self._client.wait(job_id, self._on_change)
        except KeyboardInterrupt:
            with suppress(errors.HilumError):
                self._client.cancel(job_id)
            raise
        for name in done.files:
            if not is_plain_path(name):
                raise errors.HilumError("the server names a file outside the job's folder")
            yield name, self._client.fetch(job_id, name)
