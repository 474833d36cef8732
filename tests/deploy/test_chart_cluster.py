"""The chart against a real API server, controllers and scheduler."""

import copy

import pytest
from chart import CHART, COMPONENT, ON_GPU, RELEASE_1, VALUES, container, of_kind, pods, render, values
from cluster import control_plane

from servers import until

# The labels and taints of each platform's GPU node, as its file in deploy/values makes the pool.
GPU_NODES = {
    "gke": ({"cloud.google.com/gke-accelerator": "nvidia-l4"}, {"nvidia.com/gpu": "present"}),
    "eks": ({"eks.amazonaws.com/nodegroup": "gpu"}, {"nvidia.com/gpu": "true"}),
    "aks": ({"kubernetes.azure.com/accelerator": "nvidia"}, {"sku": "gpu"}),
    "bare-metal": ({"nvidia.com/gpu.present": "true"}, {}),
}
OTHER_BRANCHES = (
    "autoscaling.method=adapter",
    "s3.existingSecret=,s3.iam=true,s3.caSecret=authority,temporal.tls=true,temporal.existingSecret=cloud",
    "tls.clientCertificates=true,expiry.fingerprints=true,image.pullSecrets={registry}",
    "cpu.nodeSelector.pool=cpu,cpu.tolerations[0].operator=Exists,gpu.resource=nvidia.com/mig-1g.10gb",
    "podLabels.team=radiology,podAnnotations.note=x,serviceAccount.annotations.role=x,settings.HILUM_MAX_JOBS=5",
    "gateway.clientCertificates=true,gateway.dicom.service.type=NodePort,gateway.dicom.port=104",
    "gateway.service.type=LoadBalancer,gateway.service.sourceRanges={10.0.0.0/8},gateway.service.annotations.note=x",
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_restricted_namespace("audits")
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
        cluster.kubectl("create", objects=[runtime | {"handler": "nvidia"}])
        yield cluster


def validate(cluster, objects):
    answer = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", objects=objects)
    assert answer.count("created (server dry run)") == len(objects)


@pytest.mark.parametrize("name", sorted(path.stem for path in VALUES.iterdir()))
def test_every_values_file_is_valid_and_restricted(cluster, name):
    validate(cluster, render("site", name) if name in {*GPU_NODES, "gateway"} else render(name))


def test_the_other_branches_are_valid_under_the_longest_release_name(cluster):
    validate(cluster, render("site", "gateway", settings=OTHER_BRANCHES, release="a" * 53))


def test_validation_catches_a_misspelt_field_and_a_lax_pod(cluster):
    good = of_kind(render("site"), "Deployment")["ingestion"]
    for field, value, complaint in (("readinesProbe", {}, "unknown field"), ("securityContext", {}, "PodSecurity")):
        bad = copy.deepcopy(good)
        container(bad["spec"]["template"])[field] = value
        with pytest.raises(AssertionError, match=complaint):
            validate(cluster, [bad])


def node(name, size, labels, taints):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}},
        "spec": {"taints": [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in taints.items()]},
        "status": {"capacity": size | {"pods": "110"}, "allocatable": size | {"pods": "110"}},
    }


def placed(cluster, namespace, nodes, flags):
    """Installs the chart on a cluster of only those nodes, and answers with where each component's pods went."""
    volume = {"capacity": {"storage": "50Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}}
    volumes = [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": f"{namespace}-{number}"}, "spec": volume}
        for number in range(2)
    ]
    cluster.add_restricted_namespace(namespace)
    cluster.kubectl("create", objects=[*nodes, *volumes])
    try:
        cluster.helm("install", "hilum", CHART, f"--namespace={namespace}", *flags)
        wanted = sum(owner["spec"]["replicas"] for owner in cluster.get("deployments,statefulsets", namespace))

        def scheduled():
            found = [pod for pod in cluster.get("pods", namespace) if "nodeName" in pod["spec"]]
            return found if len(found) == wanted else None

        found = until(scheduled, "every pod to have a node", seconds=60)
        return {(pod["metadata"]["labels"][COMPONENT], pod["spec"]["nodeName"]) for pod in found}
    finally:
        cluster.kubectl("delete", "--wait=false", objects=nodes)


@pytest.mark.parametrize("platform", GPU_NODES)
def test_gpu_pods_and_no_others_go_to_the_gpu_node(cluster, platform):
    # The GPU node is by far the emptier, so the scheduler would rather put everything there.
    gpu = node(f"{platform}-gpu", {"cpu": "256", "memory": "2Ti", "nvidia.com/gpu": "3"}, *GPU_NODES[platform])
    cpu = node(f"{platform}-cpu", {"cpu": "12", "memory": "32Gi"}, {}, {})
    bundled = "s3.bundled.enabled=true,temporal.bundled.enabled=true,watcher.incoming=s3://incoming"
    gateway = "database.bundled.enabled=true,gateway.enabled=true"
    rest = {"orchestrator", "ingestion", "segmentation", "classifier", "watcher", "gateway"}
    rest |= {"s3", "temporal", "database"}
    assert placed(cluster, platform, [gpu, cpu], values([platform], [bundled, gateway])) == {
        *((name, f"{platform}-gpu") for name in ON_GPU),
        *((name, f"{platform}-cpu") for name in rest),
    }


def test_the_evaluation_fits_one_small_node_and_an_upgrade_keeps_its_secrets(cluster):
    small = node("small", {"cpu": "3", "memory": "10Gi"}, {}, {})
    found = placed(cluster, "evaluation", [small], values(["evaluation"]))
    assert found == {(name, "small") for name in pods(render("evaluation")) if name != "test"}

    def secrets():
        return {
            s["metadata"]["name"]: s["data"] for s in cluster.get("secrets", "evaluation") if "helm" not in s["type"]
        }

    before = secrets()
    cluster.helm("upgrade", "hilum", CHART, "--namespace=evaluation", *values(["evaluation"], ["image.tag=next"]))
    assert secrets() == before
    assert set(before) == {"hilum-token", "hilum-tls", "hilum-s3", "hilum-database"}


def test_release_1s_values_upgrade_to_the_gateway_and_the_watcher_keeps_its_address(cluster):
    cluster.add_restricted_namespace("upgraded")
    flags = ["hilum", CHART, "--namespace=upgraded", *values([RELEASE_1 / "evaluation"])]

    def addresses():
        return {found["metadata"]["name"]: found["spec"]["clusterIP"] for found in cluster.get("services", "upgraded")}

    cluster.helm("install", *flags)
    before = addresses()
    cluster.helm("upgrade", *flags, "--set=database.bundled.enabled=true,gateway.enabled=true")
    after = addresses()
    assert "hilum-watcher" in before
    assert before.items() <= after.items()
    assert set(after) - set(before) == {"hilum-database", "hilum-gateway"}
