"""A small HTTP server for pages that are only read."""

import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hilum.domain.errors import HilumError, InputError
from hilum.domain.wording import count
from hilum.engine.addresses import host_and_port
from hilum.engine.records import unreadable_records

Page = tuple[int, Mapping[str, str], bytes]
NOT_FOUND: Page = 404, {"Content-Type": "text/plain"}, b"Not found\n"
_PATIENCE_SECONDS = 20


def serve_pages(address: str, page_at: Callable[[str, Message], Page], tls: ssl.SSLContext | None = None) -> int:
    """Until the process ends. Answers with the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = _PATIENCE_SECONDS

        def do_GET(self) -> None:
            try:
                status, headers, body = page_at(self.path.partition("?")[0], self.headers)
            except HilumError:
                status = 503
                headers = {"Content-Type": "text/plain"}
                body = b"The store or the database does not answer\n"
            self.send_response(status)
            for name, value in {
                **headers,
                "Content-Length": str(len(body)),
                "X-Content-Type-Options": "nosniff",
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if address.startswith("[") else socket.AF_INET

        def handle_error(self, *_: object) -> None:  # a client that hung up
            pass

    try:
        server = Server(host_and_port(address), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from error
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def _health() -> Page:
    """A record that cannot be read stops nothing else, and no restart would mend it. So the status stays 200."""
    if unreadable := len(unreadable_records()):
        return 200, {}, f"ok, but {count(unreadable, 'record')} in the store cannot be read; see the log\n".encode()
    return 200, {}, b"ok\n"


def serve_metrics(address: str, is_serving: Callable[[], bool]) -> int:
    """`/healthz` is for Kubernetes, whose gRPC probe cannot speak TLS."""

    def page_at(path: str, _headers: Message) -> Page:
        if path == "/healthz":
            return _health() if is_serving() else (503, {}, b"not serving\n")
        return (200, {"Content-Type": CONTENT_TYPE_LATEST}, generate_latest()) if path == "/metrics" else NOT_FOUND

    return serve_pages(address, page_at)
