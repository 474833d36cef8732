"""Opens the database, and brings its tables up to date."""

import secrets
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event, exc, inspect, make_url, text
from sqlalchemy.orm import Session

from hilum.app.database.tables import Constant
from hilum.domain.errors import InputError, OutageError, UnavailableError
from hilum.engine import layout
from hilum.engine.places import S3
from hilum.engine.settings import Settings
from hilum.engine.store import Store

REVISION = "1"
"""The last file in `migrations/versions/`."""
_PATIENCE_SECONDS = 30
_POSTGRESQL_LOCK = f"""
    SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE_SECONDS}s';
    SET LOCAL lock_timeout = '{2 * _PATIENCE_SECONDS}s';
    SELECT pg_advisory_xact_lock({int.from_bytes(b"HILUM")})
"""
"""With the timeouts, a process that freezes in a transaction does not keep the lock from the others."""
_AWAY = "the database (HILUM_DATABASE) does not answer, is full, or refuses Hilum's password"


def _configured_url(given: str) -> URL:
    try:
        url = make_url(given)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in {"postgres", "postgresql"}:
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in {None, "", ":memory:"}:
        return url
    raise InputError("HILUM_DATABASE must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH")


def _sqlite_engine(url: URL) -> Engine:
    Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    # Without isolation_level, the driver would begin transactions itself, and too late.
    engine = create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    """Nothing is prepared, since the lock is several statements in one."""
    return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10, "prepare_threshold": None})


class Database:
    """Writers take turns across all processes, so whatever one reads inside `writing` is still true when it commits."""

    def __init__(self, url: URL, *, scratch: tempfile.TemporaryDirectory[str] | None = None) -> None:
        self._scratch = scratch
        self._is_sqlite = url.drivername == "sqlite"
        self._turn = threading.Lock()
        self.engine = _sqlite_engine(url) if self._is_sqlite else _postgresql_engine(url)
        self._migrate()

    @property
    def is_temporary(self) -> bool:
        return self._scratch is not None

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Rows stay usable afterwards, as plain values."""
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            raise OutageError.naming_nobody(_AWAY) from error

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """All or nothing. Everyone else waits meanwhile, so do not touch the store in here."""
        with self._turn, self.reading() as session:
            session.execute(text("BEGIN IMMEDIATE" if self._is_sqlite else _POSTGRESQL_LOCK))
            yield session
            session.commit()

    def _migrate(self) -> None:
        with self.writing() as session:
            is_new = not inspect(session.connection()).has_table("alembic_version")
            found = "0" if is_new else session.scalar(text("SELECT version_num FROM alembic_version"))
            if int(found) > int(REVISION):
                raise UnavailableError("the database was written by a newer Hilum; upgrade this one")
            if found == REVISION:
                return
            from alembic import command, config

            migrations = config.Config(attributes={"connection": session.connection()})
            migrations.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(migrations, REVISION)

    def speed_up_writes(self) -> None:
        """SQLite's write-ahead log needs a local disk. So only the gateway, which writes for every file, has it."""
        if self._is_sqlite:
            with self.reading() as session:
                session.execute(text("PRAGMA journal_mode = WAL"))

    def drop_deleted_rows(self) -> None:
        """From SQLite's write-ahead log, where they would else stay legible."""
        if self._is_sqlite:
            with self.reading() as session:
                session.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def constant(self, name: str) -> str:
        with self.writing() as session:
            found = session.get(Constant, name) or Constant(name=name, value=secrets.token_hex(32))
            session.add(found)
            return found.value


def open_database(settings: Settings, store: Store) -> Database:
    """A bucket cannot hold SQLite. With no other database, one in a temporary folder is filled from its records."""
    if settings.database:
        return Database(_configured_url(settings.database.get_secret_value()))
    if not store.location.startswith(S3):
        return Database(URL.create("sqlite", database=f"{store.location}/{layout.SQLITE}"))
    scratch = tempfile.TemporaryDirectory(prefix="hilum-")
    return Database(URL.create("sqlite", database=f"{scratch.name}/hilum.sqlite"), scratch=scratch)
