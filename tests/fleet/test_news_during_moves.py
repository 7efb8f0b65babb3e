"""What the mover does when the cluster changes under a move, or after it."""

import time
from contextlib import suppress

import pytest

from tests.support.clusters import node
from tests.support.fleet import Fleet, report
from tests.support.moves import BLUE, SETTLING, SPOT, on, on_blue
from tests.support.pods import policy, record_of
from webhook.cluster.api import ClusterError
from webhook.cluster.replicas import Replica
from webhook.fleet.move.release import give_back
from webhook.fleet.move.starter import MoveOptions

UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes"}


def refusing(call, is_refused, status):
    def refuse(*arguments, **query):
        if is_refused(str([arguments, query])):
            raise ClusterError("POST: it is refused", status)
        return call(*arguments, **query)

    return refuse


def test_two_replacements_that_fail_after_their_moves_put_the_brake_on_though_others_succeed_between(later):
    fleet, made = on_blue(*"abcde", replicas=2), []
    for name in "abc":
        fleet.step(wants=lambda each, name=name: each.running.name == f"{name}-0")
        made.append(fleet.add(name, "green-1"))
        fleet.step(wants=lambda _: False)
        later(3)
        for earlier in made[-2:-1]:
            report(earlier, False)
    fleet.step()
    assert (fleet.evicted, fleet.released) == (["a-0", "b-0", "c-0"], [])
    assert fleet.objection("d") == "two moves to its tier have failed in a row"


def test_a_pod_of_a_scale_up_that_is_slower_than_the_replacement_is_no_failure(later):
    fleet = on_blue("web", replicas=3)
    fleet.step()
    fleet.add("web", "green-1", name="first")
    slower = fleet.add("web", "green-1", name="second", ready=False)
    fleet.owners["web"]["spec"]["replicas"] = fleet.owners["web"]["status"]["availableReplicas"] = 4
    fleet.step()
    later(3)
    report(slower, True)
    fleet.step(times=1)
    del fleet.pods["web-0"]
    later(3)
    fleet.step()
    assert (fleet.evicted, fleet.released) == (["web-0"], ["web-1"])


@pytest.mark.parametrize("news", [None, "the old policy", "an empty pool", "admission", "a taint", "no placeholder"])
def test_a_pod_is_evicted_first_only_if_what_was_found_before_its_placeholder_settled_still_holds(news, later):
    fleet = on_blue("db", kind="StatefulSet")
    fleet.step(SETTLING)
    later(31)
    fleet.step(SETTLING, times=1)
    assert [each["phase"] for each in fleet.moves] == ["announced"]
    if news in ("the old policy", "an empty pool"):
        fleet.policy = policy(BLUE if news == "the old policy" else BLUE | {"tiers": {"apps": on("red")}})
    elif news == "a taint":
        fleet.nodes[1]["spec"]["taints"] = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]
    elif news == "admission":
        fleet.call = refusing(fleet.call, lambda call: "'dryRun'" in call, 403)
    elif news:
        fleet.placeholders.clear()
    fleet.step(SETTLING, times=1)
    assert fleet.evicted == ([] if news else ["db-0"])


def test_a_change_of_policy_has_a_released_pod_given_back(later):
    fleet = on_blue("web")
    fleet.step(SETTLING)
    fleet.add("web", "green-1")
    fleet.step(SETTLING)
    fleet.policy = policy(BLUE)
    later(31)
    fleet.step(SETTLING, times=1)
    assert (fleet.evicted, fleet.released, fleet.endings) == ([], [], ["called-off"])


def test_a_pod_that_another_has_given_back_is_not_evicted_on_the_word_of_a_late_watch(later):
    fleet = on_blue("web")
    fleet.step(SETTLING)
    fleet.add("web", "green-1")
    fleet.step(SETTLING)
    stale = fleet.census()
    later(45)
    give_back(fleet, "default/web-0")
    fleet.census = lambda: stale
    fleet.step(SETTLING, times=1)
    assert fleet.evicted == []


@pytest.mark.parametrize("failing", ["eviction", "giving back"])
def test_a_call_that_keeps_failing_ends_its_move_and_holds_up_no_other(failing, later):
    fleet = on_blue("a", "b")
    fleet.step()
    if failing == "eviction":
        fleet.refusals["a"] = (None, 500)
        fleet.add("a", "green-1")
    else:
        fleet.change = refusing(fleet.change, lambda call: "/pods/a-" in call, 400)
    for seconds in (0, 31, 0, 600, 0, 0, 0):
        later(seconds)
        with suppress(ClusterError):
            fleet.step(times=1, wants=lambda each: each.running.name == "b-0")
        if "b-0" in fleet.released:
            break
    assert fleet.released == (["b-0"] if failing == "eviction" else ["a-0", "b-0"])


def evicted_for_spot():
    fleet = Fleet(SPOT, node("steady", cpu=16), node("spot", cpu=16))
    fleet.deploy("db", ["steady-1"] * 2, kind="StatefulSet")
    fleet.step(times=4)
    del fleet.pods[fleet.evicted.pop()]
    return fleet


def test_a_replacement_that_waits_since_it_was_held_is_let_go_once_the_replicas_agree_again(later):
    fleet = evicted_for_spot()
    replacement = fleet.add("db", None, name="db-0")
    replacement["status"] = {"conditions": [UNSCHEDULABLE]}
    del replacement["spec"]["nodeName"]
    agreeing, fleet.webhook = fleet.webhook, lambda _: Replica("webhook", "another", at=int(time.time()))
    later(35)
    fleet.step()
    assert fleet.evicted == []
    fleet.webhook = agreeing
    fleet.step()
    assert fleet.evicted == ["db-0"]


@pytest.mark.parametrize("paused", [False, True])
def test_during_a_pause_no_replacement_is_held(paused):
    fleet = evicted_for_spot()
    fleet.others[0]["metadata"]["annotations"] = {"poolfit.dev/paused": str(paused)}
    assert record_of(fleet.add("db", None, name="db-0")).get("forMove", False) is not paused


def test_a_replacement_gets_its_min_ready_seconds_however_long(later):
    fleet, options = on_blue("web"), MoveOptions(1, settle=30, patience=300)
    fleet.owners["web"]["spec"]["minReadySeconds"] = 600
    fleet.step(options)
    fleet.add("web", "green-1")
    for seconds, available, endings in ((0, 1, []), (590, 1, []), (11, 2, ["moved"])):
        later(seconds)
        fleet.owners["web"]["status"]["availableReplicas"] = available
        fleet.step(options, times=1)
        assert fleet.endings == endings


@pytest.mark.parametrize(
    ("management", "ready_again", "moves"),
    [("OrderedReady", -99, False), ("OrderedReady", -3000, True), ("OrderedReady", -5, True), ("Parallel", -99, True)],
)
def test_the_second_pod_of_a_pair_stays_if_it_was_unready_while_the_first_was_away(management, ready_again, moves):
    fleet = on_blue("db", kind="StatefulSet")
    fleet.owners["db"]["spec"]["podManagementPolicy"] = management
    fleet.add("db", "green-1", name="db-0", age=100)
    report(fleet.pods["db-1"], True, ready_again)
    fleet.step(times=4)
    assert fleet.evicted == ["db-1"] * moves


def test_a_move_whose_node_is_reclaimed_is_undone_at_once_and_is_no_failure_of_the_tier():
    fleet = on_blue("web")
    fleet.step()
    fleet.nodes[1]["spec"]["taints"] = [{"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}]
    fleet.add("web", None)["status"] = {"conditions": [UNSCHEDULABLE]}
    fleet.step(times=1)
    assert (fleet.endings, fleet.released, fleet.mover.journal.record.brakes) == (["called-off"], [], {})
