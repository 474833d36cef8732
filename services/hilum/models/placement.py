"""Where networks run."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from hilum.models.network import Network


class Placement:
    """Decides where networks run: on the Triton replicas, if any are named."""

    def __init__(self, triton: Sequence[str] = (), backend: str = "onnxruntime") -> None:
        self._triton, self._backend = triton, backend

    @cached_property
    def _replicas(self) -> Any:
        from hilum.models.triton import Replicas

        return Replicas(self._triton) if self._triton else None

    def open(self, model: bytes) -> Network:
        if not self._triton:
            return Network(model)
        from hilum.models.triton import LoadedOnDemand

        return LoadedOnDemand(model, self._replicas, self._backend)

    def served(self, address: str) -> Network:
        """The model at a `triton://` address."""
        from hilum.models.triton import AlreadyServed

        return AlreadyServed(address, self._replicas)
