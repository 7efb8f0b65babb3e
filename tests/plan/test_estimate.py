"""Nodes, cost and comparisons, as the JSON report gives them."""

import pytest

from tests.support.plans import LARGE, SMALL, deployment, only, tier
from tests.support.pods import GPU, pod, workload
from tests.support.tools import TIERS

MACHINES = {
    "default": "medium",
    "types": [
        {"name": "medium", "vcpus": 2, "memory": "8Gi", "price": 0.2},
        {"name": "bargain", "vcpus": 4, "memory": "16Gi", "price": 0.1},
        {"name": "unpriced", "vcpus": 16, "memory": "64Gi"},
    ],
}


def peers(name, replicas, cpu, **fields):
    return deployment(name, replicas, cpu, "4Gi", runtimeClassName="kata-remote", **fields)


def test_nodes_come_from_packing_and_not_from_dividing_totals(plan):
    report = plan(deployment("web", 10, "1100m"), policy=only(SMALL))
    assert report["tiers"]["small"] == {
        "pods": 10,
        "requests": {"cpuMilli": 11_000, "memoryBytes": 10 * 2**30, "gpus": 0},
        "nodes": 10,
        "utilisation": {"cpu": 0.55, "memory": 0.25, "pods": 0.0091},
        "hourlyCost": 1.0,
        "monthlyCost": 730.0,
        "computed": False,
        "overflow": [],
    }
    assert (report["nodes"], report["hourlyCost"], report["unplaced"], report["moves"]) == (10, 1.0, 0, [])
    assert report["exit"] == 0


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({}, 3),
        ({"more": {"pods": 20}}, 12),
        ({"more": {"pods": 20}, "reserved": {"pods": 10}}, 24),
        ({"reserved": {"cpu": "7600m"}}, 6),
        ({"more": {GPU: 0}}, 3),
    ],
)
def test_reserved_amounts_and_the_pod_limit_take_their_room(plan, fields, nodes):
    assert plan(deployment("a", 240, "10m", "1Mi"), policy=only(tier("t", "8", "8Gi", **fields)))["nodes"] == nodes


def test_pods_without_requests_take_only_a_place_under_the_pod_limit(plan):
    assert plan(deployment("a", 111, None, None), policy=only(SMALL))["nodes"] == 2


def test_gpus_are_packed_like_any_other_resource(plan):
    report = plan(deployment("a", 3, gpus=3), policy=only(tier("gpu", "64", "256Gi", 5, more={GPU: 4})))
    use = report["tiers"]["gpu"]
    assert (use["nodes"], use["requests"]["gpus"], use["utilisation"]["gpus"]) == (3, 9, 0.75)


def test_what_the_policy_does_not_say_is_unknown_and_not_zero(plan):
    rules = only({"default": {}} | tier("unpriced", "2", "4Gi"))
    report = plan([deployment("a", 2), deployment("b", 3, tier="unpriced")], policy=rules)
    assert [(use["nodes"], use["hourlyCost"]) for use in report["tiers"].values()] == [(None, None), (2, None)]
    assert (report["hourlyCost"], report["lowerBound"], report["uncosted"]) == (None, None, 5)


def test_a_partial_cost_says_how_many_pods_it_leaves_out(plan):
    report = plan([deployment("a", 2), deployment("b", 3, tier="default")], policy=only(SMALL | {"default": {}}))
    assert (report["hourlyCost"], report["uncosted"]) == (0.1, 3)
    assert any("leave out 3 pods" in note for note in report["notes"])


def test_computed_names_that_the_pods_need_are_listed(plan):
    pods = [deployment("a", 2, "500m", "4Gi"), deployment("b", 1, "3", "3Gi")]
    report = plan(pods, policy=(TIERS / "gke-ratio.yaml").read_text())
    assert {name: use["pods"] for name, use in report["tiers"].items() if use["computed"]} == {
        "compactocta": 2,
        "sumoduo": 1,
    }
    assert any("must exist as a node pool: compactocta, sumoduo" in note for note in report["notes"])


def test_pods_that_are_not_steered_are_counted_by_reason_and_in_no_tier(plan):
    pods = [workload("DaemonSet", pod("1")), deployment("a", 2), deployment("pinned", 3, nodeName="node-1")]
    report = plan(pods, policy={"tiers": SMALL})
    assert {why: own["pods"] for why, own in report["unsteered"].items()} == {
        "daemonset": 1,
        "no-tier": 2,
        "node-name": 3,
    }
    assert (report["tiers"]["small"]["pods"], report["hourlyCost"], report["exit"]) == (0, None, 0)


@pytest.mark.parametrize("sections", [{}, {"mode": "audit"}, {"onUnplaceable": "deny"}])
def test_unplaceable_pods_are_listed_by_workload_with_the_reason_in_any_mode(plan, sections):
    report = plan([deployment("big", 4, "3"), deployment("web", 2)], policy=only(SMALL, **sections))
    (trouble,) = report["unplaceable"]
    assert (trouble["kind"], trouble["name"], trouble["pods"], trouble["reason"]) == ("Deployment", "big", 4, "no-fit")
    assert "tier small offers cpu 2 a node, and the pod requests 3" in trouble["message"]
    assert (report["unplaced"], report["nodes"], report["exit"]) == (4, 1, 1)


def test_a_pod_that_asks_for_an_unknown_tier_is_placed_with_a_warning(plan):
    report = plan(deployment("web", 2, tier="smal"), policy=only(SMALL))
    assert "unknown tier 'smal'" in report["warnings"][0]["message"]
    assert (report["tiers"]["small"]["pods"], report["exit"]) == (2, 0)


def test_each_peer_pod_takes_one_vm(plan):
    report = plan([peers("a", 3, "1"), peers("b", 2, "10"), peers("c", 1, "99")], policy={"machines": MACHINES})
    types = report["machineTypes"]
    assert {name: (use["pods"], use["hourlyCost"]) for name, use in types.items()} == {
        "medium": (3, 0.6),
        "unpriced": (2, None),
    }
    assert types["medium"]["utilisation"] == {"cpu": 0.5, "memory": 0.5}
    assert (report["hourlyCost"], report["lowerBound"], report["uncosted"], report["unplaced"]) == (0.6, 0.3, 3, 1)


def test_a_comparison_names_the_workloads_that_move_and_the_change_in_nodes_and_cost(plan):
    pods = [deployment("web", 8), deployment("stays", 1, tier="small")]
    report = plan(pods, policy=only(LARGE | SMALL), against=only(SMALL | LARGE))
    assert [(move["name"], move["from"], move["to"], move["pods"]) for move in report["moves"]] == [
        ("web", "small", "large", 8)
    ]
    assert report["change"]["nodes"] == {"before": 5, "after": 2, "difference": -3, "pods": 9}
    assert report["change"]["hourlyCost"] == {"before": 0.5, "after": 0.4, "difference": -0.1, "pods": 9}
    assert (report["against"]["tiers"]["small"]["pods"], report["exit"]) == (9, 0)


def test_a_change_of_machine_type_is_a_move(plan):
    priced = {**MACHINES, "types": MACHINES["types"][:2]}
    report = plan(
        peers("a", 3, "1"), policy={"machines": {**priced, "strategy": "cheapest"}}, against={"machines": priced}
    )
    assert [(move["fromMachineType"], move["toMachineType"]) for move in report["moves"]] == [("medium", "bargain")]
    assert report["change"]["hourlyCost"]["difference"] == -0.3


@pytest.mark.parametrize(
    "new",
    [
        only(SMALL),
        only(SMALL | {"large": {"nodeSelector": {"pool": "large"}}}),
        only(SMALL | tier("large", "8", "32Gi", auto=False)),
    ],
    ids=["unplaceable", "unsized", "unpriced"],
)
def test_pods_that_drop_out_of_the_cost_do_not_look_like_a_saving(plan, new):
    report = plan(
        [deployment("web", 4), deployment("big", 5, "8", tier="large")], policy=new, against=only(SMALL | LARGE)
    )
    assert report["hourlyCost"] < report["against"]["hourlyCost"]
    assert report["change"]["hourlyCost"] == {"before": 0.2, "after": 0.2, "difference": 0, "pods": 4}


def test_the_pods_that_both_policies_place_are_packed_again_on_their_own(plan):
    report = plan([deployment("web", 8), deployment("big", 5, "8")], policy=only(SMALL), against=only(LARGE))
    assert report["change"]["nodes"] == {"before": 1, "after": 4, "difference": 3, "pods": 8}
    assert ([trouble["name"] for trouble in report["change"]["newlyUnplaceable"]], report["exit"]) == (["big"], 1)


def test_a_pod_that_was_already_unplaceable_does_not_fail_a_comparison(plan):
    report = plan(deployment("huge", 2, "64"), policy=only(SMALL), against=only(LARGE))
    assert (report["unplaced"], report["change"]["newlyUnplaced"], report["moves"], report["exit"]) == (2, 0, [], 0)
    assert report["change"]["hourlyCost"] is None
