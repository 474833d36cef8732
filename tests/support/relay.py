"""A slow or unreliable network in front of one of the tests' servers."""

import select
import socket
import socketserver
import threading
import time
from contextlib import suppress


class Relay:
    """Each request arrives `delay` seconds late. Once `is_to_end` is set, a client's next bytes end its connection."""

    def __init__(self, server, delay=0):
        self.is_to_end = threading.Event()
        self._port, self._delay = server.port, delay
        self._listener = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve, bind_and_activate=False)
        self._listener.daemon_threads, self._listener.request_queue_size = True, 128

    def _serve(self, client, *_):
        with socket.create_connection(("127.0.0.1", self._port)) as server, suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            spoke_last = server
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (content := source.recv(2**20)):
                    return
                if source is client and self.is_to_end.is_set():
                    self.is_to_end.clear()
                    return
                if source is client and spoke_last is server:
                    time.sleep(self._delay)
                (server if source is client else client).sendall(content)
                spoke_last = source

    def __enter__(self):
        self._listener.server_bind()
        self._listener.server_activate()
        self.address = f"127.0.0.1:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()
