"""The tables. A change here needs a file in `migrations/versions/`; a test compares the two."""

from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import JSON, DateTime, Dialect, ForeignKey, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

Role = Literal["sender", "reviewer", "admin"]
Origin = Literal["folder", "upload", "dicom"]
State = Literal[
    "arriving", "waiting", "auditing", "audited", "unreadable", "error", "accepted", "sent_back", "replaced"
]
Ruling = Literal["confirmed", "overruled", "relabelled", "undone"]


def now() -> datetime:
    return datetime.now(UTC)


class _Moment(TypeDecorator[datetime]):
    """Stored in UTC without a zone, since SQLite keeps none."""

    impl, cache_ok = DateTime, True

    def process_bind_param(self, value: datetime | None, _dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, _dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


class _AnyText(TypeDecorator[str]):
    """PostgreSQL refuses a NUL, and neither database takes half a surrogate pair."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, _dialect: Dialect) -> str | None:
        return value and value.replace("\0", "?").encode(errors="replace").decode()


class Base(DeclarativeBase):
    metadata = MetaData(naming_convention={"ix": "ix_%(column_0_label)s", "uq": "uq_%(column_0_label)s"})
    type_annotation_map = {
        **dict.fromkeys((str, Role, Origin, State, Ruling), _AnyText),
        datetime: _Moment,
        list[str]: JSON,
        dict[str, Any]: JSON,
    }


def _of_a_delivery() -> Mapped[str]:
    return mapped_column(ForeignKey("deliveries.id", ondelete="CASCADE"), index=True)


class Site(Base):
    __tablename__ = "sites"

    name: Mapped[str] = mapped_column(primary_key=True)
    is_configured: Mapped[bool] = mapped_column(default=False)
    """By an administrator. Other sites are known only from their deliveries."""
    settings: Mapped[str] = mapped_column(default="")
    """As in a hilum.yaml."""
    folder_settings: Mapped[bytes | None]
    """The hilum.yaml in its incoming folder, copied here for processes that cannot see that."""
    folder: Mapped[str | None]
    last_turn: Mapped[datetime | None]


class DicomSender(Base):
    __tablename__ = "dicom_senders"

    ae_title: Mapped[str] = mapped_column(primary_key=True)
    site: Mapped[str] = mapped_column(ForeignKey("sites.name", ondelete="CASCADE"))
    address: Mapped[str] = mapped_column(default="")
    certificate: Mapped[str] = mapped_column(default="")


class Account(Base):
    """A program's token, or a person."""

    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[Role]
    sites: Mapped[list[str]]
    token_hash: Mapped[str | None] = mapped_column(unique=True)
    """None for a person, whom the identity provider vouches for."""
    created: Mapped[datetime] = mapped_column(default=now)
    revoked: Mapped[datetime | None]


class SignIn(Base):
    __tablename__ = "sign_ins"

    cookie_hash: Mapped[str] = mapped_column(primary_key=True)
    account: Mapped[str | None] = mapped_column(ForeignKey("accounts.name", ondelete="CASCADE"))
    """None for HILUM_TOKEN, which is then part of the hash."""
    expires: Mapped[datetime]


class Delivery(Base):
    """`deliveries/lifecycle.py` has the changes of its state."""

    __tablename__ = "deliveries"

    id: Mapped[str] = mapped_column(primary_key=True)
    site: Mapped[str] = mapped_column(ForeignKey("sites.name"), index=True)
    name: Mapped[str]
    origin: Mapped[Origin]
    state: Mapped[State] = mapped_column(index=True)
    version: Mapped[int]
    remark: Mapped[str] = mapped_column(default="")

    location: Mapped[str] = mapped_column(default="")
    """In the incoming folder; or a key in the store, so that the store can be moved."""
    labels: Mapped[str | None]
    """The location of a table that came apart from the images."""
    labels_beside: Mapped[str] = mapped_column(default="")
    """Changes when the table beside it in the incoming folder does."""
    contents: Mapped[str] = mapped_column(default="")
    """Changes when the files do."""
    listing: Mapped[bytes | None] = mapped_column(deferred=True)
    """A short hash of each file's name, size and time, to tell a removal from a correction."""
    files: Mapped[int] = mapped_column(default=0)
    has_lost_files: Mapped[bool] = mapped_column(default=False)
    """Some have been removed from its folder since its audit."""

    arrived: Mapped[datetime] = mapped_column(index=True)
    """When this version began to arrive."""
    changed: Mapped[datetime]
    completed: Mapped[datetime | None]
    """Its place in the order of arrival."""
    first_completed: Mapped[datetime | None]

    running_job: Mapped[str | None]
    has_started: Mapped[bool] = mapped_column(default=False)
    """The store has, or had, `running_job`."""
    has_waited: Mapped[bool] = mapped_column(default=False)
    """For an earlier delivery to be read. An audit does that once."""
    is_outrun: Mapped[bool] = mapped_column(default=False)
    """What earlier deliveries hold has changed since `running_job` began."""
    last_job: Mapped[str | None]
    """Its latest result, which may be of an earlier version."""
    last_version: Mapped[int] = mapped_column(default=0)
    is_read: Mapped[bool] = mapped_column(default=False)
    """The store remembers which images this version holds."""
    is_compared_with: Mapped[bool] = mapped_column(default=False)
    is_provisional: Mapped[bool] = mapped_column(default=False)
    """Its audit is to be repeated: it went ahead of an earlier delivery, or what those hold has changed."""

    decided_by: Mapped[str | None]
    decided: Mapped[datetime | None]
    note: Mapped[str] = mapped_column(default="")
    replaces: Mapped[str | None]
    replaced_by: Mapped[str | None]
    """Both are names within the site."""

    export_job: Mapped[str | None]
    export_basis: Mapped[str] = mapped_column(default="")
    """The audit and the last review that the export was made from."""

    @property
    def title(self) -> str:
        """Also the name of its collection."""
        return f"{self.site}/{self.name}"


class Result(Base):
    """The end of one audit of a delivery."""

    __tablename__ = "results"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    delivery: Mapped[str] = _of_a_delivery()
    record: Mapped[dict[str, Any]]
    """A `DeliveryRecord`."""
    full_reason: Mapped[str] = mapped_column(default="")
    """Why there is no report. It may name a patient."""
    is_notified: Mapped[bool] = mapped_column(index=True)
    is_recorded: Mapped[bool] = mapped_column(index=True, default=False)
    """The store has the record as it is now."""


class DicomFile(Base):
    """Lets a file that is sent again find its first place. Identifiers are kept as digests."""

    __tablename__ = "dicom_files"

    id: Mapped[int] = mapped_column(primary_key=True)
    delivery: Mapped[str] = _of_a_delivery()
    instance: Mapped[str] = mapped_column(index=True)
    study: Mapped[str] = mapped_column(index=True)
    pixels: Mapped[str]
    name: Mapped[str]
    version: Mapped[int]
    sent: Mapped[datetime]
    """The last time."""


class Review(Base):
    """Rows are only added. Of those on one image and flag, the last counts."""

    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    delivery: Mapped[str] = _of_a_delivery()
    image: Mapped[str]
    flag: Mapped[str]
    """Empty for a new label."""
    ruling: Mapped[Ruling]
    label: Mapped[str | None]
    """The new label; or for a flag, the label that the sender had given."""
    by: Mapped[str]
    time: Mapped[datetime]


class Activity(Base):
    """It outlives what it is about."""

    __tablename__ = "activity"

    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[datetime] = mapped_column(default=now, index=True)
    who: Mapped[str]
    action: Mapped[str]
    site: Mapped[str | None]
    delivery: Mapped[str | None] = mapped_column(index=True)
    name: Mapped[str | None]
    detail: Mapped[str] = mapped_column(default="")


class Erased(Base):
    """Hilum deletes no input, so it must remember not to take an erased delivery from its folder again."""

    __tablename__ = "erased"

    id: Mapped[str] = mapped_column(primary_key=True)
    contents: Mapped[str]
    collections: Mapped[list[str]]
    """Their folders in the store."""
    time: Mapped[datetime] = mapped_column(default=now)
    is_swept: Mapped[bool] = mapped_column(default=False)


class Trouble(Base):
    """What the last look at the incoming folder found amiss."""

    __tablename__ = "troubles"

    id: Mapped[int] = mapped_column(primary_key=True)
    site: Mapped[str | None]
    text: Mapped[str]


class Lease(Base):
    __tablename__ = "leases"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    until: Mapped[datetime]


class Constant(Base):
    """A random value that all processes share."""

    __tablename__ = "constants"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
