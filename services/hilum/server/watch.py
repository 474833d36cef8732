"""`hilum watch`."""

from hilum.app.app import App
from hilum.app.deliveries.routine import Routine
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.app.logs import log
from hilum.app.options.locations import Locator
from hilum.domain.errors import InputError
from hilum.engine.places import S3, Place, locate, relative_path, without_links
from hilum.engine.settings import Settings
from hilum.server.index import serve_index
from hilum.server.process import Process
from hilum.server.security import check_may_listen


def check_delivery_settings(settings: Settings) -> None:
    if settings.webhook_url and not settings.webhook_secret:
        raise InputError("HILUM_WEBHOOK_URL needs HILUM_WEBHOOK_SECRET, to sign with")
    if settings.index_listen:
        check_may_listen(settings.index_listen, settings)


def incoming_folder(location: str) -> Place:
    incoming = locate(Locator().dataset(location, ""))
    if not location.startswith(S3) and not incoming.is_dir():
        raise InputError(f"{incoming} is not a folder")
    return incoming


def start_deliveries(process: Process, app: App, incoming: Place | None) -> None:
    if incoming and relative_path(without_links(app.store.location), without_links(str(incoming))) is not None:
        raise InputError("the store (HILUM_STORE) must not lie among the incoming deliveries")
    Routine(app, process.leases, incoming).start()
    if address := app.settings.index_listen:
        log("serving the index", port=serve_index(address, app, process.identities))
    if incoming:
        log("watching", incoming=str(incoming))


def watch(location: str | None, settings: Settings) -> None:
    if not (location := location or settings.incoming):
        raise InputError("name the folder or s3:// prefix that holds the sites' folders, or set HILUM_INCOMING")
    check_delivery_settings(settings)
    incoming = incoming_folder(location)
    process = Process(settings, f"watching {incoming}")
    with process.executing((), lambda job_id: job_id.startswith(DELIVERY_PREFIX)) as app:
        start_deliveries(process, app, incoming)
        process.serving = True
        process.stopping.wait()
