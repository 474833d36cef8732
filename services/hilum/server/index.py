"""Serves the read-only page of deliveries, and their reports. It shows every site, so it is for administrators."""

import mimetypes
import re
from email.message import Message

from hilum.app.access.activity import note_view
from hilum.app.access.identities import ANYONE, Identities
from hilum.app.app import App
from hilum.app.database.tables import Delivery
from hilum.app.deliveries.records import delivery_of_job
from hilum.domain.errors import ForbiddenError, NotFoundError, UnauthenticatedError, UnreadableRecordError
from hilum.engine import layout
from hilum.engine.addresses import is_loopback
from hilum.engine.store import get_if_there
from hilum.server.security import names_this_machine, offered_token, tls_context
from hilum.server.web import NOT_FOUND, Page, serve_pages

_REPORT = re.compile(rf"/{layout.job_files('(delivery-[0-9a-f]+)')}/(report\.html|report\.json|[a-z-]+\.csv)")


def _content(path: str, app: App, who: str) -> bytes | None:
    if path == f"/{layout.DELIVERY_INDEX}":
        return get_if_there(app.store, layout.DELIVERY_INDEX)
    if (match := _REPORT.fullmatch(path)) is None:
        return None
    job_id, name = match.groups()
    outcome = app.jobs.outcome(job_id)
    if outcome is None or name not in outcome.files:
        return None
    with app.database.reading() as session:
        delivery = session.get(Delivery, delivery_of_job(job_id))
    note_view(app.database, who, name, delivery)
    return app.jobs.read_file(job_id, outcome, name)


def serve_index(address: str, app: App, identities: Identities) -> int:
    def page_at(path: str, headers: Message) -> Page:
        try:
            caller = identities.by_token(offered_token(headers.get("Authorization", "")))
            caller.require("admin")
        except (UnauthenticatedError, ForbiddenError):
            return 401, {"WWW-Authenticate": 'Basic realm="Hilum: any name, and the token as password"'}, b""
        if caller.name == ANYONE and is_loopback(address) and not names_this_machine(headers.get("Host", "")):
            return NOT_FOUND
        if path == "/":
            return 302, {"Location": layout.DELIVERY_INDEX}, b""
        try:
            content = _content(path, app, caller.name)
        except UnreadableRecordError as error:
            return 500, {"Content-Type": "text/plain; charset=utf-8"}, f"{error}\n".encode()
        except NotFoundError:
            content = None
        if content is None:
            return NOT_FOUND
        return (
            200,
            {"Content-Type": f"{mimetypes.guess_type(path)[0]}; charset=utf-8", "Cache-Control": "no-store"},
            content,
        )

    return serve_pages(address, page_at, tls_context(app.settings, app.settings.tls_client_ca))
