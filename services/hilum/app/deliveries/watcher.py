"""Turns what lies in the incoming folder into deliveries, and notices when they change."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hilum.app import metrics
from hilum.app.access.activity import HILUM, note_activity
from hilum.app.app import App
from hilum.app.database.tables import Delivery, Erased, Site, Trouble, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.arrivals import Arrival, Contents, SiteFolder, read_site, sites_in
from hilum.app.deliveries.records import delivery_id, record_of
from hilum.app.deliveries.results import last_result
from hilum.app.logs import log, log_error
from hilum.domain.errors import HilumError, OutageError
from hilum.engine import layout
from hilum.engine.places import BucketPath, Place
from hilum.engine.records import unreadable_records
from hilum.ingestion.walking import as_text

Troubles = list[tuple[str | None, str]]
"""Each with its site, if it has one."""
_LONGEST_PAUSE = timedelta(hours=1)
_PAUSE_PER_FILE = timedelta(milliseconds=3)
"""About twenty times what listing a file in a bucket takes."""
_PAUSE_AFTER_OUTAGE = timedelta(seconds=30)
"""An outage ends the scan. If it is only one listing's, the deliveries behind that must still have their turn."""
_LOST = "The incoming folder cannot be read, so nothing that is put there is audited. Check that it is mounted."
_EMPTIED = "The incoming folder is empty, though sites have delivered to it. Check that it is mounted."
_GONE = "gone"


def pause_between_looks(unchanged_for: timedelta, files: int) -> timedelta:
    """Listing years of deliveries, or one whole archive, at every scan would keep a core and the store busy."""
    return min(max(unchanged_for / 100, files * _PAUSE_PER_FILE), _LONGEST_PAUSE)


def _stage_of(delivery: Delivery) -> tuple[str, str | None]:
    return delivery.state, delivery.running_job or delivery.last_job


class _Look(NamedTuple):
    """When a delivery's files were last listed, and how far it had come by then."""

    time: datetime
    stage: tuple[str, str | None]


def _is_due(delivery: Delivery, last: _Look | None) -> bool:
    """A new audit or a decision ends the pause, so that neither rests for long on files that have changed."""
    if last is None or delivery.state == "arriving" or last.stage != _stage_of(delivery):
        return True
    return now() - last.time >= pause_between_looks(now() - delivery.changed, delivery.files)


def _awaits_correction(session: Session, delivery: Delivery) -> bool:
    result = last_result(session, delivery)
    is_refused = delivery.state == "audited" and result and record_of(result).decision == "send_back"
    return bool(is_refused) or delivery.state in {"sent_back", *lifecycle.FAILED, *lifecycle.UNFINISHED}


def _is_clearing_up(session: Session, delivery: Delivery, contents: Contents) -> bool:
    """Deleting the files of a delivery that was taken must not undo its audit."""
    if contents.files and _awaits_correction(session, delivery):
        return False
    return contents.is_part_of(delivery.listing) if delivery.listing else contents.files < delivery.files


def _take_in(session: Session, delivery: Delivery, arrival: Arrival, contents: Contents) -> None:
    is_known = bool(delivery.contents)  # else it is new; or release 1 audited it, and noted nothing of its files
    delivery.contents = contents.digest
    if is_known and delivery.state != "arriving" and _is_clearing_up(session, delivery, contents):
        delivery.has_lost_files = True
        return
    if is_known:
        if delivery.state != "arriving":
            note_activity(session, HILUM, "saw its files change", delivery)
        lifecycle.note_change(delivery)
    delivery.listing, delivery.files = contents.listing, contents.files
    # Of a table beside it and one that was sent through the API, the later counts.
    was_sent = (delivery.labels or "").startswith(layout.received(delivery.id))
    if contents.labels != delivery.labels_beside and (arrival.labels or not was_sent):
        delivery.labels = str(arrival.labels) if arrival.labels else None
    delivery.labels_beside = contents.labels


class Watcher:
    def __init__(self, app: App, incoming: Place) -> None:
        self._database = app.database
        self._incoming = incoming
        self._quiet = timedelta(seconds=app.settings.quiet_seconds)
        self._looks: dict[str, _Look] = {}
        self._put_off_until: dict[str, datetime] = {}
        self._troubles: Troubles | None = None

    def _is_complete(self, delivery: Delivery, contents: Contents, *, has_just_changed: bool) -> bool:
        """Copying may keep old times, so quiet is measured by watching, never by the files' own clocks."""
        if contents.has_marker:  # a marker that was there before says nothing of the files that follow it
            return not has_just_changed or delivery.first_completed is None
        return bool(self._quiet) and now() - delivery.changed >= self._quiet

    def _look_at(self, site: str, arrival: Arrival, known: Delivery | None) -> None:
        key = delivery_id(site, arrival.name)
        if (contents := arrival.contents()) is None:
            return self._note_gone(known) if known else None
        is_as_known = known and (known.contents, known.location) == (contents.digest, str(arrival.place))
        if known and is_as_known and known.state != "arriving":
            return None
        with self._database.writing() as session:
            erased = session.get(Erased, key)
            if erased and erased.contents in {"", contents.digest}:
                erased.contents = contents.digest
                return None
            delivery = session.get(Delivery, key) or lifecycle.begin(session, site, arrival.name, "folder")
            has_just_changed = delivery.contents != contents.digest
            if has_just_changed:
                _take_in(session, delivery, arrival, contents)
            delivery.location = str(arrival.place)
            if delivery.state == "arriving" and self._is_complete(
                delivery, contents, has_just_changed=has_just_changed
            ):
                lifecycle.queue(delivery)
        return None

    def _note_gone(self, known: Delivery) -> None:
        """One that was audited keeps its result. One that was only renamed while it was copied leaves no trace."""
        if known.state not in {"arriving", "error"} or known.contents == _GONE:
            return
        with self._database.writing() as session:
            delivery = session.get(Delivery, known.id)
            if delivery is None or delivery.state != known.state:
                return
            if delivery.last_job is None:
                session.delete(delivery)
                return
            delivery.contents = _GONE  # so that it is audited when it is back
            if delivery.state == "arriving":
                lifecycle.queue(delivery)

    def _keep_settings(self, name: str, folder: Place, settings: bytes | None) -> None:
        with self._database.reading() as session:
            site = session.get(Site, name)
        if site and (site.folder, site.folder_settings) == (str(folder), settings):
            return
        with self._database.writing() as session:
            site = lifecycle.known_site(session, name)
            if site.folder and site.folder_settings != settings:
                lifecycle.retry_failed(session, name)
            site.folder, site.folder_settings = str(folder), settings

    def _scan_site(self, site: str, found: SiteFolder) -> list[str]:
        troubles = list(found.troubles)
        with self._database.reading() as session:
            known = {delivery.name: delivery for delivery in session.scalars(select(Delivery).filter_by(site=site))}
        damaged = unreadable_records()
        for arrival in found.arrivals:
            delivery = known.pop(arrival.name, None)
            key = delivery_id(site, arrival.name)
            if key in self._put_off_until and now() < self._put_off_until[key]:
                continue
            if delivery and delivery.origin != "folder":
                troubles.append(f"'{arrival.name}' is not read, since an upload has that name. Rename it.")
            elif _is_due(delivery, self._looks.get(key)) if delivery else layout.delivery(key) not in damaged:
                try:
                    self._look_at(site, arrival, delivery)
                except OutageError:
                    self._put_off_until[key] = now() + _PAUSE_AFTER_OUTAGE
                    raise
                except Exception as error:  # one delivery must not hold up the others
                    log_error("cannot list a delivery", error, delivery=key)
                    troubles.append(f"The files of '{arrival.name}' cannot be listed. Check who may read them.")
                if delivery:
                    self._looks[key] = _Look(now(), _stage_of(delivery))
        for delivery in known.values():
            if delivery.origin == "folder":
                self._note_gone(delivery)
        return troubles

    def _scan_sites(self) -> Troubles:
        folders, strays = sites_in(self._incoming)
        troubles: Troubles = [(None, text) for text in strays]
        for folder in folders:
            site = as_text(folder.name)
            try:
                found = read_site(folder)
            except OutageError:
                raise
            except (OSError, HilumError) as error:  # nor one site
                log_error("cannot list a site", error, site=site)
                troubles.append((site, "The site's folder, or its hilum.yaml, cannot be read. Check who may read it."))
                continue
            self._keep_settings(site, folder, found.settings)
            troubles += [(site, text) for text in self._scan_site(site, found)]
        if not folders:
            with self._database.reading() as session:
                has_delivered = session.scalar(select(Site.name).where(Site.folder.is_not(None)).limit(1))
            if has_delivered and not isinstance(self._incoming, BucketPath):  # a bucket has no empty folders
                troubles.append((None, _EMPTIED))
        metrics.LAST_SCAN.set_to_current_time()
        return troubles

    def scan(self) -> None:
        try:
            troubles = self._scan_sites()
        except (OSError, HilumError) as error:
            log_error("cannot list the incoming folder", error)
            troubles = [(None, _LOST)]
        if troubles == self._troubles:
            return
        with self._database.writing() as session:
            session.execute(delete(Trouble))
            session.add_all(Trouble(site=site, text=text) for site, text in troubles)
        for site, text in troubles:
            if (site, text) not in (self._troubles or []):
                log("something in the incoming folder is not audited", site=site, reason=text)
        self._troubles = troubles
