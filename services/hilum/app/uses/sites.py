"""Sites: their settings, their DICOM senders, and the erasure of their data."""

import ipaddress
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hilum.app.access.activity import note_activity
from hilum.app.access.caller import Caller
from hilum.app.app import App, page_of
from hilum.app.database.tables import Account, Delivery, DicomSender, Site, Trouble, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.erasure import mark_erased, sweep
from hilum.app.deliveries.lookup import LONGEST_NAME, checked_title
from hilum.app.deliveries.options import SiteSettingsError, site_configs
from hilum.domain.errors import ConflictError, InputError, NotFoundError
from hilum.engine import layout


def _network(text: str) -> str:
    return str(ipaddress.ip_network(text, strict=False)) if text else ""


class Sender(BaseModel):
    """Beyond loopback it needs an address or a certificate, since anyone can type an AE title."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    ae_title: str = Field(pattern=r"^[ -\[\]-~]{1,16}$", description="The calling AE title. Case does not count.")
    address: Annotated[str, Field(max_length=64), AfterValidator(_network)] = Field(
        default="", description="Its IP address or network, such as `10.1.2.0/24`."
    )
    certificate: str = Field(default="", max_length=256, description="The common name in its client certificate.")


class SiteSetup(BaseModel):
    model_config = ConfigDict(extra="forbid")

    settings: str = Field(default="", description="The text of a `hilum.yaml`, for every delivery of the site.")
    dicom_senders: list[Sender] = Field(default=[], max_length=1000)


class SiteView(SiteSetup):
    """Only an administrator is shown the settings and senders."""

    name: str


def _site_in(session: Session, name: str) -> Site:
    if (site := session.get(Site, name)) is None:
        raise NotFoundError(f"there is no site '{name[:LONGEST_NAME]}'")
    return site


def _view(session: Session, caller: Caller, site: Site) -> SiteView:
    if caller.role != "admin":
        return SiteView(name=site.name)
    rows = session.scalars(select(DicomSender).filter_by(site=site.name).order_by(DicomSender.ae_title))
    senders = [Sender.model_validate(row, from_attributes=True) for row in rows]
    return SiteView(name=site.name, settings=site.settings, dicom_senders=senders)


def _set_senders(session: Session, site: str, senders: list[Sender]) -> None:
    session.execute(delete(DicomSender).filter_by(site=site))
    for sender in senders:
        title = sender.ae_title.upper()
        if taken := session.get(DicomSender, title):
            raise ConflictError(f"the AE title {title} is listed already, for the site '{taken.site}'")
        session.add(DicomSender(site=site, ae_title=title, address=sender.address, certificate=sender.certificate))
        session.flush()


class SiteUses:
    def __init__(self, app: App) -> None:
        self._app = app
        self._database = app.database

    def names(self, caller: Caller) -> list[str]:
        with self._database.reading() as session:
            return sorted(filter(caller.belongs_to, session.scalars(select(Site.name))))

    def page(self, caller: Caller, size: int, token: str) -> tuple[list[SiteView], str]:
        names, token = page_of(self.names(caller), size, token)
        with self._database.reading() as session:
            sites = filter(None, (session.get(Site, name) for name in names))
            return [_view(session, caller, site) for site in sites], token

    def get(self, caller: Caller, name: str) -> SiteView:
        caller.require("sender", name)
        with self._database.reading() as session:
            return _view(session, caller, _site_in(session, name))

    def _check_settings(self, name: str, settings: str) -> None:
        """On a delivery that holds nothing, so that a slip shows now and not when a hospital has sent something."""
        with self._database.reading() as session:
            known = session.get(Site, name)
        site = Site(name=name, settings=settings, folder=known.folder if known else None)
        nowhere = f"{self._app.store.location}/{layout.received('none')}"
        try:
            site_configs(self._app.store, self._app.settings, site, name, nowhere)
        except SiteSettingsError as error:
            raise InputError(str(error)) from error

    def put(self, caller: Caller, name: str, setup: SiteSetup) -> SiteView:
        caller.require("admin")
        settings = setup.settings.encode(errors="replace").decode()
        self._check_settings(name, settings)
        with self._database.writing() as session:
            site = session.get(Site, name) or lifecycle.known_site(session, checked_title(name, "a site"))
            if site.settings != settings:
                lifecycle.retry_failed(session, name)
            site.settings, site.is_configured = settings, True
            _set_senders(session, name, setup.dicom_senders)
            note_activity(session, caller.name, "set up the site", site=name)
            return _view(session, caller, site)

    def erase(self, caller: Caller, name: str) -> None:
        """An account that had no other site is revoked, so that it never belongs to a new site of that name."""
        caller.require("admin")
        with self._database.writing() as session:
            site = _site_in(session, name)
            erased = [
                mark_erased(session, each) for each in session.scalars(select(Delivery).filter_by(site=name)).all()
            ]
            for account in session.scalars(select(Account)).all():
                if name in account.sites:
                    account.sites = [other for other in account.sites if other != name]
                    account.revoked = account.revoked or (None if account.sites else now())
            session.execute(delete(Trouble).filter_by(site=name))
            session.delete(site)
            note_activity(session, caller.name, "erased the site", site=name)
        sweep(self._app, erased)
