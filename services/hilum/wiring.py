"""All five services over one store. Each process has them all, and a service costs nothing until it is used."""

import threading
import uuid

from hilum.attribution.service import Attribution
from hilum.classifier.service import Classifier
from hilum.classifier.training.service import Training
from hilum.ingestion.service import Ingestion
from hilum.models.backbone import Backbone
from hilum.models.loader import Loader
from hilum.models.memory import BatchMemory
from hilum.models.network import Engine
from hilum.orchestrator.service import Orchestrator
from hilum.runtime.runner import StepRunner
from hilum.runtime.settings import Settings
from hilum.runtime.store import Store, get_if_there, open_store
from hilum.runtime.workspace import Workspace
from hilum.segmentation.service import Segmentation

_GENERATION = "cache/generation"


class Services:
    """When `serving`, callers decide what runs, so nothing they name is unpickled or downloaded."""

    def __init__(self, settings: Settings, store: Store, *, serving: bool) -> None:
        self.workspace = workspace = Workspace(store)
        engine = Engine(settings.triton, settings.triton_backend)
        backbone, loader = Backbone(settings.models, engine), Loader(workspace, engine, settings.workers)
        memory = BatchMemory(
            settings.batch_megabytes * 2**20,
            settings.workers,
            is_default="batch_megabytes" not in settings.model_fields_set,
        )
        self.ingestion = Ingestion(workspace)
        self.segmentation = Segmentation(workspace, engine)
        self.classifier = Classifier(workspace, backbone, loader, memory, pickles=not serving)
        self.attribution = Attribution(workspace, backbone, loader, memory)
        self.training = Training(workspace, settings.models, settings.workers, downloads=not serving)
        self.orchestrator = Orchestrator(workspace)
        self.call = StepRunner(vars(self), store)


def store_of(settings: Settings) -> Store:
    return open_store(settings.store, settings.scratch_megabytes * 2**20)


class LiveServices:
    """For a process that outlives the cache. Services remember what it holds, so they start afresh when it does."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, store_of(settings)
        self._lock = threading.Lock()
        self._current: tuple[bytes, Services] | None = None

    def __call__(self) -> Services:
        if (generation := get_if_there(self.store, _GENERATION)) is None:
            self.store.put(_GENERATION, generation := uuid.uuid4().hex.encode())
        with self._lock:
            if self._current is None or self._current[0] != generation:
                self._current = generation, Services(self.settings, self.store, serving=True)
            return self._current[1]
