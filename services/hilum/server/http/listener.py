"""Puts an application on a port."""

import asyncio
import socket
import threading
import time

import anyio
import uvicorn
from starlette.types import ASGIApp

from hilum.domain.errors import HilumError, InputError
from hilum.engine.addresses import host_and_port
from hilum.engine.settings import Settings
from hilum.server.security import tls_context

_MOST_THREADS = 1000
"""Each upload, and each watcher of a job, holds one. They have queues of their own, and must leave some for others."""


class HttpListener:
    """It takes its port at once, so that a second server fails before it has started any job."""

    def __init__(self, address: str, settings: Settings) -> None:
        self._settings = settings
        self._tls = tls_context(settings, settings.tls_client_ca)
        family = socket.AF_INET6 if address.startswith("[") else socket.AF_INET
        try:
            self._socket = socket.create_server(host_and_port(address), family=family, backlog=1024)
        except OSError as error:
            raise InputError(f"cannot listen on {address}: {error.strerror}") from error
        self.url = f"{'https' if self._tls else 'http'}://{address.rpartition(':')[0]}:{self._socket.getsockname()[1]}"

    def start(self, application: ASGIApp) -> None:
        config = uvicorn.Config(
            application,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=75,  # longer than a proxy's, which would else send on a connection that is closing
            timeout_graceful_shutdown=round(self._settings.shutdown_seconds),
        )
        config.load()
        config.ssl = self._tls
        self._server = uvicorn.Server(config)

        async def serve() -> None:
            anyio.to_thread.current_default_thread_limiter().total_tokens = _MOST_THREADS
            await self._server.serve([self._socket])

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        self._thread.start()
        while not self._server.started:
            if not self._thread.is_alive():
                raise HilumError("the HTTP server did not start; see the log")
            time.sleep(0.01)

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(self._settings.shutdown_seconds + 1)
