"""The controller component as it is installed, with the real scheduler."""

import json
import socket
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.support.clusters import HOST
from tests.support.commands import findings, run
from tests.support.install import NAMES, Install
from tests.support.pods import RECORD, admit, pod, policy, record_of
from tests.support.processes import eventually, kill
from tests.support.prometheus import alerts_on
from webhook.cluster.pki import new_ca

WAIT = 4


def tier(name, **more):
    return {
        "nodeSelector": {"pool": name},
        "tolerations": [{"key": "pool", "value": name, "effect": "NoSchedule"}],
        **more,
    }


def overflowing(name, *to):
    return tier(name, overflow={"to": list(to), "after": f"{WAIT}s"})


POLICY = {
    "tiers": {
        "spot": overflowing("spot", "steady") | {"allocatable": {"cpu": 4}},  # Its one node has only 2.
        "gone": overflowing("gone", "also-gone", "steady"),
        "also-gone": tier("also-gone"),
        "stuck": tier("stuck"),
        "shared": overflowing("shared", "private"),
        "private": tier("private", namespaces="vip-*"),
        "steady": tier("steady"),
        "eager": tier("eager", overflow={"to": "steady"}),
    }
}


@pytest.fixture(scope="module")
def install(cluster):
    for name, cpu in (("spot", "2"), ("eager", "2"), ("steady", "64"), ("private", "64")):
        cluster.add_node(name, {"pool": name}, [f"pool={name}:NoSchedule"], cpu=cpu)
    with Install(cluster, "manifests/base", "manifests/components/controller") as install:
        cluster.patch(NAMES.policy_path, {"data": {"policy.yaml": json.dumps(POLICY)}})
        install.mount_policy(json.dumps(POLICY))
        install.start()
        install.wait_until_called()
        cluster.kubectl("apply", "-f", "-", stdin=run("render", "guard", "--policy", "-", stdin=POLICY).stdout)
        yield install


@pytest.fixture
def namespace(cluster, install):
    """Pods are made as if a controller ran, so that a test can choose when one really does."""
    name = cluster.add_namespace()
    with install.speaking_for("absent", {"role": "controller", "policy": policy(POLICY).digest}):
        eventually(lambda: tolerated(cluster.create(pod(tier="spot"), dryRun="All")) == ["spot"], "pods to be held")
        yield name
    cluster.delete(f"/api/v1/namespaces/{name}/pods")


def unschedulable(cluster, namespace, count):
    def waiting():
        conditions = {p["metadata"]["uid"]: p["status"].get("conditions") for p in cluster.pods(namespace)}
        since = {
            uid: each[0]["lastTransitionTime"]
            for uid, each in conditions.items()
            if each and each[0]["status"] == "False"
        }
        return len(since) == count and {uid: datetime.fromisoformat(text) for uid, text in since.items()}

    return eventually(waiting, f"{count} pods to be unschedulable")


def steps(cluster, namespace):
    return [
        each
        for each in cluster.get(f"/api/v1/namespaces/{namespace}/events")["items"]
        if each["reason"] == "Overflowed"
    ]


def tolerated(manifest):
    return [each["value"] for each in manifest["spec"]["tolerations"] if each.get("key") == "pool"]


def test_doctor_says_when_a_wait_has_no_controller(cluster, install):
    assert "tier gone, shared, spot overflows after a wait" in findings(cluster)["controller-missing"]
    assert tolerated(cluster.create(pod(tier="spot"), dryRun="All")) == ["spot", "steady"]
    with install.controller():
        eventually(lambda: "controller-runs" in findings(cluster))


def test_without_a_wait_the_first_tier_fills_and_then_the_next_with_no_controller(cluster, install, namespace):
    install.publish("absent", None)
    for _ in range(3):
        cluster.create(pod("1", tier="eager"), namespace)
    assert sorted(each["spec"]["nodeName"] for each in cluster.bound_pods(namespace, 3)) == ["eager", "eager", "steady"]


def test_the_same_pods_spill_after_their_wait_though_a_controller_is_killed_halfway(cluster, install, namespace):
    with install.controller() as first:
        created = {cluster.create(pod("1", tier="spot"), namespace)["metadata"]["uid"] for _ in range(8)}
        since = unschedulable(cluster, namespace, 6)
        time.sleep(WAIT / 2)
        kill(first.process)
        install.forget(first)
    with install.controller() as second, install.controller() as third:
        pods = cluster.bound_pods(namespace, 8)
        events = eventually(lambda: len(steps(cluster, namespace)) >= 6 and steps(cluster, namespace))
        counted = [
            each.metric("poolfit_overflow_steps_total", tier="spot", to="steady") or 0 for each in (second, third)
        ]
    spilled = [each for each in pods if each["spec"]["nodeName"] == "steady"]
    assert ({each["metadata"]["uid"] for each in pods}, len(spilled), sum(counted)) == (created, 6, 6)
    assert sorted(each["involvedObject"]["uid"] for each in events) == sorted(since)
    for each in spilled:
        assert tolerated(each) == ["spot", "steady"]
        assert datetime.fromisoformat(record_of(each)["openedAt"]) >= since[each["metadata"]["uid"]] + timedelta(
            seconds=WAIT
        )
    assert "on tier steady, as overflow from tier spot" in findings(cluster)["pod-overflowed"]
    copy = {
        "metadata": {"name": "copy", "annotations": spilled[0]["metadata"]["annotations"]},
        "spec": spilled[0]["spec"] | {"nodeName": None},
    }
    assert tolerated(cluster.create(copy, namespace, dryRun="All")) == ["spot"]


def test_tiers_open_one_at_a_time_even_to_a_pod_that_has_waited_long(cluster, install, namespace):
    cluster.create(pod(tier="gone"), namespace)
    backdate(cluster, namespace)
    with install.controller():
        [bound] = cluster.bound_pods(namespace)
        events = eventually(lambda: len(found := steps(cluster, namespace)) == 2 and found)
    assert (tolerated(bound), record_of(bound)["opened"]) == (["gone", "also-gone", "steady"], ["also-gone", "steady"])
    first, second = sorted(datetime.fromisoformat(each["firstTimestamp"]) for each in events)
    assert second - first >= timedelta(seconds=WAIT - 1)


def test_time_behind_a_scheduling_gate_is_no_waiting(cluster, install, namespace):
    name = cluster.create(pod("3", tier="spot", schedulingGates=[{"name": "queue"}]), namespace)["metadata"]["name"]
    with install.controller():
        time.sleep(WAIT + 1)
        ungated = datetime.now(UTC)
        cluster.patch(f"/api/v1/namespaces/{namespace}/pods/{name}", {"spec": {"schedulingGates": None}})
        [bound] = cluster.bound_pods(namespace)
    assert datetime.fromisoformat(record_of(bound)["openedAt"]) >= ungated + timedelta(seconds=WAIT)


def test_a_pod_still_overflows_when_its_chain_has_been_shortened(cluster, install, namespace):
    cluster.create(pod(tier="gone"), namespace)
    with mounted(install, POLICY["tiers"] | {"gone": overflowing("gone", "steady")}), install.controller():
        assert tolerated(cluster.bound_pods(namespace)[0]) == ["gone", "steady"]


@contextmanager
def mounted(install, tiers):
    install.mount_policy(json.dumps({"tiers": tiers}))
    try:
        yield
    finally:
        install.mount_policy(json.dumps(POLICY))
        probe = pod(tier="gone")
        eventually(lambda: record_of(install.cluster.create(probe, dryRun="All"))["policy"] == policy(POLICY).digest)


@pytest.mark.parametrize(
    "tiers",
    [
        {"gone": tier("gone", overflow={"to": "steady"}), "steady": tier("steady")},
        {"renamed": overflowing("gone", "also-renamed"), "also-renamed": tier("steady")},
    ],
    ids=["without after", "renamed"],
)
def test_a_pod_that_waits_still_overflows_after_the_policy_has_changed(cluster, install, namespace, tiers):
    cluster.create(pod(tier="gone"), namespace)
    backdate(cluster, namespace)
    with mounted(install, tiers), install.controller():
        assert tolerated(cluster.bound_pods(namespace)[0]) == ["gone", "steady"]


def test_a_pod_that_waits_for_its_claim_does_not_overflow(cluster, install, namespace):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    name = cluster.create(pod(tier="spot", volumes=volumes), namespace)["metadata"]["name"]
    cluster.create(pod("3", tier="spot"), namespace)
    backdate(cluster, namespace, 2)
    with install.controller():
        cluster.bound_pods(namespace)
    assert tolerated(cluster.get(f"/api/v1/namespaces/{namespace}/pods/{name}")) == ["spot"]


def test_calls_that_hang_in_one_namespace_hold_up_no_other(cluster, install, namespace):
    hanging = cluster.add_namespace("a-hanging")
    for where, count in ((hanging, 48), (namespace, 1)):
        for _ in range(count):
            cluster.create(pod("3", tier="spot"), where)
        backdate(cluster, where, count)
    with socket.create_server(("127.0.0.1", 0), backlog=128) as silent:
        dead = SimpleNamespace(ca=new_ca(timedelta(1)), url=f"https://127.0.0.1:{silent.getsockname()[1]}")
        rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}]
        there = {"matchLabels": {"kubernetes.io/metadata.name": hanging}}
        cluster.register_webhook(dead, "dead", rules=rules, namespaceSelector=there, timeoutSeconds=30)
        time.sleep(1)
        with install.controller() as controller:
            cluster.bound_pods(namespace)
            # At most the first few calls have given up by now, so the pod did not wait behind the 48.
            assert controller.metric("poolfit_overflow_failures_total") <= 4
        cluster.unregister_webhook("dead")
    assert steps(cluster, hanging) == []
    cluster.delete(f"/api/v1/namespaces/{hanging}/pods")


def backdate(cluster, namespace, count=1):
    unschedulable(cluster, namespace, count)
    long_ago = f"{datetime.now(UTC) - timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
    for each in cluster.pods(namespace):
        change = [{"op": "replace", "path": "/status/conditions/0/lastTransitionTime", "value": long_ago}]
        cluster.patch(f"/api/v1/namespaces/{namespace}/pods/{each['metadata']['name']}/status", change)


def test_a_spread_is_not_blocked_by_the_pool_that_is_not_open_yet(cluster, install, namespace):
    spread = {
        "topologyKey": HOST,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"a": "b"}},
    }
    manifest = pod("100m", tier="spot", labels={"a": "b"}, topologySpreadConstraints=[spread])
    cluster.add_node("spot-2", {"pool": "spot"}, ["pool=spot:NoSchedule"], cpu="2")
    try:
        for _ in range(3):
            cluster.create(manifest, namespace)
        assert {each["spec"]["nodeName"] for each in cluster.bound_pods(namespace, 3)} == {"spot", "spot-2"}
    finally:
        cluster.delete("/api/v1/nodes/spot-2")


def test_a_forged_record_or_a_closed_tier_gains_a_pod_no_toleration(cluster, install, namespace):
    def with_annotations_of(forged, manifest):
        name = cluster.create(manifest, namespace)["metadata"]["name"]
        cluster.patch(
            f"/api/v1/namespaces/{namespace}/pods/{name}",
            {"metadata": {"annotations": {RECORD: json.dumps(forged)}, "labels": None}},
        )

    as_for_a_vip = admit(pod(tier="shared"), policy(POLICY), "vip-1").pod
    as_for_spot = admit(pod(tier="spot"), policy(POLICY)).record
    ignored = {"poolfit.dev/ignore": "true"}
    cluster.create(pod(tier="shared"), namespace)
    with_annotations_of(
        record_of(as_for_a_vip), {"metadata": {"generateName": "a-", "labels": ignored}, "spec": as_for_a_vip["spec"]}
    )
    with_annotations_of(as_for_spot, pod(tier="stuck"))
    with_annotations_of({**as_for_spot, "openedAt": "0001-01-01T00:00:00"}, pod("3", tier="spot"))
    with_annotations_of({**admit(pod(tier="stuck"), policy(POLICY)).record, "overflow": ["steady"]}, pod(tier="stuck"))
    cluster.create(pod(tier="gone"), namespace)  # An honest one, to show that the controller has had its turn.
    backdate(cluster, namespace, 6)
    before = {each["metadata"]["name"]: tolerated(each) for each in cluster.pods(namespace)}
    with install.controller():
        [honest] = cluster.bound_pods(namespace)
    del before[honest["metadata"]["name"]]
    assert before.items() <= {each["metadata"]["name"]: tolerated(each) for each in cluster.pods(namespace)}.items()


def test_in_audit_mode_it_only_counts_and_it_takes_up_a_new_policy(cluster, install, namespace, tmp_path):
    for name in ("gone", "stuck"):
        cluster.create(pod(tier=name), namespace)
    backdate(cluster, namespace, 2)
    install.mount_policy(json.dumps(POLICY | {"mode": "audit"}))
    try:
        with install.controller() as controller:
            with alerts_on(tmp_path, install.replicas[0], controller) as alerts:
                eventually(lambda: alerts() == {"PoolfitPodsWaiting"}, "the alert")
            assert [controller.metric("poolfit_waiting_pods", tier=name) for name in ("gone", "stuck", "spot")] == [
                1,
                1,
                0,
            ]
            assert steps(cluster, namespace) == []
            install.mount_policy(json.dumps(POLICY))
            cluster.bound_pods(namespace)
            eventually(lambda: controller.metric("poolfit_waiting_pods") == 1)
    finally:
        install.mount_policy(json.dumps(POLICY))


@pytest.mark.parametrize(
    ("operation", "allowed"),
    [
        ({"op": "add", "path": "/spec/tolerations/0", "value": {"key": "more"}}, True),
        ({"op": "add", "path": "/metadata/annotations/poolfit.dev~1decision", "value": "{}"}, True),
        ({"op": "replace", "path": "/spec/containers/0/image", "value": "other"}, False),
        ({"op": "add", "path": "/spec/activeDeadlineSeconds", "value": 1}, False),
        ({"op": "replace", "path": "/spec/tolerations/0/tolerationSeconds", "value": 1}, False),
        ({"op": "remove", "path": "/spec/schedulingGates"}, False),
        ({"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}, False),
        ({"op": "add", "path": "/metadata/annotations/other", "value": "b"}, False),
        ({"op": "remove", "path": "/metadata/annotations"}, False),
        ({"op": "add", "path": "/metadata/finalizers", "value": ["example.com/a"]}, False),
        (
            {
                "op": "add",
                "path": "/metadata/ownerReferences",
                "value": [{"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "a"}],
            },
            False,
        ),
    ],
    ids=lambda each: each["path"] if isinstance(each, dict) else each,
)
def test_its_account_may_add_tolerations_and_our_annotations_and_nothing_else(
    cluster, account, namespace, operation, allowed
):
    name = cluster.create(pod(annotations={"a": "b"}, schedulingGates=[{"name": "a"}]), namespace)["metadata"]["name"]
    path = f"/api/v1/namespaces/{namespace}/pods/{name}"
    response = account.patch(path, json=[operation], headers={"Content-Type": "application/json-patch+json"})
    assert (response.is_success, "poolfit's controller may" in response.text) == (allowed, not allowed)
    assert account.delete(path).status_code == account.post(f"{path}/eviction", json={}).status_code == 403


@pytest.fixture(scope="module")
def account(cluster, install):
    with install.client_of("poolfit-controller") as client:
        yield client
