"""AWS's regions and roles. Requests go only to mocks on loopback."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import urllib3

from hilum.domain.errors import OutageError
from hilum.engine import buckets
from hilum.engine.settings import Settings
from hilum.engine.store import StoreFullError


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "HILUM_S3_"))]:
        monkeypatch.delenv(name)
    connect = urllib3.util.connection.create_connection

    def guarded(address, *arguments, **options):
        if address[0] != "127.0.0.1":
            pytest.fail(f"a test was about to reach {address[0]}")
        return connect(address, *arguments, **options)

    monkeypatch.setattr(urllib3.util.connection, "create_connection", guarded)
    buckets._client.cache_clear()
    yield
    buckets._client.cache_clear()


@pytest.mark.parametrize(
    ("endpoint", "setting", "host", "region"),
    [
        ("s3.eu-west-1.amazonaws.com", "us-east-1", "s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("s3-eu-west-1.amazonaws.com", "us-east-1", "s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("s3.dualstack.ap-south-2.amazonaws.com", "us-east-1", "s3.dualstack.ap-south-2.amazonaws.com", "ap-south-2"),
        ("s3-fips.us-gov-east-1.amazonaws.com", "us-east-1", "s3-fips.us-gov-east-1.amazonaws.com", "us-gov-east-1"),
        ("s3.cn-north-1.amazonaws.com.cn", "us-east-1", "s3.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("s3.amazonaws.com", "eu-west-2", "s3.eu-west-2.amazonaws.com", "eu-west-2"),
        ("s3.eu-west-1.example.org", "us-east-1", "s3.eu-west-1.example.org", "us-east-1"),
    ],
)
def test_an_aws_endpoint_gives_its_region(endpoint, setting, host, region):
    settings = Settings(s3_endpoint=f"https://{endpoint}", s3_region=setting, s3_access_key="a", s3_secret_key="b")
    signed = urlsplit(buckets._client(settings).presigned_get_object("films", "key"))  # which sends nothing
    assert signed.netloc.removeprefix("films.") == host
    assert f"%2F{region}%2Fs3%2F" in signed.query


@pytest.fixture
def mock(monkeypatch):
    """Both the role's provider, at /role, and S3. Gives the answers by path, and the headers that it has had."""
    answers, heard = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers)
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, body = answers[self.path]
            self.send_response(status)
            self.send_header("Content-Type", "application/xml")
            self.end_headers()
            self.wfile.write(body.encode())

        do_PUT = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HILUM_S3_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://127.0.0.1:{server.server_port}/role")
        yield answers, heard
        server.shutdown()


@pytest.mark.parametrize("refusal", [(403, ""), (200, '{"Code": "AssumeRoleUnauthorizedAccess"}'), (200, "<html>")])
def test_a_refused_role_is_an_outage_that_passes(refusal, mock, monkeypatch):
    answers, heard = mock
    monkeypatch.setenv("HILUM_S3_IAM", "true")
    answers |= {"/role": refusal, "/films/key": (200, "content")}
    with pytest.raises(OutageError, match=r"AWS role .* refused"):
        buckets.Bucket("films").get("key")
    keys = {"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "session", "Expiration": "2099-01-01T00:00:00Z"}
    answers["/role"] = 200, json.dumps(keys)
    assert buckets.Bucket("films").get("key") == b"content"
    assert heard[-1]["X-Amz-Security-Token"] == "session"


def test_a_silent_provider_is_given_up_on(mock, monkeypatch):
    monkeypatch.setenv("HILUM_S3_IAM", "true")
    monkeypatch.setattr(buckets, "_ROLE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://127.0.0.1:{silent.getsockname()[1]}/role")
        with pytest.raises(OutageError, match="provider does not answer"):
            buckets.Bucket("films").get("key")


def test_a_full_bucket_is_a_full_store(mock):
    mock[0]["/films/key"] = 507, "<Error><Code>XMinioStorageFull</Code></Error>"
    with pytest.raises(StoreFullError):
        buckets.Bucket("films").put_if_absent("key", b"x")
