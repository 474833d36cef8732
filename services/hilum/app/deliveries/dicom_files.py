"""Decides which delivery a DICOM file belongs to, and under which name."""

import re
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session
from xxhash import xxh3_128_hexdigest

from hilum.app.access.activity import note_activity
from hilum.app.database.tables import Delivery, DicomFile, now
from hilum.app.deliveries import lifecycle
from hilum.app.deliveries.records import delivery_id, record_of
from hilum.app.deliveries.results import last_result
from hilum.domain.errors import InputError
from hilum.domain.shard import digest
from hilum.engine import layout
from hilum.imaging.dicom_file import read_dataset
from hilum.imaging.limits import Budget

_UID = re.compile(r"[0-9][0-9.]{0,63}")
_UID_FIELDS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID")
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
            sop_class, uid, study = (str(dataset.get(name) or "") for name in _UID_FIELDS)
            pixels = xxh3_128_hexdigest(dataset.get("PixelData") or b"")
        except Exception as error:  # pydicom raises many kinds, and its messages may quote the header
            raise RefusedFileError("the file cannot be read as DICOM") from error
        if not uid:
            raise RefusedFileError("the file is no DICOM, or has no SOP Instance UID")
        return cls(sop_class, uid, study, pixels)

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


def dicom_folder(delivery: str) -> str:
    return f"{layout.received(delivery)}/dicom"


def earlier_files(session: Session, site: str, instance: Instance) -> list[DicomFile]:
    """Those of the site with the same UID, the latest first."""
    same = select(DicomFile).filter_by(instance=digest(ascii(instance.uid))).join(Delivery).where(Delivery.site == site)
    return list(session.scalars(same.order_by(DicomFile.id.desc())))


def is_refused(session: Session, delivery: Delivery) -> bool:
    """Its files are in no training set, or are not meant to be. So one that comes again is no mere repeat."""
    result = last_result(session, delivery) if delivery.state == "audited" else None
    return record_of(result).decision == "send_back" if result else delivery.state in {"sent_back", "replaced"}


def _new_delivery(session: Session, site: str, who: str) -> Delivery:
    moment = now()
    while session.get(Delivery, delivery_id(site, name := f"dicom-{moment:%Y%m%d-%H%M%S}")):
        moment += timedelta(seconds=1)
    delivery = lifecycle.begin(session, site, name, "dicom")
    delivery.location = dicom_folder(delivery.id)
    note_activity(session, who, "sent", delivery, "as DICOM")
    return delivery


def _is_sent_again(session: Session, delivery: Delivery) -> bool:
    """Most of its files have come once more, as when a sender starts an interrupted transfer afresh."""
    of_it = select(func.count()).select_from(DicomFile).filter_by(delivery=delivery.id)
    return 2 * (session.scalar(of_it.where(DicomFile.sent > delivery.completed)) or 0) > delivery.files


def _delivery_for(session: Session, site: str, instance: Instance, quiet: timedelta) -> Delivery | None:
    """None for a file that begins a delivery. One that was accepted is never changed."""
    is_open = (
        select(Delivery).filter_by(site=site, origin="dicom").where(Delivery.state.not_in(("accepted", "replaced")))
    )
    latest_first = is_open.order_by(Delivery.changed.desc())
    with_its_study = select(DicomFile.delivery).filter_by(study=digest(ascii(instance.study_uid)))
    of_its_study = latest_first.where(Delivery.id.in_(with_its_study))
    for delivery in session.scalars(of_its_study).all() if instance.study_uid else ():
        if not is_refused(session, delivery):
            return delivery
    if first_transfer := session.scalar(latest_first.where(Delivery.completed.is_(None))):
        return first_transfer
    for delivery in session.scalars(latest_first.where(Delivery.changed > now() - quiet)).all():
        if not is_refused(session, delivery) and _is_sent_again(session, delivery):
            return delivery
    return None


def _mended(session: Session, namesakes: list[DicomFile], instance: Instance) -> Delivery | None:
    """The delivery that has an earlier form of this file."""
    for file in namesakes:
        delivery = session.get_one(Delivery, file.delivery)
        if file.study == digest(ascii(instance.study_uid)) and delivery.state not in {"accepted", "replaced"}:
            return delivery
    return None


def place_for(
    session: Session, site: str, instance: Instance, *, is_unchanged: bool, who: str, quiet: timedelta
) -> DicomFile:
    """A changed file takes the place of an earlier one with its UID.

    Not so if both came in one version and their pixels differ: some anonymisers give many images one UID.
    """
    namesakes = earlier_files(session, site, instance)
    delivery = _delivery_for(session, site, instance, quiet)
    delivery = delivery or (None if is_unchanged else _mended(session, namesakes, instance))
    delivery = delivery or _new_delivery(session, site, who)
    lifecycle.note_change(delivery)
    study = digest(ascii(instance.study_uid))
    namesakes = [file for file in namesakes if file.delivery == delivery.id]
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
    file.study, file.pixels, file.version, file.sent = study, instance.pixels, delivery.version, now()
    return file
