"""The database's tables, migrations and leases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from hilum.app.database.connection import open_database
from hilum.app.database.leases import Leases
from hilum.app.database.tables import Base, Constant
from hilum.app.deliveries.ledger import check_is_its_database, claim_store
from hilum.domain.errors import InputError, UnavailableError
from hilum.engine.opening import open_store
from hilum.engine.settings import Settings


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.integration)])
def opened(request, tmp_path):
    """Opens the same database, as another process would."""
    url = request.getfixturevalue("postgres").new_database()["HILUM_DATABASE"] if request.param == "postgres" else None
    return lambda: open_database(Settings(database=url), open_store(str(tmp_path)))


def test_the_migrations_make_the_tables_that_the_code_expects(opened):
    with opened().engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_newer_database_is_refused(opened):
    with opened().writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(UnavailableError, match="newer Hilum"):
        opened()


def test_writers_take_turns(opened):
    def count_up(database):
        for _ in range(20):
            with database.writing() as session:
                found = session.get(Constant, "count")
                session.merge(Constant(name="count", value=str(int(found.value) + 1 if found else 1)))

    with ThreadPoolExecutor() as pool:
        list(pool.map(count_up, [opened() for _ in range(3)]))
    assert opened().constant("count") == "60"


def test_a_lease_passes_on_only_when_its_holder_lets_go_or_falls_silent(opened):
    first, second, brief = Leases(opened(), "a", 60), Leases(opened(), "b", 60), Leases(opened(), "c", 0.01)
    assert [first.hold("duty"), second.hold("duty"), Leases(opened(), "a", 60).hold("duty")] == [True, False, True]
    first.release_all()
    assert brief.hold("duty")
    time.sleep(0.02)
    assert [second.hold("duty"), brief.hold("duty")] == [True, False]


def test_a_store_goes_on_with_no_other_database(opened, tmp_path):
    claim_store(store := open_store(str(tmp_path)), opened())
    check_is_its_database(store, opened())
    with pytest.raises(InputError, match="kept in another database"):
        check_is_its_database(store, open_database(Settings(database=f"sqlite:///{tmp_path}/other"), store))
