"""Five processes on MinIO, Temporal and Triton, some of which die."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import hilum
from hilum.cli.demo import draw_dataset
from hilum.server.serve import SERVICES
from hilum.v1 import orchestrator_pb2 as messages

from builders import audit, encoded, film, put, read_rows
from gateway import TOKEN, Api, GatewayServer, new_films
from servers import HilumServer, MinioServer, TemporalServer, TritonServer, WebhookReceiver, kill_each_in_turn, until

CHECKS = "duplicates,leakage,attention"
# Makes one file kill its decoder, as a native crash would, and makes a short job take the path of a long one.
SABOTAGE = """
import os, sys
if "ingestion" in sys.orig_argv or "hilum.ingestion.guard" in sys.orig_argv:
    from hilum.imaging import decode
    sound = decode.decode_raster
    decode.decode_raster = lambda content, *rest: os.abort() if content.endswith(b"DEADLY") else sound(content, *rest)
if "orchestrator" in sys.orig_argv:
    from hilum.server.temporal import workflows
    workflows.STEPS_PER_WORKFLOW = 6
    workflows.EVENTS_PER_HISTORY = 20
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, weights):
    folder = tmp_path_factory.mktemp("cluster")
    path = os.pathsep.join(
        filter(None, [str(put(folder / "site", {"sitecustomize.py": SABOTAGE})), os.environ.get("PYTHONPATH")])
    )
    with ExitStack() as stack:
        others = {"minio": MinioServer(folder), "temporal": TemporalServer(folder), "triton": TritonServer(folder)}
        settings = {
            name: value for server in others.values() for name, value in stack.enter_context(server).settings.items()
        }
        settings |= {
            "HILUM_STORE": "s3://hilum/store",
            "HILUM_BUCKETS": "hilum/data",
            "HILUM_HEARTBEAT_SECONDS": 3,
            "HILUM_WORKERS": 1,
            "PYTHONPATH": path,
        }
        others["minio"].client.make_bucket("hilum")
        servers = {name: HilumServer(folder, ["serve", name], settings).launch() for name in SERVICES}
        for server in servers.values():
            stack.callback(server.kill)
        client = hilum.Client([server.wait() for server in servers.values()][-1].address)
        yield SimpleNamespace(folder=folder, settings=settings, client=client, **others, **servers)


def test_a_delivery_survives_the_death_of_every_process_in_turn(cluster, tmp_path):
    draw_dataset(dataset := tmp_path / "june", patients=90)
    cluster.minio.put("s3://hilum/incoming/north/hilum.yaml", f"checks: {CHECKS}".encode())
    watching = {"HILUM_SCAN_SECONDS": 0.5, "HILUM_QUIET_SECONDS": 2}
    cluster.minio.copy(dataset, "s3://hilum/incoming/north/june")
    with (
        WebhookReceiver() as hook,
        HilumServer(tmp_path, ["watch", "s3://hilum/incoming"], cluster.settings | hook.settings | watching) as watcher,
    ):
        kill_each_in_turn(vars(cluster) | {"watcher": watcher})
        (message,) = until(lambda: hook.accepted("june"), "the webhook")
    expected, rows = audit(dataset, checks=CHECKS)
    report = cluster.client.report(message["job_id"])
    assert message["checks"] == {name: finding.status for name, finding in expected.checks.items()}
    assert (message["verdict"], report.dataset.usable) == (expected.verdict, expected.dataset.usable)
    for name, finding in expected.checks.items():
        assert report.checks[name].metrics == pytest.approx(finding.metrics, abs=0.01)
    (tmp_path / "images.csv").write_bytes(cluster.client.fetch(message["job_id"], "images.csv"))
    assert [(row["path"], row["status"], row["keep"]) for row in read_rows(tmp_path / "images.csv")] == [
        (path, row["status"], row["keep"]) for path, row in rows.items()
    ]
    assert cluster.triton.metric("nv_inference_count") > 0


def test_a_gateway_leaves_audits_and_exports_to_the_services(cluster, postgres, tmp_path):
    settings = cluster.settings | postgres.new_database() | {"HILUM_TOKEN": TOKEN}
    with GatewayServer(tmp_path, settings) as gateway:
        api, films = Api([gateway.url]), new_films(8)
        path = api.deliver(api.new_site(), "june", films | {"ill/again.png": films["ill/0.png"]})
        (copy,) = api.flags(path)
        assert api("GET", f"{path}/pictures/{copy['image']}?mask=true").startswith(b"\xff\xd8")
        api.review(path, "overrule", [copy])
        api("POST", f"{path}/accept")
        assert sum(name.endswith(".png") for name in api.exported(path).namelist()) == 9
        assert gateway.metric("hilum_steps_total") == 0
        api("DELETE", path)
    bucket, _, prefix = cluster.settings["HILUM_STORE"].removeprefix("s3://").partition("/")
    cluster.minio.client.remove_object(bucket, f"{prefix}/deliveries/database")  # the other tests have no database


def test_two_replicas_share_the_work_and_the_survivor_finishes(cluster, tmp_path):
    dataset = put(tmp_path / "d", {f"{n}.png": 1000 + n for n in range(200)})
    with HilumServer(tmp_path, ["serve", "ingestion"], cluster.settings) as second:
        until(lambda: any(event["event"] == "pulling steps" for event in second.events()), "the second replica")
        before = cluster.ingestion.metric("hilum_images_total", stage="decode")
        name = cluster.client.submit(
            "audit", cluster.minio.copy(dataset, "s3://hilum/data/shared"), checks="duplicates"
        )
        until(lambda: second.metric("hilum_images_total", stage="decode"), "work for the second replica")
    assert cluster.client.report(cluster.client.wait(name).id).dataset.usable == 200
    assert cluster.ingestion.metric("hilum_images_total", stage="decode") > before


def test_an_image_that_kills_its_decoder_is_set_aside(cluster, tmp_path):
    dataset = put(tmp_path / "d", {"1.png": 1, "2.png": 2, "deadly.png": encoded(film(3)) + b"DEADLY"})
    name = cluster.client.submit("audit", dataset, checks="files")
    until(lambda: cluster.ingestion.process.poll() is not None, "the crash")
    cluster.ingestion.start()
    assert cluster.client.report(cluster.client.wait(name).id).dataset.usable == 2
    assert b"deadly.png,,unreadable,the file crashes" in cluster.client.fetch(name, "images.csv")
    with hilum.Client(cluster.ingestion.address) as client, pytest.raises(hilum.InputError, match="crashes"):
        client.find_copy(dataset / "deadly.png")


def test_bad_input_fails_at_once_and_a_cancelled_job_stops_its_step(cluster, tmp_path):
    dataset = put(tmp_path / "d", {f"{'ab'[n % 2]}/{n}.png": n for n in range(20)})
    with pytest.raises(hilum.InputError, match="no image is labelled 'c'"):
        cluster.client.audit(dataset, positive="c")
    name = cluster.client.submit("train", dataset, arch="test_resnet", from_scratch=True, size=32, epochs=10_000)
    assert next(
        job for job in cluster.client.watch(name) if job.progress.stage == "Training" and job.progress.total > 1
    )
    assert cluster.client.cancel(name).state == messages.JOB_STATE_CANCELLED
    assert until(
        lambda: cluster.classifier.metric("hilum_steps_total", step="train", outcome="stopped"), "training to stop"
    )


def test_an_upgrade_restarts_an_unfinished_audit(cluster, tmp_path):
    cluster.ingestion.kill()
    name = cluster.client.submit("audit", put(tmp_path / "d", {"1.png": 1, "2.png": 2}), checks="files")
    until(lambda: cluster.orchestrator.metric("hilum_steps_waiting", queue="ingestion"), "the backlog")
    newer = shutil.copytree(Path(hilum.__file__).parent, tmp_path / "newer/hilum")
    put(newer, {"novelty.py": '"""Makes this another build."""'})
    with HilumServer(
        tmp_path, ["serve", "orchestrator", "ingestion"], cluster.settings | {"PYTHONPATH": newer.parent}
    ) as upgraded:
        assert cluster.client.wait(name).verdict == "pass"
        assert any(event["event"] == "job restarted for this build" for event in upgraded.events())
    cluster.ingestion.start()
