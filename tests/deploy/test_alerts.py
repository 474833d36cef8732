"""The alerts about deliveries, in a real Prometheus, over made-up metrics. Each case is a release of its own."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from chart import ROOT
from local_prometheus import Prometheus

from servers import until

START = time.time()
SCAN, UP = "hilum_last_scan_timestamp_seconds", "hilum_database_up"
RISING = object()


def requests(status):
    return f'hilum_http_requests_total{{route="get_me",status="{status}"}}'


def files(outcome):
    return f'hilum_dicom_files_total{{outcome="{outcome}"}}'


# What each component reports, and the alerts that must follow.
CASES = {
    "no incoming folder": ({"gateway": {SCAN: 0}, "orchestrator": {SCAN: 0}}, set()),
    "the watcher watches": ({"gateway": {SCAN: 0}, "watcher": {SCAN: START}}, set()),
    "the gateway watches": ({"gateway": {SCAN: START}, "watcher": {SCAN: 0}}, set()),
    "the gateway took over": ({"gateway": {SCAN: START}, "watcher": {SCAN: START - 9000}}, set()),
    "nobody has ever scanned": ({"gateway": {SCAN: 0}, "watcher": {SCAN: 0}}, {"HilumWatcherStalled"}),
    "a lone gateway stopped scanning": ({"gateway": {SCAN: START - 9000}}, {"HilumWatcherStalled"}),
    "a stray file": ({"gateway": {"hilum_incoming_troubles": 1}}, {"HilumIncomingNotAudited"}),
    "the database answers": ({"gateway": {UP: 1}, "orchestrator": {UP: 1}}, set()),
    "the database is away": ({"gateway": {UP: 0}, "orchestrator": {UP: 1}}, {"HilumDatabaseDown"}),
    "callers err": ({"gateway": {requests(200): RISING, requests(404): RISING, requests(500): 3}}, set()),
    "the gateway errs": ({"gateway": {requests(200): RISING, requests(503): RISING}}, {"HilumRequestsFailing"}),
    "files come twice": ({"gateway": {files("stored"): RISING, files("repeated"): RISING, files("failed"): 3}}, set()),
    "files are refused": ({"gateway": {files("refused"): RISING}}, {"HilumDicomNotStored"}),
    "files cannot be stored": ({"gateway": {files("failed"): RISING}}, {"HilumDicomNotStored"}),
    "a stranger calls": ({"gateway": {"hilum_dicom_strangers_total": RISING}}, {"HilumDicomSenderUnknown"}),
}


class Metrics(BaseHTTPRequestHandler):
    def do_GET(self):
        lines = []
        for release, (components, _) in CASES.items():
            for component, samples in components.items():
                for series, value in samples.items():
                    name, _, labels = series.removesuffix("}").partition("{")
                    number = time.time() - START if value is RISING else value
                    lines.append(f'{name}{{release="{release}",component="{component}",{labels}}} {number}\n')
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(lines).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    rules = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())
    with ThreadingHTTPServer(("127.0.0.1", 0), Metrics) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        scrape = {"job_name": "hilum", "static_configs": [{"targets": [f"127.0.0.1:{pages.server_port}"]}]}
        with Prometheus(tmp_path_factory.mktemp("alerts"), rules, scrape) as prometheus:
            until(lambda: prometheus.query("count_over_time(up[1h]) >= 2"), "two scrapes")
            yield prometheus
        pages.shutdown()


@pytest.mark.parametrize("case", CASES)
def test_the_alerts_that_follow(prometheus, case):
    raised = {
        name
        for name, expression in prometheus.alerts().items()
        for sample in prometheus.api("query", query=expression)["result"]
        if sample["metric"].get("release") == case
    }
    assert raised == CASES[case][1]
