"""The console's pages."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from hilum.app.access.caller import Caller
from hilum.app.database.tables import State
from hilum.app.deliveries.lookup import Named
from hilum.app.deliveries.views import DeliveryView, as_sentence
from hilum.app.uses.every import Uses
from hilum.domain.errors import InputError, UnreadableRecordError
from hilum.engine.settings import Settings
from hilum.server.console import signing_in
from hilum.server.console.rendering import page
from hilum.server.console.trends import charts_of
from hilum.server.http.asking import Server, Use, Which, Who
from hilum.server.http.deliveries import DELIVERY

router = APIRouter(include_in_schema=False)
_TABS: dict[str, tuple[str, tuple[State, ...]]] = {
    "": ("All", ()),
    "open": ("To decide", ("audited", "unreadable", "error")),
    "busy": ("Under way", ("arriving", "waiting", "auditing")),
    "accepted": ("Accepted", ("accepted",)),
    "sent-back": ("Sent back", ("sent_back",)),
}
_ROWS = 50
_ALL = 1000


@router.get("/")
def deliveries_page(
    request: Request, caller: Who, uses: Use, show: str = "", site: str = "", after: str = ""
) -> Response:
    show = show if show in _TABS else ""
    deliveries, token = uses.deliveries.page(caller, site or None, _TABS[show][1], _ROWS, after)
    shown = {"tabs": _TABS, "show": show, "site": site, "after": after, "sites": uses.sites.names(caller)}
    troubles = uses.deliveries.troubles(caller)
    return page(request, "deliveries.html", deliveries=deliveries, token=token, troubles=troubles, **shown)


def _results(caller: Caller, uses: Uses, named: Named, delivery: DeliveryView) -> dict[str, Any]:
    """As far as there are any. The rest of the page is shown even if its report has expired."""
    found: dict[str, Any] = {"report": None, "files": [], "tally": None, "export": None, "no_report": ""}
    if delivery.images is None:
        return found
    try:
        found["files"] = uses.deliveries.files(caller, named)
        found["report"] = uses.deliveries.findings(caller, named)
        found["tally"] = uses.reviews.tally(caller, named)
    except (InputError, UnreadableRecordError) as error:
        found["no_report"] = as_sentence(str(error))
    with suppress(InputError):  # there is none, or the caller is a sender
        found["export"] = uses.exports.get(caller, named)
    return found


@router.get(DELIVERY)
def delivery_page(request: Request, caller: Who, uses: Use, named: Which) -> Response:
    delivery = uses.deliveries.get(caller, named)
    results = _results(caller, uses, named, delivery)
    history, others = [], []
    if caller.is_at_least("reviewer"):
        history, _ = uses.accounts.activity(caller, named, 12, "", with_views=False)
        others, _ = uses.deliveries.page(caller, named.site, ("audited", "accepted", "sent_back"), _ROWS, "")
    earlier = [other.name for other in others if other.arrived < delivery.arrived]
    return page(request, "delivery.html", delivery=delivery, history=history, earlier=earlier, **results)


@router.get(f"{DELIVERY}/review")
def review_page(request: Request, caller: Who, uses: Use, named: Which) -> Response:
    caller.require("reviewer", named.site)
    uses.deliveries.files(caller, named)  # says so if there is nothing to review yet
    return page(request, "review.html", delivery=uses.deliveries.get(caller, named))


@router.get("/sites")
def sites_page(request: Request, caller: Who, uses: Use, after: str = "") -> Response:
    sites, token = uses.sites.page(caller, _ROWS, after)
    latest = {site.name: uses.deliveries.page(caller, site.name, (), 1, "")[0] for site in sites}
    return page(request, "sites.html", sites=sites, latest=latest, token=token)


@router.get("/sites/{site}")
def site_page(request: Request, caller: Who, uses: Use, site: str) -> Response:
    found, trend = uses.sites.get(caller, site), uses.deliveries.trend(caller, site)
    return page(request, "site.html", site=found, trend=trend, charts=charts_of(trend))


@router.get("/access")
def access_page(request: Request, caller: Who, server: Server) -> Response:
    accounts = server.uses.accounts
    tokens, more_tokens = accounts.page(caller, _ALL, "", of_people=False)
    people, more_people = accounts.page(caller, _ALL, "", of_people=True)
    listed = {"tokens": tokens, "people": people, "is_cut_short": bool(more_tokens or more_people)}
    has_provider = bool(server.settings.oidc_issuer)
    return page(request, "access.html", sites=server.uses.sites.names(caller), has_provider=has_provider, **listed)


@router.get("/activity")
def activity_page(request: Request, caller: Who, uses: Use, after: str = "") -> Response:
    entries, token = uses.accounts.activity(caller, None, 2 * _ROWS, after)
    return page(request, "activity.html", entries=entries, token=token)


def add_console(app: FastAPI, settings: Settings, cookie_key: str) -> None:
    app.include_router(router)
    app.include_router(signing_in.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")), name="static")
    signing_in.add_provider(app, settings, cookie_key)
