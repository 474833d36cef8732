"""Sending a delivery as a zip, and its labels after it."""

import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from sqlalchemy import delete
from xxhash import xxh3_128

from hilum.app.access.activity import note_activity
from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.database.tables import Delivery, Site
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.lookup import Named, checked_title, delivery_in, find_delivery, view_of
from hilum.app.deliveries.views import DeliveryView
from hilum.app.uploads import over_the_limit
from hilum.domain.errors import ConflictError, InputError, NotFoundError, OutageError, TooLargeError
from hilum.engine import layout
from hilum.ingestion.tables.limits import MAX_TABLE_BYTES

_NOT_A_ZIP = "the upload is no zip, or was cut short; pack the delivery's folder as a zip, and send that"
_NO_ROOM = "the server's temporary folder (TMPDIR) has no room for the upload"
_TABLE_TOO_LARGE = f"the table is over the limit of {MAX_TABLE_BYTES // 2**20} MiB"
_TABLE_KINDS = {b"PK": "xlsx", b"PAR1": "parquet", b"\x1f\x8b": "csv.gz", b"\xd0\xcf\x11\xe0": "xls"}
"""By their first bytes. A table's own name is not kept, since it could be a patient's."""
_TAKEN = {
    "folder": "a delivery of that name came through the incoming folder; correct it there, or use another name",
    "dicom": "a delivery of that name came as DICOM; use another name",
}
_OLD_LABELS = (
    "Its labels are still those that were sent apart for its last version, even if the zip has a table. "
    "If they have changed, send or withdraw them."
)


@contextmanager
def _spooled(chunks: Iterable[bytes], most_bytes: int, too_large: str) -> Iterator[tuple[IO[bytes], str]]:
    """The whole body on disk, and a hash of it."""
    hashed = xxh3_128()
    with tempfile.TemporaryFile() as file:
        for chunk in chunks:
            if file.tell() + len(chunk) > most_bytes:
                raise TooLargeError(too_large)
            hashed.update(chunk)
            try:
                file.write(chunk)
            except OSError as error:
                raise OutageError.naming_nobody(_NO_ROOM) from error
        file.seek(0)
        yield file, hashed.hexdigest()


def _next_version(delivery: Delivery) -> None:
    """Files that are still arriving are waited for."""
    is_arriving = delivery.state == "arriving"
    lifecycle.note_change(delivery)
    if not is_arriving:
        lifecycle.queue(delivery)


class SendingUses:
    def __init__(self, app: App) -> None:
        self._app = app
        self._database = app.database

    def _announce(self, named: Named) -> Delivery:
        """A new delivery is listed while it is being uploaded."""
        with self._database.writing() as session:
            if session.get(Site, named.site) is None:
                checked_title(named.site, "a site")
            delivery = session.get(Delivery, named.id)
            if delivery is None:
                delivery = lifecycle.begin(session, named.site, checked_title(named.name, "a delivery"), "upload")
            if delivery.origin != "upload":
                raise ConflictError(_TAKEN[delivery.origin])
            return delivery

    def _keep_zip(self, caller: Caller, named: Named, file: IO[bytes], contents: str) -> Delivery:
        key = f"{layout.received(named.id)}/{uuid.uuid4().hex}/delivery.zip"
        self._app.store.put_file(key, file)
        with self._database.writing() as session:
            # Another upload of that name may have failed meanwhile, and taken the row with it.
            delivery = session.get(Delivery, named.id) or lifecycle.begin(session, *named, "upload")
            lifecycle.note_change(delivery)
            delivery.location, delivery.contents, delivery.files = key, contents, 1
            lifecycle.queue(delivery)
            delivery.remark = _OLD_LABELS if delivery.labels else ""
            note_activity(session, caller.name, "sent", delivery, f"version {delivery.version}")
            return delivery

    def put_zip(self, caller: Caller, named: Named, chunks: Iterable[bytes]) -> DeliveryView:
        """Once this answers, the zip is in the store for good. Sending the same one again changes nothing."""
        caller.require("sender", named.site)
        most_bytes = self._app.settings.largest_upload
        with self._app.uploads_of(named.site).turn():
            self._announce(named)
            try:
                with _spooled(chunks, most_bytes, over_the_limit(most_bytes)) as (file, contents):
                    if not zipfile.is_zipfile(file):
                        raise InputError(_NOT_A_ZIP)
                    delivery = self._announce(named)
                    if delivery.contents != contents:
                        delivery = self._keep_zip(caller, named, file, contents)
            except BaseException:
                with self._database.writing() as session:
                    session.execute(delete(Delivery).filter_by(id=named.id, origin="upload", location=""))
                raise
        return view_of(self._app, caller, delivery)

    def put_labels(self, caller: Caller, named: Named, chunks: Iterable[bytes]) -> DeliveryView:
        """They take the place of any table among the images."""
        if not find_delivery(self._app, caller, named, "sender").location:
            raise NotFoundError("the delivery's images have not arrived yet; send its labels after them")
        turn = self._app.uploads_of(named.site).turn()
        with turn, _spooled(chunks, MAX_TABLE_BYTES, _TABLE_TOO_LARGE) as (file, contents):
            if not (head := file.read(4)):
                raise InputError("the table is empty")
            kind = next((kind for start, kind in _TABLE_KINDS.items() if head.startswith(start)), "csv")
            key = f"{layout.received(named.id)}/{contents}/labels.{kind}"
            self._app.store.put_file(key, file)
        return self._set_labels(caller, named, key)

    def remove_labels(self, caller: Caller, named: Named) -> DeliveryView:
        return self._set_labels(caller, named, None)

    def _set_labels(self, caller: Caller, named: Named, location: str | None) -> DeliveryView:
        with self._database.writing() as session:
            delivery = delivery_in(session, caller, named, "sender")
            if delivery.state == "replaced":
                raise ConflictError("the delivery has been replaced; send labels for its corrected version")
            if delivery.labels != location:
                delivery.labels = location
                _next_version(delivery)
                note_activity(
                    session, caller.name, "sent labels for" if location else "withdrew the labels of", delivery
                )
        return view_of(self._app, caller, delivery)
