"""The Dockerfile, the workflows, Compose and the operations page, each under its own checker."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml
from chart import CHART, ROOT, run

from hilum.engine.settings import Settings
from hilum.server.dicom.receiver import check_may_receive
from hilum.server.security import check_may_listen

MANUAL = (ROOT / "docs/operations.md").read_text()


def test_the_dockerfile_passes_hadolint():
    assert run("hadolint", "--failure-threshold=style", ROOT / "docker/Dockerfile") == ""


def test_the_workflows_pass_actionlint():
    assert run("actionlint", *(ROOT / ".github/workflows").iterdir()) == ""


@pytest.mark.parametrize(("profile", "with_gpu"), [("cpu", set()), ("gpu", {"server-gpu", "triton"})])
def test_compose_validates(profile, with_gpu, tmp_path, monkeypatch):
    flags = [f"--file={ROOT}/deploy/compose/compose.yaml", f"--profile={profile}", "config", "--format=json"]
    variables = os.environ | {"HILUM_TOKEN": "secret", "INCOMING": str(tmp_path), "HILUM_DATABASE": ""}
    services = json.loads(run("docker-compose", *flags, env=variables))["services"]
    assert {name for name, service in services.items() if "deploy" in service} == with_gpu
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert sorted(port["target"] for port in ports) == [3000, 8000, 8080, 9090, 11112, 50051]
    assert [port["published"] for port in services["watcher"]["ports"]] == ["8080"]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for service in services.values():
        assert all(Path(mount["source"]).exists() for mount in service.get("volumes", []) if mount["type"] == "bind")
        if "build" in service:
            given = {name.removeprefix("HILUM_").lower(): value for name, value in service["environment"].items()}
            settings = Settings(**{name: value for name, value in given.items() if value})
            check_may_listen("0.0.0.0:50051", settings)
            check_may_receive("0.0.0.0:11112", settings)
            assert service["volumes"] == services["watcher"]["volumes"]


def test_compose_and_the_chart_run_the_same_images():
    services = yaml.safe_load((ROOT / "deploy/compose/compose.yaml").read_text())["services"]
    chart = yaml.safe_load((CHART / "values.yaml").read_text())
    assert services["triton"]["image"] == chart["triton"]["image"]
    assert services["temporal"]["image"] == chart["temporal"]["bundled"]["image"]


def test_the_manual_says_what_to_do_for_each_alert():
    (group,) = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
    assert re.findall(r"^\| `(Hilum\w+)`", MANUAL, re.MULTILINE) == [rule["alert"] for rule in group["rules"]]
