"""Renders the Helm chart, and reads what it renders."""

import subprocess
from pathlib import Path

import yaml

from servers import program

ROOT = Path(__file__).parents[2]
CHART, VALUES = ROOT / "helm/hilum", ROOT / "deploy/values"
COMPONENT = "app.kubernetes.io/component"
ON_GPU = {"triton", "attribution", "training"}


def run(name, *arguments, stdin=None, **options):
    done = subprocess.run(
        [program(name), *map(str, arguments)], input=stdin, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def values(files, settings=()):
    """Helm's flags for some files of deploy/values and some `--set` values."""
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


def may_reach(objects, source_labels, target, port):
    """What the NetworkPolicies say of a pod in the release's namespace."""
    labels = pods(objects)[target]["metadata"]["labels"]
    policies = [
        p["spec"] for p in of_kind(objects, "NetworkPolicy").values() if selects(p["spec"]["podSelector"], labels)
    ]
    return not policies or any(
        {"port": port} in rule["ports"]
        and selects(peer.get("podSelector", {}), source_labels)
        and selects(peer.get("namespaceSelector", {}), {"kubernetes.io/metadata.name": "audits"})
        for policy in policies
        for rule in policy.get("ingress", [])
        for peer in rule["from"]
    )
