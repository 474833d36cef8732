"""The chart's pods as local processes, with a real Prometheus over them, so that chart and code cannot drift apart."""

import json
import re
import ssl
import urllib.parse
import urllib.request
from contextlib import ExitStack

import pytest
import yaml
from chart import ROOT, container, of_kind, render
from local_pods import LocalPod, LocalRelease

import hilum
from hilum.cli.demo import draw_dataset

from servers import Server, answers, free_port, http_get, metric, program, until

SETTINGS = (
    "settings.HILUM_TRITON_BACKEND=python",  # the only backend of the Triton that tests have
    "autoscaling.method=keda,autoscaling.prometheus=http://prometheus:9090,services.training.replicas=0",
    "expiry.days=30,expiry.fingerprints=true,expiry.cacheSchedule=@weekly",
)
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())


class Prometheus(Server):
    """Scrapes as the PodMonitor says to, and loads the rendered rules."""

    def __init__(self, release):
        port, folder = free_port(), release.folder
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
        scrape = {
            "job_name": "pods",
            "scrape_interval": "1s",
            "static_configs": targets,
            "relabel_configs": relabelling,
        }
        (folder / "rules.json").write_text(json.dumps(of_kind(release.objects, "PrometheusRule")["alerts"]["spec"]))
        (folder / "prometheus.json").write_text(json.dumps({"rule_files": ["rules.json"], "scrape_configs": [scrape]}))
        flags = [f"--config.file={folder}/prometheus.json", f"--storage.tsdb.path={folder}/series"]
        super().__init__(
            [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"], port, folder / "prometheus.log"
        )

    def is_ready(self):
        return answers(f"http://{self.address}/-/ready")

    def api(self, path, **parameters):
        return json.loads(http_get(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        return [float(sample["value"][1]) for sample in self.api("query", query=expression)["result"]]

    def alerts(self):
        """Each alert's expression."""
        return {rule["name"]: rule["query"] for group in self.api("rules")["groups"] for rule in group["rules"]}

    def raised(self):
        """The alerts whose condition holds now, however briefly; but for the one that hangs on this machine's speed."""
        return {name for name, expression in self.alerts().items() if self.query(expression)} - {"HilumTritonSaturated"}


@pytest.fixture(scope="module")
def release(tmp_path_factory, weights):
    """Every long-running pod but training's, which KEDA starts only when it has work."""
    release = LocalRelease(render("evaluation", settings=SETTINGS), tmp_path_factory.mktemp("release"))
    lasting = [name for name, pod in release.pods.items() if "readinessProbe" in container(pod) and name != "training"]
    release.running = {name: LocalPod(name, release) for name in lasting}
    release.prometheus = Prometheus(release)
    with ExitStack() as stack:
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
    assert metric(release.ports["triton"]["metrics"], "nv_inference_count") >= 60
    for name in ("ingestion", "segmentation", "classifier", "attribution", "orchestrator"):
        assert metric(release.ports[name]["metrics"], "hilum_steps_total", queue=name, outcome="done")


def test_every_probe_passes(release):
    for name, pod in release.running.items():
        assert all(pod.passes(probe) for probe in container(pod.pod) if probe.endswith("Probe")), name


def test_the_watcher_serves_its_page_over_tls_to_the_holder_of_the_token(release):
    context = ssl.create_default_context(cadata=release.secrets["hilum-tls"]["ca.crt"].decode())
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    url = f"https://{release.address('hilum-watcher.audits.svc:8080')}/"
    with pytest.raises(OSError, match="401"):
        browser.open(url)
    browser.addheaders = [("Authorization", f"Bearer {release.secrets['hilum-token']['token'].decode()}")]
    with browser.open(url) as page:
        assert b"<html" in page.read()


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
