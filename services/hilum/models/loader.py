"""Opens stored models, and keeps the last few open."""

import threading
import uuid
import weakref
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from hilum.domain.errors import InputError
from hilum.domain.model import MODULE, ONNX_FILE, WEIGHTS_FILE, Model, ModelCard
from hilum.engine.workspace import Workspace
from hilum.models.memory import explaining_lack_of_memory
from hilum.models.network import Network
from hilum.models.placement import Placement

if TYPE_CHECKING:
    from torch import Tensor, nn

    from hilum.models.loaded import Loaded, Single
    from hilum.models.rebuilding import Rebuilt
    from hilum.models.runners import OnnxRunner, TorchRunner

_KEPT_OPEN = 2
_ROUNDING = 0.02
_modules: "weakref.WeakValueDictionary[str, nn.Module]" = weakref.WeakValueDictionary()


def lend_module(module: Any) -> str:
    """A location for a module of this process. It is new each time, since nothing tells whether its code changed."""
    token = f"{MODULE}{uuid.uuid4().hex}/{type(module).__name__}"
    _modules[token] = module
    return token


def lent_module(token: str) -> "nn.Module":
    if token not in _modules:
        raise InputError("a torch module can be audited only in the process that holds it")
    return _modules[token]


def probe_images(card: ModelCard) -> "Tensor":
    """A few very different pictures, to try a model on."""
    import numpy as np

    from hilum.imaging.phantom import draw_film, draw_slice
    from hilum.models.torch_runtime import device, torch

    rng = np.random.default_rng(0)
    drawn = [draw(rng, diseased=True).pixels / 255 for draw in (draw_film, draw_slice)]
    drawn += [rng.random((8, 8)), rng.random((8, 8)) / 100]  # not quite black, which a model might divide by
    sized = [torch.nn.functional.interpolate(torch.tensor(d)[None, None].float(), card.size) for d in drawn]
    return torch.cat(sized).repeat(1, card.channels or 3, 1, 1).to(device())


def _check_same_network(from_onnx: "Tensor", from_weights: "Tensor") -> None:
    """Else the heatmaps would explain another model than the one that was scored."""
    allowed = _ROUNDING * (1 + from_weights.abs().max())
    if from_onnx.shape != from_weights.shape or (from_onnx - from_weights).abs().max() > allowed:
        raise InputError(f"a model's {ONNX_FILE} and {WEIGHTS_FILE} give different answers; delete the older one")


class Loader:
    def __init__(self, workspace: Workspace, placement: Placement, cores: int = 1) -> None:
        self._workspace, self._placement, self._cores = workspace, placement, cores
        self._open: LRUCache[str, Loaded] = LRUCache(_KEPT_OPEN)
        self._last_rebuilt: tuple[object, Rebuilt] | None = None
        self._lock = threading.RLock()

    def load(self, model: Model) -> "Loaded":
        with self._lock:
            if model.identity not in self._open:
                self._open[model.identity] = self._assemble(model)
            return self._open[model.identity]

    def _assemble(self, model: Model) -> "Loaded":
        from hilum.models.loaded import Ensemble

        if model.members:
            return Ensemble([(self.single(member), member.framing) for member in model.members])
        return self.single(model)

    def network(self, model: Model) -> Network | None:
        if model.onnx:
            return self._placement.open(self._workspace.blob(model.onnx))
        return self._placement.served(model.served) if model.served and not model.has_gradients else None

    def single(self, model: Model) -> "Single":
        from hilum.models.loaded import Single
        from hilum.models.runners import OnnxRunner

        network = self.network(model)
        onnx = OnnxRunner(network, network.signature.scores_output(model.card.output_name)) if network else None
        return Single(model.card, onnx, (lambda: self._torch_runner(model, onnx)) if model.has_gradients else None)

    def _torch_runner(self, model: Model, onnx: "OnnxRunner | None") -> "TorchRunner":
        from hilum.models.loaded import normalised
        from hilum.models.runners import ModuleRunner, TorchRunner
        from hilum.models.torch_runtime import device

        with explaining_lack_of_memory():
            example = normalised(probe_images(model.card), model.card)
            if model.served:
                return ModuleRunner(lent_module(model.served), example, model.card.cam_layer, self._cores)
            network = self.rebuilt(model).network.eval().requires_grad_(False)
            runner = TorchRunner(network.to(device()), example, model.card.cam_layer)
            if onnx:
                _check_same_network(onnx(example[:1]), runner(example[:1]))
        return runner

    def rebuilt(self, model: Model) -> "Rebuilt":
        from safetensors import SafetensorError
        from safetensors.torch import load

        from hilum.models.rebuilding import rebuild

        # A model is opened several times while its card is completed.
        source = (model.weights, model.card.architecture, model.card.head)
        last = self._last_rebuilt
        if last and last[0] == source and last[1].size == model.card.size:
            return last[1]
        try:
            weights = load(self._workspace.blob(model.weights)) if model.weights else {}
        except SafetensorError:
            raise InputError("its weights are not a complete safetensors file") from None
        rebuilt = rebuild(model.card, weights)
        self._last_rebuilt = (source, rebuilt)
        return rebuilt
