"""The HTTP API, the console and the DICOM receiver, and all that goes on for deliveries behind them."""

from hilum.app.app import App
from hilum.app.logs import log
from hilum.app.uses.every import Uses
from hilum.domain.errors import InputError
from hilum.engine.addresses import is_loopback
from hilum.engine.places import S3
from hilum.engine.settings import Settings
from hilum.server.console.pages import add_console
from hilum.server.console.rendering import error_page
from hilum.server.dicom.receiver import Receiver, check_may_receive
from hilum.server.http.application import application
from hilum.server.http.asking import Serving
from hilum.server.http.listener import HttpListener
from hilum.server.process import Process
from hilum.server.security import check_may_listen
from hilum.server.watch import check_delivery_settings, incoming_folder, start_deliveries


def _check_settings(http: str | None, dicom: str | None, settings: Settings) -> None:
    if settings.store.startswith(S3) and not settings.database:
        raise InputError("with its store in a bucket, the gateway needs a database; set HILUM_DATABASE")
    if bool(settings.oidc_issuer) != bool(settings.oidc_client_id):
        raise InputError("signing in with OpenID Connect needs both HILUM_OIDC_ISSUER and HILUM_OIDC_CLIENT_ID")
    check_delivery_settings(settings)
    if http:
        check_may_listen(http, settings)
    if dicom:
        check_may_receive(dicom, settings)


class Gateway:
    def __init__(self, http: str | None, dicom: str | None, settings: Settings) -> None:
        _check_settings(http, dicom, settings)
        self._incoming = incoming_folder(settings.incoming) if settings.incoming else None
        self._is_on_loopback = bool(http and is_loopback(http))
        self._listener = HttpListener(http, settings) if http else None
        self._receiver = Receiver(dicom, settings) if dicom else None

    def start(self, process: Process, app: App, uses: Uses) -> None:
        if process.identities.lets_nobody_in():
            raise InputError("nobody could sign in yet; set HILUM_TOKEN, sign in with it, and add the people")
        process.wait_for("the database", app.database.speed_up_writes)  # SQLite refuses while another process writes
        start_deliveries(process, app, self._incoming)
        if self._listener:
            serving = Serving(uses, process.identities, app.settings, self._is_on_loopback)
            web = application(serving, process.locator, error_page)
            add_console(web, app.settings, app.database.constant("cookie key"))
            self._listener.start(web)
            log("serving the console and the API", url=self._listener.url)
        if self._receiver:
            self._receiver.start(uses.dicom)
            log("receiving DICOM", address=self._receiver.address, tls=self._receiver.has_tls)

    def stop(self) -> None:
        for server in (self._receiver, self._listener):
            if server:
                server.stop()
