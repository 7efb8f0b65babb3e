"""`moveBack` as it is installed, with the real scheduler and controller manager, and the shipped rights."""

import json
import time
from contextlib import ExitStack, closing

import httpx
import pytest
import yaml
from webhook.controller.leader import Leader
from webhook.fleet.move.lease import announce
from webhook.fleet.move.progress import Move, Progress

from tests.support.autoscaler import Autoscaler, Pool
from tests.support.clusters import node
from tests.support.install import NAMES
from tests.support.manual import blocks
from tests.support.moving import stage_in
from tests.support.pods import pod, workload
from tests.support.processes import eventually, kill
from tests.support.prometheus import OF_MOVES, wait_for_series
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.installation import Installation
from webhook.engine.pod import Owner
from webhook.fleet.owners import WorkloadName

[RECIPE] = [yaml.safe_load(block) for block in blocks("docs/spot.md", "yaml") if "moveBack" in block]


def quick(**move_back):
    """The manual's policy, with waits that a test can afford."""
    return RECIPE | {"moveBack": RECIPE["moveBack"] | {"minAge": "0s", **move_back}}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with stage_in(tmp_path_factory.mktemp("back"), "controller", "rescue", "move-back") as stage:
        yield stage


@pytest.fixture(scope="module")
def controllers(stage):
    stage.use(quick())
    with ExitStack() as stack:
        started = [stack.enter_context(stage.install.controller()) for _ in range(2)]
        eventually(lambda: stage.cluster.client.get(lease("poolfit-rescue")).is_success, "the controllers' Lease")
        yield started


@pytest.fixture
def namespace(stage, controllers):
    stage.use(quick())
    stage.cluster.add_node("steady", {"pool": "on-demand"})
    yield stage.cluster.add_namespace()
    stage.kubelets.starts = lambda _: True
    stage.clear()


def lease(name):
    return f"/apis/coordination.k8s.io/v1/namespaces/{NAMES.namespace}/leases/{name}"


def histories(stage):
    return json.loads(stage.cluster.get(lease("poolfit-move-back"))["metadata"]["annotations"]["poolfit.dev/moves"])[
        "histories"
    ]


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
        eventually(lambda: len(stage.placeholders()) == 2, "a placeholder for each workload")
        time.sleep(3)
        assert stage.evicted(namespace) == []
        assert controllers[0].metric("poolfit_running_pods", tier="spot", verdict="detoured") == 12

        spot.in_stock = True
        stage.wait_for(namespace, {"on-demand": 3, "spot": 7}, "web", seconds=150)
        stage.wait_for(namespace, {"spot": 3}, "api")
    eventually(
        lambda: total(controllers, "poolfit_moves_total", tier="spot", result="moved") == 10, "all to be counted"
    )
    assert (len(stage.evicted(namespace)), stage.pools(namespace, "marked")) == (10, {"on-demand": 2})
    assert stage.kubelets.most_down["all"] == 1
    eventually(lambda: not stage.placeholders(), "the placeholders to go")
    told = stage.cluster.get(
        f"/api/v1/namespaces/{namespace}/events", fieldSelector="reason=Moved,involvedObject.kind=ReplicaSet"
    )
    assert len(told["items"]) == 10
    wait_for_series(tmp_path, controllers, OF_MOVES)


def test_a_split_under_its_floor_is_mended_once_the_webhook_has_had_time_for_the_policy(stage, namespace):
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.use(
        quick()
        | {
            "tiers": RECIPE["tiers"]
            | {"mixed": RECIPE["tiers"]["mixed"] | {"split": [{"tier": "spot", "percent": 100}]}}
        }
    )
    stage.cluster.create(workload("Deployment", pod("1"), "web", replicas=4), namespace)
    stage.wait_for(namespace, {"spot": 4})
    time.sleep(5)  # The pods are then older than minAge, and only the policy is not.
    changed = time.monotonic()
    stage.use(quick(minAge="5s"))
    eventually(lambda: stage.evicted(namespace), "an eviction")
    assert time.monotonic() > changed + 5
    stage.wait_for(namespace, {"on-demand": 2, "spot": 2})
    time.sleep(2)
    assert len(stage.evicted(namespace)) == 2


def overflowed(stage, namespace, *names):
    """Workloads of two pods that have left spot, before spot has a node again."""
    with Autoscaler(stage.cluster, [], reports=True):
        for name in names:
            stage.cluster.create(workload("Deployment", pod("1", tier="spot"), name, replicas=2), namespace)
        stage.wait_for(namespace, {"on-demand": 2 * len(names)})


def test_a_workload_that_leaves_spot_again_backs_off(stage, namespace):
    overflowed(stage, namespace, "web")
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.wait_for(namespace, {"spot": 2})
    stage.cluster.delete("/api/v1/nodes/spot")
    with Autoscaler(stage.cluster, [], reports=True):
        stage.cluster.delete(f"/api/v1/namespaces/{namespace}/pods")
        stage.wait_for(namespace, {"on-demand": 2})
    stage.cluster.add_node("spot", {"pool": "spot"})
    time.sleep(5)
    assert len(stage.evicted(namespace)) == 2


def test_of_a_command_and_a_controller_that_are_about_to_evict_only_one_does(stage):
    names = Installation(stage.cluster.add_namespace())
    move = Move(WorkloadName("Deployment", "shop", "web"), Owner(), "web-1", "uid", "spot", [], time.time(), (0, []))
    with closing(Api(stage.cluster.kubeconfig)) as api:
        leader = Leader(api, names)
        leader.keep_up(Progress())
        announce(api, names, move)
        with pytest.raises(ClusterError, match="modified"):
            leader.commit(Progress([move]))
        assert not leader.stands_back
        eventually(lambda: leader.keep_up(Progress()) == Progress() and leader.leads, "the controller to lead again")
        assert leader.stands_back
        leader.commit(Progress([move]))
        with pytest.raises(ClusterError, match="the controller is moving a pod of Deployment shop/web"):
            announce(api, names, move)


def test_nothing_is_moved_back_while_the_newest_pod_has_missed_the_webhook(stage, controllers, namespace):
    overflowed(stage, namespace, "web")
    time.sleep(1)  # A pod's age is kept in seconds.
    stage.install.stop_replicas()
    stage.cluster.create(pod(), namespace)
    eventually(lambda: all("the webhook may be down" in each.log.read_text() for each in controllers), "the warning")
    stage.cluster.add_node("spot", {"pool": "spot"})
    stage.use(quick())
    assert stage.evicted(namespace) == []
    stage.cluster.create(pod(tier="on-demand"), namespace)
    stage.wait_for(namespace, {"spot": 2}, "web")


def test_the_controllers_account_can_make_no_pod_but_a_placeholder(stage):
    token = stage.cluster.kubectl("create", "token", "poolfit-controller", "-n", NAMES.namespace).stdout.strip()
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    reader = pod(
        labels={"poolfit.dev/placeholder": "controller"},
        securityContext=security,
        volumes=[{"name": "v", "secret": {"secretName": "poolfit-tls"}}],
    )
    reader["spec"]["containers"][0]["securityContext"] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    url, headers = f"{stage.cluster.url}/api/v1/namespaces/{NAMES.namespace}/pods", {"Authorization": f"Bearer {token}"}
    assert (
        "a placeholder only sleeps"
        in httpx.post(url, json=reader, verify=stage.cluster.trust, headers=headers, trust_env=False).text
    )


def test_a_controller_that_is_killed_halfway_is_succeeded_and_no_second_pod_goes_down(stage, controllers, namespace):
    overflowed(stage, namespace, "one", "two")
    stage.kubelets.starts = lambda _: False
    stage.cluster.add_node("spot", {"pool": "spot"})
    eventually(lambda: stage.evicted(namespace), "the first eviction")
    holder = stage.cluster.get(lease("poolfit-move-back"))["spec"]["holderIdentity"]
    for each in controllers:
        kill(each.process)
    with stage.install.controller():
        eventually(
            lambda: stage.cluster.get(lease("poolfit-move-back"))["spec"]["holderIdentity"] != holder, "a successor"
        )
        time.sleep(3)
        assert len(stage.evicted(namespace)) == 1
        stage.kubelets.starts = lambda _: True
        stage.wait_for(namespace, {"spot": 4})
        eventually(lambda: not stage.placeholders(), "the placeholders to go")
    assert (len(stage.evicted(namespace)), stage.kubelets.most_down["all"]) == (4, 1)
    assert all(each["strikes"] == 0 for name, each in histories(stage).items() if namespace in name)
