"""Where pods run now, beside where they would go."""

import re

import pytest

from tests.support.clusters import node
from tests.support.plans import deployment, only, replicas_on
from tests.support.pods import pod, workload

NODES = [node(name) for name in ("blue", "green")]
BLUE, GREEN = (only({"general": {"nodeSelector": {"pool": name}}}) for name in ("blue", "green"))
POOLS = {name: {"nodeSelector": {"pool": name}} for name in ("blue", "green")}


def on(*pools, under=None):
    """Pods of Deployment web, one on a node of each of these pools."""
    return replicas_on("web", [f"{pool}-1" for pool in pools], under=under)


def moves(report):
    return [(move["name"], move["pods"], move["pool"], move["selector"]) for move in report["running"]["moves"]]


@pytest.mark.parametrize("nodes", [NODES, []], ids=["by the nodes", "by the record"])
def test_a_changed_selector_is_a_move(plan, nodes):
    objects = [*on("blue", "blue", under=BLUE), *nodes]
    assert plan(objects, policy=BLUE)["running"] == {"pods": 2, "moved": 0, "moves": []}
    assert moves(plan(objects, policy=GREEN)) == [("web", 2, "pool=blue", "pool=green")]


def test_a_changed_selector_is_a_move_between_policies_too(plan, run):
    report = plan(deployment("web", 3), policy=GREEN, against=BLUE)
    assert [(move["fromSelector"], move["toSelector"]) for move in report["moves"]] == [("pool=blue", "pool=green")]
    assert (report["change"]["moved"], report["running"]) == (3, None)
    assert re.search(r"general \(pool=blue\) +general \(pool=green\)", run(pod(), policy=GREEN, against=BLUE).stdout)


def test_only_the_pods_on_another_pool_move(run):
    output = run([*on("blue", "green", "green"), *NODES], policy=GREEN).stdout
    rows = re.findall(r"Deployment default/web +(\d) +(\S+) +general \(pool=green\) +(\w+)", output)
    assert rows == [("1", "pool=blue", "yes"), ("2", "pool=green", "no")]
    assert re.search(r"Move from their pool +1 +in 1 workload; the cluster has 3 pods", output)


def test_a_manifest_is_compared_with_the_pods_that_it_replaces(plan):
    report = plan([*on("blue", "blue"), *NODES, deployment("web", 5)], policy=GREEN, flags=["--workloads"])
    assert [(each["pods"], each["pool"], each["moves"]) for each in report["workloads"]] == [
        (2, "pool=blue", True),
        (3, None, False),
    ]


def test_a_pod_on_an_overflow_tier_stays(plan):
    rules = only(POOLS | {"green": POOLS["green"] | {"overflow": {"to": ["blue"]}}}, "green")
    assert moves(plan([*on("blue"), *NODES], policy=rules)) == []


def test_a_split_moves_only_what_is_over_a_parts_share(plan):
    rules = only(POOLS | {"web": {"split": [{"tier": name, "percent": 50} for name in POOLS]}}, "web")
    assert moves(plan([*on("green", "green", "blue", "blue"), *NODES], policy=rules)) == []
    assert moves(plan([*on("blue", "blue", "blue", "blue"), *NODES], policy=rules)) == [
        ("web", 2, "pool=blue", "pool=green")
    ]


def test_a_pod_that_loses_its_tier_moves_only_if_a_taint_then_repels_it(plan):
    tainted = node("blue", taints=[{"key": "blue", "effect": "NoSchedule"}])
    pods = on("blue", under=only({"general": POOLS["blue"] | {"tolerations": [{"key": "blue", "operator": "Exists"}]}}))
    assert moves(plan([*pods, tainted, NODES[1]], policy={"tiers": POOLS})) == [("web", 1, "pool=blue", None)]
    assert moves(plan([*pods, *NODES], policy={"tiers": POOLS})) == []


def test_those_left_alone_are_listed_by_reason_and_one_reason_hides_no_other(plan, run):
    nodes = [node("green"), node("blue", {"disk": "ssd"}, cpu=64)]
    pods = [deployment(f"big-{n}", 2, "8") for n in range(3)] + [deployment("db", 1, nodeSelector={"disk": "ssd"})]
    alone = plan([*nodes, *pods], policy=GREEN)["leftAlone"]
    assert [each["reason"] for each in alone] == ["alone-labels", *["alone-size"] * 3]
    output = run([*nodes, *pods], policy=GREEN, flags=("--rows", "1")).stdout
    assert re.findall(r"^(alone-\w+) +Deployment", output, re.MULTILINE) == ["alone-labels", "alone-size"]


def test_json_names_every_workload_on_request(plan):
    objects = [deployment(f"web-{number}", 2) for number in range(1500)]
    assert plan(objects[:1], policy=BLUE)["workloads"] is None
    listed = plan(objects, policy=BLUE, flags=["--workloads"])["workloads"]
    assert [each["name"] for each in listed] == [f"web-{number}" for number in range(1500)]
    assert {(each["tier"], each["reason"], each["outcome"]) for each in listed} == {
        ("general", "default-tier", "placed")
    }


def test_daemonset_and_system_pods_stand_apart_from_the_totals_and_last(plan, run):
    dns = deployment("dns", 20)
    dns["metadata"]["namespace"] = "kube-system"
    objects = [dns, workload("DaemonSet", pod(), "agent"), *on("green"), deployment("new", 2), *NODES]
    output = run(objects, policy=GREEN).stdout
    assert re.search(r"\nPods +3 +in 2 workloads\n.*\nSystem pods +21 +in 2 workloads.*?\n\nNo pod", output, re.DOTALL)
    assert "of the pods" not in output
    report = plan(objects, policy=GREEN, flags=["--workloads", "--group-by", "namespace"])
    assert [each["name"] for each in report["workloads"]] == ["web", "new", "dns", "agent"]
    assert [(each["name"], each["pods"]) for each in report["groups"]] == [("default", 3), ("(system)", 21)]
    assert report["systemPods"] == 21


def test_a_table_that_is_cut_short_counts_workloads_as_the_summary_does(run):
    pods = [each for number in range(5) for each in replicas_on(f"app-{number}", ["blue-1", "green-1"])]
    output = run([*pods, *NODES], policy=GREEN, flags=("--rows", "2")).stdout
    assert len(set(re.findall(r"default/app-\d", output))) == 2
    assert re.findall(r"(?:and|in) (\d) (?:more )?workloads", output) == ["3", "5", "5"]


def test_a_row_for_the_pods_of_a_split_names_no_one_pods_slot(plan):
    split = {"both": {"split": [{"tier": name, "percent": 50} for name in POOLS]}}
    report = plan([*on(*["blue"] * 4), *NODES], policy=only(split | POOLS), flags=["--workloads"])
    assert [(each["pods"], "slot" in each["message"]) for each in report["workloads"]] == [(2, False)] * 2
