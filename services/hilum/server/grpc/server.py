"""Puts the gRPC services on a port."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from hilum.app.logs import log
from hilum.app.uses.every import Uses
from hilum.domain.errors import InputError
from hilum.engine.settings import Settings
from hilum.server.grpc.attribution import AttributionServicer
from hilum.server.grpc.classifier import ClassifierServicer
from hilum.server.grpc.gate import Gate
from hilum.server.grpc.ingestion import IngestionServicer
from hilum.server.grpc.orchestrator import OrchestratorServicer
from hilum.server.grpc.segmentation import SegmentationServicer
from hilum.server.process import Process

_MOST_CALLS = 200
_OPTIONS = {
    "grpc.max_receive_message_length": 64 * 2**20,
    "grpc.so_reuseport": 0,  # else a second server on the port would start, and take half the calls
    # Clients then look the name up again, and find new replicas. Running calls are left to end.
    "grpc.max_connection_age_ms": 300_000,
}


def _bind(server: grpc.Server, address: str, settings: Settings) -> int:
    try:
        if not (settings.tls_cert and settings.tls_key):
            return server.add_insecure_port(address)
        pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        clients = settings.tls_client_ca
        credentials = grpc.ssl_server_credentials([pair], clients.read_bytes() if clients else None, bool(clients))
        return server.add_secure_port(address, credentials)
    except (RuntimeError, OSError) as error:
        problem = (
            "the port is taken, or the certificate or key cannot be used" if settings.tls_cert else "the port is taken"
        )
        raise InputError(f"cannot listen on {address}: {problem}") from error


class GrpcServer:
    """It takes its port at once, so that a second server fails before it has started any job."""

    def __init__(self, address: str, process: Process) -> None:
        self._settings = process.settings
        self._health = health.HealthServicer()
        self._server = grpc.server(
            ThreadPoolExecutor(_MOST_CALLS),
            interceptors=[Gate(process.identities, process.locator.outward)],
            options=list(_OPTIONS.items()),
            maximum_concurrent_rpcs=_MOST_CALLS,
        )
        self._address = f"{address.rpartition(':')[0]}:{_bind(self._server, address, self._settings)}"

    def start(self, names: Sequence[str], uses: Uses) -> None:
        servicers: dict[str, Any] = {
            "ingestion": IngestionServicer(uses.collections),
            "segmentation": SegmentationServicer(uses.images),
            "classifier": ClassifierServicer(uses.images, uses.models),
            "attribution": AttributionServicer(uses.images),
            "orchestrator": OrchestratorServicer(uses.jobs),
        }
        served = []
        for name in servicers.keys() & names:
            servicers[name].add_to(self._server)
            served.append(f"hilum.v1.{name.capitalize()}Service")
        for name in served:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([*served, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        self._server.start()
        log("listening", address=self._address, services=names, tls=bool(self._settings.tls_cert))

    def stop(self) -> Event:
        """The event is set once the running calls have ended."""
        self._health.enter_graceful_shutdown()
        return self._server.stop(self._settings.shutdown_seconds)
