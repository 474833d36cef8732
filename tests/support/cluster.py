"""A Kubernetes control plane on loopback. It admits and schedules pods; with no kubelet, none starts."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from chart import run

from servers import Server, free_port, program, until

_CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount,persistentvolume-binder"
_ADD_ONS = {"keda.sh/v1alpha1": ["ScaledObject"], "monitoring.coreos.com/v1": ["PodMonitor", "PrometheusRule"]}


def _stand_in(api_version, kind):
    """An add-on's kind. Its metadata is checked, and its own fields are not."""
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


class Cluster:
    def __init__(self, folder, port, token):
        self.config, self._cache = folder / "kubeconfig", folder / "cache"
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.touch(0o600)
        self.config.write_text(json.dumps(config))

    def is_ready(self):
        command = [program("kubectl"), f"--kubeconfig={self.config}", "get", "--raw=/readyz"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def kubectl(self, *arguments, objects=None):
        stdin = objects and json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        flags = [f"--kubeconfig={self.config}", f"--cache-dir={self._cache}", *["--filename=-"] * bool(objects)]
        return run("kubectl", *arguments, *flags, stdin=stdin)

    def helm(self, *arguments):
        # Helm's own validation is slow, and finds less than the server's.
        flags = [f"--kubeconfig={self.config}", "--qps=500", "--burst-limit=500", "--disable-openapi-validation"]
        return run("helm", *arguments, *flags, env=os.environ | {"KUBECACHEDIR": str(self._cache)})

    def get(self, kinds, namespace):
        return json.loads(self.kubectl("get", kinds, f"--namespace={namespace}", "--output=json"))["items"]

    def add_restricted_namespace(self, name):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.kubectl(
            "create", objects=[{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}]
        )
        until(lambda: self.get("serviceaccounts", name), "the default service account")


@contextmanager
def control_plane(folder):
    etcd, peer, port, token = free_port(), free_port(), free_port(), secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    run("openssl", "ecparam", "-genkey", "-noout", "-name", "prime256v1", "-out", key := folder / "accounts.key")
    cluster = Cluster(folder, port, token)
    member = f"--kubeconfig={cluster.config} --leader-elect=false --secure-port=0 --kube-api-qps=500"

    def server(name, flags, port=None):
        return Server([program(name), *flags.split()], port, folder / f"{name}.log")

    with ExitStack() as stack:
        flags = f"""--data-dir={folder}/etcd --listen-peer-urls=http://127.0.0.1:{peer}
            --listen-client-urls=http://127.0.0.1:{etcd} --advertise-client-urls=http://127.0.0.1:{etcd}"""
        stack.enter_context(server("etcd", flags, etcd))
        # No kubelet will ever report a node as ready, so nodes must not start out tainted.
        flags = f"""--etcd-servers=http://127.0.0.1:{etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={port} --endpoint-reconciler-type=none --cert-dir={folder}
            --token-auth-file={folder}/tokens.csv --service-cluster-ip-range=10.96.0.0/16
            --service-account-issuer=test --service-account-key-file={key} --service-account-signing-key-file={key}
            --disable-admission-plugins=TaintNodesByCondition --enable-priority-and-fairness=false"""
        stack.enter_context(server("kube-apiserver", flags, port))
        until(cluster.is_ready, "the API server")
        stack.callback(server("kube-controller-manager", f"{member} --controllers={_CONTROLLERS}").launch().kill)
        stack.callback(server("kube-scheduler", member).launch().kill)
        stand_ins = [_stand_in(version, kind) for version, kinds in _ADD_ONS.items() for kind in kinds]
        cluster.kubectl("create", objects=stand_ins)
        cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        yield cluster
