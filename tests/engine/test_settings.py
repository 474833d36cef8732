"""Settings, and what a server refuses to start with."""

import re
from pathlib import Path

import pytest

import hilum
from hilum.app import metrics
from hilum.engine.settings import Settings, cpu_quota, load_settings
from hilum.server.security import check_may_listen
from hilum.server.serve import serve
from hilum.server.watch import watch

from builders import put

DOCS = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
A_FILE = {"tls_cert": __file__, "tls_key": __file__}


@pytest.mark.parametrize(
    ("address", "settings", "allowed"),
    [
        ("127.0.0.1:1", {}, True),
        ("[::1]:1", {}, True),
        ("localhost:1", {}, True),
        ("0.0.0.0:1", {}, False),
        ("[::]:1", {"token": "t"}, False),
        ("localhost.example:1", A_FILE, False),
        ("0.0.0.0:1", A_FILE | {"token": "t"}, True),
        ("0.0.0.0:1", A_FILE | {"tls_client_ca": __file__}, True),
        ("0.0.0.0:1", {"insecure": True}, True),
        ("127.0.0.1:1", {"tls_client_ca": __file__}, False),
        ("50051", {}, False),
    ],
)
def test_only_loopback_is_open_by_default(address, settings, allowed):
    if allowed:
        assert check_may_listen(address, Settings(**settings)) is None
    else:
        with pytest.raises(hilum.InputError):
            check_may_listen(address, Settings(**settings))


def test_a_server_refuses_what_it_does_not_know(monkeypatch, tmp_path):
    with pytest.raises(hilum.InputError, match="no service 'ingest'"):
        serve(["ingest"], "127.0.0.1:0", Settings())
    with pytest.raises(hilum.InputError, match="needs HILUM_WEBHOOK_SECRET"):
        watch(str(tmp_path), Settings(webhook_url="http://127.0.0.1:1/"))
    monkeypatch.setenv("HILUM_TOKN", "t")
    with pytest.raises(hilum.InputError, match="no setting HILUM_TOKN"):
        serve([], "127.0.0.1:0", Settings())


def test_a_secret_that_ends_in_a_newline_is_the_same_secret(monkeypatch):
    monkeypatch.setenv("HILUM_TOKEN", "t\n")
    assert load_settings().token.get_secret_value() == "t"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_cpu_limit_is_read(files, cores, tmp_path):
    assert cpu_quota(put(tmp_path, files)) == cores


def test_every_setting_and_metric_is_documented():
    names = [name.upper() for name in Settings.model_fields]
    names += [item._name.removeprefix("hilum_") for item in vars(metrics).values() if hasattr(item, "_labelnames")]
    assert [name for name in names if not re.search(rf"`(HILUM_)?{name}(_total)?`", DOCS)] == []
