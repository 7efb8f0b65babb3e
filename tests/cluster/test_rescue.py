"""Rescue as it is installed, with the real scheduler and controller manager, and the shipped rights."""

import json
import time

import pytest

from tests.support.autoscaler_events import HARMLESS, SHORTAGES, event
from tests.support.commands import findings, run
from tests.support.control_plane import ControlPlane
from tests.support.install import NAMES, Install
from tests.support.pods import pod, record_of, workload
from tests.support.processes import eventually, kill
from tests.support.prometheus import OF_RESCUE, wait_for_series

COMPONENTS = ("manifests/components/controller", "manifests/components/rescue")
DETOURS = f"/api/v1/namespaces/{NAMES.namespace}/configmaps/poolfit-detours"
TAINT = {"key": "pool", "value": "walled", "effect": "NoSchedule"}


def tier(pool, **more):
    return {"nodeSelector": {"pool": pool}, **more}


POLICY = {
    "rescue": {"after": "2s"},
    "tiers": {
        "spot": tier("spot", overflow={"to": "steady", "after": "2s"}),
        "patient": tier("spot", overflow={"to": "steady", "after": "1h"}),
        "chain": tier("gone", overflow={"to": "misspelt", "after": "2s"}),
        "steady": tier("steady"),
        "misspelt": tier("stedy", elastic=True),
        "strict": tier("ci", strict=True),
        "walled": tier("walled", tolerations=[TAINT]),
    },
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    controllers = "deployment,replicaset,statefulset,job,serviceaccount"
    with ControlPlane(tmp_path_factory.mktemp("cluster"), controllers=controllers) as control_plane:
        yield control_plane


@pytest.fixture(scope="module")
def install(cluster):
    cluster.add_node("spot", {"pool": "spot"}, cpu="2500m")  # poolfit's own pods may take some of it.
    cluster.add_node("steady", {"pool": "steady"}, cpu="16")
    cluster.add_node("walled", {"pool": "walled"}, ["pool=walled:NoSchedule"], cpu="64")
    with Install(cluster, "manifests/base", *COMPONENTS) as install:
        use(install, POLICY)
        install.start()
        install.wait_until_called()
        yield install


def use(install, policy):
    install.cluster.patch(NAMES.policy_path, {"data": {"policy.yaml": json.dumps(policy)}})
    install.mount_policy(json.dumps(policy))


@pytest.fixture(scope="module")
def controllers(cluster, install):
    """Two, as shipped. Until they run, the webhook holds a replaceable pod open."""
    owned = pod(tier="spot")
    owned["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a"}]

    def is_pinned():
        return cluster.create(owned, dryRun="All")["spec"].get("nodeSelector") == {"pool": "spot"}

    assert not is_pinned()
    assert "rescue-missing" in findings(cluster)
    with install.controller() as one, install.controller() as other:
        eventually(is_pinned, "the webhook to count on the controllers")
        yield [one, other]


@pytest.fixture
def namespace(cluster, controllers):
    name = cluster.add_namespace()
    yield name
    for path in (
        "apis/apps/v1/{}/replicasets",
        "apis/apps/v1/{}/statefulsets",
        "apis/batch/v1/{}/jobs",
        "api/v1/{}/pods",
    ):
        cluster.client.delete(
            "/" + path.format(f"namespaces/{name}"), params={"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        )


def why(cluster, namespace, subject):
    return " ".join(run("why", subject, "-n", namespace, "--kubeconfig", cluster.kubeconfig).stdout.split())


def events(cluster, namespace, reason, kind="Pod"):
    found = cluster.get(f"/api/v1/namespaces/{namespace}/events", fieldSelector=f"reason={reason}")["items"]
    return [each for each in found if each["involvedObject"]["kind"] == kind]


def detours(cluster, namespace):
    response = cluster.client.get(DETOURS)
    lines = response.json()["data"]["detours.jsonl"].splitlines() if response.is_success else []
    return [each for each in map(json.loads, lines) if each["namespace"] == namespace]


def waiting_pod(cluster, namespace):
    def found():
        return [
            p for p in cluster.pods(namespace) if any(c["status"] == "False" for c in p["status"].get("conditions", ()))
        ]

    return eventually(found, "a pod to be unschedulable")[0]


def test_pods_leave_a_full_pool_without_taints_and_those_that_have_a_node_stay(cluster, controllers, namespace):
    cluster.create(workload("ReplicaSet", pod("1", tier="spot"), replicas=4), namespace)
    first = {each["metadata"]["uid"] for each in cluster.bound_pods(namespace, 2)}
    pods = cluster.bound_pods(namespace, 4)
    assert sorted(each["spec"]["nodeName"] for each in pods) == ["spot", "spot", "steady", "steady"]
    assert first < {each["metadata"]["uid"] for each in pods}
    eventually(lambda: len(events(cluster, namespace, "Detoured")) == 2, "an Event on each pod")
    assert "open to tier steady too" in events(cluster, namespace, "Detoured", "ReplicaSet")[0]["message"]
    assert sum(each.metric("poolfit_recreated_pods_total", tier="spot", to="steady") or 0 for each in controllers) == 2
    assert controllers[0].metric("poolfit_detours", tier="spot", to="steady") == 1
    assert "by a detour from tier spot" in findings(cluster)["pod-detoured"]
    assert "verdict detoured" in why(cluster, namespace, "replicaset/app")


def test_a_refusal_ends_the_wait_of_its_own_pod_and_later_pods_do_not_wait(cluster, namespace):
    eventually(lambda: "tier patient" not in json.dumps(cluster.pods(NAMES.namespace)), "an earlier shortage to end")
    cluster.create(workload("ReplicaSet", pod("1", tier="patient"), replicas=3), namespace)
    stuck = waiting_pod(cluster, namespace)
    cluster.create(event(stuck, *SHORTAGES["a full group"], cluster.add_namespace()))
    for each in (*HARMLESS.values(), SHORTAGES["a NodePool's limits"]):  # Karpenter does not manage this tier.
        cluster.create(event(stuck, *each))
    time.sleep(3)
    assert detours(cluster, namespace) == []
    cluster.create(event(stuck, *SHORTAGES["a full group"]))
    cluster.bound_pods(namespace, 3)
    cluster.patch(f"/apis/apps/v1/namespaces/{namespace}/replicasets/app", {"spec": {"replicas": 5}})
    cluster.bound_pods(namespace, 5)
    assert len(events(cluster, namespace, "Detoured")) == 1


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_pod_of_a_misspelt_pool_runs_loose(cluster, namespace, kind):
    cluster.create(workload(kind, pod("1", tier="misspelt")), namespace)
    [running] = cluster.bound_pods(namespace)
    assert (record_of(running)["loose"], running["metadata"]["labels"]["poolfit.dev/detour"]) == (True, "loose")


def test_a_pod_that_nothing_can_help_is_made_again_once_for_each_step(cluster, namespace):
    cluster.create(workload("ReplicaSet", pod("999", tier="chain")), namespace)
    eventually(lambda: any(record_of(each).get("loose") for each in cluster.pods(namespace)), "the last step")
    time.sleep(8)
    assert len(events(cluster, namespace, "SuccessfulCreate", "ReplicaSet")) == 3


def test_what_must_not_be_deleted_is_not_and_an_event_says_why(cluster, controllers, namespace):
    cluster.create(workload("ReplicaSet", pod(tier="strict"), "strict"), namespace)
    cluster.create(workload("Job", pod(tier="misspelt"), "fragile", backoffLimit=0), namespace)
    bare, forged = pod(tier="misspelt"), pod(tier="misspelt")
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "strict", "uid": "other", "controller": True}
    bare["metadata"]["name"], forged["metadata"]["ownerReferences"] = "bare", [owner]
    for each in (bare, forged):
        cluster.create(each, namespace)
    told = eventually(lambda: len(found := events(cluster, namespace, "Stranded")) >= 4 and found, "four Events")
    text = " ".join(each["message"] for each in told)
    for cause in ("tier strict is strict", "backoffLimit 0", "nothing is known to replace", "its ReplicaSet is gone"):
        assert cause in text
    assert {each["involvedObject"]["uid"] for each in told} == {p["metadata"]["uid"] for p in cluster.pods(namespace)}
    assert detours(cluster, namespace) == []
    eventually(lambda: controllers[0].metric("poolfit_stranded_pods", tier="strict") == 1)
    cluster.create(event(cluster.get(f"/api/v1/namespaces/{namespace}/pods/bare"), *SHORTAGES["EKS Auto Mode"]))
    answer = why(cluster, namespace, "bare")
    assert "no instance type has the required offering" in answer
    assert "nothing is known to replace" in answer


def test_a_job_with_retries_to_spare_is_rescued_and_does_not_fail(cluster, namespace):
    cluster.create(workload("Job", pod(tier="misspelt")), namespace)
    cluster.bound_pods(namespace)
    status = cluster.get(f"/apis/batch/v1/namespaces/{namespace}/jobs/app")["status"]
    assert (status["failed"], status.get("conditions")) == (1, None)


def test_a_pod_that_was_admitted_while_the_webhook_was_down_is_mended_in_place(
    cluster, install, controllers, namespace
):
    endpoints, install.endpoints = install.endpoints, []
    install.set_webhook("clientConfig/service/port", 1)
    try:
        eventually(lambda: not record_of(cluster.create(pod(tier="spot"), dryRun="All")), "calls to fail")
        missed, hopeless = (cluster.create(pod(cpu, tier="walled"), namespace) for cpu in ("32", "99"))
        [running] = cluster.bound_pods(namespace)
    finally:
        install.endpoints = endpoints
        install.lead_service_to_loopback()
        install.wait_until_called()
    assert (running["metadata"]["uid"], record_of(running)["added"]) == (
        missed["metadata"]["uid"],
        {"tolerations": [TAINT]},
    )
    for name in ("poolfit_waiting_pods", "poolfit_missed_pods"):
        eventually(lambda name=name: controllers[0].metric(name, tier="walled") == 1, name)
    assert hopeless["metadata"]["uid"] in str(cluster.pods(namespace))


def test_the_controllers_account_can_delete_no_pod_that_has_a_node(cluster, install, namespace):
    cluster.create(workload("ReplicaSet", pod(tier="steady")), namespace)
    [running] = cluster.bound_pods(namespace)
    with install.client_of("poolfit-controller") as account:
        response = account.delete(f"/api/v1/namespaces/{namespace}/pods/{running['metadata']['name']}")
    assert "may delete only pods that have an owner and no node" in response.text


@pytest.mark.parametrize("loss", ["deleted", "damaged"])
def test_losing_the_record_of_detours_costs_a_wait(cluster, controllers, namespace, loss):
    cluster.create(workload("ReplicaSet", pod(tier="misspelt")), namespace)
    cluster.bound_pods(namespace)
    if loss == "deleted":
        cluster.delete(DETOURS)
    else:
        cluster.patch(DETOURS, {"data": {"detours.jsonl": "{\n[]\n"}})
        eventually(
            lambda: sum(each.metric("poolfit_detour_record_faults_total", fault="damaged") for each in controllers)
        )
    cluster.patch(f"/apis/apps/v1/namespaces/{namespace}/replicasets/app", {"spec": {"replicas": 2}})
    cluster.bound_pods(namespace, 2)


def test_the_dashboard_shows_each_kind_of_step(cluster, controllers, namespace, tmp_path):
    cluster.create(workload("ReplicaSet", pod(tier="misspelt")), namespace)
    cluster.bound_pods(namespace)
    wait_for_series(tmp_path, controllers, OF_RESCUE)


def test_a_corrected_policy_gets_a_waiting_pod_made_again_on_its_tier_and_audit_mode_only_reports(
    cluster, install, controllers, namespace
):
    slow = POLICY | {"rescue": {"after": "1h"}}
    corrected = POLICY | {"tiers": POLICY["tiers"] | {"misspelt": tier("steady")}}

    def switch(policy):
        before = [each.metric("poolfit_policy_reloads_total") or 0 for each in (*controllers, *install.replicas)]
        use(install, policy)
        for each, count in zip((*controllers, *install.replicas), before, strict=True):
            eventually(lambda each=each, count=count: (each.metric("poolfit_policy_reloads_total") or 0) > count)

    switch(slow)
    cluster.create(workload("ReplicaSet", pod(tier="misspelt")), namespace)
    stuck = waiting_pod(cluster, namespace)
    switch(corrected | {"mode": "audit"})
    eventually(lambda: events(cluster, namespace, "RescueAudited"), "the report")
    assert waiting_pod(cluster, namespace)["metadata"]["uid"] == stuck["metadata"]["uid"]
    kill(controllers[1].process)
    install.forget(controllers.pop())
    switch(corrected)
    [running] = cluster.bound_pods(namespace)
    assert running["spec"]["nodeSelector"] == {"pool": "steady"}
