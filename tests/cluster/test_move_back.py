"""`moveBack` as it is installed, with the real scheduler and controller manager, and the shipped rights."""

import time
from contextlib import ExitStack

import pytest

from tests.support.autoscaler import Autoscaler, Pool
from tests.support.clusters import node
from tests.support.commands import findings
from tests.support.install import NAMES
from tests.support.moves import RECIPE
from tests.support.moving import stage_in
from tests.support.pods import pod, workload
from tests.support.processes import eventually
from tests.support.prometheus import OF_MOVES, alerts_on, wait_for_series
from webhook.cluster.api import MERGE_PATCH


def quick(**move_back):
    """With waits that a test can afford."""
    return RECIPE | {"moveBack": RECIPE["moveBack"] | {"minAge": "0s", "settle": "1s", **move_back}}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with stage_in(tmp_path_factory.mktemp("back"), "controller", "rescue", "move-back") as stage:
        yield stage


@pytest.fixture(scope="module")
def controllers(stage):
    stage.use(quick())
    with ExitStack() as stack:
        started = [stack.enter_context(stage.install.controller()) for _ in range(2)]
        eventually(lambda: sum("rescues" in each for each in stage.install.published().values()) == 2, "both")
        yield started


@pytest.fixture
def namespace(stage, controllers):
    stage.use(quick())
    stage.cluster.add_node("steady", {"pool": "on-demand"})
    yield stage.cluster.add_namespace()
    stage.clear()


def total(controllers, name, **labels):
    return sum(each.metric(name, **labels) or 0 for each in controllers)


def test_after_a_shortage_the_pods_go_back_to_spot_once_each_and_not_before(stage, controllers, namespace, tmp_path):
    spot = Pool("spot", [node("spot", cpu=4)], in_stock=False)
    with Autoscaler(stage.cluster, [spot], reports=True):
        stage.cluster.create(workload("Deployment", pod("1"), "web", replicas=10), namespace)
        marked = pod("1", tier="spot", annotations={"karpenter.sh/do-not-disrupt": "true"})
        stage.cluster.create(workload("Deployment", marked, "marked", replicas=2), namespace)
        stage.cluster.create(workload("Deployment", pod("1", tier="spot"), "api", replicas=3), namespace)
        stage.wait_for(namespace, {"on-demand": 15})
        eventually(lambda: len(stage.placeholders()) == 12, "a placeholder for each pod, and two probes")
        time.sleep(3)
        assert stage.evicted(namespace) == []
        assert controllers[0].metric("poolfit_running_pods", tier="spot", verdict="detoured") == 12

        before = stage.witness.mark()
        spot.in_stock = True
        stage.wait_for(namespace, {"on-demand": 3, "spot": 7}, "web", seconds=150)
        stage.wait_for(namespace, {"spot": 3}, "api")
    eventually(
        lambda: total(controllers, "poolfit_moves_total", tier="spot", result="moved") == 10, "all to be counted"
    )
    assert (len(stage.evicted(namespace)), stage.pools(namespace, "marked")) == (10, {"on-demand": 2})
    assert stage.witness.least_ready == before
    eventually(lambda: not stage.placeholders(), "the placeholders to go")
    told = stage.cluster.get(
        f"/api/v1/namespaces/{namespace}/events", fieldSelector="reason=Moved,involvedObject.kind=ReplicaSet"
    )
    assert len(told["items"]) == 10
    wait_for_series(tmp_path, controllers, OF_MOVES)


def test_a_split_is_mended_only_once_the_last_replica_has_the_policy(stage, namespace):
    stage.cluster.add_node("spot", {"pool": "spot"})
    all_spot = {"mixed": RECIPE["tiers"]["mixed"] | {"split": [{"tier": "spot", "percent": 100}]}}
    stage.use(quick() | {"tiers": RECIPE["tiers"] | all_spot})
    stage.deploy(namespace, "web", replicas=4)
    stage.wait_for(namespace, {"spot": 4})
    with stage.install.speaking_for("slow", {"role": "webhook", "policy": "an-older-one"}):
        stage.use(quick(), but="slow")
        assert "slow" in findings(stage.cluster)["replica-stale"]
        time.sleep(3)
        assert (stage.witness.made[f"{namespace}/web"], stage.evicted(namespace)) == (4, [])
    stage.wait_for(namespace, {"on-demand": 2, "spot": 2})
    time.sleep(2)
    assert len(stage.evicted(namespace)) == 2


def test_running_pods_stay_when_the_default_tier_becomes_a_split(stage, controllers, namespace):
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.use(quick() | {"defaultTier": "on-demand"})
    stage.deploy(namespace, "web", replicas=10)
    stage.wait_for(namespace, {"on-demand": 10})
    stage.use(quick())
    eventually(lambda: controllers[0].metric("poolfit_running_pods", tier="spot"), "the controller to see them")
    time.sleep(3)
    assert (stage.witness.made[f"{namespace}/web"], stage.evicted(namespace)) == (10, [])


def overflowed(stage, namespace, *names, replicas=2):
    """Workloads that have left spot, before spot has a node again."""
    with Autoscaler(stage.cluster, [], reports=True):
        for name in names:
            stage.deploy(namespace, name, pod("1", tier="spot"), replicas)
        stage.wait_for(namespace, {"on-demand": replicas * len(names)})


def test_a_workload_that_leaves_spot_again_backs_off(stage, namespace):
    overflowed(stage, namespace, "web")
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.wait_for(namespace, {"spot": 2})
    eventually(lambda: not stage.record()["moves"], "the last move to end")
    stage.cluster.delete("/api/v1/nodes/spot")
    with Autoscaler(stage.cluster, [], reports=True):
        stage.cluster.delete(f"/api/v1/namespaces/{namespace}/pods")
        stage.wait_for(namespace, {"on-demand": 2})
    stage.cluster.add_node("spot", {"pool": "spot"})
    time.sleep(5)
    assert len(stage.evicted(namespace)) == 2


def test_an_only_replica_moves_when_the_policy_says_so_and_without_a_gap(stage, namespace):
    overflowed(stage, namespace, "web", replicas=1)
    stage.cluster.add_node("spot", {"pool": "spot"})
    before = stage.witness.mark()
    time.sleep(3)
    assert stage.pools(namespace) == {"on-demand": 1}
    stage.use(quick(includeSingle=True))
    stage.wait_for(namespace, {"spot": 1})
    assert stage.witness.least_ready == before


def test_two_failures_stop_all_moves_to_the_tier_and_raise_an_alert(stage, controllers, namespace, tmp_path):
    overflowed(stage, namespace, "a", "b", "c", "d")
    stage.kubelets.works = lambda each, seconds: each["spec"]["nodeName"] == "steady" or seconds < 0.7
    before, made_before = stage.witness.mark(), sum(stage.witness.made[f"{namespace}/{app}"] for app in "abcd")
    stage.use(quick(settle="30s"))
    stage.cluster.add_node("spot", {"pool": "spot"})
    [braked, *_] = eventually(
        lambda: [each for each in controllers if each.metric("poolfit_braked_tiers", tier="spot")]
    )
    with alerts_on(tmp_path, stage.install.replicas[0], braked) as alerts:
        eventually(lambda: "PoolfitMovesBraked" in (alerts() or ()), "the alert")
    assert "spot" in findings(stage.cluster)["tier-braked"]
    stage.wait_for(namespace, {"on-demand": 8})
    made = sum(stage.witness.made[f"{namespace}/{app}"] for app in "abcd") - made_before
    assert (made, stage.evicted(namespace), stage.released(), stage.witness.least_ready) == (2, [], [], before)


@pytest.mark.parametrize("scope", ["cluster", "namespace"])
def test_a_pause_undoes_the_move_under_way_and_lets_no_other_begin(stage, controllers, namespace, scope):
    overflowed(stage, namespace, "web")
    stage.kubelets.works = lambda each, seconds: each["spec"]["nodeName"] == "steady"
    stage.cluster.add_node("spot", {"pool": "spot"})
    eventually(lambda: len(stage.cluster.pods(namespace)) == 3, "a replacement")
    with stage.install.paused(NAMES.namespace if scope == "cluster" else namespace):
        eventually(lambda: not stage.released() and len(stage.cluster.pods(namespace)) == 2, "the move to be undone")
        eventually(lambda: controllers[0].metric("poolfit_paused", scope=scope) == 1, "the metric")
        assert "paused" in findings(stage.cluster)
        stage.kubelets.reset()
        stage.forget_back_offs()
        time.sleep(3)
        assert (stage.pools(namespace), stage.evicted(namespace)) == ({"on-demand": 2}, [])
    stage.wait_for(namespace, {"spot": 2})


def test_nothing_is_moved_back_while_the_webhook_is_down(stage, controllers, namespace):
    overflowed(stage, namespace, "web")
    stage.install.stop_replicas()
    stage.cluster.add_node("spot", {"pool": "spot"})
    eventually(lambda: any("no replica of the webhook" in each.log.read_text() for each in controllers), "the reason")
    assert (stage.released(), stage.evicted(namespace)) == ([], [])
    stage.use(quick())
    stage.wait_for(namespace, {"spot": 2}, "web")


@pytest.fixture
def account(stage):
    with stage.install.client_of("poolfit-controller") as client:
        yield client


def test_the_controllers_account_can_make_no_pod_but_a_placeholder(account, namespace):
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    volumes = [{"name": "v", "secret": {"secretName": "poolfit-tls"}}]
    reader = pod(labels={"poolfit.dev/placeholder": "controller"}, securityContext=security, volumes=volumes)
    narrow = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    reader["spec"]["containers"][0]["securityContext"] = narrow
    assert "a placeholder only sleeps" in account.post(f"/api/v1/namespaces/{NAMES.namespace}/pods", json=reader).text
    assert "only as a dry run" in account.post(f"/api/v1/namespaces/{namespace}/pods", json=pod()).text
    assert account.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod()).is_success


def test_the_controllers_account_can_release_a_pod_and_not_hand_it_to_another_owner(stage, account, namespace):
    stage.deploy(namespace, "web", pod(tier="on-demand"), 1)
    [meta] = (each["metadata"] for each in stage.cluster.bound_pods(namespace))
    [owner], hashed = meta["ownerReferences"], meta["labels"]["pod-template-hash"]
    labels, let_go = {"pod-template-hash": None, "poolfit.dev/moving": hashed}, owner | {"controller": False}
    changes = {
        "a release": {"labels": labels, "ownerReferences": [let_go]},
        "no owner": {"labels": labels, "ownerReferences": None},
        "another owner": {"labels": labels, "ownerReferences": [let_go | {"uid": "other"}]},
        "another hash": {"labels": labels | {"poolfit.dev/moving": "other"}, "ownerReferences": [let_go]},
        "out of its Service": {"labels": labels | {"app": None}, "ownerReferences": [let_go]},
        "the owner alone": {"ownerReferences": [let_go]},
    }
    path, headers = f"/api/v1/namespaces/{namespace}/pods/{meta['name']}?dryRun=All", {"Content-Type": MERGE_PATCH}
    answers = {name: account.patch(path, json={"metadata": each}, headers=headers) for name, each in changes.items()}
    assert [name for name, each in answers.items() if "poolfit's controller may" not in each.text] == ["a release"]
    assert answers["a release"].is_success
