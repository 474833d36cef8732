"""Tells the configured address about a delivery."""

import hashlib
import hmac
import http.client
import json
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress

from urllib3.util import parse_url

from hilum.app.deliveries.records import DeliveryRecord
from hilum.engine import layout

_TIMEOUT_SECONDS = 10
_TOLD = {
    "job_id", "site", "name", "version", "replaces", "arrived", "ended", "state", "decision", "verdict", "summary",
    "checks", "images",
}  # fmt: skip


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return "sha256=" + hmac.new(secret.encode(), f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()


def _hang_up(connection: http.client.HTTPConnection) -> None:
    with suppress(OSError, AttributeError):  # it may have just been closed
        connection.sock.shutdown(socket.SHUT_RDWR)


def _post(url: str, body: bytes, headers: dict[str, str]) -> int:
    """A socket's timeout starts again with every byte, so a timer ends the exchange as a whole."""
    address = parse_url(url)
    kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    with closing(kind(address.netloc or "", timeout=_TIMEOUT_SECONDS)) as connection:
        connection.connect()
        timer = threading.Timer(_TIMEOUT_SECONDS, _hang_up, [connection])
        timer.start()
        try:
            connection.request("POST", address.request_uri, body, headers)
            return connection.getresponse().status
        finally:
            timer.cancel()


def notify(url: str, secret: str, delivery: DeliveryRecord) -> bool:
    """True if the receiver accepts it. A redirect is not followed."""
    fields = delivery.model_dump(mode="json", include=_TOLD)
    report = f"{layout.job_files(delivery.job_id)}/report.html" if delivery.state == "audited" else None
    body = json.dumps({"schema_version": 1, **fields, "report": report}).encode()
    timestamp = str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "Hilum-Delivery": delivery.job_id,
        "Hilum-Timestamp": timestamp,
        "Hilum-Signature": signature(secret, timestamp, body),
    }
    try:
        return 200 <= _post(url, body, headers) < 300
    except (OSError, ValueError, http.client.HTTPException):
        return False


def start_notifying(url: str, secret: str, delivery: DeliveryRecord) -> Future[bool]:
    """On a thread that holds up neither the audits nor the end of the process."""
    accepted = Future[bool]()

    def call() -> None:
        result = False
        try:
            result = notify(url, secret, delivery)
        finally:
            accepted.set_result(result)

    threading.Thread(target=call, daemon=True).start()
    return accepted
