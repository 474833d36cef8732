"""Serves the page of deliveries, and their reports."""

import base64
import mimetypes
import re
import ssl
from email.message import Message

from hilum.app.jobs.records import Jobs
from hilum.domain.errors import InputError, NotFoundError, UnreadableRecordError
from hilum.engine import layout
from hilum.engine.addresses import is_loopback
from hilum.engine.settings import Settings
from hilum.engine.store import Store, get_if_there
from hilum.server.security import accepts_token
from hilum.server.web import NOT_FOUND, Page, serve_pages

_REPORT = re.compile(rf"/{layout.job_files('(delivery-[0-9a-f]+)')}/(report\.html|report\.json|[a-z-]+\.csv)")


def _offered_token(headers: Message) -> str:
    """As a bearer token, or as the password that a browser asks for."""
    scheme, _, value = headers.get("Authorization", "").partition(" ")
    try:
        return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value
    except ValueError:
        return ""


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.tls_client_ca)
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise InputError("HILUM_TLS_CERT, HILUM_TLS_KEY or HILUM_TLS_CLIENT_CA cannot be used") from error
    context.verify_mode = ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE
    return context


def _content(path: str, store: Store) -> bytes | None:
    if path == f"/{layout.DELIVERY_INDEX}":
        return get_if_there(store, layout.DELIVERY_INDEX)
    if (match := _REPORT.fullmatch(path)) is None:
        return None
    job_id, name = match.groups()
    jobs = Jobs(store)
    outcome = jobs.outcome(job_id)
    return jobs.read_file(job_id, outcome, name) if outcome and name in outcome.files else None


def serve_index(address: str, store: Store, settings: Settings) -> int:
    def page_at(path: str, headers: Message) -> Page:
        host = re.sub(r":\d+$", "", headers.get("Host", "")) or "?"
        # Without this, a web page could point its own name at this machine and read the reports.
        if is_loopback(address) and not settings.token and not is_loopback(f"{host}:0"):
            return NOT_FOUND
        if not accepts_token(settings, _offered_token(headers)):
            return 401, {"WWW-Authenticate": 'Basic realm="Hilum: any name, and the token as password"'}, b""
        if path == "/":
            return 302, {"Location": layout.DELIVERY_INDEX}, b""
        try:
            content = _content(path, store)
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

    return serve_pages(address, page_at, _tls(settings))
