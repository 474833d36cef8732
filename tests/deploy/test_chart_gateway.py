"""The chart's gateway and database, and that release 1's values do without both."""

import tempfile
from pathlib import Path

import psycopg
import pytest
from chart import RELEASE_1, behind, container, environment, may_reach, of_kind, pods, render, run, secrets
from local_pods import LocalDatabase, LocalRelease

from hilum.engine.steps import QUEUES


@pytest.fixture(scope="module")
def site():
    return render("site", "gateway", settings=["tls.clientCertificates=true,settings.HILUM_QUIET_SECONDS=60"])


def given(objects, variable):
    return {name for name, pod in pods(objects).items() if variable in environment(pod)}


@pytest.mark.parametrize("files", [["evaluation"], ["site"], ["values", "site"]], ids="+".join)
def test_release_1s_values_give_its_watcher_and_no_gateway(files):
    objects = render(*(RELEASE_1 / name for name in files))
    assert not {"gateway", "database"} & set(pods(objects))
    assert not given(objects, "HILUM_DATABASE")
    assert behind(objects, "hilum-watcher.audits.svc:8080") == ("watcher", 8080)
    assert may_reach(objects, {}, "watcher", 8080)
    watcher = pods(objects)["watcher"]
    assert container(watcher)["command"] == ["hilum", "watch"]
    assert environment(watcher)["HILUM_INDEX_LISTEN"] == "0.0.0.0:8080"
    assert {"HILUM_INCOMING", "HILUM_TOKEN"} <= set(environment(watcher))
    assert ("HILUM_WEBHOOK_SECRET" in environment(watcher)) == ("site" in files)


def test_every_server_gets_the_database_also_without_the_gateway(site):
    assert given(site, "HILUM_DATABASE") == given(site, "PGSSLROOTCERT") == {*QUEUES, "watcher", "gateway"}
    assert given(render("site", settings=["database.existingSecret=own"]), "HILUM_DATABASE") == {*QUEUES, "watcher"}


def test_every_file_that_a_variable_names_is_mounted(site):
    for name, pod in pods(site).items():
        named = {str(Path(value).parent) for value in environment(pod).values() if str(value).startswith("/etc/")}
        assert named <= {mount["mountPath"] for mount in container(pod)["volumeMounts"]}, name


def test_the_gateway_and_the_watcher_treat_deliveries_alike(site):
    gateway, watcher = (environment(pods(site)[name]) for name in ("gateway", "watcher"))
    for variable in ("HILUM_INCOMING", "HILUM_QUIET_SECONDS", "HILUM_WEBHOOK_URL", "HILUM_WEBHOOK_SECRET"):
        assert gateway[variable] == watcher[variable]


def test_the_gateway_calls_the_webhook_without_a_watcher():
    assert given(render("site", "gateway", settings=["watcher.incoming="]), "HILUM_WEBHOOK_URL") == {"gateway"}


def test_browsers_need_a_certificate_only_if_the_gateway_is_told_so(site):
    assert given(site, "HILUM_TLS_CLIENT_CA") == {*QUEUES, "watcher"}
    objects = render("site", "gateway", settings=["gateway.clientCertificates=true"])
    assert given(objects, "HILUM_TLS_CLIENT_CA") == {"gateway"}
    assert "test" in given(objects, "HILUM_TLS_CERT")


@pytest.mark.parametrize(("has_tls", "number"), [("true", 443), ("false", 80)])
def test_the_ingress_leads_the_public_host_to_the_gateway(has_tls, number):
    settings = f"tls.enabled={has_tls},gateway.dicom.clientCaSecret=,gateway.dicom.plain=true"
    objects = render("site", "gateway", settings=[settings, "gateway.publicUrl=https://films.example.org:8443/"])
    ingress = of_kind(objects, "Ingress")["gateway"]["spec"]
    (rule,) = ingress["rules"]
    assert ingress["tls"][0]["hosts"] == [rule["host"]] == ["films.example.org"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    (port,) = of_kind(objects, "Service")["gateway"]["spec"]["ports"]
    assert (port["name"], port["port"]) == (backend["port"]["name"], number)
    assert behind(objects, f"{backend['name']}.audits.svc:{number}") == ("gateway", 8080)


def test_its_own_certificate_names_the_public_host():
    objects = render("evaluation", settings=["gateway.publicUrl=https://films.example.org:8443"])
    certificate = secrets(objects)["hilum-tls"]["tls.crt"].decode()
    assert "DNS:films.example.org," in run("openssl", "x509", "-noout", "-ext", "subjectAltName", stdin=certificate)


def test_the_load_balancer_keeps_a_senders_address(site):
    service = of_kind(site, "Service")["dicom"]["spec"]
    assert service["externalTrafficPolicy"] == "Local"
    assert service["loadBalancerSourceRanges"] == ["192.0.2.0/24"]
    assert behind(site, "hilum-dicom.audits.svc:11112") == ("gateway", 11112)


def test_the_ingress_controller_and_the_senders_reach_one_port_each(site):
    ports = [
        (name, port["containerPort"]) for name, pod in pods(site).items() for port in container(pod).get("ports", [])
    ]

    def reached(source, **where):
        return {port for port in ports if may_reach(site, source, *port, **where)}

    assert reached({}, namespace="ingress-nginx") == {("gateway", 8080)}
    assert reached("192.0.2.7") == {("gateway", 11112)}
    assert reached("198.51.100.7") == reached({}, namespace="other") == set()


def test_of_the_clusters_pods_only_clients_may_send():
    objects = render("evaluation", settings=["networkPolicy.clients[0].podSelector.matchLabels.a=b"])
    for port in (8080, 11112):
        assert may_reach(objects, {"a": "b"}, "gateway", port)
        assert not may_reach(objects, {}, "gateway", port)


def test_the_bundled_database_takes_a_new_password_after_a_reinstall_and_keeps_its_data(tmp_path):
    def connect(release, password):
        address = release.address("hilum-database.audits.svc:5432")
        return psycopg.connect(f"postgresql://hilum:{password}@{address}/hilum", autocommit=True)

    first, second = (LocalRelease(render("evaluation"), tmp_path) for _ in range(2))
    old, new = (release.secrets["hilum-database"]["password"].decode() for release in (first, second))
    with tempfile.TemporaryDirectory() as volume:
        with LocalDatabase(first, Path(volume)), connect(first, old) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 1")
        with LocalDatabase(second, Path(volume)), connect(second, new) as connection:
            assert connection.execute("SELECT * FROM kept").fetchall() == [(1,)]
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                connect(second, old)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("database.bundled.enabled=true", "one or the other"),
        ("gateway.enabled=false", "need gateway.enabled"),
        ("gateway.replicas=0", "replicas"),
        ("gateway.maxUploadGigabytes=64", "gateway.scratchSize must be above"),
        ("gateway.scratchSize=21G", "gateway.scratchSize must be above"),
        ("settings.HILUM_MAX_UPLOAD_GIGABYTES=500", "gateway.scratchSize must be above"),
        ("gateway.publicUrl=", "gateway.ingress.enabled needs gateway.publicUrl"),
        ("gateway.publicUrl=https://example.org/hilum", "publicUrl"),
        ("gateway.publicUrl=,gateway.ingress.enabled=false", "OpenID Connect needs"),
        ("gateway.oidc.clientId=", "OpenID Connect needs"),
        ("gateway.clientCertificates=true,tls.existingSecret=", "gateway.clientCertificates needs"),
        ("gateway.service.type=LoadBalancer", "needs gateway.service.sourceRanges"),
        ("gateway.dicom.service.sourceRanges={hospital}", "sourceRanges"),
        ("gateway.dicom.plain=true", "gateway.dicom.clientCaSecret needs"),
        ("gateway.dicom.clientCaSecret=,tls.enabled=false", "in the clear"),
    ],
)
def test_bad_values_are_refused(setting, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render("site", "gateway", settings=[setting])


def test_an_ingress_that_the_policies_would_shut_out_is_refused():
    with pytest.raises(AssertionError, match=r"needs networkPolicy\.ingressControllers"):
        render("evaluation", settings=["gateway.ingress.enabled=true,gateway.publicUrl=https://films.example.org"])
