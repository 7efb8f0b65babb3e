"""plan against a real API server, and its node counts against the real scheduler."""

import csv
import json
import random
from collections import Counter
from itertools import product

import pytest
import yaml

from tests.support.control_plane import ControlPlane
from tests.support.plans import LARGE, SMALL, deployment, only, tier
from tests.support.pods import GPU, TIER, admit, pod, policy, workload
from tests.support.processes import eventually, poolfit
from tests.support.tools import ROOT, reference_data
from webhook.commands.plan.packing import largest_first
from webhook.engine.quantity import format_amount

SAMPLE = 600
SCORED = [{"name": name, "weight": 1} for name in ("cpu", "memory", GPU)]
MOST_ALLOCATED = {
    "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}},
    "pluginConfig": [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated", "resources": SCORED}}}
    ],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plan"), scheduler_profile=MOST_ALLOCATED, controllers="") as cluster:
        yield cluster


def plan(cluster, rules, *arguments, stdin=""):
    (cluster.folder / "policy.json").write_text(json.dumps(rules))
    result = poolfit("plan", *arguments, "--policy", cluster.folder / "policy.json", "-o", "json", stdin=stdin)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_live_cluster_is_read_page_by_page_with_its_namespaces_and_without_finished_pods(cluster):
    labelled, plain = cluster.add_namespace(labels={TIER: "small"}), cluster.add_namespace()
    parked = pod("1", "1Gi", schedulerName="none")
    for _ in range(3):
        cluster.create(parked, labelled)
    placed_earlier = admit(parked, policy(only(SMALL))).pod
    names = [cluster.create(placed_earlier, plain)["metadata"]["name"] for _ in range(502)]
    cluster.patch(f"/api/v1/namespaces/{plain}/pods/{names[0]}/status", {"status": {"phase": "Succeeded"}})

    rules = only(LARGE | SMALL)
    live = plan(cluster, rules, "--kubeconfig", cluster.kubeconfig)
    assert {name: use["pods"] for name, use in live["tiers"].items()} == {"large": 501, "small": 3}
    dump = cluster.kubectl("get", "namespaces,pods", "-A", "-o", "json").stdout
    assert plan(cluster, rules, "-", stdin=dump)["tiers"] == live["tiers"]
    coming = json.dumps(deployment("new", 6))
    assert plan(cluster, rules, "-", "--kubeconfig", cluster.kubeconfig, stdin=coming)["pods"] == 510


def test_a_refusal_by_the_api_server_is_reported(cluster):
    result = poolfit("plan", "--kubeconfig", cluster.kubeconfig_for("wrong"))
    assert (result.returncode, "Unauthorized" in result.stderr) == (2, True)


def trace_sample():
    with reference_data("trace-pods.csv").open() as file:
        rows = random.Random(0).sample(list(csv.DictReader(file)), SAMPLE)
    return [(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["num_gpu"])) for row in rows]


def trace_without_gpus():
    return [(cpu, memory, 0) for cpu, memory, _ in trace_sample()]


def all_different():
    rng = random.Random(0)
    return [(rng.randint(100, 12_000), rng.randint(100, 60_000), 0) for _ in range(SAMPLE)]


def small_pods():
    """Most are so small that the pod limit matters. Largest first, they would take 28 nodes."""
    rng, sizes = random.Random(0), []
    while len(sizes) < SAMPLE:
        cpu = rng.choice([50, 100, 100, 100, 250, 250, 500, 1000, 2000])
        sizes += [(cpu, cpu * rng.choice([1, 2, 4]), 0)] * rng.choice([1, 1, 2, 2, 3, 5, 12])
    return sizes[:SAMPLE]


def shuffled(sizes, _room):
    return random.Random(0).sample(sizes, len(sizes))


def wait_for_the_scheduler_to_see_every_node(cluster):
    """Else it could meet the pods in a heap, and out of order. It learns of nodes in the order of their creation."""
    name = cluster.add_namespace()
    cluster.add_node(name)
    cluster.create(pod(nodeSelector={"kubernetes.io/hostname": name}), name)
    cluster.bound_pods(name)


@pytest.mark.parametrize(
    ("sample", "order", "percent"),
    [
        (trace_sample, shuffled, 5),
        (trace_sample, largest_first, 5),
        *(
            pytest.param(*case, marks=pytest.mark.thorough)
            for case in product([trace_without_gpus, all_different], [largest_first, shuffled], [5])
        ),
        (small_pods, shuffled, 10),
    ],
)
def test_the_scheduler_binds_every_pod_on_the_predicted_nodes_give_or_take_a_margin(cluster, sample, order, percent):
    def margin(nodes):
        return max(1, nodes * percent // 100)

    sizes, namespace = sample(), cluster.add_namespace()
    rules = yaml.safe_load((ROOT / "benchmarks" / "plan_pools.yaml").read_text())
    rules["tiers"] |= tier("gpu", "127610m", "964689Mi", 30, more={GPU: 8, "pods": 110})
    if sample is small_pods:
        rules = only(tier("dense", "15890m", "58000Mi", more={"pods": 30}))
    for name, fields in rules["tiers"].items():  # Each sample has nodes of its own.
        fields["nodeSelector"] = {"pool": f"{namespace}-{name}"}
    table = "cpu_milli,memory_mib,gpus\n" + "".join(f"{cpu},{memory},{gpus}\n" for cpu, memory, gpus in sizes)
    predicted = {name: use["nodes"] for name, use in plan(cluster, rules, "-", stdin=table)["tiers"].items()}

    compiled = policy(rules)
    admitted = {size: admit(pod(f"{size[0]}m", f"{size[1]}Mi", size[2] or None), compiled) for size in set(sizes)}
    for name, nodes in predicted.items():
        room, labels = compiled.tiers[name].room, compiled.tiers[name].node_selector
        allocatable = {resource: format_amount(resource, amount) for resource, amount in room.items()}
        for number in range(nodes and nodes + margin(nodes)):
            cluster.add_node(f"{labels['pool']}-{number}", dict(labels), **allocatable)
    wait_for_the_scheduler_to_see_every_node(cluster)
    for name in predicted:
        room = compiled.tiers[name].room
        own = [size for size in sizes if admitted[size].tier == name]
        for size in order(own, (room["cpu"], room["memory"] >> 20, room.get(GPU, 1))):
            cluster.create(admitted[size].pod, namespace)

    def settled():
        pods = cluster.pods(namespace)
        return all(own["status"].get("conditions") for own in pods) and pods

    pods = eventually(settled, "the scheduler to try every pod")
    used = Counter(pool for pool, _ in {(p["spec"]["nodeSelector"]["pool"], p["spec"].get("nodeName")) for p in pods})
    counts = {name: (nodes, used[f"{namespace}-{name}"]) for name, nodes in predicted.items() if nodes}
    print(counts)  # For `pytest -rP`: the nodes predicted and used, by tier.
    assert sum("nodeName" in own["spec"] for own in pods) == SAMPLE
    assert {abs(taken - nodes) <= margin(nodes) for nodes, taken in counts.values()} == {True}


def test_suggest_reads_a_live_clusters_pods_and_daemonsets(tmp_path):
    (prices := tmp_path / "prices.csv").write_text("name,vcpus,memory,price\nm.8,8,32Gi,0.4\n")
    with ControlPlane(tmp_path) as cluster:
        namespace = cluster.add_namespace()
        cluster.add_node("old")
        for manifest in (workload("DaemonSet", pod("1", "1Gi"), "logs"), deployment("web", 7)):
            cluster.kubectl("create", "-n", namespace, "-f", "-", stdin=json.dumps(manifest))
        eventually(lambda: len(cluster.pods(namespace)) == 8, "the pods")
        result = poolfit("suggest", "--kubeconfig", cluster.kubeconfig, "--prices", prices, "--cloud=eks")
        report = plan(cluster, yaml.safe_load(result.stdout), "--kubeconfig", cluster.kubeconfig)
    assert "2 nodes of m.8, for 7 pods" in result.stdout
    assert (report["tiers"]["m-8"]["pods"], report["tiers"]["m-8"]["nodes"]) == (7, 2)
