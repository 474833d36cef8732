"""The watcher, on a folder and with no other server."""

import hashlib
import hmac
import json
import shutil
import urllib.error
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from sqlalchemy import URL, select, update

from hilum.app.database.connection import Database
from hilum.app.database.tables import Delivery
from hilum.app.deliveries.arrivals import Arrival
from hilum.app.deliveries.watcher import Watcher, pause_between_looks
from hilum.domain.errors import OutageError

from builders import audit, film, put
from servers import HilumServer, WebhookReceiver, http_get, until


def delivery(first, number=40, tone=1.0):
    return {
        f"{'ab'[n % 2]}/{n}.png": (255 * (film(n) / 255) ** tone).astype("uint8") for n in range(first, first + number)
    }


def test_deliveries_are_audited_once_and_compared_with_those_before(tmp_path, weights):
    incoming, store = tmp_path / "incoming", tmp_path / "store"
    put(incoming / "north", {"hilum.yaml": "checks: [duplicates, drift]\nclass_map: {a: case, b: control}"})
    put(incoming / "north/1 <b>", delivery(0) | {"READY": "", "hilum.yaml": "checks: [files]"})
    put(incoming / "north/unfinished", delivery(300, 2))
    put(incoming / "south/broken", {"notes.txt": "no images", "_ready": ""})
    settings = {
        "HILUM_STORE": store,
        "HILUM_SCAN_SECONDS": 0.2,
        "HILUM_QUIET_SECONDS": 0,
        "HILUM_TOKEN": "t",
        "HILUM_WORKERS": 1,
    }
    with (
        WebhookReceiver(refusals=1) as hook,
        HilumServer(tmp_path, ["watch", incoming], settings | hook.settings) as watcher,
    ):

        def verdict_on(name):
            return until(lambda: hook.accepted(name), f"the verdict on {name}")[0]

        first, broken = verdict_on("1 <b>"), verdict_on("broken")
        assert (first["site"], first["images"], first["checks"]["drift"]) == ("north", 40, "not_assessed")
        assert (broken["state"], broken["verdict"]) == ("unreadable", None)
        assert broken["summary"] == "no images were found"
        until(lambda: not watcher.metric("hilum_webhooks_waiting"), "the record of the call")

        watcher.kill()
        shutil.rmtree(store / "cache")
        shutil.rmtree(incoming / "north/1 <b>/a")
        second = put(tmp_path / "second", delivery(37))
        (put(incoming / "north/3", delivery(100, tone=1.6) | {"READY": ""}) / "a/link.png").symlink_to(
            second / "a/40.png"
        )
        shutil.make_archive(incoming / "north/2", "zip", second)
        put(incoming / "north", {"2.zip.ready": ""})
        watcher.start()
        same, changed = verdict_on("2.zip"), verdict_on("3")
        assert (same["checks"]["leakage"], same["checks"]["drift"]) == ("fail", "not_assessed")  # too few to pass
        assert (changed["checks"]["leakage"], changed["checks"]["drift"], changed["images"]) == ("pass", "warn", 40)
        report = json.loads((store / same["report"]).with_suffix(".json").read_text())
        assert (report["checks"]["leakage"]["metrics"]["images_in_other_datasets"], report["anonymous"]) == (3, True)
        assert report["dataset"]["classes"] == {"case": 20, "control": 20}

        for headers, body in hook.calls:
            signed = hmac.new(b"shared", headers["Hilum-Timestamp"].encode() + b"." + body, hashlib.sha256)
            assert headers["Hilum-Signature"] == f"sha256={signed.hexdigest()}"
        assert [len(hook.accepted(name)) for name in ("1 <b>", "broken", "unfinished")] == [1, 1, 0]

        index = http_get(f"http://{watcher.address}/", Authorization="Bearer t")
        assert ("1 &lt;b&gt;" in index, same["report"] in index, "<b></a>" in index) == (True, True, False)
        assert "Hilum" in http_get(f"http://{watcher.address}/{same['report']}", Authorization="Basic eDp0")
        for path, headers, status in (("/", {}, "401"), ("/layout-version", {"Authorization": "Bearer t"}, "404")):
            with pytest.raises(urllib.error.HTTPError, match=status):
                http_get(f"http://{watcher.address}{path}", **headers)


def test_more_disease_is_a_shift_of_classes_and_not_of_the_scanner(tmp_path, store, weights):
    from hilum.app.embedded import embedded
    from hilum.app.options.building import build_job

    def films(first, cases):
        return {f"{'ill' if n < cases else 'well'}/{n}.png": film(first + n, diseased=n < cases) for n in range(70)}

    with embedded() as running:
        job = build_job("audit", [put(tmp_path / "old", films(0, 15))], {"checks": "duplicates"})
        list(running.run(job.model_copy(update={"remember_as": "old"})))
    drift = audit(put(tmp_path / "new", films(100, 55)), checks="drift", history="old")[0].checks["drift"]
    assert [(shift["trait"], shift["value"]) for shift in drift.shifts] == [("class", "ill")]
    assert drift.metrics["auc_low"] < 0.6


@pytest.mark.parametrize(
    ("minutes_unchanged", "files", "seconds"),
    [(1, 100, 0.6), (1, 100_000, 300), (1000, 100, 600), (10**6, 10**7, 3600)],
)
def test_an_archive_or_an_old_delivery_is_listed_rarely(minutes_unchanged, files, seconds):
    assert pause_between_looks(timedelta(minutes=minutes_unchanged), files) == timedelta(seconds=seconds)


@pytest.fixture
def watched(tmp_path):
    """A watcher in this process, which has seen one delivery."""
    incoming = put(tmp_path / "incoming", {"north/archive/1.png": 1})
    database = Database(URL.create("sqlite", database=str(tmp_path / "hilum.sqlite")))
    watcher = Watcher(SimpleNamespace(database=database, settings=SimpleNamespace(quiet_seconds=0)), incoming)
    watcher.scan()
    return watcher, database, incoming


def test_a_listing_that_keeps_meeting_an_outage_holds_up_no_other(watched, monkeypatch):
    watcher, database, incoming = watched
    contents = Arrival.contents

    def unless_the_archive(arrival):
        if arrival.name == "archive":
            raise OutageError("no answer")
        return contents(arrival)

    monkeypatch.setattr(Arrival, "contents", unless_the_archive)
    put(incoming, {"north/later/1.png": 2, "south/new/1.png": 3})
    watcher.scan()
    watcher.scan()
    with database.reading() as session:
        assert set(session.scalars(select(Delivery.name))) == {"archive", "later", "new"}


def test_a_decision_or_a_new_audit_ends_the_pause_even_after_an_outage(watched, monkeypatch):
    watcher, database, _ = watched
    monkeypatch.setattr("hilum.app.deliveries.watcher._PAUSE_AFTER_OUTAGE", timedelta(0))

    def is_listed(outage=False, **changes):
        with database.writing() as session:
            session.execute(update(Delivery).values(files=100_000, **changes))
        listing = Mock(return_value=None, side_effect=OutageError("no answer") if outage else None)
        monkeypatch.setattr(Arrival, "contents", listing)
        watcher.scan()
        return listing.called

    assert [is_listed(state="audited", last_job="1"), is_listed()] == [True, False]
    assert [is_listed(state="accepted"), is_listed()] == [True, False]
    assert [is_listed(running_job="2", outage=True), is_listed(), is_listed()] == [True, True, False]
