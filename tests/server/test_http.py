"""The HTTP API: what gRPC offers, one form of error, and protection for browsers."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import cv2
import httpx2
import numpy as np
import pytest

import hilum as library

from builders import encoded, film, put
from gateway import DATABASES, TOKEN, Api, GatewayServer, new_films, path_of, two_gateways, zipped
from servers import HilumServer, program

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "tests/releases/1/store/models/tiny"


@pytest.fixture(scope="module", params=DATABASES)
def hilum(request, tmp_path_factory, weights):
    limit = {"HILUM_MAX_UPLOAD_GIGABYTES": 2**-6}
    with two_gateways(request, tmp_path_factory.mktemp("http"), limit, services=()) as running:
        yield running


def uploaded(api, name, content):
    return api("POST", "/uploads", params={"name": name}, content=content)["location"]


def test_a_job_is_created_watched_fetched_and_deleted(hilum):
    api = hilum.api
    dataset = {"location": uploaded(api, "june.zip", zipped(new_films(4))), "options": {"positive": "ill"}}
    request = {"job_id": "june", "datasets": [dataset], "options": {"checks": ["duplicates"]}}
    assert api("POST", "/jobs", json=request)["created"] == api("POST", "/jobs", json=request)["created"]
    assert api.refusal("POST", "/jobs", json=request | {"options": {}})[0] == 409
    last = json.loads(api.request("GET", "/jobs/june/watch").text.splitlines()[-1])
    assert (last["state"], api("POST", "/jobs/june/cancel")["state"]) == ("succeeded", "succeeded")
    with library.Client(hilum.servers[0].address, token=TOKEN) as client:
        assert api("GET", "/jobs/june/files/images.csv") == client.fetch("june", "images.csv")
    api("DELETE", "/jobs/june")
    assert api.refusal("GET", "/jobs/june")[0] == 404


def test_single_images_get_the_answers_that_grpc_gives(hilum, tmp_path):
    api, image = hilum.api, put(tmp_path, {"film.png": 7}) / "film.png"
    card = (MODEL / "model.json").read_text()
    model = {"location": uploaded(api, "model.onnx", (MODEL / "model.onnx").read_bytes()), "card": json.loads(card)}
    assert api("PUT", "/models/tiny", json=model)["location"] == "model://tiny"
    assert api("GET", "/models")["names"] == ["tiny"]
    asked = {"content": image.read_bytes(), "params": {"model": "model://tiny"}}
    png = base64.b64decode(api("POST", "/images/segment", content=image.read_bytes())["mask_png"])
    assert 0.1 < (cv2.imdecode(np.frombuffer(png, np.uint8), 0) > 0).mean() < 0.5
    with library.Client(hilum.servers[0].address, token=TOKEN) as client:
        assert api("POST", "/images/predict", **asked)["probabilities"] == client.predict(image, "model://tiny")
    heatmap = api(
        "POST", "/images/explain", **asked | {"params": {"model": "model://tiny", "method": "rise", "samples": 64}}
    )
    assert (heatmap["method"], np.array(heatmap["values"]).ndim) == ("rise", 2)
    api("DELETE", "/models/tiny")

    dataset = {"location": uploaded(api, "known.zip", zipped({"a.png": 7, "b.png": 7, "c.png": b"cut"}))}
    rows = api("POST", "/ingest", json={"dataset": dataset, "collection": "a/known one"})["images"]
    assert [(row["path"], row["keep"]) for row in rows] == [("a.png", True), ("b.png", False), ("c.png", False)]
    assert api("POST", "/images/find-copy", content=encoded(film(7)[5:, 5:]))["collection"] == "a/known one"
    api("DELETE", "/collections/a/known one")
    assert not api("POST", "/images/find-copy", content=encoded(film(7)))["seen"]


def test_every_refusal_has_the_same_form(hilum):
    api, site = hilum.api, hilum.api.new_site()
    as_json = {"headers": {"Content-Type": "application/json"}}
    for method, path, options, status, code in (
        ("GET", "/nothing", {}, 404, "not_found"),
        ("PATCH", "/me", {}, 405, "method_not_allowed"),
        ("GET", "/me", {"headers": {"Authorization": "Bearer wrong"}}, 401, "unauthenticated"),
        ("GET", "/deliveries?page_size=-1", {}, 400, "bad_request"),
        ("GET", "/deliveries?page_token=x", {}, 400, "bad_request"),
        ("POST", "/tokens", {"content": "{", **as_json}, 400, "bad_request"),
        ("POST", "/tokens", {"content": "[" * 100_000, **as_json}, 400, "bad_request"),
        ("POST", "/tokens", {"content": '{"name": "\\ud800", "role": "admin"}', **as_json}, 400, "bad_request"),
        ("POST", "/tokens", {"json": {"name": "x" * 2**21, "role": "admin"}}, 413, "too_large"),
        ("PUT", path_of(site, "big"), {"content": bytes(2**24 + 1)}, 413, "too_large"),
        ("PUT", path_of(site, "big"), {"content": iter([bytes(2**20)] * 17)}, 413, "too_large"),
        ("POST", "/images/segment", {"content": b"no image"}, 400, "bad_request"),
    ):
        response = api.request(method, path, **options)
        (error,) = response.json().values()
        assert (response.status_code, error["code"], list(error)) == (status, code, ["code", "message"]), (path, error)
    assert api("GET", f"/sites/{site}/deliveries")["deliveries"] == []


def test_no_other_sites_page_can_act_with_a_persons_cookie(hilum):
    url, site = hilum.api.urls[0], hilum.api.new_site()
    with httpx2.Client(base_url=url, trust_env=False) as browser:
        elsewhere = {"Origin": "https://example.org"}
        assert browser.post("/sign-in", data={"token": TOKEN}, headers=elsewhere).status_code == 403
        signed_in = browser.post("/sign-in", data={"token": TOKEN, "next": "//example.org"}, headers={"Origin": url})
        assert signed_in.headers["Location"] == "/"
        assert {"httponly", "samesite=lax"} <= set(signed_in.headers["Set-Cookie"].lower().split("; "))
        for headers in (elsewhere, {"Origin": "null"}, {"Origin": url, "Sec-Fetch-Site": "same-site"}, {}):
            assert browser.delete(f"/api/v1/sites/{site}", headers=headers).status_code == 403
        assert browser.delete(f"/api/v1/sites/{site}", headers={"Origin": url}).status_code == 204
        cookies = dict(browser.cookies)
        browser.post("/sign-out", headers={"Origin": url})
        browser.cookies = cookies
        assert browser.get("/api/v1/me").status_code == 401


def test_the_documented_curl_examples_run(hilum, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/http.md").read_text(), re.DOTALL)
    films = new_films(16)
    put(tmp_path, {"june.zip": zipped(films | {"ill/again.png": films["ill/0.png"]}), "film.png": 1})
    put(tmp_path, {"labels.csv": "path,label\n" + "".join(f"{path},{path[:-6].strip('/')}\n" for path in films)})
    given = {"HILUM": hilum.api.urls[0], "TOKEN": TOKEN, "PATH": f"{Path(program('jq')).parent}:{os.environ['PATH']}"}
    command = ["bash", "-euo", "pipefail", "-c", "".join(blocks)]
    done = subprocess.run(command, env=given, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=300)
    assert done.returncode == 0, done.stderr + done.stdout
    assert hilum.api("GET", path_of("north", "june"))["state"] == "accepted"
    assert b"datalist.json" in (tmp_path / "training-set.zip").read_bytes()
    assert (tmp_path / "mask.png").read_bytes().startswith(b"\x89PNG")


def test_schemathesis_finds_no_server_error(hilum, tmp_path):
    """With names that exist, so that its requests get past the first lookup. Last, since it deletes things."""
    api, films = hilum.api, new_films(4)
    path = api.deliver(site := api.new_site(), "june", films | {"ill/again.png": films["ill/0.png"]})
    known = {"site": site, "name": "june", "image": api.flags(path)[0]["image"], "job_id": api("GET", path)["job_id"]}
    lines = "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    hooks = f'hooks = "{ROOT}/tests/support/schemathesis_hooks.py"\n'
    put(tmp_path, {"known.toml": f"{hooks}[parameters]\n{lines}", "unknown.toml": hooks})
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    examples = os.environ.get("HILUM_TEST_EXAMPLES", "4")
    for config, more in (("known.toml", ["--exclude-method", "DELETE"]), ("unknown.toml", [])):
        command = [program("schemathesis"), "--config-file", config, "run", f"{api.urls[0]}/openapi.json", *more]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", checks, "--seed", "0"]
        command += ["--phases", "fuzzing", "--max-examples", examples, "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout[-6000:]


def test_with_no_token_only_this_machines_pages_get_in_until_the_first_is_made(tmp_path):
    with GatewayServer(tmp_path, {"HILUM_STORE": tmp_path / "store"}) as server:
        api = Api([server.url], None)
        assert api.refusal("GET", "/me", headers={"Host": "example.org"})[0] == 403
        assert api.refusal("PUT", "/sites/north", headers={"Origin": "https://example.org"})[0] == 403
        api("PUT", "/sites/north")
        assert api.refusal("POST", "/tokens", json={"name": "a", "role": "sender", "sites": ["north"]})[0] == 400
        owner = api.as_role("admin")
        assert (api.refusal("GET", "/me")[0], owner("GET", "/me")["sites"]) == (401, ["north"])


@pytest.mark.parametrize(
    ("arguments", "settings", "reason"),
    [
        (["--http", "0.0.0.0:1"], {}, "needs HILUM_TLS_CERT"),
        (["--dicom", "0.0.0.0:1"], {}, "HILUM_DICOM_PLAIN=true does without"),
        ([], {"HILUM_STORE": "s3://bucket/store"}, "set HILUM_DATABASE"),
        (["--http", "127.0.0.1:0"], {"HILUM_DATABASE": "mysql://user:Zzyzx@host/name"}, "must be postgresql://"),
    ],
)
def test_an_unsafe_or_unusable_setting_stops_the_gateway_at_once(arguments, settings, reason, tmp_path):
    server = HilumServer(tmp_path, ["serve", "gateway", *arguments], {"HILUM_STORE": tmp_path / "store"} | settings)
    assert server.launch().process.wait(60) == 2
    assert (reason in server.log.read_text(), "Zzyzx" in server.log.read_text()) == (True, False)
