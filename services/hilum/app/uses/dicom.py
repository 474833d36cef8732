"""Receiving DICOM files, whether by C-STORE or by STOW-RS."""

import ipaddress
import uuid
from contextlib import AbstractContextManager
from typing import NamedTuple

from sqlalchemy import select

from hilum.app import metrics
from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.database.tables import Delivery, DicomFile, DicomSender, Site, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.dicom_files import (
    Instance,
    RefusedFileError,
    dicom_folder,
    earlier_files,
    is_refused,
    is_same_dataset,
    place_for,
)
from hilum.app.deliveries.lookup import checked_title
from hilum.app.deliveries.scheduler import dicom_quiet
from hilum.app.options.locations import ServerLocator
from hilum.domain.errors import ForbiddenError, InputError, OutageError
from hilum.engine import layout
from hilum.engine.store import get_if_there


class Peer(NamedTuple):
    """The other end of an association."""

    ae_title: str
    address: str
    certificate: str | None
    """The common name in a certificate that has been verified."""


def _is_vouched_for(sender: DicomSender, peer: Peer, *, is_on_loopback: bool) -> bool:
    address = ipaddress.ip_address(peer.address)
    address = getattr(address, "ipv4_mapped", None) or address
    if sender.address and address not in ipaddress.ip_network(sender.address):
        return False
    if sender.certificate and sender.certificate != peer.certificate:
        return False
    return is_on_loopback or bool(sender.address or sender.certificate)


class DicomUses:
    def __init__(self, app: App) -> None:
        self._app = app
        self._store = app.store
        self._database = app.database

    def sender(self, peer: Peer, *, is_on_loopback: bool) -> Caller:
        """`is_on_loopback` is about the receiver's own address."""
        title = peer.ae_title.strip().upper()
        with self._database.reading() as session:
            known = session.get(DicomSender, title)
            has_sites = session.scalar(select(Site.name).where(Site.is_configured).limit(1)) is not None
        if is_on_loopback and not has_sites:
            site = title.lower()
        elif known is None:
            raise ForbiddenError.naming_nobody("no site lists that AE title")
        elif not _is_vouched_for(known, peer, is_on_loopback=is_on_loopback):
            raise ForbiddenError.naming_nobody("its site lists no address or certificate for it, or another one")
        else:
            site = known.site
        return Caller(f"AE {title}", "sender", frozenset([site]), ServerLocator(self._store, ()))

    def transfer(self, caller: Caller, site: str) -> AbstractContextManager[None]:
        """A request of many files waits its turn among the site's uploads."""
        caller.require("sender", site)
        return self._app.uploads_of(site).turn()

    def _stored_already(self, site: str, instance: Instance, content: bytes) -> list[DicomFile]:
        """Going by the store, since the database hears of a file before that has it."""
        with self._database.reading() as session:
            alike = [file for file in earlier_files(session, site, instance) if file.pixels == instance.pixels]
        stored = {file: get_if_there(self._store, f"{dicom_folder(file.delivery)}/{file.name}") for file in alike}
        return [file for file, its_content in stored.items() if its_content and is_same_dataset(its_content, content)]

    def _note_repeat(self, stored: list[DicomFile]) -> bool:
        """False if no delivery that still counts has the file."""
        with self._database.writing() as session:
            for file in filter(None, (session.get(DicomFile, each.id) for each in stored)):
                delivery = session.get_one(Delivery, file.delivery)
                if not is_refused(session, delivery):
                    file.sent = delivery.changed = now()
                    return True
        return False

    def _confirm(self, delivery_id: str) -> None:
        """While the file was being stored, its delivery may have gone to its audit, or been erased."""
        with self._database.reading() as session:
            if session.scalar(select(Delivery.state).filter_by(id=delivery_id)) == "arriving":
                return
        with self._database.writing() as session:
            if (delivery := session.get(Delivery, delivery_id)) is None:
                raise OutageError.naming_nobody("the delivery has just been erased")
            lifecycle.note_change(delivery)

    def _keep(self, caller: Caller, site: str, instance: Instance, content: bytes, *, is_unchanged: bool) -> None:
        quiet = dicom_quiet(self._app.settings)
        with self._database.writing() as session:
            if session.get(Site, site) is None:
                checked_title(site, "a site")
            file = place_for(session, site, instance, is_unchanged=is_unchanged, who=caller.name, quiet=quiet)
        key = f"{dicom_folder(file.delivery)}/{file.name}"
        if earlier := get_if_there(self._store, key):  # it was acknowledged, so it is never just overwritten
            self._store.put(f"{layout.received(file.delivery)}/replaced/{uuid.uuid4().hex}.dcm", earlier)
        self._store.put(key, content)
        self._confirm(file.delivery)

    def receive(self, caller: Caller, site: str, content: bytes, study_uid: str | None = None) -> Instance:
        """Once this answers, the file is in the store for good. With `study_uid`, a file of another is refused."""
        caller.require("sender", site)
        outcome = "failed"
        try:
            instance = Instance.of(content)
            if study_uid and study_uid != instance.study_uid:
                raise RefusedFileError("the file is of another study than the one in the address", instance)
            stored = self._stored_already(site, instance, content)
            if stored and self._note_repeat(stored):
                outcome = "repeated"
            else:
                self._keep(caller, site, instance, content, is_unchanged=bool(stored))
                outcome = "stored"
        except InputError:
            outcome = "refused"
            raise
        finally:
            metrics.DICOM_FILES.labels(outcome).inc()
        return instance
