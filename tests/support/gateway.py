"""Real gateways, and a caller of their API."""

import csv
import io
import itertools
import uuid
import zipfile
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.parse import quote

import httpx2

from builders import encoded, film
from servers import HilumServer, free_port, until

TOKEN = "the-shared-token"
SCREENS = "checks: [privacy, content, leakage]"
"""Enough for a decision, and quick."""
UNFINISHED = ("arriving", "waiting", "auditing")
DATABASES = ("sqlite", "postgres")
_seeds = itertools.count(5000)


def new_films(number, folder=""):
    """Files that no delivery has had. They alternate between two classes."""
    return {f"{folder}{('ill', 'well')[n % 2]}/{n}.png": next(_seeds) for n in range(number)}


def zipped(files):
    """Of files as `put` takes them. The same files give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            value = film(content) if isinstance(content, int) else content
            archive.writestr(zipfile.ZipInfo(name), value if isinstance(value, str | bytes) else encoded(value))
    return buffer.getvalue()


def path_of(site, name):
    return f"/sites/{quote(site, safe='')}/deliveries/{quote(name, safe='')}"


class GatewayServer(HilumServer):
    def __init__(self, folder, settings, services=("gateway",)):
        http, self.dicom_port = f"127.0.0.1:{free_port()}", free_port()
        self.url = f"{'https' if 'HILUM_TLS_CERT' in settings else 'http'}://{http}"
        arguments = ["serve", *services, "--http", http, "--dicom", f"127.0.0.1:{self.dicom_port}"]
        super().__init__(folder, arguments, {"HILUM_SCAN_SECONDS": 0.2, "HILUM_SHUTDOWN_SECONDS": 2} | settings)


class Api:
    """Its requests go to the gateways in turn."""

    def __init__(self, urls, token=TOKEN, **options):
        self.urls, self.token = urls, token
        self._next_url = itertools.cycle(urls)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.client = httpx2.Client(headers=headers, timeout=120, trust_env=False, **options)

    def request(self, method, path, **options):
        return self.client.request(method, f"{next(self._next_url)}/api/v1{path}", **options)

    def __call__(self, method, path, **options):
        """What it answers, which must be a success."""
        response = self.request(method, path, **options)
        assert response.is_success, (method, path, response.status_code, response.text)
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.content

    def refusal(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_error, response.text
        return response.status_code, response.json()["error"]["message"]

    def new_site(self, settings=SCREENS, **setup):
        name = f"site-{uuid.uuid4().hex[:8]}"
        self("PUT", f"/sites/{name}", json={"settings": settings, **setup})
        return name

    def as_role(self, role, *sites):
        made = self("POST", "/tokens", json={"name": f"{role}-{uuid.uuid4().hex[:8]}", "role": role, "sites": sites})
        other = Api(self.urls, made["token"])
        other.name = made["name"]
        return other

    def when(self, path, condition, what="a change of the delivery"):
        def look():
            response = self.request("GET", path)
            return response.is_success and condition(view := response.json()) and view

        return until(look, f"{what} at {path}", 300)

    def ended(self, path, version=1):
        def has_ended(view):
            return view["state"] not in UNFINISHED and view["version"] >= version and not view["is_provisional"]

        return self.when(path, has_ended, "the end of the audit")

    def deliver(self, site, name, files):
        """The delivery's path, once it has been audited."""
        self("PUT", path := path_of(site, name), content=zipped(files))
        self.ended(path)
        return path

    def rows(self, path, name="images.csv"):
        return list(csv.DictReader(io.StringIO(self("GET", f"{path}/files/{name}").decode("utf-8-sig"))))

    def kept(self, path):
        return {row["path"]: row["label"] for row in self.rows(path) if row["keep"] == "true"}

    def flags(self, path, **wanted):
        return self("GET", f"{path}/flags", params=wanted)["flags"]

    def review(self, path, ruling, flags, **more):
        named = [{"image": flag["image"], "flag": flag["flag"]} for flag in flags]
        return self("POST", f"{path}/reviews", json={"ruling": ruling, "flags": named, **more})

    def exported(self, path, **options):
        """The training set, as an open zip."""
        self("POST", f"{path}/export", json=options)
        view = self.when(f"{path}/export", lambda view: view["state"] != "running", "the export")
        assert view["state"] == "ready", view
        return zipfile.ZipFile(io.BytesIO(self("GET", f"{path}/export/training-set.zip")))


@contextmanager
def two_gateways(request, folder, settings=None, services=("gateway",)):
    """On one store, one incoming folder, and the database that the fixture's parameter names."""
    store, incoming = folder / "store", folder / "incoming"
    incoming.mkdir(exist_ok=True)
    shared = {"HILUM_STORE": store, "HILUM_TOKEN": TOKEN, "HILUM_INCOMING": incoming, "HILUM_QUIET_SECONDS": 2}
    if request.param == "postgres":
        shared |= request.getfixturevalue("postgres").new_database()
    servers = [GatewayServer(folder, shared | (settings or {}), services) for _ in range(2)]
    with ExitStack() as running:
        for server in servers:  # at once, so that both try to make the tables
            running.callback(server.kill)
            server.launch()
        api = Api([server.wait().url for server in servers])
        yield SimpleNamespace(api=api, servers=servers, store=store, incoming=incoming, folder=folder)
    faults = [event for server in servers for event in server.events() if event["event"] == "request failed"]
    assert not [fault for fault in faults if fault["error"] not in {"OutageError", "UnavailableError"}]
