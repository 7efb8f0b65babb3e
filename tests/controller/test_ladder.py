"""The webhook and the controller together, for every combination of what shapes a pod's ladder."""

from itertools import pairwise, product

import msgspec
import pytest
from msgspec.structs import replace

from tests.support.climbing import climb, next_step, owned, pools_open_to, waiting
from tests.support.clusters import HOST, ZONE, claim, node, snapshot, volume
from tests.support.pods import admit, affinity, pod, policy, record_of
from webhook.cluster.resources import NODES
from webhook.controller.steps import Advise, Recreate, Tolerate
from webhook.engine.snapshot.snapshot import Help, Scope

TAINT = {"key": "pool", "value": "steady", "effect": "NoSchedule"}
OWNERS = {
    "ReplicaSet": lambda: owned(pod("1"), "ReplicaSet"),
    "StatefulSet": lambda: owned(pod("1"), "StatefulSet"),
    "Job": lambda: owned(pod("1"), "Job"),
    "none": lambda: owned(pod("1"), None),
    "custom": lambda: owned(pod("1"), "StatefulSet", "apps.kruise.io/v1beta1"),
    "gang": lambda: owned(pod("1", labels={"leaderworkerset.sigs.k8s.io/name": "a"}), "StatefulSet"),
}
CONTROLLERS = {"none": Help.NONE, "base": Help.TOLERATIONS, "rescue": Help.REMAKING}


def cluster(*objects, help=Help.REMAKING, paused=False):
    """Returns the snapshot and the nodes."""
    namespace = {
        "kind": "Namespace",
        "metadata": {"name": "default", "annotations": {"poolfit.dev/paused": str(paused)}},
    }
    nodes = {
        each["metadata"]["name"]: msgspec.convert(each, NODES.shape).keep()
        for each in objects
        if each["kind"] == "Node"
    }
    return replace(snapshot(namespace, *objects), help=help), nodes


def on(pool, **more):
    return {"nodeSelector": {"pool": pool}, **more}


@pytest.mark.parametrize("fixed", [None, "strict", "force"])
@pytest.mark.parametrize(
    "overflow", [None, {"to": "steady"}, {"to": "steady", "after": "1m"}], ids=["none", "at once", "after"]
)
@pytest.mark.parametrize("owner", OWNERS)
def test_every_pinned_pod_has_a_way_out_or_a_stated_reason(fixed, overflow, owner):
    for rescue, controller, paused, tainted in product((False, True), CONTROLLERS, (False, True), (False, True)):
        case = {"rescue": rescue, "controller": controller, "paused": paused, "tainted": tainted}
        tiers = {
            "spot": on("spot", strict=fixed == "strict", overflow=overflow),
            "steady": on("steady", tolerations=[TAINT] * tainted),
        }
        rules = policy(
            {"rules": [{"tier": "spot", "force": fixed == "force"}], "tiers": tiers, "rescue": {} if rescue else None}
        )
        nodes = node("spot"), node("steady", taints=[TAINT] * tainted), node("other")
        seen, nodes = cluster(*nodes, help=CONTROLLERS[controller], paused=paused)
        stages = list(climb(OWNERS[owner](), rules, seen))
        reach, steps = [pools_open_to(each, nodes) for each, _ in stages], [step for _, step in stages]

        helps = controller != "none" and not paused
        remakes = rescue and controller == "rescue" and not paused and owner in ("ReplicaSet", "StatefulSet", "Job")
        waits = overflow and "after" in overflow and helps and (tainted or (remakes and owner == "ReplicaSet"))
        own = {"spot", "steady"} if overflow else {"spot"}
        assert reach[0] == ({"spot"} if waits else own), case
        assert reach[-1] == (
            {"spot", "other", *["steady"] * bool(overflow or not tainted)} if remakes and not fixed else own
        ), case
        assert all(earlier < later for earlier, later in pairwise(reach)), case
        assert remakes or not any(isinstance(each, Recreate) for each in steps), case
        assert helps or len(stages) == 1, case
        if rescue and "other" not in reach[-1]:
            by_owner = {"none": "nothing is known", "custom": "nothing is known", "gang": "LeaderWorkerSet"}.get(owner)
            assert (fixed or by_owner or ("paused" if paused else "no controller")) in steps[-1].message, case
        for (manifest, step), later in zip(stages, reach[1:], strict=False):
            is_to_overflow = "other" not in later
            assert (step.due - waiting(manifest).since, bool(step.hastened_by)) == (
                (60, True) if is_to_overflow else (300, False)
            ), case


SPOT = {"spot": on("spot", overflow={"to": "steady", "after": "1m"}), "steady": on("steady")}


@pytest.mark.parametrize(
    ("rescue", "help", "words"),
    [
        (None, Help.TOLERATIONS, "the policy has no rescue"),
        ({}, Help.TOLERATIONS, "no controller runs"),
        ({}, Help.PAUSED, "paused"),
    ],
)
def test_a_pod_that_was_pinned_while_rescue_worked_is_told_why_it_now_waits(rescue, help, words):
    seen, _ = cluster(node("spot"), node("steady"))
    pinned = admit(
        OWNERS["ReplicaSet"](), policy({"defaultTier": "spot", "tiers": SPOT, "rescue": {}}), snapshot=seen
    ).pod
    step = next_step(pinned, policy({"defaultTier": "spot", "tiers": SPOT, "rescue": rescue}), replace(seen, help=help))
    assert (type(step), step.reason, words in step.message) == (Advise, "Stranded", True)


def test_a_pod_on_a_strict_tier_is_made_again_for_a_changed_policy_and_not_for_a_changed_cluster():
    def rules(pool):
        return policy(
            {"rescue": {}, "defaultTier": "ci", "tiers": {"ci": on(pool, strict=True, fallback="b"), "b": on("b")}}
        )

    admitted = admit(owned(pod("2"), "ReplicaSet"), rules("ci"), snapshot=snapshot(node("ci"), node("b"))).pod
    shrunk, _ = cluster(node("ci", cpu=1), node("b"), node("other"))
    assert "since tier ci is strict" in next_step(admitted, rules("ci"), shrunk).message
    assert isinstance(next_step(admitted, rules("other"), shrunk), Recreate)


@pytest.mark.parametrize(
    ("more", "tiers", "is_deleted"), [([], {}, False), ([node("other")], {}, True), ([], {"zero": on("zero")}, True)]
)
def test_a_jobs_pod_is_deleted_only_if_that_opens_a_node_or_a_pool(more, tiers, is_deleted):
    seen, _ = cluster(node("spot"), node("steady"), node("walled", taints=[TAINT]), *more)
    steps = [
        step
        for _, step in climb(
            OWNERS["Job"](), policy({"defaultTier": "spot", "tiers": SPOT | tiers, "rescue": {}}), seen
        )
    ]
    assert isinstance(steps[0], Recreate) if is_deleted else "would open no other node" in steps[0].message


CLOSED = {
    "never": on("spot", never=[{"ownerKind": "StatefulSet"}]),
    "namespaces": on("spot", namespaces="team-b"),
    "two labels": {"nodeSelector": {"pool": "spot", ZONE: "a"}, "namespaces": "team-b"},
    "a taint that its nodes lack": on("spot", namespaces="team-b", tolerations=[TAINT]),
}


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize(
    "own",
    [
        pod("1"),
        pod("1", schedulingGates=[{"name": "a"}]),
        pod("1", affinity=affinity([(ZONE, "In", "a")], [("ssd", "Exists")])),
    ],
    ids=["rescued", "in doubt", "left alone"],
)
def test_anywhere_is_never_a_tier_that_is_closed_to_the_pod(closed, own):
    rules = policy({"defaultTier": "steady", "rescue": {}, "tiers": {"steady": on("steady"), "spot": CLOSED[closed]}})
    seen, nodes = cluster(node("steady", {ZONE: "b"}), node("spot", {ZONE: "a"}), node("other", {ZONE: "a"}))
    *_, (last, step) = climb(submitted := owned(own, "StatefulSet"), rules, seen)
    assert pools_open_to(last, nodes) == pools_open_to(submitted, nodes) - {"spot"}
    assert ("it is kept off tier spot" in record_of(last)["message"], "closed to it" in step.message) == (True, True)
    if not record_of(last).get("detour"):
        assert admit(last, rules, snapshot=seen).patch == []


@pytest.mark.parametrize(
    ("tiers", "spec", "pools"),
    [
        ({"twin": on("spot")}, {}, {"steady", "spot"}),
        ({}, {"nodeSelector": {"pool": "spot"}}, {"spot"}),
        ({"steady": {"nodeSelector": {"pool": "spot", ZONE: "a"}}}, {}, {"steady", "spot"}),
    ],
    ids=["an open tier has the same nodes", "the pod selects them itself", "its own tier is a part of them"],
)
def test_a_pod_is_not_kept_off_nodes_that_are_its_own(tiers, spec, pools):
    rules = policy(
        {"defaultTier": "steady", "rescue": {}, "tiers": {"steady": on("steady"), "spot": CLOSED["never"]} | tiers}
    )
    seen, nodes = cluster(node("steady"), node("spot", {ZONE: "a"}))
    *_, (last, _) = climb(owned(pod("1", **spec), "StatefulSet"), rules, seen)
    assert pools_open_to(last, nodes) == pools


@pytest.mark.parametrize("tie", ["volume", "host"])
@pytest.mark.parametrize(
    ("more", "opens"), [({}, True), ({"namespaces": "team-b"}, False), ({"never": [{"cpu": {"above": 0}}]}, False)]
)
def test_a_pod_that_is_tied_to_a_tainted_tier_gets_its_tolerations_if_it_could_have_asked(tie, more, opens):
    rules = policy(
        {
            "defaultTier": "apps",
            "rescue": {},
            "tiers": {"apps": on("apps"), "batch": on("batch", tolerations=[TAINT], **more)},
        }
    )
    storage = volume("disk", "late", (ZONE, "b")), claim(volumeName="disk")
    seen, nodes = cluster(node("apps", {ZONE: "a"}), node("batch", {ZONE: "b"}, taints=[TAINT]), *storage)
    ties = {
        "volume": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]},
        "host": {"nodeSelector": {HOST: "batch-1"}},
    }
    stages = list(climb(owned(pod("1", **ties[tie]), "StatefulSet"), rules, seen))
    assert ("batch" in pools_open_to(stages[-1][0], nodes)) == opens
    assert not opens or isinstance(stages[-2][1], Tolerate)


def test_a_pod_that_a_taint_holds_back_is_let_go_though_the_webhook_has_been_removed():
    rules = policy({"defaultTier": "spot", "tiers": SPOT | {"steady": on("steady", tolerations=[TAINT])}})
    seen = snapshot(node("spot"), node("steady", taints=[TAINT]))
    held = admit(owned(pod("1"), "Job"), rules, snapshot=seen).pod
    assert next_step(held, rules, replace(seen, scope=Scope(namespaces=[[]]))).target.name == "steady"
