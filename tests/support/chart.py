"""Renders the Helm chart, and reads what it renders."""

import base64
import subprocess
from ipaddress import ip_address, ip_network
from pathlib import Path

import yaml

from servers import program

ROOT = Path(__file__).parents[2]
CHART, VALUES = ROOT / "helm/hilum", ROOT / "deploy/values"
RELEASE_1 = ROOT / "tests/deploy/release-1"
"""Its values files, as they were released."""
COMPONENT = "app.kubernetes.io/component"
_NAMESPACE = "kubernetes.io/metadata.name"
ON_GPU = {"triton", "attribution", "training"}


def run(name, *arguments, stdin=None, **options):
    done = subprocess.run(
        [program(name), *map(str, arguments)], input=stdin, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def values(files, settings=()):
    """Helm's flags for some files of deploy/values, or absolute paths, and some `--set` values."""
    flags = [f"--values={VALUES / name}.yaml" for name in files]
    return flags + [f"--set={setting}" for setting in ("image.repository=registry.example.org/hilum", *settings)]


def documents(text):
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def render(*files, settings=(), release="hilum"):
    """As in a cluster that has the Prometheus Operator."""
    flags = ["--namespace=audits", "--api-versions=monitoring.coreos.com/v1", *values(files, settings)]
    return documents(run("helm", "template", release, CHART, *flags))


def of_kind(objects, kind):
    """By component."""
    return {found["metadata"]["labels"][COMPONENT]: found for found in objects if found["kind"] == kind}


def pods(objects):
    """Every pod or pod template, by component."""
    found = of_kind(objects, "Pod")
    for name, owner in (of_kind(objects, "Deployment") | of_kind(objects, "StatefulSet")).items():
        found[name] = owner["spec"]["template"]
    for name, owner in of_kind(objects, "CronJob").items():
        found[name] = owner["spec"]["jobTemplate"]["spec"]["template"]
    return found


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


def environment(pod):
    return {entry["name"]: entry.get("value") or entry["valueFrom"] for entry in container(pod)["env"]}


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "In" for expression in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(expression["key"]) in expression["values"] for expression in expressions
    )


def behind(objects, address):
    """The component and container port that a Service's address leads to, by its own selector and target port."""
    host, _, number = address.partition(".audits.svc:")
    (service,) = (s["spec"] for s in of_kind(objects, "Service").values() if s["metadata"]["name"] == host)
    (target,) = (port["targetPort"] for port in service["ports"] if port["port"] == int(number))
    selector = {"matchLabels": service["selector"]}
    (name,) = (name for name, pod in pods(objects).items() if selects(selector, pod["metadata"]["labels"]))
    (port,) = (port for port in container(pods(objects)[name])["ports"] if port["name"] == target)
    return name, port["containerPort"]


def secrets(objects):
    """What each Secret holds, by name."""
    return {
        secret["metadata"]["name"]: {key: base64.b64decode(value) for key, value in secret["data"].items()}
        for secret in of_kind(objects, "Secret").values()
    }


def _is_peer(peer, source, namespace):
    if isinstance(source, str):
        return "ipBlock" in peer and ip_address(source) in ip_network(peer["ipBlock"]["cidr"])
    own_namespace = {"matchLabels": {_NAMESPACE: "audits"}}
    return (
        "ipBlock" not in peer
        and selects(peer.get("podSelector", {}), source)
        and selects(peer.get("namespaceSelector", own_namespace), {_NAMESPACE: namespace})
    )


def may_reach(objects, source, target, port, *, namespace="audits"):
    """What the NetworkPolicies say of a source: a pod's labels, or an address outside the cluster."""
    labels = pods(objects)[target]["metadata"]["labels"]
    policies = [
        p["spec"] for p in of_kind(objects, "NetworkPolicy").values() if selects(p["spec"]["podSelector"], labels)
    ]
    return not policies or any(
        {"port": port} in rule["ports"] and _is_peer(peer, source, namespace)
        for policy in policies
        for rule in policy.get("ingress") or []
        for peer in rule["from"] or [{"namespaceSelector": {}}]  # to Kubernetes, no peers means all
    )
