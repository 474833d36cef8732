"""Opens stored models, and keeps the last few open."""

import threading
import uuid
import weakref
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from hilum.domain.errors import InputError, UnavailableError
from hilum.domain.model import MODULE, ONNX_FILE, WEIGHTS_FILE, Model, ModelCard
from hilum.models.network import Engine, Network
from hilum.runtime.workspace import Workspace

if TYPE_CHECKING:
    from torch import Tensor, nn

    from hilum.models.loaded import Loaded, Single
    from hilum.models.runners import OnnxRunner, TorchRunner

_KEPT_OPEN = 2
_ROUNDING = 0.02
_PREFIXES = ("module.", "_orig_mod.", "model.")
"""What DataParallel, torch.compile and Lightning put before every weight's name."""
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
    def __init__(self, workspace: Workspace, engine: Engine, cores: int = 1) -> None:
        self._workspace, self._engine, self._cores = workspace, engine, cores
        self._open: OrderedDict[str, Loaded] = OrderedDict()
        self._lock = threading.RLock()

    def load(self, model: Model) -> "Loaded":
        with self._lock:
            loaded = self._open.pop(model.identity, None) or self._assemble(model)
            self._open[model.identity] = loaded
            while len(self._open) > _KEPT_OPEN:
                self._open.popitem(last=False)
            return loaded

    def _assemble(self, model: Model) -> "Loaded":
        from hilum.models.loaded import Ensemble

        if model.members:
            return Ensemble([(self.single(member), member.framing) for member in model.members])
        return self.single(model)

    def network(self, model: Model) -> Network | None:
        if model.onnx:
            return self._engine.open(self._workspace.blob(model.onnx))
        return self._engine.served(model.served) if model.served and not model.has_gradients else None

    def single(self, model: Model) -> "Single":
        from hilum.models.loaded import Single
        from hilum.models.runners import OnnxRunner

        network = self.network(model)
        onnx = OnnxRunner(network, network.signature.scores_output(model.card.output_name)) if network else None
        return Single(model.card, onnx, (lambda: self._torch_runner(model, onnx)) if model.has_gradients else None)

    def _torch_runner(self, model: Model, onnx: "OnnxRunner | None") -> "TorchRunner":
        from hilum.models.loaded import normalised
        from hilum.models.runners import ModuleRunner, TorchRunner
        from hilum.models.torch_runtime import device, torch

        example = normalised(probe_images(model.card), model.card)
        if model.served:
            return ModuleRunner(lent_module(model.served), example, model.card.cam_layer, self._cores)
        network = self._from_weights(model).eval().requires_grad_(False)
        try:
            runner = TorchRunner(network.to(device()), example, model.card.cam_layer)
        except torch.OutOfMemoryError as error:
            raise UnavailableError("the GPU has too little free memory for the model's weights") from error
        if onnx:
            _check_same_network(onnx(example[:1]), runner(example[:1]))
        return runner

    def weights(self, model: Model) -> "dict[str, Tensor]":
        from safetensors import SafetensorError
        from safetensors.torch import load

        try:
            state = load(self._workspace.blob(model.weights)) if model.weights else {}
        except SafetensorError:
            raise InputError("its weights are not a complete safetensors file") from None
        for prefix in _PREFIXES:
            if all(name.startswith(prefix) for name in state):
                state = {name.removeprefix(prefix): value for name, value in state.items()}
        return state

    def _from_weights(self, model: Model) -> "nn.Module":
        from hilum.models.architectures import build_network, classifier_weight

        card, state = model.card, self.weights(model)
        architecture = card.architecture or ""
        try:
            outputs = len(state["head.2.weight" if card.head == "pooled64" else classifier_weight(architecture)])
            network = build_network(architecture, card.head, outputs, model.framing.size, channels=card.channels or 3)
            network.load_state_dict(state)
        except (KeyError, RuntimeError) as error:
            raise InputError(f"its weights do not fit timm's {architecture}; export the model to ONNX") from error
        return network
