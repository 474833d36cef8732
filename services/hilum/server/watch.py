"""`hilum watch`."""

from hilum.app.deliveries.watcher import Watcher
from hilum.app.jobs.records import DELIVERY_PREFIX
from hilum.app.logs import log
from hilum.app.options.locations import Locator
from hilum.domain.errors import InputError
from hilum.engine.places import S3, locate, relative_path, without_links
from hilum.engine.settings import Settings
from hilum.server.index import serve_index
from hilum.server.process import Process
from hilum.server.security import check_may_listen

_LOOK_SECONDS = 1


def watch(location: str | None, settings: Settings) -> None:
    if not (location := location or settings.incoming):
        raise InputError("name the folder or s3:// prefix that holds the sites' folders, or set HILUM_INCOMING")
    if settings.webhook_url and not settings.webhook_secret:
        raise InputError("HILUM_WEBHOOK_URL needs HILUM_WEBHOOK_SECRET, to sign with")
    if settings.index_listen:
        check_may_listen(settings.index_listen, settings)
    incoming = locate(Locator().dataset(location, ""))
    if not location.startswith(S3) and not incoming.is_dir():
        raise InputError(f"{incoming} is not a folder")
    process = Process(settings)
    if relative_path(without_links(process.jobs.store.location), without_links(str(incoming))) is not None:
        raise InputError("the store (HILUM_STORE) must not lie among the incoming deliveries")
    if settings.index_listen:
        log("serving the index", port=serve_index(settings.index_listen, process.jobs.store, settings))
    with process.executing((), lambda job_id: job_id.startswith(DELIVERY_PREFIX)) as wake:
        watcher = Watcher(settings, process.jobs, incoming, wake)
        process.serving = True
        log("watching", incoming=str(incoming))
        while not process.stopping.is_set():
            watcher.turn()
            process.stopping.wait(min(_LOOK_SECONDS, settings.scan_seconds))
