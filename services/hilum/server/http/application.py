"""Puts the API and the console together."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from hilum.app.logs import log_error
from hilum.app.options.locations import ServerLocator
from hilum.server.http import administration, deliveries, images, jobs, reviews, stow
from hilum.server.http.asking import Serving
from hilum.server.http.errors import ErrorBody, Problem, error_response, problem_of
from hilum.server.http.guard import Guard

API = "/api/v1"
_DESCRIPTION = (
    "Send a token as `Authorization: Bearer TOKEN`. A sender delivers to its sites and sees their results, a reviewer "
    "also decides for them, and an administrator may do everything. Fields are only ever added, so ignore those that "
    "you do not know. After 429 or 503, send the request again."
)
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request was refused."},
    "5XX": {"model": ErrorBody, "description": "The fault is on the server's side."},
}
ErrorPage = Callable[[Request, int, Problem], Response]


def application(serving: Serving, locator: ServerLocator, error_page: ErrorPage) -> FastAPI:
    """`error_page` answers for addresses outside the API."""
    app = FastAPI(
        title="Hilum",
        version=version("hilum"),
        description=_DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.serving = serving
    for module in (deliveries, reviews, stow, administration, jobs, images):
        app.include_router(module.router, prefix=API, responses=_ERRORS)

    def answer(request: Request, error: Exception) -> Response:
        status, problem = problem_of(error, locator)
        if status >= 500:
            log_error("request failed", error)
        is_api = request.scope["path"].startswith("/api/")
        response = error_response(status, problem) if is_api else error_page(request, status, problem)
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    app.add_exception_handler(HTTPException, answer)
    app.add_exception_handler(RequestValidationError, answer)
    app.add_middleware(Guard, public_url=serving.settings.public_url, answer=answer)
    return app
