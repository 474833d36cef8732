"""What routes take from a request: who is asking, about what, and with which body."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import anyio
from fastapi import Depends, Query, Request
from fastapi.security import HTTPBearer

from hilum.app.access.caller import Caller
from hilum.app.access.identities import ANYONE, Identities
from hilum.app.deliveries.lookup import Named
from hilum.app.uses.every import Uses
from hilum.domain.errors import ForbiddenError, InputError, TooLargeError
from hilum.engine.settings import Settings
from hilum.server.http.guard import IS_STREAMED
from hilum.server.security import names_this_machine, offered_token

COOKIE = "hilum_sign_in"
_SILENCE_SECONDS = 120


@dataclass(frozen=True)
class Serving:
    uses: Uses
    identities: Identities
    settings: Settings
    is_on_loopback: bool


async def _serving(request: Request) -> Serving:
    return request.app.state.serving


async def _uses(request: Request) -> Uses:
    return request.app.state.serving.uses


Server = Annotated[Serving, Depends(_serving)]
Use = Annotated[Uses, Depends(_uses)]


def _caller(request: Request, server: Server, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    if authorization := request.headers.get("Authorization"):
        caller = server.identities.by_token(offered_token(authorization))
    else:
        caller = server.identities.by_cookie(request.cookies.get(COOKIE, ""))
        has_proof = "Origin" in request.headers or "Sec-Fetch-Site" in request.headers  # which the guard has checked
        if request.method != "GET" and caller.name != ANYONE and not has_proof:
            raise ForbiddenError.naming_nobody("a cookie counts only from the console's own pages; send a token")
    if caller.name == ANYONE and server.is_on_loopback and not names_this_machine(request.headers.get("Host", "")):
        raise ForbiddenError.naming_nobody("without a token, open Hilum as localhost or 127.0.0.1")
    request.state.caller = caller
    return caller


async def _named(site: str, name: str) -> Named:
    return Named(site, name)


Who = Annotated[Caller, Depends(_caller)]
Which = Annotated[Named, Depends(_named)]
PageSize = Annotated[int, Query(ge=0, description="Default 100, at most 1,000.")]
PageToken = Annotated[str, Query(description="The `next_page_token` of the page before.")]


def takes_bytes(media_type: str = "application/octet-stream", *, required: bool = True) -> dict[str, Any]:
    """Describes a route that reads its body itself."""
    schema = {"type": "string", "format": "binary"}
    return {"requestBody": {"required": required, "content": {media_type: {"schema": schema}}}}


def chunks_of(request: Request, most_bytes: int | None = None) -> Iterator[bytes]:
    """The body as it comes, for a route's own thread. Nothing is read until the use case has let the caller in."""
    request.scope[IS_STREAMED] = True
    stream = request.stream()

    async def next_chunk() -> bytes | None:
        with anyio.move_on_after(_SILENCE_SECONDS):
            return await anext(stream, None)
        raise InputError.naming_nobody(f"nothing more came for {_SILENCE_SECONDS} seconds; send it again")

    def check(size: int) -> None:
        if most_bytes and size > most_bytes:
            limit = f"{most_bytes / 2**30:g} GiB" if most_bytes >= 2**30 else f"{most_bytes / 2**20:g} MiB"
            raise TooLargeError(f"the request is over the limit of {limit}")

    check(int(request.headers.get("Content-Length", 0)))
    size = 0
    while (chunk := anyio.from_thread.run(next_chunk)) is not None:
        size += len(chunk)
        check(size)
        yield chunk
