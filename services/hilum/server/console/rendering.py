"""Fills the templates."""

from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from hilum.app.access.identities import ANYONE
from hilum.app.deliveries.views import as_sentence
from hilum.domain.wording import count
from hilum.server.console import wording
from hilum.server.http.errors import Problem

_TITLES = {403: "You have no access to this", 404: "Nothing is here", 409: "Not yet"}


def path_of(site: str, name: str | None = None) -> str:
    """Of a site's or a delivery's page. With `/api/v1` before it, of the same in the API."""
    of_site = f"/sites/{quote(site, safe='')}"
    return of_site if name is None else f"{of_site}/deliveries/{quote(name, safe='')}"


def _with_query(path: str, **query: str) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _moment(time: datetime) -> Markup:
    """A script puts it into the reader's own time zone."""
    return Markup('<time datetime="{}">{} UTC</time>').format(time.isoformat(), f"{time.day} {time:%b %Y, %H:%M}")


def _number(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=StrictUndefined,
)
_templates.globals |= {"words": wording, "path_of": path_of, "with_query": _with_query, "count": count}
_templates.globals["ANYONE"] = ANYONE
_templates.filters |= {"moment": _moment, "number": _number, "segment": lambda text: quote(text, safe="")}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    shared = {"me": caller, "is_open_to_all": bool(caller and caller.name == ANYONE)}
    return HTMLResponse(_templates.get_template(template).render(shared | values), status)


def error_page(request: Request, status: int, problem: Problem) -> Response:
    if status == 401:
        wanted = f"{request.scope['raw_path'].decode('latin-1')}?{request.url.query}".removesuffix("?")
        return RedirectResponse(_with_query("/sign-in", next="" if wanted == "/" else wanted), 303)
    title = _TITLES.get(status, "That did not work")
    return page(request, "error.html", status, title=title, message=as_sentence(problem.message))
