"""Starts real servers on loopback, for tests and benchmarks."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg
import pytest
from minio import Minio
from prometheus_client.parser import text_string_to_metric_families

ACCESS_KEY, SECRET_KEY = "hilum-test", "hilum-test-secret"
_QUIET = {
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    folder = os.environ.get("HILUM_TEST_SERVERS")
    path = os.pathsep.join(
        [f"{folder}/bin", f"{folder}/triton/bin"] * bool(folder)
        + [str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed; see .ci/install-servers")


def free_port():
    """Below the range that outgoing connections use, and apart for each test process, so nothing takes it meanwhile."""
    while True:
        free_port.last = getattr(free_port, "last", 12_000 + os.getpid() % 40 * 500) + 1
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", free_port.last))
            return free_port.last


def until(condition, what, seconds=120):
    """The first true answer. The limit only ends a hung test; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return answer


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def http_get(url, **headers):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        urllib.request.Request(url, headers=headers)
    ) as response:
        return response.read().decode()


def answers(url):
    with suppress(OSError):
        return http_get(url) is not None
    return False


class Server:
    """A process with its children. It can be killed and started again at the same address."""

    def __init__(self, command, port, log, environment=None):
        self.command, self.port, self.log, self.process = list(map(str, command)), port, Path(log), None
        self.environment = _QUIET | {name: str(value) for name, value in (environment or {}).items()}
        self.address = f"127.0.0.1:{port}"

    def launch(self):
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("HILUM_") or name == "HILUM_MODELS"
        }
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=inherited | self.environment, stdout=log, stderr=log, start_new_session=True
            )
        return self

    def is_ready(self):
        return is_open(self.port)

    def wait(self):
        until(lambda: self.process.poll() is not None or self.is_ready(), self.command[0])
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        return self

    def start(self):
        return self.launch().wait()

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


class MinioServer(Server):
    def __init__(self, folder):
        port = free_port()
        command = [program("minio"), "server", folder / "minio", "--quiet", "--address", f"127.0.0.1:{port}"]
        super().__init__(
            command, port, folder / "minio.log", {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        )
        self.settings = {
            "HILUM_S3_ENDPOINT": f"http://{self.address}",
            "HILUM_S3_ACCESS_KEY": ACCESS_KEY,
            "HILUM_S3_SECRET_KEY": SECRET_KEY,
        }
        self.client = Minio(self.address, ACCESS_KEY, SECRET_KEY, secure=False, region="us-east-1")

    def is_ready(self):
        return answers(f"http://{self.address}/minio/health/cluster")

    def put(self, location, content):
        bucket, _, key = location.removeprefix("s3://").partition("/")
        self.client.put_object(bucket, key, io.BytesIO(content), len(content))

    def copy(self, folder, location):
        for path in (path for path in Path(folder).rglob("*") if path.is_file()):
            self.put(f"{location}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return location


class TemporalServer(Server):
    def __init__(self, folder):
        port = free_port()
        command = [
            program("temporal"),
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            port,
            "--log-level",
            "error",
        ]
        super().__init__(
            [*command, "--db-filename", folder / "temporal.db", "--sqlite-pragma", "synchronous=off"],
            port,
            folder / "temporal.log",
        )
        self.settings = {"HILUM_TEMPORAL": self.address}


class PostgresServer(Server):
    """It refuses to run as root, and its user must be able to reach its folder. So it has one of its own."""

    def __init__(self, folder):
        port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="hilum-postgres-"))
        as_user = []
        if os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
            as_user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        installed = Path(program("postgres")).resolve().parent
        prepare = [installed / "initdb", "--username=hilum", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        subprocess.run([*as_user, *prepare, self._folder], check=True, capture_output=True, cwd="/")
        options = ["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-c", "max_connections=300"]
        command = [*as_user, installed / "postgres", "-D", self._folder, "-p", port, *options]
        super().__init__(command, port, folder / "postgres.log")
        self.url = f"postgresql://hilum@{self.address}"
        self.settings = {"HILUM_DATABASE": f"{self.url}/postgres"}

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres"):
            return True
        return False

    def new_database(self):
        """The settings for an empty one."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return {"HILUM_DATABASE": f"{self.url}/{name}"}

    def kill(self):
        """Its children have process groups of their own, and end only if it tells them to."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)


class TritonServer(Server):
    def __init__(self, folder):
        port, self.metrics_port = free_port(), free_port()
        self.repository = folder / f"triton-{port}"
        self.repository.mkdir()
        flags = f"""--model-control-mode=explicit --allow-http=false --grpc-address=127.0.0.1 --grpc-port={port}
            --metrics-address=127.0.0.1 --metrics-port={self.metrics_port} --allow-gpu-metrics=false"""
        super().__init__(
            [program("tritonserver"), f"--model-repository={self.repository}", *flags.split()],
            port,
            folder / f"triton-{port}.log",
        )
        self.settings = {"HILUM_TRITON": self.address, "HILUM_TRITON_BACKEND": "python"}

    def metric(self, name, **labels):
        return metric(self.metrics_port, name, **labels)

    def kill(self):
        """A killed Python backend leaves its shared memory behind."""
        regions = set()
        with suppress(OSError, AttributeError):
            maps = Path(f"/proc/{self.process.pid}/maps").read_text().split()
            regions = {Path(word) for word in maps if word.startswith("/dev/shm/triton_python_backend")}
        super().kill()
        for region in regions:
            region.unlink(missing_ok=True)


class HilumServer(Server):
    """`hilum serve ...` or `hilum watch`. Its port is that of gRPC, or of the index."""

    def __init__(self, folder, arguments, settings):
        port, self.metrics_port = free_port(), free_port()
        addresses = {
            "HILUM_INDEX_LISTEN" if arguments[0] == "watch" else "HILUM_LISTEN": f"127.0.0.1:{port}",
            "HILUM_METRICS_LISTEN": f"127.0.0.1:{self.metrics_port}",
        }
        super().__init__(
            [sys.executable, "-m", "hilum", *arguments], port, folder / f"hilum-{port}.log", addresses | settings
        )

    def is_ready(self):
        return answers(f"http://127.0.0.1:{self.metrics_port}/healthz")

    def metric(self, name, **labels):
        return metric(self.metrics_port, name, **labels)

    def events(self):
        return [
            json.loads(line)
            for line in self.log.read_text().splitlines()
            if line.startswith("{") and line.endswith("}")
        ]


def metric(port, name, **labels):
    """The sum of the samples that have those labels."""
    families = text_string_to_metric_families(http_get(f"http://127.0.0.1:{port}/metrics"))
    return sum(
        s.value
        for f in families
        for s in f.samples
        if s.name in {name, f"{name}_total"} and labels.items() <= s.labels.items()
    )


class WebhookReceiver:
    """Refuses the first `refusals` calls, and keeps the headers and body of all."""

    def __init__(self, refusals=0):
        self.calls, self.refusals = [], refusals
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(503 if len(receiver.calls) < refusals else 204)
                receiver.calls.append((self.headers, body))
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.settings = {
            "HILUM_WEBHOOK_URL": f"http://127.0.0.1:{self._server.server_port}/hook",
            "HILUM_WEBHOOK_SECRET": "shared",
        }

    def accepted(self, name):
        return [message for _, body in self.calls[self.refusals :] if (message := json.loads(body))["name"] == name]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def kill_each_in_turn(servers):
    """Each service dies once it has work, and takes another process with it. All start again."""
    pairs = {
        "ingestion": "temporal",
        "segmentation": "triton",
        "classifier": "minio",
        "orchestrator": "watcher",
        "attribution": None,
    }
    for name, other in pairs.items():
        busy = servers[name]
        before = busy.metric("hilum_steps_total") if name == "orchestrator" else 0
        until(lambda: busy.metric("hilum_steps_running") or busy.metric("hilum_steps_total") > before, name, 600)  # noqa: B023
        victims = [busy, servers[other]] if other in servers else [busy]
        for victim in victims:
            victim.kill()
        for victim in [victim.launch() for victim in victims]:
            victim.wait()
