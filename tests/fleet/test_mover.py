"""The procedure that moves a pod, in states that a real cluster holds only for a moment, or reaches after hours."""

import json
from contextlib import suppress

import pytest

from tests.support.clusters import HOST, OS, claim, node, volume
from tests.support.fleet import Fleet
from tests.support.pods import pod
from webhook.cluster.api import ClusterError
from webhook.cluster.installation import Installation
from webhook.controller.move_back import goes_back
from webhook.engine.snapshot.detours import Detour
from webhook.fleet.move.mover import NO_ROOM, Mover, Pace
from webhook.fleet.move.placeholders import Placeholders


def on(pool, **more):
    return {"nodeSelector": {"pool": pool}, "elastic": True, **more}


BLUE, GREEN = ({"defaultTier": "apps", "tiers": {"apps": on(pool)}} for pool in ("blue", "green"))
SPOT = {"defaultTier": "spot", "tiers": {"spot": on("spot", overflow={"to": "steady"}), "steady": on("steady")}}
FLOOR = [{"tier": "steady", "percent": 0, "atLeast": 2}, {"tier": "spot", "percent": 100}]
SPLIT = {"defaultTier": "mixed", "tiers": SPOT["tiers"] | {"mixed": {"split": FLOOR}}}


def on_blue(*owners, green=4, **how):
    """Workloads of two pods that belong on green, which has a node of so many CPUs."""
    fleet = Fleet(GREEN, node("blue", cpu=16), *[node("green", cpu=green)] * bool(green))
    for owner in owners:
        fleet.deploy(owner, ["blue-1"] * 2, admitted_by=BLUE, **how)
    return fleet


@pytest.mark.parametrize(
    ("kind", "change", "words"),
    [
        ("ReplicaSet", {"spec": {"replicas": 3}}, "not all pods"),
        ("ReplicaSet", {"status": {"availableReplicas": 1}}, "not all pods"),
        ("ReplicaSet", {"metadata": {"generation": 2}}, "not all pods"),
        ("ReplicaSet", {"metadata": {"uid": "another"}}, "is gone"),
        ("ReplicaSet", {"metadata": {"annotations": {"deployment.kubernetes.io/desired-replicas": "3"}}}, "rolled out"),
        ("StatefulSet", {"status": {"updatedReplicas": 1}}, "rolled out"),
    ],
)
def test_no_pod_is_evicted_from_a_workload_that_is_not_whole(kind, change, words):
    fleet = on_blue("web", kind=kind)
    for part, fields in change.items():
        fleet.owners["web"][part] |= fields
    fleet.step()
    assert (fleet.evicted, words in fleet.obstacle("web")) == ([], True)


def test_at_once_counts_workloads_and_room_is_promised_only_once():
    fleet = on_blue("a", "b", "c", green=2)
    for _ in range(2):
        fleet.step(Pace(5, retry=0))
    assert (fleet.evicted, fleet.obstacle("c")) == (["a-0", "b-0"], NO_ROOM)


def test_the_room_of_a_pod_that_could_not_be_evicted_is_not_offered_to_another():
    fleet = Fleet(GREEN | {"tiers": GREEN["tiers"] | {"other": on("blue")}}, node("blue", cpu=2), node("green"))
    fleet.deploy("guarded", ["blue-1"] * 2, admitted_by=BLUE)
    fleet.deploy("web", ["green-1"] * 2, pod("1", tier="other"), admitted_by=False)
    fleet.refusals["guarded"] = (429, 429)
    fleet.step()
    assert (fleet.evicted, fleet.obstacle("web")) == ([], NO_ROOM)


def test_an_eviction_that_may_have_happened_counts_until_the_pod_is_seen_to_stay(later):
    fleet = on_blue("a", "b")
    fleet.refusals["a"] = (None, 504)
    with pytest.raises(ClusterError):
        fleet.step()
    fleet.step()
    assert fleet.evicted == []
    later(20)
    fleet.step()
    assert fleet.evicted == ["b-0"]


def test_an_eviction_that_only_a_dry_run_would_allow_is_not_repeated_at_once(later):
    fleet = on_blue("web")
    fleet.refusals["web"] = (None, 403)
    fleet.step()
    fleet.refusals.clear()
    for seconds, evictions in ((50, 0), (20, 1)):
        later(seconds)
        fleet.step()
        assert len(fleet.evicted) == evictions


@pytest.mark.parametrize("fate", ["scaled down", "deleted"])
def test_a_move_ends_when_no_replacement_will_come(fate):
    fleet = on_blue("web")
    fleet.step()
    del fleet.pods["web-0"]
    fleet.step()
    assert fleet.results == []
    fleet.owners["web"]["spec"]["replicas"] = 1
    if fate == "deleted":
        del fleet.owners["web"]
    fleet.step()
    assert (fleet.results, fleet.mover.progress.moves) == (["unreplaced"], [])


def test_a_stateful_set_gets_its_time_to_stop_and_its_detour_stays_paused_meanwhile(later, monkeypatch):
    monkeypatch.setattr("time.sleep", later)
    spot = on("spot", overflow={"to": "steady", "after": "5m"})
    fleet = Fleet(SPOT | {"rescue": {}, "tiers": SPOT["tiers"] | {"spot": spot}}, node("spot"), node("steady"))
    detour = Detour("default", "db", "spot", 1, fleet.policy.fingerprint(fleet.policy.tier("spot")), 0)
    fleet.detours[detour.key] = detour
    fleet.deploy("db", ["steady-1"] * 2, kind="StatefulSet")
    fleet.step()
    fleet.add("db", "steady-1", name="db-0")  # A sibling that was made again is not the replacement.
    for _ in range(160):
        later(5)
        assert fleet.detours[detour.key].is_paused
        fleet.step()
    assert (fleet.evicted, fleet.results) == (["db-1"], [])
    fleet.add("db", "spot-1", name="db-1")
    assert fleet.pods["db-1"]["spec"]["nodeSelector"] == {"pool": "spot"}
    fleet.step()
    assert fleet.results == ["moved"]


@pytest.mark.parametrize("admitted_by", [False, BLUE], ids=["without a decision", "sent elsewhere by another policy"])
def test_a_replacement_that_this_policy_did_not_place_stops_all_moves(admitted_by):
    fleet = on_blue("a", "b")
    fleet.step()
    fleet.add("a", "blue-1", admitted_by=admitted_by)
    fleet.step()
    assert (fleet.results, fleet.evicted) == (["undecided"], ["a-0"])


def test_a_workload_whose_moves_keep_failing_is_tried_ever_more_rarely_until_a_quiet_day(later):
    fleet, minutes = Fleet(SPOT, node("spot"), node("steady")), []
    fleet.deploy("web", ["steady-1"] * 2)

    def fail_a_move():
        del fleet.pods[fleet.evicted[-1]]
        fleet.add("web", "steady-1")
        fleet.step()

    for minute in range(0, 24 * 60, 10):
        fleet.step(Pace(1, min_age=600, retry=0))
        if fleet.mover.progress.moves:
            minutes.append(minute)
            fail_a_move()
        later(600)
    assert (set(fleet.results), len(minutes) <= 12, minutes[-1] - minutes[-2] >= 6 * 60) == ({"elsewhere"}, True, True)
    later(2 * 24 * 3600)
    fleet.pods.clear()
    for _ in range(2):
        fleet.add("web", "steady-1")
    fleet.step()
    assert len(fleet.mover.progress.moves) == 1


def move_all(fleet):
    """Stands in for the owner and the scheduler of the workload `web`, whose tier is SPLIT."""
    for _ in range(20):
        fleet.step()
        if fleet.mover.progress.moves:
            del fleet.pods[fleet.evicted[-1]]
            slot = fleet.free_slot()
            fleet.add("web", "steady-1" if slot < 2 else "spot-1", slot=slot, age=1 - len(fleet.evicted))


@pytest.mark.parametrize(
    "how",
    [{"slots": [0, 4, 5, 6, 7, 8]}, {"slots": [0, 0, 2, 3, 4, 5]}, {"admitted_by": False}],
    ids=["gap", "twice", "none"],
)
def test_a_split_is_mended_whatever_its_slots_but_only_once_there_is_room(how, later, monkeypatch):
    monkeypatch.setattr("time.sleep", later)
    fleet = Fleet(SPLIT, node("steady", cpu=16))
    fleet.deploy("web", ["steady-1"] * 6, **how)
    move_all(fleet)
    assert (fleet.evicted, len(fleet.placeholders)) == ([], 1)
    fleet.nodes.append(node("spot"))
    move_all(fleet)
    assert (fleet.running()["spot-1"] in (3, 4), set(fleet.results)) == (True, {"moved"})  # One pod off is no drift.
    assert (all("new" not in name for name in fleet.evicted), fleet.placeholders) == (True, {})


def test_pods_from_audit_mode_hold_no_slot_and_so_leave_before_those_that_do():
    fleet = Fleet(SPLIT, node("steady"), node("spot"))
    fleet.deploy("web", ["steady-1"] * 2)
    for number in range(2):
        fleet.add("web", "steady-1", name=f"audited-{number}", admitted_by=SPLIT | {"mode": "audit"})
    census = fleet.census()
    [workload] = census.workloads
    assert [each.running.name for each in census.judged(workload) if each.is_astray] == ["audited-0", "audited-1"]


def overflowed_split(steady=16):
    """The pods of the slots 2 and 3 belong on spot."""
    fleet = Fleet(SPLIT, node("steady", cpu=steady), node("spot"))
    fleet.deploy("web", ["steady-1"] * 4)
    return fleet


@pytest.mark.parametrize(
    ("hitch", "free"), [(None, 3), ("a sibling fails", 4), ("a budget", 4), ("an interrupt", 4)], ids=str
)
def test_a_pod_gives_up_its_slot_before_its_eviction_and_takes_it_back_if_it_stays(hitch, free, monkeypatch):
    fleet, heard = overflowed_split(), []

    def meanwhile(_seconds):
        heard.append((fleet.free_slot(), [*fleet.evicted]))
        fleet.owners["web"]["status"]["availableReplicas"] -= hitch == "a sibling fails"
        fleet.refusals["web"] = (None, 429 if hitch == "a budget" else None)
        if hitch == "an interrupt":
            raise KeyboardInterrupt

    monkeypatch.setattr("time.sleep", meanwhile)
    with suppress(KeyboardInterrupt):
        fleet.step()
    assert (heard, fleet.free_slot(), fleet.evicted) == ([(3, [])], free, [] if hitch else ["web-3"])


def test_room_is_sought_for_the_slot_that_a_killed_mover_has_left_free(later, monkeypatch):
    monkeypatch.setattr("time.sleep", later)
    fleet = overflowed_split(steady=3)
    fleet.pods["web-1"]["metadata"]["annotations"]["poolfit.dev/leaving"] = "true"
    fleet.step()
    assert (fleet.free_slot(), fleet.evicted, fleet.obstacle("web")) == (1, [], NO_ROOM)


@pytest.mark.parametrize(
    ("admitted_by", "evictions"), [(None, 1), (SPOT | {"defaultTier": "steady"}, 0), (False, 0)], ids=str
)
def test_the_controller_moves_a_pod_that_overflowed_and_none_that_never_had_the_tier(admitted_by, evictions):
    fleet = Fleet(SPOT, node("spot"), node("steady"))
    fleet.deploy("web", ["steady-1"] * 2, admitted_by=admitted_by)
    fleet.step(wants=goes_back)
    assert len(fleet.evicted) == evictions


def test_placeholders_are_few_and_take_turns(later):
    fleet = on_blue(*"abcde", green=0)
    fleet.step()
    first = set(fleet.placeholders)
    later(601)
    fleet.step()
    assert (len(first), len(fleet.placeholders), first & set(fleet.placeholders), fleet.evicted) == (3, 2, set(), [])


def test_a_placeholder_that_the_kubelet_has_ended_is_removed_and_does_not_block_the_next(later):
    fleet = on_blue("web", green=0)
    fleet.step()
    [ended] = fleet.placeholders.values()
    ended["status"] = {"phase": "Failed"}
    later(1200)
    fleet.step()
    assert ["status" in each for each in fleet.placeholders.values()] == [False]


def test_a_command_leaves_the_placeholder_of_another_command_until_that_is_old(later):
    fleet = on_blue("a", "b", green=0)
    one, other = (Placeholders(fleet, Installation(), "command", [name]) for name in fleet.census().workloads)
    fleet.mover.placeholders = one
    fleet.step(wants=lambda each: each.running.name == "a-0")
    other.see(fleet.census().workloads)
    other.keep_only(())
    assert len(fleet.placeholders) == 1
    later(1201)
    other.see(fleet.census().workloads)
    assert fleet.placeholders == {}


@pytest.mark.parametrize("rule", ["anti-affinity", "spread"])
def test_a_placeholder_names_no_host_since_karpenter_would_ignore_it(rule):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}
    spec = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    if rule == "spread":
        spread = term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec = {"topologySpreadConstraints": [spread]}
    fleet = Fleet(GREEN, node("blue"), node("green"), node("green", number=2))
    fleet.deploy("filler", ["green-2"], pod("4"))
    fleet.deploy("web", ["blue-1", "green-1"], pod("1", labels={"app": "web"}, **spec), admitted_by=BLUE)
    fleet.step()
    [affinity] = (each["spec"]["affinity"] for each in fleet.placeholders.values())
    [[apart]] = affinity["podAntiAffinity"].values()
    assert (HOST in json.dumps(affinity["nodeAffinity"]), apart["namespaces"]) == (False, ["default"])


def test_no_pod_is_evicted_while_an_autoscaler_is_about_to_evict_its_sibling():
    emptied = node("blue", number=2, taints=[{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}])
    fleet = Fleet(GREEN, node("blue"), emptied, node("green"))
    fleet.deploy("web", ["blue-1", "blue-2"], admitted_by=BLUE)
    fleet.step()
    assert (fleet.evicted, fleet.obstacle("web")) == ([], "an autoscaler is emptying a node of its workload")


@pytest.mark.parametrize(
    ("mode", "claims", "moves"),
    [("ReadWriteOnce", "aa", False), ("ReadWriteMany", "aa", True), ("ReadWriteOnce", "ab", True)],
)
def test_a_pod_stays_if_a_neighbour_would_keep_its_volume_attached_to_the_node(mode, claims, moves):
    disks = [volume(name, "late", (OS, "linux")) | {"status": {"phase": "Bound"}} for name in "ab"]
    fleet = Fleet(GREEN, node("blue"), node("green"))
    fleet.others += [*disks, *(claim(name, volumeName=name) | {"status": {"accessModes": [mode]}} for name in "ab")]
    fleet.deploy("web", ["blue-1", "green-1"], admitted_by=BLUE)
    fleet.deploy("backup", ["blue-1"], admitted_by=BLUE)
    for name, used in zip(("web-0", "backup-0"), claims, strict=True):
        fleet.pods[name]["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": used}}]
    fleet.step()
    shared = "it shares the ReadWriteOnce claim a with another pod on its node"
    assert (fleet.evicted, fleet.obstacle("web")) == ((["web-0"], None) if moves else ([], shared))
    if not moves:
        fleet.pods["web-1"]["spec"]["nodeName"] = "blue-1"
        fleet.step()
        assert fleet.evicted == ["web-1"]


def test_a_move_that_is_interrupted_before_its_eviction_does_not_count_as_begun():
    def interrupt(_progress):
        raise KeyboardInterrupt

    fleet = on_blue("web")
    fleet.mover = Mover(fleet, Installation(), fleet.mover.placeholders, print, interrupt)
    with suppress(KeyboardInterrupt):
        fleet.step()
    assert (fleet.evicted, fleet.mover.progress.moves) == ([], [])
