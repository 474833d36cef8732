"""Every route and call, as each role and as another site."""

import importlib
import json
import re

import grpc
import httpx2
import pytest
from dicom_peers import stow_request

from hilum.app.deliveries.records import delivery_id

from builders import dicom, encoded, film, put
from gateway import DATABASES, TOKEN, Api, new_films, path_of, two_gateways

WHO = ("nobody", "revoked", "stranger", "sender", "reviewer", "admin")
"""From the least trusted up. The stranger is a reviewer of another site."""
SECRETS = ("northsecret", "junesecret", "filesecret", "notesecret", "classsecret", "SECRETPACS", "jobsecret")
SITE, NAME = "northsecret", "junesecret"
D = path_of(SITE, NAME)
IMAGE = {"content": encoded(film(1))}
MODEL = "?model=model://none"

# Who is the first in WHO to be let in. Those that change or delete anything come last, or name what is not there.
ROUTES = [
    ("stranger", "GET /me"),
    ("stranger", "GET /sites"),
    ("stranger", "GET /deliveries"),
    ("stranger", "GET /troubles"),
    ("stranger", "GET /jobs?page_size=1"),
    ("stranger", "GET /jobs"),
    ("stranger", "POST /images/segment", IMAGE),
    ("stranger", "POST /images/find-copy", {"content": "SHARED"}),
    ("sender", f"POST /images/find-copy?collection={SITE}/{NAME}", {"content": "SHARED"}),
    ("any reviewer", "GET /activity"),
    ("sender", f"GET /sites/{SITE}"),
    ("sender", f"GET /sites/{SITE}/trend"),
    ("sender", f"GET /sites/{SITE}/deliveries"),
    ("sender", f"GET {D}"),
    ("sender", f"GET /sites/{SITE}/deliveries/broken/reason"),
    ("sender", f"GET {D}/files"),
    *(("sender", f"GET {D}/files/{name}") for name in ("report.html", "report.json", "images.csv", "flags.csv")),
    ("sender", "GET /jobs/AUDIT"),
    ("sender", "GET /jobs/AUDIT/watch"),
    ("sender", "GET /jobs/AUDIT/files/images.csv"),
    ("reviewer", "GET /jobs/EXPORT/files/export.json"),
    ("reviewer", f"GET {D}/flags"),
    ("reviewer", f"GET {D}/pictures/PICTURE"),
    ("reviewer", f"GET {D}/activity"),
    ("reviewer", f"GET {D}/export"),
    ("reviewer", f"GET {D}/export/training-set.zip"),
    ("reviewer", f"GET {D}/export/exported.csv"),
    ("admin", "GET /jobs/jobsecret"),
    ("admin", "GET /jobs/jobsecret/files/report.json"),
    ("admin", "GET /tokens"),
    ("admin", "GET /people"),
    ("admin", "GET /models"),
    ("admin", "POST /images/segment?location=UPLOAD"),
    ("admin", f"POST /images/predict{MODEL}", IMAGE),
    ("admin", f"POST /images/explain{MODEL}", IMAGE),
    ("admin", "POST /uploads", {"content": b"x"}),
    ("admin", "POST /jobs", {"json": {"datasets": [{"location": "upload://none"}]}}),
    ("admin", "POST /ingest", {"json": {"dataset": {"location": "upload://none"}}}),
    ("admin", "PUT /models/none", {"json": {"location": "upload://none"}}),
    ("admin", "DELETE /models/none"),
    ("admin", "POST /jobs/AUDIT/cancel"),
    ("admin", "DELETE /jobs/none"),
    ("admin", "DELETE /collections/none"),
    ("admin", "POST /tokens", {"json": {"name": "mine", "role": "admin"}}),
    ("admin", "DELETE /tokens/mine"),
    ("admin", "PUT /people/someone@example.org", {"json": {"role": "admin"}}),
    ("admin", "DELETE /people/someone@example.org"),
    ("admin", "PUT /sites/another", {"json": {}}),
    ("admin", "DELETE /sites/another"),
    ("sender", f"PUT /sites/{SITE}/deliveries/new", {"content": b"not a zip"}),
    ("sender", f"PUT {D}/labels", {"content": b""}),
    ("sender", f"DELETE {D}/labels"),
    ("sender", f"POST /sites/{SITE}/dicom-web/studies", stow_request([b"not DICOM"])),
    ("sender", f"POST /sites/{SITE}/dicom-web/studies/1.2", stow_request([dicom(film(1))])),
    ("reviewer", f"POST {D}/reviews", {"json": {"ruling": "undo", "filter": {}}}),
    ("reviewer", f"POST {D}/accept"),
    ("reviewer", f"POST {D}/send-back"),
    ("reviewer", f"POST {D}/replace", {"json": {"earlier": NAME}}),
    ("reviewer", f"POST /sites/{SITE}/deliveries/broken/export"),
    ("reviewer", f"POST /sites/{SITE}/deliveries/broken/audit"),
    ("admin", f"DELETE /sites/{SITE}/deliveries/broken"),
]
PAGES = [
    ("stranger", "/"),
    ("stranger", "/sites"),
    ("any reviewer", "/activity"),
    ("sender", f"/?site={SITE}"),
    ("sender", f"/sites/{SITE}"),
    ("sender", D),
    ("reviewer", f"{D}/review"),
    ("admin", "/access"),
]
NONE = {"location": "model://none"}
CALLS = [
    ("stranger", "orchestrator", "ListJobs", {"page_size": 1}),
    ("stranger", "orchestrator", "ListJobs", {}),
    ("stranger", "segmentation", "SegmentImage", {"image": IMAGE}),
    ("stranger", "ingestion", "FindCopy", {"image": {"content": "SHARED"}}),
    ("sender", "ingestion", "FindCopy", {"image": {"content": "SHARED"}, "collections": [f"{SITE}/{NAME}"]}),
    ("sender", "orchestrator", "GetJob", {"job_id": "AUDIT"}),
    ("sender", "orchestrator", "WatchJob", {"job_id": "AUDIT"}),
    ("sender", "orchestrator", "FetchFile", {"job_id": "AUDIT", "name": "images.csv"}),
    ("reviewer", "orchestrator", "FetchFile", {"job_id": "EXPORT", "name": "export.json"}),
    ("admin", "orchestrator", "FetchFile", {"job_id": "jobsecret"}),
    ("admin", "orchestrator", "Upload", {"path": "a", "content": b"x"}),
    ("admin", "orchestrator", "CreateJob", {}),
    ("admin", "orchestrator", "CancelJob", {"job_id": "AUDIT"}),
    ("admin", "orchestrator", "DeleteJob", {"job_id": "none"}),
    ("admin", "ingestion", "IngestDataset", {"dataset": {"location": "upload://none"}}),
    ("admin", "ingestion", "DeleteCollection", {"collection": "none"}),
    ("admin", "segmentation", "SegmentImage", {"image": {"location": "UPLOAD"}}),
    ("admin", "classifier", "Predict", {"image": IMAGE, "model": NONE}),
    ("admin", "classifier", "RegisterModel", {"name": "none", "model": NONE}),
    ("admin", "classifier", "ListModels", {}),
    ("admin", "classifier", "DeleteModel", {"name": "none"}),
    ("admin", "attribution", "Explain", {"image": IMAGE, "model": NONE}),
]


def is_allowed(who, first):
    if first == "any reviewer":
        return who in {"stranger", "reviewer", "admin"}
    return WHO.index(who) >= WHO.index(first)


@pytest.fixture(scope="module", params=DATABASES)
def hilum(request, tmp_path_factory, weights):
    """Two sites that sent the same film. The second's reports are not anonymous, and so show all that they can."""
    with two_gateways(request, tmp_path_factory.mktemp("roles"), services=()) as running:
        api, films = running.api, new_films(4, "filesecret-")
        films = {name.replace("ill", "classsecret"): seed for name, seed in films.items()}
        shared = next(iter(films.values()))
        settings = "checks: [privacy, content, leakage, drift]\nanonymous: false"
        api("PUT", f"/sites/{SITE}", json={"settings": settings, "dicom_senders": [{"ae_title": "SECRETPACS"}]})
        api("PUT", "/sites/south", json={"settings": settings})
        api.deliver(SITE, NAME, films | {"filesecret-well/copy.png": film(list(films.values())[1])[3:, 3:]})
        api.deliver(SITE, "broken", {"filesecret.txt": "no image"})
        api("POST", f"{D}/accept", json={"note": "notesecret"})
        api.exported(D)
        running.own = api.deliver("south", "july", new_films(3) | {"ill/shared.png": shared})
        put(running.incoming, {f"{SITE}/hilum.yaml": "", f"{SITE}/loose.png": 1, f"{NAME}.zip": ""})
        upload = api("POST", "/uploads", params={"name": "a.png"}, content=IMAGE["content"])["location"]
        job = {
            "job_id": "jobsecret",
            "datasets": [{"location": upload.removesuffix("/a.png")}],
            "options": {"checks": ["files"]},
        }
        api("POST", "/jobs", json=job)
        api.when("/jobs/jobsecret", lambda view: view["state"] == "succeeded")
        api.when("/troubles", lambda found: len(found["troubles"]) == 2)
        (export,) = [job["id"] for job in api("GET", "/jobs")["jobs"] if job["kind"] == "export"]
        running.words = {
            "AUDIT": api("GET", D)["job_id"],
            "EXPORT": export,
            "PICTURE": api.flags(D)[0]["image"],
            "UPLOAD": upload,
            "SHARED": encoded(film(shared)),
        }
        running.callers = {
            "nobody": Api(api.urls, None),
            "revoked": api.as_role("admin"),
            "stranger": api.as_role("reviewer", "south"),
            "sender": api.as_role("sender", SITE),
            "reviewer": api.as_role("reviewer", SITE),
            "admin": api.as_role("admin"),
        }
        api("DELETE", f"/tokens/{running.callers['revoked'].name}")
        yield running


def filled(value, words):
    if isinstance(value, dict):
        return {name: filled(item, words) for name, item in value.items()}
    if isinstance(value, str):
        return words.get(value) or re.sub("AUDIT|EXPORT|PICTURE|UPLOAD", lambda word: words[word[0]], value)
    return value


def leaks(answer, asked=""):
    """What an answer says of the first site, beyond what was in the request."""
    return [secret for secret in (*SECRETS, delivery_id(SITE, NAME)) if secret in answer and secret not in asked]


def test_the_tables_have_every_route_and_call(hilum):
    described = httpx2.get(f"{hilum.api.urls[0]}/openapi.json", trust_env=False).json()["paths"]
    for path, methods in described.items():
        pattern = re.sub(r"\{\w+\}", "[^/?]+", path.removeprefix("/api/v1"))
        for method in methods:
            assert any(re.fullmatch(rf"{method.upper()} {pattern}(\?.*)?", row[1]) for row in ROUTES), (method, path)
    for service in ("orchestrator", "ingestion", "segmentation", "classifier", "attribution"):
        (descriptor,) = importlib.import_module(f"hilum.v1.{service}_pb2").DESCRIPTOR.services_by_name.values()
        assert set(descriptor.methods_by_name) == {name for _, its, name, _ in CALLS if its == service}


def test_every_call_as_each_role(hilum):
    refusals = {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED}
    with grpc.insecure_channel(hilum.servers[0].address) as channel:
        for first, service, name, fields in CALLS:
            stub = getattr(importlib.import_module(f"hilum.v1.{service}_pb2_grpc"), f"{service.title()}ServiceStub")
            request = getattr(importlib.import_module(f"hilum.v1.{service}_pb2"), f"{name}Request")(
                **filled(fields, hilum.words)
            )
            for who, caller in hilum.callers.items():
                metadata = [("authorization", f"Bearer {caller.token}")] if caller.token else []
                try:
                    found = getattr(stub(channel), name)(
                        iter([request]) if name == "Upload" else request, metadata=metadata
                    )
                    answer, is_refused = str(list(found) if isinstance(found, grpc.Call) else found), False
                except grpc.RpcError as error:
                    is_hidden = error.code() == grpc.StatusCode.NOT_FOUND and "none" not in str(fields)
                    answer, is_refused = error.details(), error.code() in refusals or is_hidden
                assert is_refused != is_allowed(who, first), (who, name, fields, answer)
                assert WHO.index(who) > WHO.index("stranger") or not leaks(answer, str(request)), (who, name)


def test_every_page_as_each_role(hilum):
    for who, caller in hilum.callers.items():
        with httpx2.Client(base_url=hilum.api.urls[0], trust_env=False) as browser:
            browser.post("/sign-in", data={"token": caller.token or ""})
            for first, path in PAGES:
                response = browser.get(f"{hilum.api.urls[1]}{path}")
                assert (response.status_code == 200) == is_allowed(who, first), (who, path, response.status_code)
                assert WHO.index(who) > WHO.index("stranger") or not leaks(response.text, path), (who, path)
                assert who == "admin" or "SECRETPACS" not in response.text


def test_a_site_learns_that_a_film_came_from_elsewhere_and_nothing_more(hilum):
    stranger, own = hilum.callers["stranger"], hilum.own
    (flag,) = stranger.flags(own, flag="delivered_before")
    assert (flag["detail"], flag["its_copy"]) == ("another source", None)
    files = {name: stranger("GET", f"{own}/files/{name}") for name in stranger("GET", f"{own}/files")["files"]}
    assert leaks(str(files) + json.dumps(stranger("GET", own))) == []
    assert {exhibit["kind"] for exhibit in files["report.json"]["checks"]["leakage"]["evidence"]} == {
        "table"
    }  # no picture
    found = stranger("POST", "/images/find-copy", content=hilum.words["SHARED"])
    assert found == {"seen": True, "collection": "another source", "path": None, "score": None}
    assert stranger.refusal("GET", D) == stranger.refusal("GET", path_of("no-such-site", "nothing"))


def test_a_sites_settings_cannot_name_another_sites_files(hilum):
    api = hilum.api
    table = put(hilum.incoming / SITE / "kept", {"labels.csv": "path,label\nfilesecret.png,a"}) / "labels.csv"
    put(hilum.incoming / "west", {"hilum.yaml": f"labels: {table}", "june/1.png": 1, "june/READY": ""})
    view = api.ended(path_of("west", "june"))
    assert (view["state"], leaks(json.dumps(view))) == ("error", [])
    assert api.as_role("reviewer", "west").refusal("GET", f"{path_of('west', 'june')}/reason")[0] == 403


def test_every_route_as_each_role(hilum):
    for first, line, *options in ROUTES:
        method, path = filled(line, hilum.words).split()
        for who, caller in hilum.callers.items():
            response = caller.request(method, path, **filled(options[0] if options else {}, hilum.words))
            is_hidden = response.status_code == 404 and "none" not in f"{line}{options}"
            assert (response.status_code in {401, 403} or is_hidden) != is_allowed(who, first), (
                who,
                line,
                response.text,
            )
            assert response.status_code < 500
            assert WHO.index(who) > WHO.index("stranger") or not leaks(response.text, path), (who, line)
            assert who == "admin" or "SECRETPACS" not in response.text


def test_views_are_logged_and_no_token_is_kept(hilum):
    reviewer = hilum.callers["reviewer"]
    reviewer("GET", f"{D}/files/images.csv")
    reviewer("GET", f"{D}/pictures/{hilum.words['PICTURE']}", params={"uncovered": True})
    log = reviewer("GET", f"{D}/activity", params={"page_size": 1000})["activity"]
    seen = {entry["detail"] for entry in log if (entry["who"], entry["action"]) == (reviewer.name, "viewed")}
    assert {"images.csv", f"the uncovered picture {hilum.words['PICTURE']}"} <= seen
    kept = b"".join(file.read_bytes() for file in [*hilum.store.glob("database/*"), *hilum.folder.glob("*.log")])
    assert [token for token in (TOKEN, reviewer.token) if token.encode() in kept] == []
