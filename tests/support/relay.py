"""A slow or unreliable network in front of one of the tests' servers."""

import socket
import socketserver
import threading
import time
from contextlib import suppress


class Relay:
    """What a client sends arrives `delay` seconds late. Once `is_to_end` is set, its next bytes end the connection."""

    def __init__(self, server, delay=0):
        self.is_to_end = threading.Event()
        self._port, self._delay = server.port, delay
        self._listener = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve, bind_and_activate=False)
        self._listener.daemon_threads, self._listener.request_queue_size = True, 128

    def _pass_on(self, source, target, *, is_from_client):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while content := source.recv(2**20):
                if is_from_client and self.is_to_end.is_set():
                    self.is_to_end.clear()
                    break
                if is_from_client:
                    time.sleep(self._delay)
                target.sendall(content)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def _serve(self, client, *_):
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=lambda: self._pass_on(client, server, is_from_client=True), daemon=True).start()
            self._pass_on(server, client, is_from_client=False)

    def __enter__(self):
        self._listener.server_bind()
        self._listener.server_activate()
        self.address = f"127.0.0.1:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()
