"""Signing in with a token or through OpenID Connect, and signing out."""

import re
from typing import Annotated, Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from joserfc.errors import JoseError
from starlette.middleware.sessions import SessionMiddleware

from hilum.app.access.caller import Caller
from hilum.app.access.identities import SIGN_IN_LASTS
from hilum.app.logs import log_error
from hilum.domain.errors import ForbiddenError, NotFoundError, UnauthenticatedError
from hilum.engine.settings import Settings, revealed
from hilum.server.console.rendering import page
from hilum.server.http.asking import COOKIE, Server, Serving

router = APIRouter(include_in_schema=False)
_PROVIDER_FAILS = (httpx2.HTTPError, AuthlibBaseError, JoseError, ValueError, KeyError)
_NO_ANSWER = "The identity provider does not answer. Try again, or sign in with a token."
_NOT_CONFIRMED = "The identity provider did not confirm who you are. Try again."
_FLOW_SECONDS = 600


def _is_https(settings: Settings) -> bool:
    return settings.public_url.startswith("https:") if settings.public_url else bool(settings.tls_cert)


def add_provider(app: FastAPI, settings: Settings, cookie_key: str) -> None:
    app.state.provider = None
    if not settings.oidc_issuer:
        return
    app.state.provider = OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=revealed(settings.oidc_client_secret),
        server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256", "timeout": 10},
    )
    app.add_middleware(
        SessionMiddleware,
        secret_key=cookie_key,
        session_cookie="hilum_signing_in",
        max_age=_FLOW_SECONDS,
        path="/sign-in",
        https_only=_is_https(settings),
    )


def _own_path(wanted: str) -> str:
    """Never another site's address."""
    return wanted if re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", wanted) else "/"


def _form(request: Request, wanted: str, problem: str = "", status: int = 200) -> Response:
    has_provider = request.app.state.provider is not None
    return page(request, "sign_in.html", status, next=_own_path(wanted), problem=problem, has_provider=has_provider)


def _signed_in(server: Serving, caller: Caller, wanted: str) -> Response:
    response = RedirectResponse(_own_path(wanted), 303)
    cookie, seconds = server.identities.sign_in(caller), int(SIGN_IN_LASTS.total_seconds())
    response.set_cookie(COOKIE, cookie, seconds, secure=_is_https(server.settings), httponly=True, samesite="lax")
    return response


def _provider(request: Request) -> Any:
    if request.app.state.provider is None:
        raise NotFoundError("this Hilum has no identity provider; sign in with a token")
    return request.app.state.provider


def _name_in(claims: dict[str, Any], claim: str) -> str:
    if not isinstance(claims.get(claim), str):
        raise ForbiddenError(f"the identity provider gave no '{claim}' for you; tell an administrator")
    if claim == "email" and claims.get("email_verified") in {False, "false"}:  # anyone could have typed it
        raise ForbiddenError("the identity provider has not verified your email address")
    return claims[claim]


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "") -> Response:
    return _form(request, next)


@router.post("/sign-in")
def sign_in_with_token(
    request: Request, server: Server, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = ""
) -> Response:
    try:
        return _signed_in(server, server.identities.by_token(token.strip()), next)
    except UnauthenticatedError:
        return _form(request, next, "That token is unknown, or has been revoked.", 403)


@router.get("/sign-in/provider")
async def sign_in_at_provider(request: Request, server: Server, next: str = "") -> Response:
    provider = _provider(request)
    request.session["next"] = _own_path(next)
    here = (server.settings.public_url or str(request.base_url)).rstrip("/")
    try:
        return await provider.authorize_redirect(request, f"{here}/sign-in/callback")
    except _PROVIDER_FAILS as error:
        log_error("cannot reach the identity provider", error)
        return _form(request, next, _NO_ANSWER, 503)


@router.get("/sign-in/callback")
async def come_back_from_provider(request: Request, server: Server) -> Response:
    provider = _provider(request)
    wanted = request.session.pop("next", "/")
    try:
        token = await provider.authorize_access_token(request)
        claims = dict(token["userinfo"])  # those of the ID token, which Authlib has verified
        if server.settings.oidc_claim not in claims:  # a provider may give it only when asked
            asked = await provider.userinfo(token=token)
            claims |= asked if asked["sub"] == claims["sub"] else {}
    except _PROVIDER_FAILS as error:
        log_error("a sign-in at the identity provider failed", error)
        return _form(request, wanted, _NOT_CONFIRMED, 403)
    try:
        caller = await run_in_threadpool(server.identities.person, _name_in(claims, server.settings.oidc_claim))
    except ForbiddenError as error:
        return _form(request, wanted, f"You cannot sign in: {error}.", 403)
    return await run_in_threadpool(_signed_in, server, caller, wanted)


@router.post("/sign-out")
def sign_out(request: Request, server: Server) -> Response:
    server.identities.sign_out(request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response
