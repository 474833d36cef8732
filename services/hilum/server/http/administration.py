"""Routes: sites, tokens, people, and the log of what they did."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from hilum.app.database.tables import Role
from hilum.app.uses.accounts import Access, AccountView, ActivityView, NewToken
from hilum.app.uses.sites import SiteSetup, SiteView
from hilum.server.http.asking import PageSize, PageToken, Use, Which, Who
from hilum.server.http.deliveries import DELIVERY

router = APIRouter(tags=["Sites and access"])


class Me(BaseModel):
    name: str
    role: Role
    sites: list[str]


class SitePage(BaseModel):
    sites: list[SiteView]
    next_page_token: str


class TokenRequest(Access):
    name: str


class TokenPage(BaseModel):
    tokens: list[AccountView]
    next_page_token: str


class PeoplePage(BaseModel):
    people: list[AccountView]
    next_page_token: str


class ActivityPage(BaseModel):
    activity: list[ActivityView]
    next_page_token: str


@router.get("/me")
def get_me(caller: Who, uses: Use) -> Me:
    return Me(name=caller.name, role=caller.role, sites=uses.sites.names(caller))


@router.get("/sites")
def list_sites(caller: Who, uses: Use, page_size: PageSize = 0, page_token: PageToken = "") -> SitePage:
    sites, token = uses.sites.page(caller, page_size, page_token)
    return SitePage(sites=sites, next_page_token=token)


@router.get("/sites/{site}")
def get_site(caller: Who, uses: Use, site: str) -> SiteView:
    return uses.sites.get(caller, site)


@router.put("/sites/{site}")
def put_site(caller: Who, uses: Use, site: str, body: SiteSetup | None = None) -> SiteView:
    """For administrators. Sets up a site, in place of what it had. After that, unknown DICOM senders are refused."""
    return uses.sites.put(caller, site, body or SiteSetup())


@router.delete("/sites/{site}", status_code=204, response_class=Response)
def erase_site(caller: Who, uses: Use, site: str) -> None:
    """For administrators. Erases the site and all its deliveries."""
    uses.sites.erase(caller, site)


@router.get("/tokens")
def list_tokens(caller: Who, uses: Use, page_size: PageSize = 0, page_token: PageToken = "") -> TokenPage:
    tokens, token = uses.accounts.page(caller, page_size, page_token, of_people=False)
    return TokenPage(tokens=tokens, next_page_token=token)


@router.post("/tokens", status_code=201)
def make_token(caller: Who, uses: Use, body: TokenRequest) -> NewToken:
    """For administrators."""
    return uses.accounts.make_token(caller, body.name, Access(role=body.role, sites=body.sites))


@router.delete("/tokens/{account}", status_code=204, response_class=Response)
def revoke_token(caller: Who, uses: Use, account: str) -> None:
    uses.accounts.revoke(caller, account, is_person=False)


@router.get("/people")
def list_people(caller: Who, uses: Use, page_size: PageSize = 0, page_token: PageToken = "") -> PeoplePage:
    people, token = uses.accounts.page(caller, page_size, page_token, of_people=True)
    return PeoplePage(people=people, next_page_token=token)


@router.put("/people/{account}")
def put_person(caller: Who, uses: Use, account: str, body: Access) -> AccountView:
    """For administrators. The name is what the identity provider calls them, usually their email address."""
    return uses.accounts.put_person(caller, account, body)


@router.delete("/people/{account}", status_code=204, response_class=Response)
def revoke_person(caller: Who, uses: Use, account: str) -> None:
    uses.accounts.revoke(caller, account, is_person=True)


@router.get("/activity")
def list_activity(caller: Who, uses: Use, page_size: PageSize = 0, page_token: PageToken = "") -> ActivityPage:
    """Who viewed, decided, exported or deleted what, the latest first. A reviewer sees that of their sites."""
    entries, token = uses.accounts.activity(caller, None, page_size, page_token)
    return ActivityPage(activity=entries, next_page_token=token)


@router.get(f"{DELIVERY}/activity")
def list_delivery_activity(
    caller: Who, uses: Use, named: Which, page_size: PageSize = 0, page_token: PageToken = ""
) -> ActivityPage:
    entries, token = uses.accounts.activity(caller, named, page_size, page_token)
    return ActivityPage(activity=entries, next_page_token=token)
