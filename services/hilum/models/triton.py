"""Networks on Triton. Hilum's own are named by their hash, and loaded on whichever replica lacks them."""

import itertools
import json
import socket
import textwrap
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from hilum.domain.arrays import Array
from hilum.domain.errors import HilumError, InputError, OutageError, UnavailableError
from hilum.domain.model import TRITON
from hilum.engine.addresses import host_and_port
from hilum.models.network import Network
from hilum.models.signature import Shape, Signature
from hilum.models.triton_config import MAX_BATCH, model_config, prepare_for_triton

Answer = TypeVar("Answer")
_RESOLVE_SECONDS, _SHUN_SECONDS, _CALL_SECONDS = 30, 5, 300
_DOWN = {f"StatusCode.{name}" for name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")}
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # else a new connection waits out an old one's back-off
]


def _lacks_model(error: InferenceServerException) -> bool:
    return any(words in error.message() for words in ("unknown model", "no available versions", "not at ready state"))


def _reason(error: InferenceServerException) -> str:
    return textwrap.shorten(error.message(), 1000)


class Replicas:
    """A name may stand for many addresses, as a headless Service does. Each gets its own connection."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self.addresses, self._turn, self._lock = addresses, itertools.count(), threading.Lock()
        self._clients: dict[str, Any] = {}
        self._shunned: dict[str, float] = {}
        self._resolved = -float("inf")

    def _resolve(self) -> list[str]:
        found = []
        for address in self.addresses:
            host, port = host_and_port(address)
            try:
                places = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except (OSError, UnicodeError):
                continue
            found += [f"[{place[0]}]:{port}" if ":" in str(place[0]) else f"{place[0]}:{port}" for *_, place in places]
        return found

    def _in_turn(self) -> list[tuple[str, Any]]:
        with self._lock:
            if time.monotonic() - self._resolved > _RESOLVE_SECONDS:
                self._clients = {
                    address: self._clients.get(address) or triton.InferenceServerClient(address, channel_args=_CHANNEL)
                    for address in self._resolve()
                }
                self._resolved = time.monotonic()
            clients = list(self._clients.items())
            start = next(self._turn) % max(len(clients), 1)
            return sorted(
                clients[start:] + clients[:start], key=lambda c: self._shunned.get(c[0], 0) > time.monotonic()
            )

    def ask(self, question: Callable[[Any], Answer]) -> Answer:
        """Of the next replica that answers."""
        for address, client in self._in_turn():
            try:
                return question(client)
            except InferenceServerException as error:
                if error.status() not in _DOWN or _lacks_model(error):
                    raise
                self._shunned[address] = time.monotonic() + _SHUN_SECONDS
        with self._lock:
            self._clients, self._resolved = {}, -float("inf")
        raise OutageError(f"Triton ({', '.join(self.addresses)}) does not answer")


class _OnTriton(Network):
    is_remote = True
    name: str
    _version = ""
    _replicas: Replicas

    @property
    def on_gpu(self) -> bool:
        """Not on one of this process. Triton makes up its own batches."""
        return False

    @property
    def device(self) -> str:
        return "Triton"

    @property
    def batch_size(self) -> int:
        return MAX_BATCH

    def _infer_on(self, client: Any, name: str, batch: Array, outputs: Sequence[str] | None) -> list[Array]:
        given = triton.InferInput(name, list(batch.shape), np_to_triton_dtype(batch.dtype))
        given.set_data_from_numpy(batch)
        wanted = list(outputs or self.signature.outputs)
        asked = [triton.InferRequestedOutput(output) for output in wanted]
        answer = client.infer(self.name, [given], self._version, asked, client_timeout=_CALL_SECONDS)
        return [answer.as_numpy(output) for output in wanted]


class LoadedOnDemand(_OnTriton):
    def __init__(self, model: bytes, replicas: Replicas, backend: str) -> None:
        super().__init__(model)
        self.name, self._replicas, self._backend = f"hilum-{self.digest}", replicas, backend

    def _load(self, client: Any) -> None:
        with self._lock:
            try:
                if not client.is_model_ready(self.name, client_timeout=_CALL_SECONDS):
                    model, signature = prepare_for_triton(self.model)
                    files = {"file:1/model.onnx": model}
                    if self._backend == "python":
                        files["file:1/model.py"] = Path(__file__).with_name("triton_backend.py").read_bytes()
                    config = json.dumps(model_config(signature, self._backend))
                    client.load_model(self.name, config=config, files=files, client_timeout=_CALL_SECONDS)
            except InferenceServerException as error:
                if error.status() in _DOWN:
                    raise
                raise UnavailableError(
                    f"Triton cannot load {self.name} on its {self._backend} backend (HILUM_TRITON_BACKEND), for which "
                    f"it must run with --model-control-mode=explicit. It says: {_reason(error)}",
                    anonymous="Triton cannot load a network",
                ) from error

    def infer(self, name: str, batch: Array, outputs: Sequence[str] | None = None) -> list[Array]:
        def question(client: Any) -> list[Array]:
            try:
                return self._infer_on(client, name, batch, outputs)
            except InferenceServerException as error:
                if not _lacks_model(error):
                    raise
            self._load(client)
            return self._infer_on(client, name, batch, outputs)

        try:
            return self._replicas.ask(question)
        except InferenceServerException as error:
            if _lacks_model(error):  # the replica restarted, or another client is loading it again
                raise OutageError(f"Triton lost the model {self.name}") from error
            raise HilumError(f"Triton cannot run {self.name}: {_reason(error)}") from error


class AlreadyServed(_OnTriton):
    """`triton://HOST:PORT/NAME`, or `triton://NAME` on HILUM_TRITON; either may end in `/VERSION`."""

    def __init__(self, address: str, own: Replicas | None) -> None:
        super().__init__(b"")
        first, *rest = parts = address.removeprefix(TRITON).strip("/").split("/")
        replicas, names = (Replicas([first]), rest) if ":" in first else (own, parts)
        if replicas is None or len(names) not in {1, 2}:
            raise InputError("write triton://HOST:PORT/NAME, or set HILUM_TRITON and write triton://NAME")
        self._replicas, self.name, self._version = replicas, names[0], "".join(names[1:])

    @cached_property
    def _description(self) -> tuple[Any, Any]:
        def question(client: Any) -> tuple[Any, Any]:
            asking = {"model_name": self.name, "model_version": self._version, "client_timeout": _CALL_SECONDS}
            return client.get_model_metadata(**asking), client.get_model_config(**asking).config

        try:
            return self._replicas.ask(question)
        except InferenceServerException as error:
            raise InputError(f"Triton serves no model '{self.name}'. It says: {_reason(error)}") from None

    @cached_property
    def signature(self) -> Signature:
        def described(tensors: Any) -> dict[str, tuple[Shape, str]]:
            return {
                t.name: (
                    tuple(size if size > 0 else None for size in t.shape),
                    np.dtype(triton_to_np_dtype(t.datatype)).name,
                )
                for t in tensors
            }

        return Signature(described(self._description[0].inputs), described(self._description[0].outputs))

    @property
    def batch_size(self) -> int:
        return min(self._description[1].max_batch_size or 1, MAX_BATCH)

    def infer(self, name: str, batch: Array, outputs: Sequence[str] | None = None) -> list[Array]:
        try:
            return self._replicas.ask(lambda client: self._infer_on(client, name, batch, outputs))
        except InferenceServerException as error:
            if _lacks_model(error):
                raise OutageError(f"Triton no longer serves the model '{self.name}'") from error
            raise HilumError(f"Triton cannot run {self.name}: {_reason(error)}") from error
