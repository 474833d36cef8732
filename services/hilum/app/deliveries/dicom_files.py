"""Decides which delivery a DICOM file belongs to, and under which name."""

import re
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session
from xxhash import xxh3_128_hexdigest

from hilum.app.access.activity import note_activity
from hilum.app.database.tables import Delivery, DicomFile, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.records import delivery_id
from hilum.domain.errors import InputError
from hilum.domain.shard import digest
from hilum.engine import layout
from hilum.imaging.dicom_file import read_dataset
from hilum.imaging.limits import Budget

_UID = re.compile(r"[0-9][0-9.]{0,63}")
_CLOSED = ("accepted", "replaced")
"""Nothing that a sender sends later changes these."""
_META_LENGTH = slice(140, 144)


class RefusedFileError(InputError):
    """Sending the same file again would not help."""

    def __init__(self, reason: str, instance: "Instance | None" = None) -> None:
        super().__init__(reason, anonymous=reason)
        self.instance = instance


@dataclass(frozen=True)
class Instance:
    sop_class: str
    uid: str
    study_uid: str
    pixels: str

    @classmethod
    def of(cls, content: bytes) -> "Instance":
        """Pixels are not decoded here. The audit says if they cannot be."""
        try:
            dataset = read_dataset(content, Budget(len(content)))
            uids = [str(dataset.get(name, "")) for name in ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID")]
            pixels = xxh3_128_hexdigest(dataset.get("PixelData") or b"")
        except Exception as error:  # pydicom raises many kinds, and its messages may quote the header
            raise RefusedFileError("the file cannot be read as DICOM") from error
        if not uids[1]:
            raise RefusedFileError("the file is no DICOM, or has no SOP Instance UID")
        return cls(*uids, pixels)

    @property
    def stem(self) -> str:
        """Its UID, by which the sender's archive and table of labels know it."""
        return self.uid if _UID.fullmatch(self.uid) else digest(ascii(self.uid))


def is_same_dataset(content: bytes, other: bytes) -> bool:
    """The file meta information says who sent it and how, and so does not count."""

    def dataset(file: bytes) -> memoryview:
        has_meta = file[128:136] == b"DICM\x02\0\0\0"
        return memoryview(file)[_META_LENGTH.stop + int.from_bytes(file[_META_LENGTH], "little") if has_meta else 0 :]

    return dataset(content) == dataset(other)


def folder_of(delivery: str) -> str:
    return f"{layout.received(delivery)}/dicom"


def earlier_files(session: Session, site: str, instance: Instance) -> list[DicomFile]:
    """Those of the site with the same UID, the latest first."""
    same = select(DicomFile).filter_by(instance=digest(ascii(instance.uid))).join(Delivery).where(Delivery.site == site)
    return list(session.scalars(same.order_by(DicomFile.id.desc())))


def _new_delivery(session: Session, site: str, who: str, store_location: str) -> Delivery:
    moment = now()
    while session.get(Delivery, delivery_id(site, name := f"dicom-{moment:%Y%m%d-%H%M%S}")):
        moment += timedelta(seconds=1)
    delivery = lifecycle.begin(session, site, name, "dicom")
    delivery.location = f"{store_location}/{folder_of(delivery.id)}"
    note_activity(session, who, "sent", delivery, "as DICOM")
    return delivery


def _delivery_for(session: Session, site: str, instance: Instance, quiet: timedelta) -> Delivery | None:
    """The one that has its study; else the one that the site is sending, or has just sent part of again."""
    is_open = select(Delivery).filter_by(site=site, origin="dicom").where(Delivery.state.not_in(_CLOSED))
    latest_first = is_open.order_by(Delivery.changed.desc()).limit(1)
    if instance.study_uid:
        of_study = latest_first.join(DicomFile).where(DicomFile.study == digest(ascii(instance.study_uid)))
        if delivery := session.scalar(of_study):
            return delivery
    is_resumed = (Delivery.changed > now() - quiet) & (Delivery.changed > Delivery.completed)
    return session.scalar(latest_first.where((Delivery.state == "arriving") | is_resumed))


def place_for(
    session: Session, site: str, instance: Instance, *, who: str, quiet: timedelta, store_location: str
) -> DicomFile:
    """A file takes the place of an earlier one with its UID.

    Not so if both came in one version and their pixels differ: some anonymisers give many images one UID.
    """
    delivery = _delivery_for(session, site, instance, quiet) or _new_delivery(session, site, who, store_location)
    lifecycle.note_change(delivery)
    study = digest(ascii(instance.study_uid))
    namesakes = [file for file in earlier_files(session, site, instance) if file.delivery == delivery.id]
    replaced = [file for file in namesakes if file.pixels == instance.pixels]
    if len(namesakes) == 1 and namesakes[0].version < delivery.version and namesakes[0].study == study:
        replaced = namesakes
    if replaced:
        file = replaced[0]
    else:
        name = f"{instance.stem}-{len(namesakes) + 1}.dcm" if namesakes else f"{instance.stem}.dcm"
        file = DicomFile(delivery=delivery.id, instance=digest(ascii(instance.uid)), name=name)
        session.add(file)
        delivery.files += 1
    file.study, file.pixels, file.version = study, instance.pixels, delivery.version
    return file
