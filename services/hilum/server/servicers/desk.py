"""What servicers work with, and how they read the messages that they share."""

import json
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from hilum.classifier.steps import ImportRequest
from hilum.config import assemble_job, dataset_names, explaining_job
from hilum.config_file import checked_options, own_config
from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.model import CARD_FILE, ONNX_FILE, STORED, Model
from hilum.domain.options import AuditOptions, DatasetOptions, Job, JobKind
from hilum.imaging.decode import CONSTANT, decode, is_constant
from hilum.imaging.picture import Picture
from hilum.ingestion.reading import root_of
from hilum.ingestion.source import Source
from hilum.ingestion.trial import CRASHES, Trial
from hilum.locations import ServerLocator
from hilum.runtime.places import file_version, locate
from hilum.runtime.repair import Result
from hilum.server.jobs import Jobs
from hilum.server.repairing import with_services
from hilum.server.rpc import Admission
from hilum.v1 import common_pb2
from hilum.wiring import LiveServices, Services

MAX_MESSAGE_BYTES = 64 * 2**20
_USUAL_PAGE, _LARGEST_PAGE = 100, 1000
_MOST_DATASETS = 200


def _whole_numbers(value: Any) -> Any:
    """A Struct holds every number as a float, so the class 1 would become '1.0'."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def fields_of(message: Message) -> dict[str, Any]:
    try:
        return _whole_numbers(MessageToDict(message, preserving_proto_field_name=True))
    except ValueError:
        raise InputError("an option is not a finite number") from None


def page_of(names: Sequence[str], size: int, token: str) -> tuple[list[str], str]:
    """Of sorted names; and the token of the next page."""
    size, rest = min(size or _USUAL_PAGE, _LARGEST_PAGE), [name for name in names if name > token]
    return rest[:size], rest[size - 1] if len(rest) > size else ""


class Desk:
    def __init__(
        self,
        services: LiveServices,
        jobs: Jobs,
        locator: ServerLocator,
        admission: Admission,
        wake: Callable[[], None],
        stopping: threading.Event,
    ) -> None:
        self.services, self.jobs, self.locator, self.admission = services, jobs, locator, admission
        self.wake, self.stopping, self.settings = wake, stopping, services.settings
        self._trial, self._trial_lock = Trial(), threading.Lock()
        self._imported = lru_cache(maxsize=8)(self._import)
        self.close = self._trial.close

    def in_turn(self, work: Callable[[Services], Result]) -> Result:
        """Waits for a worker's place. `work` may run several times."""
        with self.admission.turn():
            return with_services(self.services, work)

    def content(self, image: common_pb2.Image) -> bytes:
        """Once it is known not to take this process down."""
        content = image.content
        if image.location:
            place = locate(self.locator.dataset(image.location, ""))
            content = Source(place.parent, confined=True).read(place.name)
        if not content:
            raise InputError("the image has neither content nor a location")
        with self._trial_lock:
            if self._trial.is_deadly(content):
                raise UnreadableImageError(CRASHES)
        return content

    def picture(self, image: common_pb2.Image) -> Picture:
        if (picture := next(islice(decode(self.content(image)), image.frame, None), None)) is None:
            raise InputError(f"the image has no frame {image.frame}")
        if is_constant(picture):
            raise UnreadableImageError(CONSTANT)
        return picture

    @staticmethod
    def _import(services: Services, location: str, card: str, _version: object) -> Model:
        return services.classifier.import_models(ImportRequest(locations=(location,), card=json.loads(card))).models[0]

    def model(self, services: Services, model: common_pb2.Model) -> Model:
        """A stored model is opened once; any other may have changed since the last call."""
        location, card = self.locator.model(model.location, ""), json.dumps(fields_of(model.card))
        if not location.startswith(STORED):
            return self._import(services, location, card, None)
        folder = locate(self.services.store.location) / "models" / location.removeprefix(STORED)
        return self._imported(
            services, location, card, (file_version(folder / CARD_FILE), file_version(folder / ONNX_FILE))
        )

    def job(self, kind: JobKind, datasets: Sequence[common_pb2.Dataset], options: dict[str, Any]) -> Job:
        if not 0 < len(datasets) <= _MOST_DATASETS:
            raise InputError(f"name between 1 and {_MOST_DATASETS} datasets")
        locator, shared = self.locator, checked_options(options, self.locator, "", "", [AuditOptions])
        locations = [locator.dataset(dataset.location, "") for dataset in datasets]
        if kind == "explain":
            return explaining_job(locations, shared, locator)
        names = [
            given.name or name
            for given, name in zip(datasets, dataset_names([d.location for d in datasets]), strict=True)
        ]
        if len(set(names)) < len(names):
            raise InputError("two datasets have the same name")
        described = []
        for dataset, name, location in zip(datasets, names, locations, strict=True):
            root_of(location)
            own, config = fields_of(dataset.options), None if dataset.ignore_config else own_config(location, locator)
            own["class_map"] = {old: new or None for old, new in own.get("class_map", {}).items()} or None
            flags = checked_options(own, locator, "", name, [DatasetOptions]) | shared
            described.append((name, location, [config] if config else [], flags))
        return assemble_job(kind, described, locator)
