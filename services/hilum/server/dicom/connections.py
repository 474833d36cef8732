"""The receiver's sockets, where pynetdicom's own handling would be slow or let one client hold up all."""

import socket
import ssl
from functools import partial
from typing import Any

from pynetdicom.events import Event
from pynetdicom.transport import ThreadedAssociationServer

from hilum.app.logs import log

LARGEST_PDU = 2**20
IDLE_SECONDS = 300
_HANDSHAKE_SECONDS = 30


class Server(ThreadedAssociationServer):
    """pynetdicom shakes hands where it accepts connections, so one silent client would keep all others out."""

    daemon_threads = True
    request_queue_size = 128
    tls: ssl.SSLContext | None = None

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            request.settimeout(_HANDSHAKE_SECONDS)
            request = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            request.settimeout(IDLE_SECONDS)
        except OSError as error:
            if not isinstance(error, ssl.SSLEOFError | ConnectionError):  # a load balancer's probe
                reason = getattr(error, "reason", "silence")
                log("a DICOM sender failed to set up TLS", address=client_address[0], reason=reason)
            request.close()
            return
        super().process_request_thread(request, client_address)


def _read(connection: socket.socket, size: int) -> bytearray:
    """Fewer bytes tell pynetdicom that the connection has ended."""
    if size > 2 * LARGEST_PDU:  # some senders overshoot what was agreed
        return bytearray()
    content, filled = bytearray(size), 0
    while filled < size:
        # Most senders hold back the end of a file until its start is acknowledged, which Linux delays by 40 ms.
        if hasattr(socket, "TCP_QUICKACK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if not (received := connection.recv_into(memoryview(content)[filled:])):
            return content[:filled]
        filled += received
    return content


def read_in_large_pieces(event: Event) -> None:
    """pynetdicom reads 4 KB at a time, and beside a running audit waits for Python's lock after each."""
    its_socket: Any = event.assoc.dul.socket
    its_socket.recv = partial(_read, its_socket.socket)
