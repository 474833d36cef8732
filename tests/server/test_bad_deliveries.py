"""No delivery, record or full disk stops a real watcher or server, and no name in a delivery is published."""

import io
import json
import os
import random
import socket
import threading
import urllib.error
import zipfile
from contextlib import suppress
from types import SimpleNamespace

import grpc
import pytest

import hilum
from hilum.app.deliveries import webhook
from hilum.app.deliveries.records import WITHHELD, DeliveryRecord, delivery_id
from hilum.app.expiry import expire
from hilum.app.jobs.records import now
from hilum.domain.shard import digest
from hilum.engine.opening import open_store
from hilum.v1 import ingestion_pb2, ingestion_pb2_grpc, orchestrator_pb2_grpc
from hilum.v1 import orchestrator_pb2 as messages

from builders import put
from servers import HilumServer, WebhookReceiver, http_get, until

# Faults that no file can be relied on to cause. While the file `full` exists, writes to the paths that it names fail.
SABOTAGE = """
import errno, functools, os, pathlib
from hilum.app.options import config_file
from hilum.ingestion import steps
from hilum.engine import files

def faulty(sound, location_of):
    @functools.wraps(sound)
    def call(*arguments, **named):
        location = location_of(*arguments, **named)
        if f"{sound.__name__}-memory" in location:
            raise MemoryError
        if f"{sound.__name__}-bug" in location:
            raise KeyError("Zzyzx Quillfeather")
        return sound(*arguments, **named)
    return call

config_file.own_config = faulty(config_file.own_config, lambda location, _: location)
vars(steps.survey)["function"] = faulty(steps.survey.function, lambda _, datasets, **__: datasets[0].location)

def write(path, content, sound=files.write_to_disk, flag=pathlib.Path(__file__).with_name("full"), **options):
    if flag.exists() and flag.read_text() in str(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    sound(path, content, **options)

files.write_to_disk = write
"""
ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 10)
)
ENDLESS = {"hilum.yaml": r"patient_pattern: ((\d+_?)+)\.jpg", f"{'1234567890' * 5}.png": 1}


def sabotaged(folder):
    site = put(folder / "site", {"sitecustomize.py": SABOTAGE})
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])), "HILUM_WORKERS": 1}


def damaged_zip():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("hilum.yaml", "positive: a\n" * 50)
    return buffer.getvalue()[:42] + b"\xff" * 8 + buffer.getvalue()[50:]


def health(server):
    return http_get(f"http://127.0.0.1:{server.metrics_port}/healthz")


@pytest.fixture(scope="module")
def watching(tmp_path_factory):
    """Its store starts with a record that names a patient, as an earlier Hilum wrote them, and a damaged one."""
    folder = tmp_path_factory.mktemp("watching")
    store, incoming = folder / "store", put(folder / "incoming", {"north/hilum.yaml": "checks: [leakage]"})
    put(incoming, {"north/lost/1.png": 50, "north/lost/READY": ""})
    earlier = {"format_version": 1, "site": "north", "name": "earlier", "arrived": "2026-01-01T00:00:00Z"}
    earlier |= {"ended": earlier["arrived"], "state": "unreadable", "summary": "north/earlier/Zzyzx.csv has no header"}
    put(store / "deliveries", {f"{delivery_id('north', 'earlier')}.json": json.dumps(earlier)})
    put(store / "deliveries", {f"{delivery_id('north', 'lost')}.json": ""})
    open_store(str(store)).put(f"cache/opening/{delivery_id('north', 'deadly')}", b"3")  # as three crashes leave it
    settings = sabotaged(folder) | {"HILUM_STORE": store, "HILUM_SCAN_SECONDS": 0.1, "HILUM_QUIET_SECONDS": 0}
    with WebhookReceiver() as hook, HilumServer(folder, ["watch", incoming], settings | hook.settings) as watcher:

        def deliver(name, files):
            if isinstance(files, bytes):
                put(incoming / "north", {name: files})
            else:
                put(incoming / "north" / name, files)
            put(incoming / "north", {f"{name}.ready": ""})

        def end_of(name):
            return until(lambda: health(watcher) and hook.accepted(name), f"the end of {name}")[0]

        def index():
            return http_get(f"http://{watcher.address}/")

        yield SimpleNamespace(
            folder=folder, store=store, hook=hook, watcher=watcher, deliver=deliver, end_of=end_of, index=index
        )


def test_a_sound_delivery_is_audited_behind_every_kind_of_bad_one(watching):
    bad = {
        "aliases": ({"hilum.yaml": ALIASES, "1.png": 1}, "unreadable", "limit of 50,000 values"),
        "nested": ({"hilum.yaml": "[" * 5000, "1.png": 1}, "unreadable", "nested past the limit"),
        "pattern": (ENDLESS, "unreadable", "takes too long"),
        "tagged": ({"hilum.yaml": "cleaned: !!bool maybe", "1.png": 1}, "unreadable", "not valid YAML"),
        "tables": ({"hilum.yaml": f"labels: [{'t.csv, ' * 1001}]", "1.png": 1}, "unreadable", "limit of 1,000 files"),
        "pipe": ({"hilum.yaml": "model_card: pipe.json", "1.png": 1}, "unreadable", "not one of its own files"),
        "deadly": ({"1.png": 1}, "error", "died 3 times"),
        "not-text": ({"hilum.yaml": r'positive: "\ud800"', "1.png": 1}, "unreadable", ""),
        "own_config-memory": ({"1.png": 1}, "error", "out of memory"),
        "own_config-bug": ({"1.png": 1}, "error", "unexpected KeyError"),
        "survey-memory": ({"1.png": 1}, "error", "out of memory"),
        "survey-bug": ({"1.png": 1}, "error", "unexpected KeyError"),
    }
    os.mkfifo(put(watching.folder / "incoming/north/pipe", {"1.png": 1}) / "pipe.json")
    for name, (files, _, _) in bad.items():
        watching.deliver(name, files)
    watching.deliver("packed.tar", b"not a zip")
    watching.deliver("damaged.zip", damaged_zip())
    unused_section = "datasets: {other: {patient_pattern: '('}}"  # to check thousands would take an hour
    watching.deliver("z-sound", {"1.png": 1, "2.png": 2, "hilum.yaml": unused_section})
    for name, (_, state, reason) in bad.items():
        end = watching.end_of(name)
        assert end["state"] == state, name
        assert reason in end["summary"]
    assert "only folders and zips" in watching.end_of("packed.tar")["summary"]
    assert watching.end_of("damaged.zip")["verdict"] is None
    assert (watching.end_of("z-sound")["state"], watching.end_of("z-sound")["images"]) == ("audited", 2)


def test_no_name_in_a_refused_delivery_is_published(watching):
    chance = random.Random(0)
    people = ["Zq" + "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(5)]
    deliveries = [
        {"hilum.yaml": f"{people[0]}: 1", "1.png": 1},
        {"hilum.yaml": f"labels: {people[1]}.csv", "1.png": 1},
        {"hilum.yaml": "positive: ill", f"{people[2]}/1.png": 1, "well/2.png": 2},
        {"hilum.yaml": "label_column: absent", "labels.csv": f"path,{people[3]}\n1.png,{people[3]}", "1.png": 1},
        {"hilum.yaml": f"labels: {people[4]}/t.xlsx", f"{people[4]}/t.xlsx": "no workbook", "1.png": 1},
    ]
    for number, files in enumerate(deliveries):
        watching.deliver(f"named-{number}", files)
    assert {watching.end_of(f"named-{number}")["state"] for number in range(len(deliveries))} == {"unreadable"}
    assert watching.end_of("earlier")["summary"] == WITHHELD
    until(lambda: not watching.watcher.metric("hilum_webhooks_waiting"), "the records of the calls")
    published = [
        watching.index(),
        watching.watcher.log.read_text(),
        http_get(f"http://127.0.0.1:{watching.watcher.metrics_port}/metrics"),
        *(body.decode() for _, body in watching.hook.calls),
        *(path.read_text() for path in (watching.store / "deliveries").glob("*.json")),
    ]
    assert "named-4" in published[0]
    assert [name for name in [*people, "Zzyzx"] if name.lower() in "".join(published).lower()] == []


def test_a_damaged_record_is_named_and_its_deletion_brings_a_new_audit(watching):
    key, watcher = f"deliveries/{delivery_id('north', 'lost')}.json", watching.watcher
    until(lambda: key in watching.index(), "the index")
    assert [event["record"] for event in watcher.events() if "record" in event] == [key]
    assert (watcher.metric("hilum_unreadable_records"), watching.hook.accepted("lost")) == (1, [])
    assert "1 record in the store cannot be read" in health(watcher)
    put(watching.store, {f"audits/{delivery_id('north', 'lost')}/job.json": ""})
    (watching.store / key).unlink()
    assert watching.end_of("lost")["state"] == "audited"
    assert until(lambda: health(watcher) == "ok\n" and key not in watching.index(), "the record to be forgotten")


@pytest.mark.parametrize(("seed", "where"), [(10, "store"), (20, "pending"), (30, "shards")])
def test_deliveries_wait_for_room_in_a_full_store(seed, where, watching):
    def refusals():
        return sum(event.get("error") == "StoreFullError" for event in watching.watcher.events())

    before = refusals()
    flag = put(watching.folder / "site", {"full": where}) / "full"
    watching.deliver(f"waits-{seed}", {"1.png": seed})
    until(lambda: refusals() > before + 1, "the full store")
    flag.unlink()
    assert watching.end_of(f"waits-{seed}")["state"] == "audited"


def test_a_damaged_collection_never_lets_a_leak_pass(watching):
    watching.deliver("first", {"1.png": 41, "2.png": 42})
    report = watching.store / watching.end_of("first")["report"]
    folder = watching.store / "fingerprints" / digest("north/first")
    put(folder, {"collection.json": ""})
    watching.deliver("second", {"1.png": 41})
    assert watching.end_of("second")["checks"]["leakage"] == "fail"
    assert until(lambda: folder.name in watching.index(), "the index")

    next(folder.glob("*.parquet")).unlink()
    watching.deliver("third", {"1.png": 42})
    third = watching.end_of("third")
    assert (third["state"], folder.name in third["summary"]) == ("error", True)

    os.truncate(report, 100)
    with pytest.raises(urllib.error.HTTPError, match="500"):
        http_get(f"http://{watching.watcher.address}/{watching.end_of('first')['report']}")
    (folder / "collection.json").unlink()


def test_a_dripping_receiver_is_not_waited_for_and_then_given_up_on(monkeypatch):
    monkeypatch.setattr(webhook, "_TIMEOUT_SECONDS", 0.3)
    over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as receiver:
        delivery = DeliveryRecord(site="north", name="june", arrived=now())
        accepted = webhook.start_notifying(f"http://127.0.0.1:{receiver.getsockname()[1]}/", "secret", delivery)
        accepted.add_done_callback(lambda _: over.set())
        with receiver.accept()[0] as connection, suppress(OSError):
            connection.recv(2**16)
            for byte in b"HTTP/1.1" + b" " * 1000 + b"200 OK\r\n\r\n":  # whoever waits for all this is accepted
                if over.wait(0.02):
                    break
                connection.sendall(bytes([byte]))
            over.wait(60)
        assert accepted.result(60) is False


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    settings = sabotaged(folder) | {"HILUM_STORE": folder / "store"}
    with (
        HilumServer(folder, ["serve", "orchestrator", "ingestion"], settings) as server,
        hilum.Client(server.address) as client,
        grpc.insecure_channel(server.address) as channel,
    ):
        sound = client.upload(put(folder / "sound", {"1.png": 1, "2.png": 2}))
        stub = orchestrator_pb2_grpc.OrchestratorServiceStub(channel)
        yield SimpleNamespace(
            store=folder / "store", server=server, client=client, channel=channel, stub=stub, sound=sound
        )


def test_a_server_answers_while_it_refuses_endless_settings(serving, tmp_path):
    client = serving.client
    for name, settings in {"aliases": ALIASES, "nested": "[" * 5000}.items():
        with pytest.raises(hilum.InputError, match="limit of"):
            client.audit(client.upload(put(tmp_path / name, {"hilum.yaml": settings, "1.png": 1})))
    endless = client.submit("audit", client.upload(put(tmp_path / "pattern", ENDLESS)), checks="files")
    sound = client.submit("audit", serving.sound, checks="files")
    until(lambda: client.job(endless).state != messages.JOB_STATE_QUEUED, "the job's start")
    assert (health(serving.server), client.job(endless).state) == ("ok\n", messages.JOB_STATE_RUNNING)
    with pytest.raises(hilum.InputError, match="takes too long"):
        client.wait(endless)
    assert client.wait(sound).verdict


def test_every_field_of_a_request_has_a_limit(serving):
    def refusal(call, request):
        with pytest.raises(grpc.RpcError) as caught:
            list(call(request))
        assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        return caught.value.details()

    for dataset, options, limit in (
        ({"name": "x" * 5_000_000}, {}, "1 MiB"),
        ({"name": "x" * 1025}, {}, "1,024 characters"),
        ({"options": {"class_map": {"x" * 5000: "y"}}}, {}, "4,096 characters"),
        ({"options": {"where": ["a=b"] * 10_001}}, {}, "10,000 items"),
        ({}, {"against": [serving.sound] * 1001}, "1,000 items"),
        ({}, {"model_card": {"classes": ["x" * 2**20]}}, "1 MiB"),
    ):
        request = messages.CreateJobRequest(datasets=[{"location": serving.sound, **dataset}], options=options)
        assert limit in refusal(serving.stub.CreateJob, request)
    ingest = ingestion_pb2_grpc.IngestionServiceStub(serving.channel).IngestDataset
    assert "1,024 characters" in refusal(ingest, ingestion_pb2.IngestDatasetRequest(collection="x" * 1025))
    request = messages.CreateJobRequest(datasets=[{"location": serving.sound}], options={"checks": ["肺" * 4000]})
    assert "肺" in refusal(serving.stub.CreateJob, request)


def test_damaged_records_and_files_are_named_while_the_other_jobs_go_on(serving):
    client, audits = serving.client, serving.store / "audits"
    for name in ("empty", "newer", "long", "cut", "closed"):
        client.wait(client.submit("audit", serving.sound, job_id=name, checks="files"))
    long = json.loads((audits / "long/job.json").read_text())
    long["job"]["datasets"][0]["name"] = "x" * 5_000_000
    put(
        audits, {"empty/job.json": "", "newer/outcome.json": '{"format_version": 2}', "long/job.json": json.dumps(long)}
    )
    put(serving.store, {"uploads/notes.txt": "not an upload", "pending/empty": ""})
    os.truncate(audits / "cut/files/images.csv", 20)
    (audits / "closed/outcome.json").unlink()
    (audits / "closed/outcome.json").mkdir()  # permissions would not stop root
    put(audits, {"no-zone/job.json": (audits / "cut/job.json").read_text().replace('Z"', '"')})

    listed = {job.id: job for job in serving.stub.ListJobs(messages.ListJobsRequest()).jobs}
    assert listed["long"].state == listed["cut"].state == messages.JOB_STATE_SUCCEEDED
    assert "audits/empty/job.json" in listed["empty"].error
    assert "audits/newer/outcome.json" in listed["newer"].error
    assert "audits/closed/outcome.json" in listed["closed"].error
    assert "audits/no-zone/job.json" in listed["no-zone"].error
    assert serving.server.metric("hilum_unreadable_records") == 4
    with pytest.raises(hilum.HilumError, match="is damaged in the store"):
        client.fetch("cut", "images.csv")
    with pytest.raises(hilum.HilumError, match="newer Hilum"):
        client.wait("newer")

    upload = client.upload(put(serving.store.parent / "other", {"1.png": 1}))
    put(serving.store / "uploads" / upload.split("/")[2], {"upload.json": ""})
    with pytest.raises(hilum.HilumError, match=r"upload\.json in the store"):
        client.audit(upload)

    assert expire(open_store(str(serving.store)), 0, cache=True, fingerprints=True, dry_run=True)["upload"] >= 2
    for name in ("empty", "newer", "closed", "no-zone"):
        client.delete(name)
        assert not (audits / name).exists()
    assert not list(serving.store.glob("pending/*"))


def test_a_server_recomputes_a_damaged_cache(serving):
    client = serving.client
    expected = client.audit(serving.sound, checks="duplicates"), client.ingest(serving.sound)
    for path in serving.store.glob("cache/*/**/*"):
        if path.is_file():
            os.truncate(path, path.stat().st_size // 2)
    assert client.ingest(serving.sound) == expected[1]
    assert client.audit(serving.sound, checks="duplicates") == expected[0]
