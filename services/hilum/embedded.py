"""All five services wired together in one process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hilum.attribution.service import Attribution
from hilum.classifier.service import Classifier
from hilum.ingestion.service import Ingestion
from hilum.models.backbone import Backbone
from hilum.orchestrator.service import Orchestrator
from hilum.runtime.local import LocalSteps, Progress
from hilum.runtime.settings import Settings, load_settings
from hilum.runtime.store import open_store
from hilum.runtime.workspace import Workspace
from hilum.segmentation.service import Segmentation


@dataclass(frozen=True)
class Embedded:
    steps: LocalSteps
    workspace: Workspace
    settings: Settings


@contextmanager
def embedded(
    progress: Progress = lambda *_: None, watch: Callable[[object], None] = lambda _: None
) -> Iterator[Embedded]:
    settings = load_settings()
    workspace, backbone = Workspace(open_store(settings.store)), Backbone(settings.models)
    ingestion = Ingestion(workspace)
    services = {
        "ingestion": ingestion,
        "segmentation": Segmentation(workspace),
        "classifier": Classifier(workspace, backbone),
        "attribution": Attribution(workspace, backbone),
        "orchestrator": Orchestrator(workspace),
    }
    try:
        yield Embedded(LocalSteps(services, workspace.store, settings.workers, progress, watch), workspace, settings)
    finally:
        ingestion.close()
