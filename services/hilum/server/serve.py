"""`hilum serve`."""

from collections.abc import Callable, Sequence

from hilum.app.app import App
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.app.uses.every import Uses
from hilum.domain.errors import InputError
from hilum.domain.wording import listing
from hilum.engine.settings import Settings
from hilum.engine.steps import QUEUES
from hilum.server.grpc.server import GrpcServer
from hilum.server.process import Process
from hilum.server.security import check_may_listen

SERVICES = tuple(queue for queue in QUEUES if queue != "training")
GATEWAY = "gateway"
_USUAL_HTTP = "127.0.0.1:8080"


def _queues(names: Sequence[str], settings: Settings) -> list[str]:
    if unknown := [name for name in names if name not in QUEUES]:
        known = listing([*SERVICES, GATEWAY])
        raise InputError(f"there is no service '{unknown[0]}'; there are {known}, and the worker training")
    if "training" in names and not settings.temporal:
        raise InputError("training only pulls steps from Temporal, so it needs HILUM_TEMPORAL")
    if "classifier" in names and not settings.dedicated_training:
        names = [*names, "training"]
    return list(dict.fromkeys(names))


def _gateway_addresses(
    names: Sequence[str], http: str | None, dicom: str | None, settings: Settings
) -> tuple[str | None, str | None]:
    """A single service opens no such port for a variable that all services share."""
    if not names or GATEWAY in names:
        http, dicom = http or settings.http_listen, dicom or settings.dicom_listen
    return http or (_USUAL_HTTP if GATEWAY in names else None), dicom


def serve(
    names: Sequence[str],
    address: str | None,
    settings: Settings,
    *,
    http: str | None = None,
    dicom: str | None = None,
    once_serving: Callable[[App, Uses], None] | None = None,
) -> None:
    http, dicom = _gateway_addresses(names, http, dicom, settings)
    services = [name for name in names if name != GATEWAY] if names else SERVICES
    if address and not services:
        raise InputError("the gateway speaks no gRPC; give its addresses as --http and --dicom")
    address = address or settings.listen
    queues = _queues(services, settings)
    if services:
        check_may_listen(address, settings)
    gateway = None
    if http or dicom:
        from hilum.server.gateway import Gateway

        gateway = Gateway(http, dicom, settings)
    process = Process(settings, f"{address if services else ''} {http} {dicom}")
    grpc = GrpcServer(address, process) if services else None

    def is_mine(job_id: str) -> bool:
        return gateway is not None or not job_id.startswith(DELIVERY_PREFIX)

    with process.executing(queues, is_mine if gateway or "orchestrator" in services else None) as app:
        uses = Uses(app)
        if gateway:
            gateway.start(process, app, uses)
        if grpc:
            grpc.start(services, uses)
        process.serving = True
        if once_serving:
            once_serving(app, uses)
        process.stopping.wait()
        calls_ended = grpc.stop() if grpc else None
        if gateway:
            gateway.stop()
    if calls_ended:
        calls_ended.wait()
    uses.images.close()
