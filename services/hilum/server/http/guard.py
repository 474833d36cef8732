"""What every request goes through: protection for browsers, limits, metrics, and the answer to an error."""

import time
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hilum.app import metrics
from hilum.app.logs import log, log_error
from hilum.domain.errors import ForbiddenError

_MOST_BYTES = 2**20
"""Of a body, unless its route reads it as a stream and has a limit of its own."""
IS_STREAMED = "hilum.is_streamed"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _is_cross_site(request: Request, public_url: str | None) -> bool:
    """Going by what browsers add to a request, and no page can forge. Programs send neither header."""
    if fetched_from := request.headers.get("Sec-Fetch-Site"):
        return fetched_from not in {"same-origin", "none"}
    origin = request.headers.get("Origin")
    return origin not in {None, public_url} and str(origin).partition("://")[2] != request.headers.get("Host")


class Guard:
    def __init__(self, app: ASGIApp, public_url: str | None, answer: Callable[[Request, Exception], Response]) -> None:
        self._app = app
        self._public_url = public_url and public_url.rstrip("/")
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start = Request(scope), time.monotonic()
        received = status = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > _MOST_BYTES and not scope.get(IS_STREAMED):
                raise HTTPException(413)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            if request.method not in {"GET", "HEAD"} and _is_cross_site(request, self._public_url):
                raise ForbiddenError.naming_nobody("a page of another site sent this request")
            await self._app(scope, receive_within_limit, send_with_headers)
        except Exception as error:
            if status:  # too late to say so. Breaking the connection keeps a part from passing for the whole
                log_error("response failed", error)
                raise
            await self._answer(request, error)(scope, receive, send_with_headers)
        finally:
            route = getattr(scope.get("route"), "name", "other")  # never the path, which holds people's own words
            metrics.REQUESTS.labels(route, status).inc()
            if request.method != "GET" or status >= 400:
                log("request", route=route, status=status, seconds=round(time.monotonic() - start, 3))
