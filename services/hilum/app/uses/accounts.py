"""Programs' tokens, people's access, and the log of what they did."""

import re
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hilum.app.access.activity import HILUM, VIEWED, note_activity
from hilum.app.access.caller import Caller
from hilum.app.access.identities import ANYONE, SHARED_TOKEN, hashed, new_token
from hilum.app.app import App, page_of, page_size
from hilum.app.database.tables import Account, Activity, Role, SignIn, Site, now
from hilum.app.deliveries.lookup import Named, delivery_in
from hilum.domain.errors import ConflictError, InputError, NotFoundError

_RESERVED = {name.lower() for name in (HILUM, ANYONE, SHARED_TOKEN)}
_FIRST = "make an administrator's token first: from then on, everyone has to sign in"


class Access(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: Role
    sites: list[str] = Field(default=[], max_length=1000, description="An administrator has all, and lists none.")


class AccountView(Access):
    name: str
    created: datetime
    revoked: datetime | None


class NewToken(AccountView):
    token: str = Field(description="Shown only this once. Hilum keeps a hash of it.")


class ActivityView(BaseModel):
    time: datetime
    who: str
    action: str
    site: str | None
    name: str | None = Field(description="The delivery's, unless it has been erased.")
    detail: str


def _checked_name(name: str) -> str:
    name = name.strip().lower()
    if not 0 < len(name) <= 256 or not name.isprintable() or "/" in name or name.startswith(".") or name in _RESERVED:
        raise InputError("a name has 1 to 256 characters and no slash, and is none of Hilum's own")
    return name


def _check_access(session: Session, access: Access) -> None:
    if (access.role == "admin") == bool(access.sites):
        raise InputError("a sender or reviewer needs at least one site; an administrator has all, so name none")
    for site in access.sites:
        if session.get(Site, site) is None:
            raise NotFoundError(f"there is no site '{site[:128]}'; set it up first")


def _described(access: Access, name: str) -> str:
    return f"{name}, as {access.role}" + (f" of {', '.join(access.sites)}" if access.sites else "")


def _view(account: Account) -> AccountView:
    return AccountView.model_validate(account, from_attributes=True)


class AccountUses:
    def __init__(self, app: App) -> None:
        self._database = app.database

    def page(self, caller: Caller, size: int, token: str, *, of_people: bool) -> tuple[list[AccountView], str]:
        caller.require("admin")
        with self._database.reading() as session:
            found = {each.name: each for each in session.scalars(select(Account)) if of_people != bool(each.token_hash)}
        names, token = page_of(sorted(found), size, token)
        return [_view(found[name]) for name in names], token

    def make_token(self, caller: Caller, name: str, access: Access) -> NewToken:
        """A name is never used twice, so the log always means the same holder by it."""
        caller.require("admin")
        if caller.name == ANYONE and access.role != "admin":
            raise InputError(_FIRST)
        name, token = _checked_name(name), new_token()
        with self._database.writing() as session:
            _check_access(session, access)
            if session.get(Account, name):
                raise ConflictError(f"the name '{name}' has been used; choose another")
            account = Account(name=name, token_hash=hashed(token), **access.model_dump())
            session.add(account)
            note_activity(session, caller.name, "made a token", detail=_described(access, name))
        return NewToken(token=token, **_view(account).model_dump())

    def put_person(self, caller: Caller, name: str, access: Access) -> AccountView:
        caller.require("admin")
        if caller.name == ANYONE:
            raise InputError(_FIRST)
        name = _checked_name(name)
        with self._database.writing() as session:
            _check_access(session, access)
            account = session.get(Account, name) or Account(name=name)
            if account.token_hash:
                raise ConflictError(f"'{name}' is the name of a token")
            account.role, account.sites, account.revoked = access.role, access.sites, None
            session.add(account)
            note_activity(session, caller.name, "gave access", detail=_described(access, name))
        return _view(account)

    def revoke(self, caller: Caller, name: str, *, is_person: bool) -> None:
        caller.require("admin")
        with self._database.writing() as session:
            account = session.get(Account, name.lower())
            if account is None or is_person == bool(account.token_hash):
                raise NotFoundError(f"there is no {'person' if is_person else 'token'} '{name[:256]}'")
            account.revoked = account.revoked or now()
            session.execute(delete(SignIn).filter_by(account=account.name))
            note_activity(session, caller.name, "revoked", detail=account.name)

    def activity(
        self, caller: Caller, about: Named | None, size: int, token: str, *, with_views: bool = True
    ) -> tuple[list[ActivityView], str]:
        """The latest first. A reviewer sees that of their sites."""
        caller.require("reviewer")
        if not re.fullmatch(r"[0-9]{0,9}", token):
            raise InputError("page_token is not one that a page gave")
        wanted = select(Activity).order_by(Activity.id.desc())
        if caller.role != "admin":
            wanted = wanted.where(Activity.site.in_(caller.sites))
        if not with_views:
            wanted = wanted.where(Activity.action != VIEWED)
        if token:
            wanted = wanted.where(Activity.id < int(token))
        size = page_size(size)
        with self._database.reading() as session:
            if about:
                wanted = wanted.filter_by(delivery=delivery_in(session, caller, about, "reviewer").id)
            found = list(session.scalars(wanted.limit(size + 1)))
        views = [ActivityView.model_validate(entry, from_attributes=True) for entry in found[:size]]
        return views, str(found[size - 1].id) if len(found) > size else ""
