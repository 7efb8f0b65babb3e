"""`init` on a real cluster of mixed pools, through to pods that the scheduler binds."""

import pytest
import yaml

from tests.support.pods import GPU, container, pod, record_of, workload
from tests.support.processes import eventually, poolfit
from tests.support.server import Server

GKE = "cloud.google.com/gke-nodepool"


@pytest.fixture(scope="module")
def starter(cluster):
    small = {"cpu": "940m", "memory": "2877548Ki"}
    cluster.add_node("small-1", {GKE: "small"}, ["tenant-size=small:NoSchedule"], **small)
    leaving = ["tenant-size=small:NoSchedule", "ToBeDeletedByClusterAutoscaler=1766000000:NoSchedule"]
    cluster.add_node("small-2", {GKE: "small"}, leaving, **small)
    arm = {"eks.amazonaws.com/nodegroup": "arm", "kubernetes.io/arch": "arm64"}
    cluster.add_node("arm-1", arm, ["arm:NoExecute"], cpu="3920m", memory="14Gi")
    gpu = {"cpu": "7910m", "memory": "30Gi", GPU: "1"}
    cluster.add_node("gpu-1", {"karpenter.sh/nodepool": "default"}, [f"{GPU}=true:NoSchedule"], **gpu)
    cluster.add_node("system-1", {"kubernetes.azure.com/agentpool": "system"}, ["CriticalAddonsOnly=true:NoSchedule"])
    cluster.add_node("loose")
    agents = cluster.add_namespace()
    cluster.create(workload("DaemonSet", pod("200m", "300Mi", tolerations=[{"operator": "Exists"}]), "logs"), agents)
    cluster.create(workload("DaemonSet", pod("1", "1Gi"), "untainted-only"), agents)
    cluster.bound_pods(agents, 7)
    result = poolfit("init", "--kubeconfig", cluster.kubeconfig, "--out", cluster.folder / "starter.yaml")
    assert result.returncode == 0, result.stderr
    return cluster.folder / "starter.yaml"


@pytest.fixture(scope="module")
def enforced(cluster, starter):
    path = cluster.folder / "enforced.yaml"
    path.write_text(starter.read_text().replace("\nmode: audit\n", "\nmode: enforce\n"))
    with Server(cluster.folder, "--policy", path, "--kubeconfig", cluster.kubeconfig, tls=True) as server:
        cluster.register_webhook(server)
        eventually(lambda: record_of(cluster.create(pod(tier="small"), dryRun="All")), "the webhook to be called")
        yield path


def test_the_starter_policy_is_valid_and_only_audits(starter):
    assert "valid; 5 tiers, 0 rules, 0 machine types; mode audit" in poolfit("validate", starter).stdout
    assert yaml.safe_load(starter.read_text())["tiers"]["small"] == {
        "nodeSelector": {GKE: "small"},
        "tolerations": [{"key": "tenant-size", "value": "small", "effect": "NoSchedule"}],
        "allocatable": {"cpu": "940m", "memory": "2810Mi", "pods": 110},
        "reserved": {"cpu": "200m", "memory": "300Mi", "pods": 1},
        "nodeLabels": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        "auto": False,
    }


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_file_from_kubectl_gives_the_same_policy_as_the_cluster(cluster, starter, form):
    saved = cluster.kubectl("get", "nodes,daemonsets,pods,limitranges,runtimeclasses", "-A", "-o", form).stdout
    assert poolfit("init", "-", stdin=saved).stdout == starter.read_text()


def test_doctor_accepts_the_starter_policy(cluster, enforced):
    result = poolfit("doctor", "--kubeconfig", cluster.kubeconfig, "--policy", enforced)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("tier", "node"), [("small", "small-1"), ("arm", "arm-1"), ("default-pool", "gpu-1")], ids=["gke", "eks", "gpu"]
)
def test_once_enforced_the_largest_pod_that_a_tier_promises_is_scheduled(cluster, enforced, tier, node):
    largest = {"small": ("740m", "2510Mi"), "arm": ("3720m", "14036Mi"), "default-pool": ("7710m", "30420Mi", 1)}[tier]
    namespace = cluster.add_namespace()
    cluster.create(pod(*largest, tier=tier), namespace)
    assert cluster.bound_pods(namespace)[0]["spec"]["nodeName"] == node

    too_large = pod(tier=tier, containers=[container(*largest), container("1m", name="one-more")])
    message = record_of(cluster.create(too_large, namespace, dryRun="All"))["message"]
    assert ("no tier fits" in message) == (tier != "default-pool")  # Karpenter would start a larger node.


def test_a_pod_that_asks_for_nothing_is_not_sent_to_a_pool_named_default(cluster, enforced):
    namespace = cluster.add_namespace()
    cluster.create(pod("100m"), namespace)
    assert cluster.bound_pods(namespace)[0]["spec"]["nodeName"] == "loose"
