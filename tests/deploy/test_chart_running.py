"""The chart's pods as local processes, with a real Prometheus over them, so that chart and code cannot drift apart."""

import io
import json
import re
import ssl
import tempfile
import urllib.parse
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from chart import ROOT, container, of_kind, render, run
from local_pods import LocalDatabase, LocalPod, LocalRelease
from local_prometheus import Prometheus
from minio import Minio
from pydicom import dcmread
from pydicom.data import get_testdata_file
from pynetdicom import AE

import hilum
from hilum.cli.demo import draw_dataset

from servers import metric, until

SETTINGS = (
    "settings.HILUM_TRITON_BACKEND=python",  # the only backend of the Triton that tests have
    "autoscaling.method=keda,autoscaling.prometheus=http://prometheus:9090,services.training.replicas=0",
    "expiry.days=30,expiry.fingerprints=true,expiry.cacheSchedule=@weekly",
    "settings.HILUM_SCAN_SECONDS=1",
)
WATCHER, GATEWAY = "hilum-watcher.audits.svc:8080", "hilum-gateway.audits.svc:443"
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())


def prometheus_over(release):
    """Scrapes as the PodMonitor says to, and loads the rendered rules."""
    (endpoint,) = of_kind(release.objects, "PodMonitor")["pods"]["spec"]["podMetricsEndpoints"]
    targets = [
        {
            "targets": [f"127.0.0.1:{ports[endpoint['port']]}"],
            "labels": {"namespace": "audits"}
            | {
                "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", label): value
                for label, value in release.pods[name]["metadata"]["labels"].items()
            },
        }
        for name, ports in release.ports.items()
        if endpoint["port"] in ports
    ]
    relabelling = [
        {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in rule.items()}
        for rule in endpoint["relabelings"]
    ]
    scrape = {"job_name": "pods", "static_configs": targets, "relabel_configs": relabelling}
    return Prometheus(release.folder, of_kind(release.objects, "PrometheusRule")["alerts"]["spec"], scrape)


@pytest.fixture(scope="module")
def release(tmp_path_factory, weights):
    """Every long-running pod but training's, which KEDA starts only when it has work."""
    release = LocalRelease(render("evaluation", settings=SETTINGS), tmp_path_factory.mktemp("release"))
    lasting = [name for name, pod in release.pods.items() if "readinessProbe" in container(pod) and name != "training"]
    release.running = {name: LocalPod(name, release) for name in lasting if name != "database"}
    release.prometheus = prometheus_over(release)
    with ExitStack() as stack:
        volume = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        release.running["database"] = LocalDatabase(release, volume)
        servers = [*release.running.values(), release.prometheus]
        for server in servers:  # all at once, as Kubernetes starts them
            stack.callback(server.launch().kill)
        for server in servers:
            server.wait()
        yield release


@pytest.fixture(scope="module")
def audited(release):
    return LocalPod("test", release).complete()


def test_helm_test_completes_an_audit_through_triton_and_all_five_services(release, audited):
    assert "The audit completed." in audited
    assert "The gateway shows the job." in audited
    assert metric(release.ports["triton"]["metrics"], "nv_inference_count") >= 60
    for name in ("ingestion", "segmentation", "classifier", "attribution", "orchestrator"):
        assert metric(release.ports[name]["metrics"], "hilum_steps_total", queue=name, outcome="done")


def test_every_probe_passes(release):
    for name, pod in release.running.items():
        assert all(pod.passes(probe) for probe in container(pod.pod) if probe.endswith("Probe")), name


def trusting(release):
    return ssl.create_default_context(cadata=release.secrets["hilum-tls"]["ca.crt"].decode())


def fetch(release, service, path, *, put=None, post=None, with_token=True):
    """The body of the answer, over TLS. `put` is sent as JSON, and `post` as it is."""
    request = urllib.request.Request(f"https://{release.address(service)}{path}")
    if with_token:
        request.add_header("Authorization", f"Bearer {release.secrets['hilum-token']['token'].decode()}")
    if put:
        request.method, request.data = "PUT", json.dumps(put).encode()
        request.add_header("Content-Type", "application/json")
    if post:
        request.data = post
        request.add_header("Content-Type", "application/octet-stream")
    tls = urllib.request.HTTPSHandler(context=trusting(release))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request) as answer:
        return answer.read()


def deliveries_of(release, site):
    listed = json.loads(fetch(release, GATEWAY, "/api/v1/deliveries"))["deliveries"]
    return [delivery for delivery in listed if delivery["site"] == site]


def test_the_watcher_serves_its_page_over_tls_to_the_holder_of_the_token(release):
    with pytest.raises(OSError, match="401"):
        fetch(release, WATCHER, "/", with_token=False)
    assert b"<html" in fetch(release, WATCHER, "/")


def test_the_gateway_serves_the_console_over_tls_and_the_api_to_the_holder_of_the_token(release):
    assert b"<form" in fetch(release, GATEWAY, "/", with_token=False)
    with pytest.raises(OSError, match="401"):
        fetch(release, GATEWAY, "/api/v1/me", with_token=False)
    assert json.loads(fetch(release, GATEWAY, "/api/v1/me"))["role"] == "admin"


def test_the_gateway_segments_an_image_through_triton(release, tmp_path):
    draw_dataset(tmp_path, patients=2, faults=False)
    before = metric(release.ports["triton"]["metrics"], "nv_inference_count")
    film = next(tmp_path.rglob("*.png")).read_bytes()
    assert json.loads(fetch(release, GATEWAY, "/api/v1/images/segment", post=film))["mask_png"]
    assert metric(release.ports["triton"]["metrics"], "nv_inference_count") > before


def test_a_delivery_to_the_bucket_is_audited_and_shows_at_the_gateway_and_on_the_watchers_page(release, tmp_path):
    draw_dataset(tmp_path, patients=8, faults=False)
    keys = {name: value.decode() for name, value in release.secrets["hilum-s3"].items()}
    bucket = Minio(release.address("hilum-s3.audits.svc:9000"), keys["access-key"], keys["secret-key"], secure=False)
    files = {f"june/{path.relative_to(tmp_path)}": path.read_bytes() for path in tmp_path.rglob("*.*")}
    for name, content in {"hilum.yaml": b"checks: [files]", **files, "june/READY": b""}.items():
        bucket.put_object("incoming", f"north/{name}", io.BytesIO(content), len(content))

    until(lambda: [found["state"] for found in deliveries_of(release, "north")] == ["audited"], "the audit")
    until(lambda: b"june" in fetch(release, WATCHER, "/"), "the watcher's page")


def test_a_known_sender_stores_dicom_over_tls(release):
    fetch(
        release, GATEWAY, "/api/v1/sites/south", put={"dicom_senders": [{"ae_title": "PACS", "address": "127.0.0.1"}]}
    )
    film = dcmread(get_testdata_file("CT_small.dcm", download=False))
    sender = AE("PACS")
    sender.add_requested_context(film.SOPClassUID, film.file_meta.TransferSyntaxUID)
    host, port = release.address("hilum-dicom.audits.svc:11112").split(":")
    association = sender.associate(host, int(port), tls_args=(trusting(release), host))
    try:
        assert association.send_c_store(film).Status == 0
    finally:
        association.release()
    assert [found["state"] for found in deliveries_of(release, "south")] == ["arriving"]


def test_every_metric_and_label_in_the_dashboard_and_the_alerts_is_exported(release, audited):
    prometheus = release.prometheus
    panels = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    for variable, value in {
        "$namespace": "audits",
        "$release": "hilum",
        "$__rate_interval": "5m",
        "$__range": "1h",
    }.items():
        panels = [expression.replace(variable, value) for expression in panels]
    until(lambda: all(map(prometheus.query, panels)), "every panel to have data", seconds=60)

    written = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
    assert list(prometheus.alerts()) == [rule["alert"] for rule in written]
    for expression in [*panels, *prometheus.alerts().values()]:
        selectors = re.findall(r"(\w+)\{(.*?)\}", expression)
        assert set(re.findall(r"\b(?:hilum|nv|process)_\w+", expression)) <= set(dict(selectors)), expression
        grouped_by = re.findall(r"\w+", " ".join(re.findall(r"(?:by|on) ?\((.*?)\)", expression)))
        for name, matchers in selectors:
            series = prometheus.api("series", **{"match[]": name})
            assert series, f"nothing exports {name}"
            used = {*grouped_by, *re.findall(r"(\w+)[=!]", matchers)}
            assert used <= {label for labels in series for label in labels}, expression


def test_the_expiry_jobs_run(release, audited):
    assert "Deleted nothing" in LocalPod("expire-jobs", release).complete()
    assert "Deleted the cache" in LocalPod("expire-cache", release).complete()


def test_waiting_work_wakes_training_from_zero_and_raises_its_alert(release, audited, tmp_path, monkeypatch):
    prometheus = release.prometheus
    wanted = of_kind(release.objects, "ScaledObject")["training"]["spec"]["triggers"][0]["metadata"]["query"]
    (rule,) = yaml.safe_load((ROOT / "deploy/monitoring/prometheus-adapter.yaml").read_text())["rules"]["external"]
    by_adapter = rule["metricsQuery"].replace(
        "<<.LabelMatchers>>", 'namespace="audits",release="hilum",queue="training"'
    )
    until(lambda: prometheus.query(wanted) == [0], "an idle queue")
    # The one pod that is down is training's, which a cluster would not list at all.
    until(lambda: prometheus.raised() == {"HilumPodDown"}, "the alerts to be quiet", seconds=60)

    draw_dataset(tmp_path, patients=20, faults=False)
    monkeypatch.setenv("HILUM_TLS_CA", str(release.folder / "orchestrator/tls/ca.crt"))
    address, token = release.address("hilum-orchestrator.audits.svc:50051"), release.secrets["hilum-token"]["token"]
    with hilum.Client(address, token=token.decode()) as client:
        job_id = client.submit("train", tmp_path)
        until(lambda: prometheus.query(wanted) == prometheus.query(by_adapter) == [1], "a step to wait for training")
        assert "HilumQueueUnserved" in prometheus.raised()
        client.cancel(job_id)
    with LocalPod("training", release):
        until(lambda: not prometheus.raised(), "the alerts to clear", seconds=60)


def test_the_database_keeps_its_data_through_an_outage_which_raises_its_alert(release):
    prometheus, database = release.prometheus, release.running["database"]
    fetch(release, GATEWAY, "/api/v1/sites/east", put={"settings": "checks: [files]"})
    database.kill()
    until(lambda: "HilumDatabaseDown" in prometheus.raised(), "the alert", seconds=60)
    assert all(pod.passes("livenessProbe") for pod in (release.running["gateway"], release.running["watcher"]))
    database.start()
    until(lambda: "HilumDatabaseDown" not in prometheus.raised(), "the alert to clear", seconds=60)
    assert json.loads(fetch(release, GATEWAY, "/api/v1/sites/east"))["settings"] == "checks: [files]"


def test_a_gateway_refuses_an_emptied_database_until_the_dump_is_restored(release, tmp_path):
    gateway = release.running["gateway"]
    url, dump = gateway.environment["HILUM_DATABASE"], tmp_path / "hilum.dump"
    fetch(release, GATEWAY, "/api/v1/sites/west", put={"settings": "checks: [files]"})
    run("pg_dump", "--format=custom", f"--dbname={url}", f"--file={dump}")
    for pod in release.running.values():
        if "HILUM_DATABASE" in pod.environment:
            pod.kill()
    run("psql", url, "--command=DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    assert gateway.launch().process.wait(timeout=120) != 0
    assert "kept in another database" in gateway.log.read_text()
    run("pg_restore", "--clean", "--if-exists", "--no-owner", "--single-transaction", f"--dbname={url}", dump)
    gateway.start()
    assert json.loads(fetch(release, GATEWAY, "/api/v1/sites/west"))["settings"] == "checks: [files]"
