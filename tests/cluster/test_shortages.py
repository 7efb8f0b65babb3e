"""The policy of `init --spot` through a stock-out, on a real control plane and with the shipped rights."""

import json
import time

import pytest
import yaml

from tests.support.autoscaler import Autoscaler, Pool
from tests.support.autoscaler_events import event
from tests.support.clusters import ZONE, node
from tests.support.commands import findings, run
from tests.support.install import NAMES
from tests.support.moving import stage_in
from tests.support.pods import pod, record_of, workload
from tests.support.processes import eventually
from tests.support.prometheus import wait_for_series

SPARE = {"key": "poolfit.dev/overflow", "value": "true", "effect": "NoSchedule"}
SPOT = node("spot", cpu=3)


def written(*flags):
    """Each wait is five minutes, which no test sits out. So whatever goes on here was not held back by one."""
    pools = json.dumps({"kind": "List", "items": [SPOT, node("on-demand", cpu=64)]})
    policy = yaml.safe_load(run("init", "-", "--spot", "--by", "pool", *flags, stdin=pools).stdout)
    return policy | {"mode": "enforce", "moveBack": policy["moveBack"] | {"minAge": "0s", "settle": "1s"}}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with stage_in(tmp_path_factory.mktemp("short"), "controller", "rescue", "move-back") as stage:
        stage.use(written("--spare-pool"))
        yield stage


@pytest.fixture
def controller(stage):
    with stage.install.controller() as controller:
        eventually(lambda: any("rescues" in each for each in stage.install.published().values()), "the controller")
        yield controller


@pytest.fixture
def namespace(stage):
    stage.use(written("--spare-pool"))
    stage.cluster.add_node("steady", {"pool": "on-demand"})
    yield stage.cluster.add_namespace()
    stage.clear()


def pools(spot_in_stock):
    spare = node("spare", {SPARE["key"]: "true"}, taints=[SPARE], cpu=16)
    return Pool("spare", [spare]), Pool("spot", [SPOT], in_stock=spot_in_stock)


def submit_batch(stage, namespace, name):
    """A Job without retries, a bare pod and a custom controller's pod."""
    cluster = stage.cluster
    cluster.create(workload("Job", pod("1"), f"job-{name}", backoffLimit=0), namespace)
    cluster.create(pod("1", labels={"app": f"bare-{name}"}), namespace)
    runner = cluster.create({"kind": "ConfigMap", "metadata": {"name": name}}, namespace)["metadata"]
    manifest = pod("1", labels={"app": f"runner-{name}"})
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": runner["uid"], "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    cluster.create(manifest, namespace)


def reasons(stage, namespace):
    query = "source=poolfit-controller,involvedObject.kind=Pod"
    return [
        each["reason"]
        for each in stage.cluster.get(f"/api/v1/namespaces/{namespace}/events", fieldSelector=query)["items"]
    ]


def is_known_short(stage):
    return "is short" in record_of(stage.cluster.create(pod("1"), dryRun="All"))["message"]


def test_batch_work_runs_on_spot_and_in_a_shortage_only_the_first_pods_wait_and_none_is_deleted(
    stage, namespace, controller, tmp_path
):
    spare, spot = pools(spot_in_stock=True)
    with Autoscaler(stage.cluster, [spare, spot], reports=True):
        submit_batch(stage, namespace, "early")
        stage.wait_for(namespace, {"spot": 3})
        spot.in_stock = False
        submit_batch(stage, namespace, "caught")
        stage.wait_for(namespace, {"spot": 3, "spare": 3})
        eventually(lambda: is_known_short(stage), "the shortage to be known")
        helped = reasons(stage, namespace)

        submit_batch(stage, namespace, "late")
        stage.deploy(namespace, "web", replicas=4)
        stage.wait_for(namespace, {"spot": 3, "spare": 6, "on-demand": 4})
        assert (reasons(stage, namespace), set(helped)) == (helped, {"Overflowed"})
        assert sum(count for app, count in stage.witness.made.items() if app.startswith(namespace)) == 13

        assert [controller.metric("poolfit_short_tiers", tier=name) for name in ("spot", "batch")] == [1, 1]
        assert "TierShort" in reasons(stage, NAMES.namespace)
        assert "tier spot is short" in findings(stage.cluster)["tier-short"]
        why = run("why", "deployment/web", "-n", namespace, "--kubeconfig", stage.cluster.kubeconfig).stdout
        assert "Tier spot is short: for 1 minute" in why
        wait_for_series(tmp_path, [controller], ["_short_"])

        spot.in_stock = True
        stage.wait_for(namespace, {"spot": 3, "on-demand": 1}, "web")
        eventually(lambda: not stage.placeholders(), "the placeholders to go")
    assert (is_known_short(stage), "TierRecovered" in reasons(stage, NAMES.namespace)) == (False, True)


def test_a_shortage_outlasts_a_restart_and_ends_with_the_last_controller(stage, namespace):
    with Autoscaler(stage.cluster, pools(spot_in_stock=False), reports=True):
        for is_first in (True, False):
            with stage.install.controller():
                if is_first:
                    eventually(lambda: any("rescues" in each for each in stage.install.published().values()))
                    stage.cluster.create(pod("1"), namespace)
                eventually(lambda: is_known_short(stage), "the shortage to be known")
            eventually(lambda: not is_known_short(stage), "the shortage to be forgotten")


@pytest.mark.parametrize("spot_nodes", [0, 1])
def test_no_pod_and_no_event_of_a_team_marks_a_tier_that_can_grow(stage, namespace, controller, spot_nodes):
    quick = written("--spare-pool")
    for name in ("spot", "batch"):
        quick["tiers"][name]["overflow"]["after"] = "8s"
    stage.use(quick)
    told = len([each for each in reasons(stage, NAMES.namespace) if each == "TierShort"])
    _, spot = pools(spot_in_stock=True)
    for number in range(spot_nodes):
        stage.cluster.add_node(f"full-{number}", {"pool": "spot"}, cpu="3")
        stage.cluster.create(pod("3", nodeName=f"full-{number}"), namespace)
    stuck = stage.cluster.create(pod("1", tier="batch"), namespace)
    refusal = "pod didn't trigger scale-up: 1 max node group size reached"
    stage.cluster.create(event(stuck, "cluster-autoscaler", "NotTriggerScaleUp", refusal))
    probes = eventually(lambda: stage.placeholders()[1:] and stage.placeholders(), "the probes")
    for probe in probes:
        forged = event(probe, "cluster-autoscaler", "NotTriggerScaleUp", refusal)
        forged["metadata"]["namespace"] = forged["involvedObject"]["namespace"] = namespace
        stage.cluster.create(forged)
    time.sleep(1.5)
    with Autoscaler(stage.cluster, [spot], reports=True):
        eventually(lambda: not stage.placeholders(), "the probes to get a node")
    assert reasons(stage, NAMES.namespace).count("TierShort") == told


@pytest.mark.parametrize("told_by", ["scheduler", "autoscaler"])
def test_nor_does_a_pod_whose_anti_affinity_keeps_the_probes_away(stage, namespace, controller, told_by):
    quick = written("--spare-pool")
    for name in ("spot", "batch"):
        quick["tiers"][name]["overflow"]["after"] = "3s"
    stage.use(quick)
    stage.cluster.add_node("spot", {"pool": "spot"}, cpu="3")
    against_all = [{"topologyKey": "pool", "labelSelector": {}, "namespaceSelector": {}}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": against_all}}
    stage.cluster.create(pod("3" if told_by == "autoscaler" else "1m", nodeName="spot", affinity=affinity), namespace)
    stage.cluster.create(pod("1", tier="batch"), namespace)
    for probe in eventually(lambda: stage.placeholders()[1:] and stage.placeholders(), "the probes"):
        causes = "1 max node group size reached, 1 node(s) didn't satisfy existing pods anti-affinity rules"
        if told_by == "autoscaler":
            stage.cluster.create(event(probe, "cluster-autoscaler", "NotTriggerScaleUp", causes))
    time.sleep(6)
    assert (controller.metric("poolfit_short_tiers", tier="batch"), len(stage.placeholders())) == (0, 2)


def test_a_jobs_pod_that_is_evicted_from_spot_is_retried_on_demand_and_the_next_runs_on_spot(stage, namespace):
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.cluster.create(workload("Job", pod("1"), "render", completions=2), namespace)
    [first] = stage.cluster.bound_pods(namespace)
    stage.wait_for(namespace, {"spot": 1})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first["metadata"]["name"]}}
    stage.cluster.client.post(
        f"/api/v1/namespaces/{namespace}/pods/{first['metadata']['name']}/eviction", json=eviction
    )
    stage.wait_for(namespace, {"on-demand": 1})
    [retry] = (each for each in stage.cluster.pods(namespace) if each["spec"]["nodeName"] == "steady")
    assert (record_of(retry)["reason"], retry["metadata"]["labels"]["poolfit.dev/retry-of"]) == (
        "retry",
        first["metadata"]["uid"],
    )
    assert stage.move()[1]["stay"] == []
    stage.kubelets.succeeds = lambda each, _: each["spec"]["nodeName"] == "steady"
    stage.wait_for(namespace, {"spot": 1})


def test_doctor_says_when_batch_work_only_prefers_spot(stage, namespace):
    stage.cluster.add_node("spot", {"pool": "spot"})
    submit_batch(stage, namespace, "a")
    stage.wait_for(namespace, {"spot": 3})
    assert "batch-only-prefers" not in findings(stage.cluster)
    stage.use(written())
    assert "only prefer tier batch" in findings(stage.cluster)["batch-only-prefers"]


def test_a_zone_spread_that_fell_back_for_want_of_spot_nodes_is_named_and_returns(stage, namespace, controller):
    stage.cluster.delete("/api/v1/nodes/steady")
    for zone in "abc":
        stage.cluster.add_node(f"steady-{zone}", {"pool": "on-demand", ZONE: zone})
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    spot = Pool("spot", [node("spot", {ZONE: zone}) for zone in "abc"], in_stock=False)
    eventually(lambda: stage.install.replicas[0].metric("poolfit_objects_cached", resource="nodes") == 3)
    with Autoscaler(stage.cluster, [spot], reports=True):
        stage.deploy(namespace, "web", pod("1", topologySpreadConstraints=[spread]), replicas=6)
        stage.wait_for(namespace, {"on-demand": 6})
        staying = stage.move()[1]["stay"]
        assert [(each["verdict"], ZONE in each["reason"]) for each in staying] == [("kept-off", True)] * 5
        assert "not on tier spot" in findings(stage.cluster)["pod-kept-off"]
        spot.in_stock = True
        stage.wait_for(namespace, {"on-demand": 1, "spot": 5})
    assert stage.pools(namespace, key=ZONE) == {"a": 2, "b": 2, "c": 2}
