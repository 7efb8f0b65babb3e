"""The preview of life without poolfit: a plan under the policy {}."""

import pytest

from tests.support.clusters import node, snapshot
from tests.support.plans import only, replicas_on, tied
from tests.support.pods import pod

TAINT = {"key": "capacity", "value": "spot", "effect": "NoSchedule"}
NODES = [node("steady"), node("spot", taints=[TAINT], cpu=16)]
SPOT = only({"spot": {"nodeSelector": {"pool": "spot"}, "tolerations": [TAINT]}})
NOTHING = "{}"


def on_spot(name, count=2, cpu="1", **spec):
    return replicas_on(name, ["spot-1"] * count, pod(cpu, **spec), SPOT, snapshot(*NODES))


def found(troubles):
    return [(each["name"], each["pods"], each["reason"]) for each in troubles]


@pytest.mark.parametrize("nodes", [NODES, []], ids=["by the nodes", "by the record"])
def test_pods_that_lose_a_toleration_are_named(plan, run, nodes):
    report = plan([*on_spot("web"), *nodes], policy=NOTHING)
    assert (found(report["warnings"]), report["exit"]) == ([("web", 2, "loses-toleration")], 0)
    assert "lose the toleration capacity=spot:NoSchedule" in report["warnings"][0]["message"]
    assert run([*on_spot("web"), *nodes], policy=NOTHING).stdout.endswith("see the warnings on 1 workload.\n")


@pytest.mark.parametrize("against", [None, SPOT])
@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"affinity": tied("podAffinity", "web")}, "must run beside pods that stay on tainted nodes"),
        ({"nodeSelector": {"pool": "spot"}}, "every node that they may use is tainted"),
        ({"cpu": "8"}, "no node that they tolerate is large enough"),
    ],
)
def test_pods_that_no_other_node_would_take_fail_the_plan(plan, spec, cause, against):
    report = plan([*on_spot("web"), *on_spot("tied", 1, **spec), *NODES], policy=NOTHING, against=against)
    assert (found(report["failures"]), report["exit"]) == ([("tied", 1, "stranded")], 1)
    assert cause in report["failures"][0]["message"]


def test_a_full_node_is_no_obstacle_since_its_pool_can_grow(plan):
    full = replicas_on("filler", ["steady-1"], pod("4"))
    assert plan([*on_spot("web"), *full, *NODES], policy=NOTHING)["failures"] == []


def test_nothing_is_lost_with_a_toleration_of_the_pods_own_without_the_taint_or_under_the_same_policy(plan):
    follower = on_spot("tied", 1, affinity=tied("podAffinity", "web"))
    for objects, rules in (
        ([*on_spot("web", tolerations=[TAINT]), *NODES], NOTHING),
        ([*on_spot("web"), *follower, node("steady"), node("spot")], NOTHING),
        ([*on_spot("web"), *follower, *NODES], SPOT),
    ):
        report = plan(objects, policy=rules)
        assert {"loses-toleration", "stranded"}.isdisjoint(each["reason"] for each in report["warnings"])
        assert report["failures"] == []
