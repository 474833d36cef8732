"""What the chart renders, and what it refuses."""

import base64
import re
import tomllib

import pytest
import yaml
from chart import (
    CHART,
    ON_GPU,
    ROOT,
    behind,
    container,
    environment,
    may_reach,
    of_kind,
    pods,
    render,
    run,
    secrets,
    values,
)

from hilum.engine.settings import Settings
from hilum.engine.steps import QUEUES


@pytest.fixture(scope="module")
def site():
    return render("site", "gke")


@pytest.fixture(scope="module")
def evaluation():
    return render("evaluation", settings=["expiry.days=30,tls.extraNames={hilum.example.org}"])


def with_gpu(objects):
    return {name for name, pod in pods(objects).items() if "nvidia.com/gpu" in container(pod)["resources"]["limits"]}


def test_the_chart_lints_and_has_the_version_of_the_package():
    run("helm", "lint", "--strict", CHART, *values(["site", "gateway"]))
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_only_the_gpu_pods_take_a_gpu_and_its_image(site):
    assert with_gpu(site) == ON_GPU
    assert {name for name, pod in pods(site).items() if container(pod)["image"].endswith("-gpu")} == ON_GPU - {"triton"}


def test_one_value_makes_it_cpu_only():
    objects = render("site", "bare-metal", settings=["gpu.enabled=false"])
    assert not with_gpu(objects)
    for pod in pods(objects).values():
        assert not {"nodeSelector", "tolerations", "affinity", "runtimeClassName"} & set(pod["spec"])
        assert not container(pod)["image"].endswith("-gpu")


def test_without_triton_nothing_names_it():
    objects = render("site", "gateway", settings=["triton.enabled=false"])
    assert "triton" not in pods(objects)
    assert not any("HILUM_TRITON" in environment(pod) for pod in pods(objects).values())


def test_every_variable_is_a_setting():
    settings = ["s3.caSecret=ca,temporal.tls=true,temporal.existingSecret=key,tls.clientCertificates=true"]
    renders = (
        render("site", "gateway", settings=settings),
        render("evaluation", settings=["gateway.dicom.plain=true"]),
        render("site", settings=["s3.existingSecret=,s3.iam=true,tls.enabled=false"]),
    )
    names = {name for objects in renders for pod in pods(objects).values() for name in environment(pod)}
    own = {name.removeprefix("HILUM_").lower() for name in names if name.startswith("HILUM_")}
    assert {"s3_ca", "s3_iam", "temporal_api_key", "tls_client_ca", "insecure"} <= own <= set(Settings.model_fields)
    assert {"database", "dicom_client_ca", "dicom_plain", "oidc_client_secret", "public_url"} <= own


def test_settings_outrank_the_chart_and_lengthen_the_grace():
    settings = (
        "settings.HILUM_SHUTDOWN_SECONDS=300,settings.HILUM_MAX_JOBS=1000000,settings.HILUM_DEDICATED_TRAINING=false"
    )
    pod = pods(render("site", settings=[settings]))["classifier"]
    wanted = {"HILUM_SHUTDOWN_SECONDS": "300", "HILUM_MAX_JOBS": "1000000", "HILUM_DEDICATED_TRAINING": "false"}
    assert wanted.items() <= environment(pod).items()
    assert pod["spec"]["terminationGracePeriodSeconds"] > 300


def test_with_existing_secrets_it_makes_none(site):
    assert not of_kind(site, "Secret")


def test_its_own_certificate_names_every_service(evaluation):
    certificate = base64.b64decode(of_kind(evaluation, "Secret")["tls"]["data"]["tls.crt"]).decode()
    names = re.findall(r"DNS:([^,\s]+)", run("openssl", "x509", "-noout", "-ext", "subjectAltName", stdin=certificate))
    served = set(of_kind(evaluation, "Service")) - {"s3", "temporal", "database", "triton"}
    assert {"localhost", "hilum.example.org", *(f"hilum-{name}.audits.svc" for name in served)} <= set(names)


def test_grpc_services_are_headless(site):
    headless = {
        name for name, service in of_kind(site, "Service").items() if service["spec"].get("clusterIP") == "None"
    }
    assert headless == {*QUEUES, "triton"} - {"training"}


def test_only_its_callers_reach_triton_and_it_reaches_nothing(evaluation):
    labels = {name: pod["metadata"]["labels"] for name, pod in pods(evaluation).items()}
    labels |= {"stranger": {}, "another release": labels["classifier"] | {"app.kubernetes.io/instance": "other"}}
    allowed = {name for name in labels if may_reach(evaluation, labels[name], "triton", 8001)}
    assert allowed == {"segmentation", "classifier", "attribution", "gateway"}
    policy = of_kind(evaluation, "NetworkPolicy")["triton"]["spec"]
    assert "Egress" in policy["policyTypes"]
    assert "egress" not in policy
    assert not any(
        may_reach(evaluation, {}, *target) for target in (("s3", 9000), ("temporal", 7233), ("database", 5432))
    )


def test_the_policies_let_each_pod_reach_every_address_it_is_given():
    objects = render(
        "evaluation",
        settings=["expiry.days=1,expiry.cacheSchedule=@daily,networkPolicy.clients[0].podSelector.matchLabels.a=b"],
    )
    calls = []
    for pod in pods(objects).values():
        given = str(container(pod))
        if "HILUM_DATABASE" in environment(pod):
            given += secrets(objects)["hilum-database"]["url"].decode()
        for address in re.findall(r"hilum-\w+\.audits\.svc:\d+", given):
            calls.append((pod["metadata"]["labels"], *behind(objects, address)))
    assert {target for _, target, _ in calls} == {"s3", "temporal", "database", "triton", "orchestrator", "gateway"}
    assert [call for call in calls if not may_reach(objects, *call)] == []
    assert may_reach(objects, {"a": "b"}, "orchestrator", 50051)
    assert not may_reach(objects, {}, "orchestrator", 50051)


def test_keda_owns_the_replicas_and_never_shrinks_training_but_to_zero(site):
    scaled = {name: found["spec"] for name, found in of_kind(site, "ScaledObject").items()}
    deployments = of_kind(site, "Deployment")
    assert set(scaled) == set(QUEUES)
    for name, spec in scaled.items():
        assert spec["scaleTargetRef"]["name"] == deployments[name]["metadata"]["name"]
        assert "replicas" not in deployments[name]["spec"]
        assert (spec["minReplicaCount"] == 0) == (name == "training")
    behaviour = scaled["training"]["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]
    assert behaviour["scaleDown"] == {"selectPolicy": "Disabled"}


def test_without_keda_training_keeps_one_pod():
    objects = render("site", settings=["autoscaling.method=none"])
    assert of_kind(objects, "Deployment")["training"]["spec"]["replicas"] == 1
    objects = render("site", settings=["autoscaling.method=adapter"])
    assert of_kind(objects, "HorizontalPodAutoscaler")["training"]["spec"]["minReplicas"] == 1


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("image.repository=", "set image.repository"),
        ("image.repository=hilum:0.1.0", "repository"),
        ("gpu.enabeld=false", "enabeld"),
        ("services.clasifier.replicas=2", "clasifier"),
        ("services.orchestrator.replicas=0", "orchestrator"),
        ("services.ingestion.replicas=99", "above its maxReplicas"),
        ("s3.store=/data", "store"),
        ("s3.endpoint=", "set s3.endpoint"),
        ("s3.iam=true", "either s3.existingSecret or s3.iam"),
        ("s3.bundled.enabled=true", "one or the other"),
        ("temporal.address=", "either temporal.address"),
        ("tls.existingSecret=,tls.clientCertificates=true", "needs tls.enabled and tls.existingSecret"),
        ("watcher.webhook.existingSecret=", "watcher.webhook.url needs"),
        ("expiry.days=0,expiry.fingerprints=true", "needs expiry.days"),
        ("autoscaling.prometheus=", "needs autoscaling.prometheus"),
        ("gateway.enabled=true", "gateway.enabled needs database.existingSecret"),
        ("gateway.dicom.enabled=true", "need gateway.enabled"),
        ("database.caSecret=authority", "database.caSecret needs"),
        ("watcher.incoming=", "watcher.incoming or gateway.enabled"),
        ("settings.HILUM_DATABASE=in-the-clear", "HILUM_DATABASE"),
        ("settings.HILUM_TOKEN=in-the-clear", "HILUM_TOKEN"),
    ],
)
def test_bad_values_are_refused(setting, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render("site", settings=[setting])
