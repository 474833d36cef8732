"""What a process loads once, for all steps that run networks. Ask with `workspace.shared`."""

from hilum.engine.workspace import Workspace
from hilum.models.backbone import Backbone
from hilum.models.loader import Loader
from hilum.models.memory import BatchMemory
from hilum.models.placement import Placement


def placement(workspace: Workspace) -> Placement:
    return Placement(workspace.settings.triton, workspace.settings.triton_backend)


def backbone(workspace: Workspace) -> Backbone:
    return Backbone(workspace.settings.models, workspace.shared(placement))


def loader(workspace: Workspace) -> Loader:
    return Loader(workspace, workspace.shared(placement), workspace.settings.workers)


def batch_memory(workspace: Workspace) -> BatchMemory:
    settings = workspace.settings
    is_default = "batch_megabytes" not in settings.model_fields_set
    return BatchMemory(settings.batch_megabytes * 2**20, settings.workers, is_default=is_default)
