"""`hilum serve`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from hilum.app.app import App, Caller
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.app.logs import log
from hilum.app.options.locations import ServerLocator
from hilum.app.uses.collections import CollectionUses
from hilum.app.uses.images import ImageUses
from hilum.app.uses.jobs import JobUses
from hilum.app.uses.models import ModelUses
from hilum.domain.errors import InputError
from hilum.domain.wording import listing
from hilum.engine.places import S3
from hilum.engine.settings import Settings
from hilum.engine.steps import QUEUES
from hilum.server.grpc.attribution import AttributionServicer
from hilum.server.grpc.classifier import ClassifierServicer
from hilum.server.grpc.gate import Gate
from hilum.server.grpc.ingestion import IngestionServicer
from hilum.server.grpc.orchestrator import OrchestratorServicer
from hilum.server.grpc.segmentation import SegmentationServicer
from hilum.server.process import Process
from hilum.server.security import check_may_listen

SERVICES = tuple(queue for queue in QUEUES if queue != "training")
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


def _queues(names: Sequence[str], settings: Settings) -> list[str]:
    if unknown := [name for name in names if name not in QUEUES]:
        raise InputError(f"there is no service '{unknown[0]}'; there are {listing(SERVICES)}, and the worker training")
    if "training" in names and not settings.temporal:
        raise InputError("training only pulls steps from Temporal, so it needs HILUM_TEMPORAL")
    if "classifier" in names and not settings.dedicated_training:
        names = [*names, "training"]
    return list(dict.fromkeys(names))


def serve(names: Sequence[str], address: str, settings: Settings) -> None:
    names = names or SERVICES
    queues = _queues(names, settings)
    check_may_listen(address, settings)
    process = Process(settings)
    buckets = [S3 + bucket.removeprefix(S3) for bucket in settings.buckets]
    locator = ServerLocator(process.live.store, buckets, settings.triton_models)
    server = grpc.server(
        ThreadPoolExecutor(_MOST_CALLS),
        interceptors=[Gate(settings, locator.outward)],
        options=list(_OPTIONS.items()),
        maximum_concurrent_rpcs=_MOST_CALLS,
    )
    port = _bind(server, address, settings)
    health_servicer = health.HealthServicer()
    runs_jobs = (lambda job_id: not job_id.startswith(DELIVERY_PREFIX)) if "orchestrator" in names else None
    with process.executing(queues, runs_jobs) as wake:
        app = App(process.live, process.jobs, wake, process.stopping)
        caller = Caller(locator)
        models = ModelUses(app)
        images = ImageUses(app, models)
        servicers: dict[str, Any] = {
            "ingestion": IngestionServicer(caller, CollectionUses(app, images)),
            "segmentation": SegmentationServicer(caller, images),
            "classifier": ClassifierServicer(caller, images, models),
            "attribution": AttributionServicer(caller, images),
            "orchestrator": OrchestratorServicer(caller, JobUses(app)),
        }
        served = []
        for name in servicers.keys() & names:
            servicers[name].add_to(server)
            served.append(f"hilum.v1.{name.capitalize()}Service")
        for name in served:
            health_servicer.set(name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
        reflection.enable_server_reflection([*served, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        server.start()
        process.serving = True
        log("listening", address=f"{address.rpartition(':')[0]}:{port}", services=names, tls=bool(settings.tls_cert))
        process.stopping.wait()
        health_servicer.enter_graceful_shutdown()
        stopped = server.stop(settings.shutdown_seconds)
    stopped.wait()
    images.close()
