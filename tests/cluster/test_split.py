"""Splits under the real controller manager and scheduler, with poolfit as it is installed."""

import json
import random
import time
from collections import Counter

import pytest

from tests.support.commands import run
from tests.support.control_plane import CONTROLLERS, ControlPlane
from tests.support.injector import injecting
from tests.support.install import NAMES, Install
from tests.support.pods import pod, workload
from tests.support.processes import eventually

SPLIT = [{"tier": "steady", "percent": 30, "atLeast": 2}, {"tier": "spot", "percent": 70}]
POOLS = {name: {"nodeSelector": {"pool": name}} for name in ("steady", "spot")}
POLICY = {"tiers": {"web": {"split": SPLIT, "keepOnScaleDown": True}, **POOLS}}
SIZES = (1, 3, 10, 100, 20, 2)
# Without a kubelet no pod ever stops, so these are given no time to.
TEMPLATE = pod("10m", tier="web", terminationGracePeriodSeconds=0)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(
        tmp_path_factory.mktemp("split"), controllers=f"{CONTROLLERS},statefulset,resourcequota"
    ) as cluster:
        for name in POOLS:
            cluster.add_node(name, {"pool": name}, pods="1000")
        yield cluster


@pytest.fixture(scope="module")
def install(cluster):
    with Install(cluster, "manifests/base") as install:
        [server] = install.start()
        install.wait_until_called()
        assert server.metric("poolfit_watch_up", resource="pods") is None
        cluster.patch(NAMES.policy_path, {"data": {"policy.yaml": json.dumps(POLICY)}})
        install.mount_policy(json.dumps(POLICY))
        eventually(lambda: server.metric("poolfit_watch_up", resource="pods") == 1)
        eventually(lambda: "unseen" not in str(cluster.create(TEMPLATE, dryRun="All")))
        yield install


@pytest.fixture
def namespace(cluster, install):
    return cluster.add_namespace()


def live(cluster, namespace):
    return [each for each in cluster.pods(namespace) if "deletionTimestamp" not in each["metadata"]]


def on_steady(cluster, namespace, size, but_not=()):
    """Once so many pods are bound, none of them among those that were to go."""

    def settled():
        pods = live(cluster, namespace)
        nodes = Counter(each["spec"].get("nodeName") for each in pods)
        is_new = {each["metadata"]["uid"] for each in pods}.isdisjoint(but_not)
        return is_new and nodes["steady"] + nodes["spot"] == len(pods) == size and [nodes["steady"]]

    return eventually(settled, f"{size} bound pods", 120)[0]


def assert_divided(cluster, namespace, size, but_not=(), within=1):
    steady, floor = on_steady(cluster, namespace, size, but_not), min(size, 2)
    assert steady >= floor
    assert abs(steady - max(0.3 * size, floor)) <= within, (size, steady)


def path_of(kind, namespace):
    return f"/apis/{'batch' if kind == 'Job' else 'apps'}/v1/namespaces/{namespace}/{kind.lower()}s/app"


def delete_a_third(cluster, namespace):
    pods = sorted(
        live(cluster, namespace),
        key=lambda each: int(json.loads(each["metadata"]["annotations"]["poolfit.dev/decision"])["slot"]),
    )
    gone = [pods[0], *random.Random(0).sample(pods[1:], len(pods) // 3 - 1)]
    for each in gone:
        cluster.delete(f"/api/v1/namespaces/{namespace}/pods/{each['metadata']['name']}")
    return {each["metadata"]["uid"] for each in gone}


def test_a_deployment_stays_divided_through_scaling_a_rolling_update_and_lost_pods(cluster, namespace):
    rolling = {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "100%"}}
    cluster.create(workload("Deployment", TEMPLATE, replicas=0, strategy=rolling), namespace)
    for size in (*SIZES, 30):
        cluster.patch(path_of("Deployment", namespace), {"spec": {"replicas": size}})
        assert_divided(cluster, namespace, size)
    old = {each["metadata"]["uid"] for each in live(cluster, namespace)}
    cluster.patch(path_of("Deployment", namespace), {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    assert_divided(cluster, namespace, 30, old)
    assert_divided(cluster, namespace, 30, delete_a_third(cluster, namespace))


def test_so_does_a_stateful_set(cluster, namespace):
    cluster.create(workload("StatefulSet", TEMPLATE, replicas=0, podManagementPolicy="Parallel"), namespace)
    for size in (*SIZES, 12):
        cluster.patch(path_of("StatefulSet", namespace), {"spec": {"replicas": size}})
        assert_divided(cluster, namespace, size)
    assert_divided(cluster, namespace, 12, delete_a_third(cluster, namespace))


def test_so_does_a_job_as_it_grows_and_loses_pods(cluster, namespace):
    replacing = {"podReplacementPolicy": "TerminatingOrFailed", "backoffLimit": 1000}
    cluster.create(workload("Job", TEMPLATE, parallelism=0, **replacing), namespace)
    for size in (1, 3, 10, 100):
        cluster.patch(path_of("Job", namespace), {"spec": {"parallelism": size}})
        assert_divided(cluster, namespace, size)
    # A Job waits twice as long after each pod that fails, so this one loses just one, of its floor.
    [first] = [each for each in live(cluster, namespace) if each["metadata"]["labels"]["poolfit.dev/slot"] == "0"]
    cluster.delete(f"/api/v1/namespaces/{namespace}/pods/{first['metadata']['name']}")
    assert_divided(cluster, namespace, 100, {first["metadata"]["uid"]})


def test_dry_runs_and_pods_that_a_quota_refuses_take_no_slot(cluster, namespace):
    quota = f"/api/v1/namespaces/{namespace}/resourcequotas/few"
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": 0}}}, namespace)
    eventually(lambda: cluster.get(quota)["status"])
    made = cluster.create(workload("ReplicaSet", TEMPLATE, replicas=3), namespace)
    eventually(lambda: "exceeded quota" in str(cluster.get(path_of("ReplicaSet", namespace))["status"]))
    time.sleep(3)  # The controller's retries come ever further apart.
    cluster.patch(quota, {"spec": {"hard": {"pods": 100}}})
    assert on_steady(cluster, namespace, 3) == 2

    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "app",
        "uid": made["metadata"]["uid"],
        "controller": True,
    }
    twin = {**TEMPLATE, "metadata": {**TEMPLATE["metadata"], "ownerReferences": [owner]}}
    assert {
        cluster.create(twin, namespace, dryRun="All")["metadata"]["labels"]["poolfit.dev/slot"] for _ in range(5)
    } == {"3"}


def test_a_second_pass_takes_no_second_slot(cluster, install, namespace):
    def passes():
        return install.replicas[0].metric("poolfit_decisions_total", reason="split") or 0

    meshed = pod("10m", tier="web", labels={"inject": "10m"})
    with injecting(cluster):
        before = passes()
        cluster.create(workload("Deployment", meshed, replicas=10), namespace)
        assert on_steady(cluster, namespace, 10) == 3
    pods = live(cluster, namespace)
    assert passes() - before == 20
    assert sorted(int(each["metadata"]["labels"]["poolfit.dev/slot"]) for each in pods) == list(range(10))


def test_doctor_reports_a_workload_that_has_drifted(cluster, namespace):
    def findings():
        found = json.loads(run("doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)
        return {each["code"]: each["message"] for each in found if namespace in each["message"]}

    def shrink_by_removing(node, size):
        for each in live(cluster, namespace):
            cost = {"controller.kubernetes.io/pod-deletion-cost": "-1" if each["spec"]["nodeName"] == node else "1"}
            cluster.patch(
                f"/api/v1/namespaces/{namespace}/pods/{each['metadata']['name']}", {"metadata": {"annotations": cost}}
            )
        cluster.patch(path_of("ReplicaSet", namespace), {"spec": {"replicas": size}})
        on_steady(cluster, namespace, size)

    cluster.create(workload("ReplicaSet", TEMPLATE, replicas=20), namespace)
    assert_divided(cluster, namespace, 20)
    assert findings() == {}
    shrink_by_removing("spot", 10)
    counts = "6 on tier steady and 4 on tier spot, and by split web should have 3 and 7"
    assert findings() == {"split-drifted": f"ReplicaSet {namespace}/app has {counts}"}
    shrink_by_removing("steady", 5)
    assert list(findings()) == ["split-under-floor"]


def test_two_replicas_divide_200_pods_at_once_to_within_five_percent(cluster, install, namespace):
    install.stop_replicas()
    servers = install.start(2)
    install.wait_until_called()
    cluster.create(workload("Deployment", TEMPLATE, replicas=200), namespace)
    assert_divided(cluster, namespace, 200, within=10)
    assert all(each.metric("poolfit_decisions_total", reason="split") for each in servers)
