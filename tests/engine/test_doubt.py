"""Loose pods, strict tiers, and the checks for what binds and then fails."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.clusters import ARCH, HOST, OS, ZONE, claim, node, node_pool, snapshot, storage_class, volume
from tests.support.pods import GPU, KATA, admit, affinity, container, pod, policy
from webhook.engine.snapshot.node_index import NodeIndex
from webhook.engine.snapshot.snapshot import Snapshot

TAINT = {"key": "pool", "value": "a", "effect": "NoSchedule"}
A, B = node("a", {ZONE: "x"}, taints=[TAINT]), node("b", {ZONE: "x"})
B_IN_Y = node("b", {ZONE: "y"}, 2)
ON_SSD = pod(nodeSelector={"disk": "ssd"})
GATES = [{"name": "kueue.x-k8s.io/admission"}]


def rules(sections=None, b=None, **a):
    tiers = {"a": {"nodeSelector": {"pool": "a"}, "tolerations": [TAINT], **a}}
    tiers["b"] = {"nodeSelector": {"pool": "b"}, **(b or {})}
    return policy({"defaultTier": "a", "tiers": tiers, **(sections or {})})


def decided(manifest, *objects, under=None):
    """A second pass must change nothing."""
    under, seen = under or rules(), snapshot(*objects)
    result = admit(manifest, under, "default", seen)
    assert admit(result.pod, under, "default", seen).patch == []
    return result


def held(manifest, *objects, under=None):
    result = decided(manifest, *objects, under=under)
    return f"{result.outcome} {result.tier}" if result.tier else result.reason


def node_affinity(result):
    return result.pod["spec"]["affinity"]["nodeAffinity"]


def test_a_pod_that_no_node_takes_gets_tolerations_and_a_preference_and_nothing_required():
    result = decided(ON_SSD, A, B)
    preference = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}
    assert node_affinity(result) == {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": preference}]
    }
    assert (result.outcome, result.record["loose"]) == ("loose", True)
    assert (result.selector, result.tolerations) == ({"disk": "ssd"}, [TAINT])


def test_a_second_pass_pins_a_loose_pod_once_the_doubt_is_gone():
    loose = decided(ON_SSD, A, B).pod
    result = decided(loose, node("a", {"disk": "ssd"}, taints=[TAINT]), B)
    assert (result.selector["pool"], node_affinity(result)["preferredDuringSchedulingIgnoredDuringExecution"]) == (
        "a",
        [],
    )
    assert "loose" not in result.record


PEER = {"machines": {"tier": "a", "types": [{"name": "m", "vcpus": 8, "memory": "8Gi"}]}}


@pytest.mark.parametrize(
    ("under", "more", "cause"),
    [
        (rules(strict=True), {}, "tier a is strict"),
        (rules({"rules": [{"name": "r", "tier": "a", "force": True}]}), {}, "rule r has force"),
        (rules(PEER), {"runtimeClassName": "kata-remote"}, "it is a peer pod"),
    ],
)
def test_some_pods_are_never_loosened_and_say_why(under, more, cause):
    result = decided(pod(nodeSelector={"disk": "ssd"}, **more), A, B, under=under)
    assert (result.outcome, result.selector["pool"]) == ("placed", "a")
    assert f"the pod waits for tier a, since {cause}" in result.record["message"]


def test_a_strict_tier_keeps_a_pod_that_would_run_elsewhere():
    in_y = pod(nodeSelector={ZONE: "y"})
    assert [held(in_y, A, B_IN_Y, under=rules(strict=each)) for each in (False, True)] == ["alone-labels", "placed a"]


def test_a_strict_tier_does_not_promise_a_wait_to_a_pod_that_would_bind_and_fail():
    result = decided(pod(), node("a", {OS: "windows"}), B, under=rules(strict=True))
    assert "runs windows, and the pod is for linux; the pod may never start on tier a" in result.record["message"]


@pytest.mark.parametrize("members", [[], [A]], ids=["at zero", "only linux now"])
def test_a_tier_that_declares_both_systems_takes_only_a_pod_that_selects_one(members):
    under = rules(nodeLabels={OS: ["linux", "windows"]})
    pods = pod(), pod(nodeSelector={OS: "linux"})
    assert [held(each, *members, B, under=under) for each in pods] == ["alone-os", "placed a"]


def test_a_strict_part_that_fails_does_not_keep_a_pod_that_another_part_would_leave_alone():
    tiers = {"a": {"nodeSelector": {"pool": "a"}, "strict": True}, "b": {"nodeSelector": {"pool": "b"}}}
    tiers["default"] = {"split": [{"tier": name, "percent": 50} for name in "ab"]}
    assert held(ON_SSD, A, B, node("c", {"disk": "ssd"}), under=policy({"tiers": tiers})) == "alone-labels"


def test_a_pod_that_no_node_takes_prefers_the_part_that_may_yet_get_one():
    tiers = {"w": {"nodeSelector": {"pool": "w"}}, "b": {"nodeSelector": {"pool": "b"}}}
    tiers["default"] = {"split": [{"tier": name, "percent": 50} for name in "wb"]}
    assert held(ON_SSD, node("w", {OS: "windows"}), B, under=policy({"tiers": tiers})) == "loose b"


def test_a_loose_pod_gets_no_toleration_that_opens_a_closed_tier_or_another_system():
    closed = decided(ON_SSD, A, B, under=rules(b={"tolerations": [TAINT], "namespaces": "other"}))
    assert (closed.outcome, closed.tolerations) == ("loose", [])
    assert "would open tier b too" in closed.record["message"]
    windows = node("w", {OS: "windows"}, taints=[TAINT])
    assert decided(pod(schedulingGates=GATES), A, B, windows).tolerations == []


def test_a_loose_pod_keeps_to_its_architecture_only_if_its_tolerations_open_another():
    arm, other_taint = {ARCH: "arm64"}, {**TAINT, "value": "c"}
    gated = pod(schedulingGates=GATES)
    assert decided(gated, A, B, node("c", arm, taints=[TAINT])).selector == {ARCH: "amd64"}
    assert decided(gated, A, B, node("c", arm, taints=[other_taint])).selector == {}


def test_a_gated_pod_is_loose_unless_it_names_its_tier():
    assert [held(pod(tier=name, schedulingGates=GATES), A, B) for name in (None, "a")] == ["loose a", "placed a"]


@pytest.mark.parametrize(
    "mark", [{"schedulerName": "fargate-scheduler"}, {"labels": {"eks.amazonaws.com/fargate-profile": "p"}}]
)
def test_a_fargate_pod_is_skipped_and_loses_what_an_earlier_pass_gave_it(mark):
    pinned, marked = decided(pod(), A, B).pod, pod(**mark)
    pinned["spec"] |= {"schedulerName": marked["spec"].get("schedulerName")}
    pinned["metadata"]["labels"] = marked["metadata"].get("labels")
    result = decided(pinned, A, B)
    assert (result.reason, result.selector, result.tolerations) == ("fargate", {}, [])


ARM_IN_A = node("a", {ZONE: "x", ARCH: "arm64"}, 2, [TAINT], cpu=16)


@pytest.mark.parametrize(
    ("manifest", "nodes", "expected"),
    [
        (pod(), (A, ARM_IN_A, B), "amd64"),
        (pod(), (A, ARM_IN_A), "amd64"),
        (pod(), (A, ARM_IN_A, node("b", {ARCH: "arm64"})), "arm64"),
        (pod(), (ARM_IN_A, B), None),
        (pod(affinity=affinity([(ARCH, "In", "amd64", "arm64")])), (A, ARM_IN_A, B), None),
        (pod(affinity=affinity([(ARCH, "In", "amd64")], [(ZONE, "In", "x")])), (A, ARM_IN_A, B), "amd64"),
    ],
)
def test_our_toleration_opens_no_second_architecture(manifest, nodes, expected):
    result = decided(manifest, *nodes)
    assert (result.selector["pool"], result.selector.get(ARCH)) == ("a", expected)


def test_a_mixed_tier_is_judged_by_the_nodes_that_the_pod_is_kept_to():
    assert held(pod("8"), A, ARM_IN_A, node("b", cpu=8)) == "alone-size"


def test_an_overflow_tier_of_another_architecture_is_not_opened():
    under = rules(overflow={"to": "b"}, b={"tolerations": [{**TAINT, "value": "b"}]})
    on = {arch: node("b", {ARCH: arch}, taints=[{**TAINT, "value": "b"}]) for arch in ("amd64", "arm64")}
    assert [decided(pod(), A, each, under=under).record.get("overflow") for each in on.values()] == [["b"], None]


def drivers(name, *names, age=3600):
    made = f"{datetime.fromtimestamp(time.time() - age, UTC):%Y-%m-%dT%H:%M:%SZ}"
    spec = {"drivers": [{"name": each} for each in names]}
    return {"kind": "CSINode", "metadata": {"name": name, "creationTimestamp": made}, "spec": spec}


INLINE = pod(volumes=[{"name": "v", "csi": {"driver": "d"}}])
CLAIMING = pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
A2 = node("a", {ZONE: "x"}, 2, [TAINT])


@pytest.mark.parametrize(
    ("manifest", "objects", "expected"),
    [
        (INLINE, [drivers("a-1", "d")], "placed a"),
        (INLINE, [drivers("a-1")], "alone-driver"),
        (INLINE, [], "placed a"),
        (INLINE, [drivers("a-1", "d"), A2, drivers("a-2")], "alone-driver"),
        (INLINE, [drivers("a-1", "d"), A2, drivers("a-2", age=-3600)], "placed a"),
        (CLAIMING, [drivers("a-1"), claim(), {**storage_class("late"), "provisioner": "d"}], "alone-driver"),
        (CLAIMING, [drivers("a-1"), claim(), storage_class("late")], "placed a"),
        (CLAIMING, [drivers("a-1"), claim(), volume("v", "late", (ZONE, "x"), csi={"driver": "d"})], "alone-driver"),
        (
            CLAIMING,
            [drivers("a-1"), claim(volumeName="v"), volume("v", "", (ZONE, "x"), csi={"driver": "d"})],
            "alone-driver",
        ),
    ],
)
def test_a_tiers_nodes_have_the_drivers_of_the_pods_volumes(manifest, objects, expected):
    assert held(manifest, A, B, drivers("b-1", "d"), *objects) == expected


def following(key, **more):
    terms = [{"topologyKey": key, "labelSelector": {}}]
    return pod(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}, **more)


@pytest.mark.parametrize(
    ("other", "to_loose", "to_follower"),
    [
        ([node("c", taints=[TAINT]), drivers("c-1", "d")], [TAINT], [TAINT]),
        ([node("c", taints=[TAINT]), drivers("c-1")], [], []),
        ([node("c", {OS: "windows"}, taints=[TAINT])], [], []),
        ([node_pool("c", (OS, "In", "windows"), (ARCH, "In", "amd64"), taints=[TAINT])], [], []),
        ([node("c", {ARCH: "arm64"}, taints=[TAINT])], [TAINT], []),
    ],
    ids=["harmless", "no driver", "windows", "windows at zero", "arm"],
)
@pytest.mark.parametrize("asked", [None, "a"])
def test_without_a_selector_a_pod_gets_no_toleration_that_another_pool_shares_and_where_it_would_fail(
    other, to_loose, to_follower, asked
):
    more, objects = {"tier": asked, "volumes": INLINE["spec"]["volumes"]}, (B_IN_Y, drivers("a-1", "d"), *other)
    cordoned = {**A, "spec": {"taints": [TAINT], "unschedulable": True}}
    assert decided(pod(**more), cordoned, *objects).tolerations == to_loose
    assert decided(following(ZONE, **more), A, *objects).tolerations == to_follower
    assert decided(following(HOST, **more), A, *objects).tolerations == [TAINT]


def test_the_tolerations_of_two_tiers_do_not_add_up_to_those_of_a_windows_pool():
    other = {"key": "other", "value": "b", "effect": "NoSchedule"}
    under = rules({"rules": [{"when": {"ownerKind": "Job"}, "tier": "b"}]}, b={"tolerations": [other]})
    nodes = A, node("b", {ZONE: "y"}, taints=[other]), node("w", {ZONE: "x", OS: "windows"}, taints=[TAINT, other])
    assert decided(following(ZONE), *nodes, node("c", {ZONE: "z"}), under=under).tolerations == [TAINT]


def test_a_loose_pod_that_names_a_windows_tier_keeps_its_tolerations():
    windows = node("a", {OS: "windows"})
    windows["spec"] = {"taints": [TAINT], "unschedulable": True}
    assert decided(pod(tier="a"), windows, B).tolerations == [TAINT]


def spread(key=ZONE, **more):
    return pod(topologySpreadConstraints=[{"topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", **more}])


@pytest.mark.parametrize(
    ("manifest", "more", "expected"),
    [
        (spread(), [], ("placed", 2)),
        (spread(), [node("a", {ZONE: "y"}, 2, [TAINT])], ("placed", None)),
        (spread(minDomains=3), [], ("placed", 3)),
        (spread(minDomains=4), [], ("loose", 4)),
        (spread(minDomains=1), [], ("loose", 1)),
        (spread(HOST), [], ("placed", 2)),
        (spread(HOST), [A2], ("placed", None)),
    ],
)
def test_a_hard_spread_keeps_its_domains_on_a_tier_that_has_not_grown_into_them(manifest, more, expected):
    result = decided(manifest, A, B, B_IN_Y, *more, under=rules(nodeLabels={ZONE: ["x", "y", "z"]}))
    assert (result.outcome, result.pod["spec"]["topologySpreadConstraints"][0].get("minDomains")) == expected


def test_a_spread_over_hosts_is_not_pinned_to_a_single_host_that_nothing_says_will_get_company():
    assert held(spread(HOST), A, B, B_IN_Y) == "loose a"


@pytest.mark.parametrize("key", [ZONE, HOST])
def test_a_hard_spread_keeps_the_domains_of_nodes_that_are_counted_although_too_small_for_the_pod(key):
    manifest = {**spread(key), "spec": spread(key)["spec"] | pod("8")["spec"]}
    result = decided(manifest, B, B_IN_Y, under=rules(nodeLabels={ZONE: ["x", "y"]}, allocatable={"cpu": 16}))
    assert (result.outcome, result.pod["spec"]["topologySpreadConstraints"][0]["minDomains"]) == ("placed", 2)


@pytest.mark.parametrize(
    ("manifest", "more", "expected"),
    [
        (spread(), [], ("placed", "Ignore", [])),
        (spread(nodeTaintsPolicy="Honor"), [], ("placed", "Ignore", [TAINT])),
        (spread(HOST), [], ("placed", None, [])),
        (spread(nodeAffinityPolicy="Honor"), [], ("loose", "Honor", [])),
        (spread(), [node("c", {ZONE: "z"}, taints=[TAINT | {"value": "c"}])], ("loose", None, [])),
    ],
)
def test_the_spread_of_a_splits_pod_counts_the_pods_of_the_other_parts(manifest, more, expected):
    tiers = {"a": {"nodeSelector": {"pool": "a"}, "tolerations": [TAINT]}, "b": {"nodeSelector": {"pool": "b"}}}
    tiers["default"] = {"split": [{"tier": name, "percent": 50} for name in "ba"]}
    nodes = (A, node("a", {ZONE: "y"}, 2, [TAINT]), B, B_IN_Y, *more)
    result = decided(manifest, *nodes, under=policy({"tiers": tiers}))
    [constraint] = result.pod["spec"]["topologySpreadConstraints"]
    assert (result.outcome, constraint.get("nodeAffinityPolicy"), result.tolerations) == expected
    without_split = decided(result.pod, *nodes, under=policy({"tiers": tiers, "defaultTier": "b"})).pod["spec"]
    assert without_split["topologySpreadConstraints"] == manifest["spec"]["topologySpreadConstraints"]
    assert not without_split.get("tolerations")


def test_a_tier_without_tolerations_makes_a_spread_count_no_more_nodes():
    manifest = {**spread(), "spec": spread(nodeTaintsPolicy="Honor")["spec"] | pod("8")["spec"]}
    assert held(manifest, B, node("b", {ZONE: "y"}, 2, cpu=8), under=rules({"defaultTier": "b"})) == "placed b"


def test_an_anti_affinity_keeps_a_zone_that_only_a_pool_at_zero_has():
    term = {"topologyKey": ZONE, "labelSelector": {}}
    apart = pod(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    assert [held(apart, A, B, under=rules(b={"nodeLabels": {ZONE: zones}})) for zones in (["x"], ["x", "y"])] == [
        "placed a",
        "alone-spread",
    ]


def test_a_pool_whose_nodes_are_all_cordoned_gets_no_pod():
    cordoned = {**A, "spec": {"taints": [TAINT], "unschedulable": True}}
    assert held(pod(), cordoned, B, under=rules(fallback="b")) == "placed b"
    assert (held(pod(), cordoned, B), held(pod(), cordoned, A2, B)) == ("loose a", "placed a")


def test_a_zone_whose_nodes_are_all_cordoned_is_a_doubt_for_the_pods_that_need_it():
    cordoned = {**node("a", {ZONE: "y"}, 3), "spec": {"taints": [TAINT], "unschedulable": True}}
    pods = pod(), pod(nodeSelector={ZONE: "y"}), spread()
    assert [held(each, A, cordoned, B, B_IN_Y) for each in pods] == ["placed a", "loose a", "loose a"]
    assert {held(each, A, cordoned, node("a", {ZONE: "y"}, 2, [TAINT]), B, B_IN_Y) for each in pods} == {"placed a"}


def test_a_tier_of_one_gke_pool_is_never_elastic():
    selector = {"cloud.google.com/gke-nodepool": "nap-x"}
    nodes = node("a", selector), node("b", cpu=8)
    assert held(pod("6"), *nodes, under=rules(nodeSelector=selector, elastic=True)) == "alone-size"


def test_a_tier_of_which_nothing_is_known_is_trusted_with_a_pod_that_any_node_takes():
    nodes = (B, node("b", number=2, cpu=16))
    assert [held(pod(cpu), *nodes) for cpu in "48"] == ["placed a", "loose a"]
    assert held(pod("8"), *nodes, under=rules(allocatable={"cpu": 8})) == "placed a"


DONGLE = "example.com/dongle"
WITH_DONGLE = {**pod(), "spec": {"containers": [container(limits={DONGLE: 1})]}}


@pytest.mark.parametrize(
    ("manifest", "declared", "expected"),
    [
        (ON_SSD, {}, "loose a"),
        (ON_SSD, {"nodeLabels": {"disk": "ssd"}}, "placed a"),
        (WITH_DONGLE, {}, "loose a"),
        (WITH_DONGLE, {"allocatable": {DONGLE: 1}}, "placed a"),
        (pod(nodeSelector={OS: "linux", ARCH: "amd64"}), {}, "placed a"),
        (pod(affinity=affinity([("type", "NotIn", "virtual")])), {}, "placed a"),
    ],
)
def test_what_every_node_has_may_be_lacking_in_a_pool_at_zero(manifest, declared, expected):
    assert held(manifest, node("b", {"disk": "ssd"}, **{DONGLE: 1}), under=rules(**declared)) == expected


def test_a_pod_that_names_a_tier_at_zero_is_believed_about_a_device_unless_the_tier_lists_what_it_has():
    manifest, nodes = {**WITH_DONGLE, "metadata": pod(tier="a")["metadata"]}, (B, node("c", **{DONGLE: 1}))
    assert held(manifest, *nodes) == "placed a"
    assert held(manifest, *nodes, under=rules(allocatable={"cpu": 4})) == "loose a"


@pytest.mark.parametrize(
    ("manifest", "declared", "expected"),
    [
        (pod("64", owner="Job"), {}, "loose"),
        (pod("64", owner="Job"), {"allocatable": {"cpu": 64}}, "placed"),
        (pod("64"), {"elastic": True}, "placed"),
        (pod("64", tier="a"), {}, "placed"),
        (WITH_DONGLE, {}, "loose"),
        (ON_SSD, {}, "loose"),
        (pod(nodeSelector={ARCH: "arm64"}), {}, "loose"),
        (pod(nodeSelector={OS: "linux"}), {}, "placed"),
        (pod(), {}, "placed"),
    ],
)
def test_a_cluster_without_any_node_shows_nothing_of_a_tier(manifest, declared, expected):
    assert admit(manifest, rules(**declared), snapshot=Snapshot(nodes=NodeIndex([]))).outcome == expected


BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"


@pytest.mark.parametrize(
    ("source", "expected"), [({"csi": {"driver": "d"}}, "alone-volume"), ({"gcePersistentDisk": {}}, "placed a")]
)
def test_only_a_built_in_volumes_beta_zone_means_the_stable_one(source, expected):
    objects = claim(volumeName="v"), volume("v", "", (BETA_ZONE, "x"), **source)
    assert held(CLAIMING, A, node("b", {BETA_ZONE: "x"}), *objects) == expected


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
def test_a_free_volume_counts_although_its_class_has_a_provisioner(mode):
    objects = claim(), storage_class("late", mode, zones=["x"]), volume("v", "late", (ZONE, "y"))
    assert held(CLAIMING, A, B_IN_Y, *objects) == "alone-volume"


def test_of_two_default_classes_of_one_second_the_first_name_counts():
    classes = [storage_class(name, zones=[zone], default=True) for name, zone in (("first", "y"), ("second", "x"))]
    assert held(CLAIMING, A, B_IN_Y, claim(storageClassName=None), *classes) == "alone-volume"


def test_a_pod_is_not_pinned_to_a_free_volume_that_another_may_take_while_there_are_more_elsewhere():
    objects = [A, B, claim(), storage_class("late", local=True), volume("v", "late", (HOST, "a-1"))]
    assert held(CLAIMING, *objects) == "placed a"
    assert held(CLAIMING, *objects, volume("w", "late", (HOST, "b-1"))) == "loose a"


def test_a_pod_that_names_its_tier_is_not_pinned_there_before_its_local_volume_is_seen():
    asking = CLAIMING | {"metadata": {"annotations": {"poolfit.dev/tier": "a"}}}
    objects = [A, B, claim(), storage_class("late", local=True)]
    assert [held(asking, *objects, *more) for more in ([], [volume("v", "late", (HOST, "a-1"))])] == [
        "loose a",
        "placed a",
    ]


def test_a_gpu_that_a_device_class_serves_is_a_doubt_and_no_denial():
    served = {"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU}}
    for default in ("a", "auto"):
        under = rules({"onUnplaceable": "deny", "defaultTier": default}, allocatable={"cpu": 4})
        assert [held(pod(gpus=1), A, B, *more, under=under) for more in ([], [served])] == ["no-fit", "loose a"]
        assert held(pod(gpus=0), A, B, served, under=under) == "placed a"


@pytest.mark.parametrize(("operator", "expected"), [("Gt", "placed a"), ("Lt", "alone-taint")])
def test_a_toleration_may_compare_numbers(operator, expected):
    graded = node("a", taints=[{"key": "sla", "value": "950", "effect": "NoSchedule"}])
    assert held(pod(tolerations=[{"key": "sla", "operator": operator, "value": "900"}]), graded, B) == expected


def test_a_pod_that_needs_a_feature_is_not_pinned_to_nodes_that_do_not_declare_it():
    upgraded = {**B, "status": {**B["status"], "declaredFeatures": ["RestartAllContainersOnContainerExits"]}}
    needing = pod(containers=[container(restartPolicyRules=[{"action": "RestartAllContainers"}])])
    assert [held(each, A, upgraded) for each in (pod(), needing)] == ["placed a", "loose a"]


def test_a_restored_pod_loses_our_selector_for_a_pool_that_is_gone_and_no_other():
    restored, green = decided(pod(), A, B).pod, rules(nodeSelector={"pool": "green"})
    assert decided(restored, node("green", taints=[TAINT]), B, under=green).selector == {"pool": "green"}
    assert decided(restored, node("green", taints=[TAINT]), A, under=green).selector == {"pool": "a"}


def test_where_every_pool_is_tainted_a_follower_can_reach_its_partner():
    other = {**TAINT, "value": "b"}
    under = rules({"rules": [{"when": {"cpu": {"atLeast": 1}}, "tier": "b"}]}, b={"tolerations": [other]})
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "partner"}}}
    follower = pod(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    result = decided(follower, A, node("b", taints=[other]), under=under)
    assert (result.selector, result.tolerations) == ({}, [TAINT, other])


def test_the_resource_of_a_peer_pods_vm_can_be_renamed():
    moved = pod(containers=[container("1", limits={"example.com/vm": 1})], runtimeClassName="kata-remote")
    moved["metadata"]["annotations"] = {KATA + "default_vcpus": "2"}
    types = [{"name": f"m{n}", "vcpus": n, "memory": "8Gi"} for n in (2, 4)]
    named = [{}, {"resourceName": "example.com/vm"}]
    assert [admit(moved, policy({"machines": {"types": types, **each}})).machine for each in named] == ["m2", "m4"]


CPUS = "karpenter.k8s.aws/instance-cpu"
KARPENTER = rules(nodeSelector={"karpenter.sh/nodepool": "a"})
SMALL = node("a", {"karpenter.sh/nodepool": "a", ZONE: "x"}, taints=[TAINT], cpu=2)
SYSTEM = [node("b", {ZONE: zone, "disk": "ssd", CPUS: "64"}, number, cpu=64) for number, zone in enumerate("xyz")]
POOL = node_pool(
    "a", (ZONE, "NotIn", "z"), (ARCH, "In", "amd64"), (CPUS, "Gt", "1"), (CPUS, "Lte", "16"), taints=[TAINT]
)


@pytest.mark.parametrize("members", [[], [SMALL]], ids=["at zero", "one small node"])
@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pod("12"), "placed a"),
        (pod("16"), "alone-size"),
        (pod(nodeSelector={ZONE: "y"}), "placed a"),
        (pod(nodeSelector={ZONE: "z"}), "alone-labels"),
        (pod(nodeSelector={CPUS: "8"}), "placed a"),
        (pod(nodeSelector={CPUS: "64"}), "alone-labels"),
        (pod(affinity=affinity([(CPUS, "Gt", "7")])), "placed a"),
        (pod(nodeSelector={"disk": "ssd"}, tier="a"), "alone-labels"),
        (spread(), "alone-spread"),
    ],
)
def test_a_node_pool_declares_its_tiers_future_nodes(members, manifest, expected):
    assert held(manifest, POOL, *members, *SYSTEM, under=KARPENTER) == expected


def test_a_node_pools_largest_node_offers_less_by_what_is_reserved():
    under = rules(nodeSelector={"karpenter.sh/nodepool": "a"}, reserved={"cpu": 2})
    assert [held(pod(cpu), POOL, *SYSTEM, under=under) for cpu in ("12", "13")] == ["placed a", "alone-size"]


@pytest.mark.parametrize(("zone", "expected"), [("y", "placed a"), ("z", "alone-volume")])
def test_a_node_pool_reaches_a_volume_whose_zone_has_the_csi_drivers_own_key(zone, expected):
    key = "topology.ebs.csi.aws.com/zone"
    objects = claim(volumeName="v"), volume("v", "", (key, zone)), node("c", {key: zone}), POOL, *SYSTEM
    assert held(CLAIMING, *objects, under=KARPENTER) == expected


def test_a_node_pool_with_a_limit_of_zero_brings_no_node():
    stopped, cordoned = node_pool("a", limits={"cpu": 0}), {**SMALL, "spec": {"unschedulable": True}}
    assert held(pod(), stopped, B, under=KARPENTER) == "alone-size"
    assert [held(pod(), each, cordoned, B, under=KARPENTER) for each in (stopped, POOL)] == ["loose a", "placed a"]


@pytest.mark.parametrize("members", [[], [SMALL]], ids=["at zero", "one small node"])
def test_a_node_pool_that_names_its_machine_types_may_have_none_for_a_large_pod(members):
    objects = node_pool("a", ("node.kubernetes.io/instance-type", "In", "t3.small")), *members, node("c"), *SYSTEM
    assert [held(pod(cpu), *objects, under=KARPENTER) for cpu in "18"] == ["placed a", "loose a"]
    declared = rules(nodeSelector={"karpenter.sh/nodepool": "a"}, allocatable={"cpu": 8})
    assert held(pod("8"), *objects, under=declared) == "placed a"


def test_without_any_node_a_node_pool_that_names_its_machine_types_shows_no_size():
    small = node_pool("a", ("node.kubernetes.io/instance-type", "In", "t3.small"))
    assert held(pod("8"), small, node_pool("b"), under=KARPENTER) == "loose a"


@pytest.mark.parametrize(
    ("replicas", "members", "manifest", "expected"),
    [
        (0, [], pod("1", tier="a"), "alone-size"),
        (2, [], pod("1"), "placed a"),
        (2, [], pod("8"), "loose a"),
        (1, [SMALL], pod("1"), "placed a"),
        (1, [SMALL], pod("3"), "alone-size"),
        (1, [SMALL], pod(nodeSelector={ZONE: "y"}), "alone-size"),
        (1, [SMALL], spread(), "alone-spread"),
        (1, [{**SMALL, "spec": {"unschedulable": True}}], pod(), "loose a"),
    ],
)
def test_a_static_node_pool_gets_no_node_for_a_pod(replicas, members, manifest, expected):
    under = rules(nodeSelector={"karpenter.sh/nodepool": "a"}, nodeLabels={ZONE: ["x", "y"]})
    result = decided(
        manifest, node_pool("a", (ARCH, "In", "amd64"), replicas=replicas), *members, B, B_IN_Y, under=under
    )
    assert (f"{result.outcome} a" if result.tier else result.reason) == expected


def test_a_static_node_pool_has_the_architecture_of_its_nodes():
    result = decided(pod(), node_pool("a", replicas=1, taints=[TAINT]), SMALL, B, under=KARPENTER)
    assert result.selector == {"karpenter.sh/nodepool": "a"}


def test_a_static_node_pool_is_no_place_where_a_pod_runs_as_it_is():
    pools = [node_pool("c", labels={"disk": "ssd"}, replicas=replicas) for replicas in (None, 0)]
    assert [held(ON_SSD, A, B, each) for each in pools] == ["alone-labels", "loose a"]


IN_Z, OTHER_TAINT = (ZONE, "In", "z"), {**TAINT, "value": "c"}
NOT_IN_Z = {**spread(), "spec": spread()["spec"] | {"affinity": affinity([(ZONE, "NotIn", "z")])}}


@pytest.mark.parametrize(
    ("manifest", "third", "expected"),
    [
        (spread(), node_pool("c", IN_Z), "alone-spread"),
        (spread(), node_pool("c", IN_Z, taints=[OTHER_TAINT]), "loose a"),
        (spread(), node_pool("c", IN_Z, limits={"cpu": 0}), "loose a"),
        (spread(nodeTaintsPolicy="Honor"), node_pool("c", IN_Z, taints=[TAINT]), "loose a"),
        (spread(nodeTaintsPolicy="Honor"), node_pool("c", IN_Z, taints=[OTHER_TAINT]), "placed a"),
        (spread(), node_pool("c", IN_Z, taints=[OTHER_TAINT], replicas=0), "placed a"),
        (spread(), node_pool("c", (ZONE, "In", "y"), taints=[OTHER_TAINT]), "placed a"),
        (NOT_IN_Z, node_pool("c", IN_Z, taints=[OTHER_TAINT]), "placed a"),
    ],
)
def test_a_spread_is_not_pinned_where_karpenter_counts_a_zone_of_another_node_pool(manifest, third, expected):
    own = node_pool("a", (ZONE, "In", "x", "y"), (ARCH, "In", "amd64"), taints=[TAINT])
    assert held(manifest, own, third, B, B_IN_Y, under=KARPENTER) == expected


def test_a_tier_declares_what_its_node_pool_leaves_open():
    under = rules(nodeSelector={"karpenter.sh/nodepool": "a"}, nodeLabels={"disk": "ssd", ZONE: "x"})
    pods = ON_SSD, pod(nodeSelector={ZONE: "x"}), pod(nodeSelector={ZONE: "y"})
    assert [held(each, node_pool("a"), *SYSTEM, under=under) for each in pods] == ["placed a", "placed a", "no-fit"]


def test_a_node_pools_taints_count_and_its_startup_taints_do_not():
    more = [{"key": "more", "effect": "NoSchedule"}]
    pools = [node_pool("a", **{key: more}) for key in ("taints", "startupTaints")]
    assert [held(pod(), each, B, under=KARPENTER) for each in pools] == ["alone-taint", "placed a"]


@pytest.mark.parametrize(
    ("requirement", "kept_to"),
    [
        ((ZONE, "In", "x"), "amd64"),
        (("karpenter.k8s.aws/instance-family", "In", "m6g", "g4dn"), "amd64"),
        (("karpenter.k8s.aws/instance-family", "In", "m6g", "c7gn"), None),
        (("node.kubernetes.io/instance-type", "In", "t4g.small"), None),
        (("karpenter.azure.com/sku-name", "In", "Standard_D4ps_v5"), None),
    ],
)
def test_a_node_pool_without_a_word_on_architecture_may_make_either_unless_its_machines_are_arm(requirement, kept_to):
    result = decided(pod(), node_pool("a", requirement, taints=[TAINT]), B, under=KARPENTER)
    assert (result.outcome, result.selector.get(ARCH)) == ("placed", kept_to)


def test_a_pod_that_another_node_pool_would_take_is_left_alone():
    assert held(ON_SSD, POOL, node_pool("fast", labels={"disk": "ssd"}), B, under=KARPENTER) == "alone-labels"


@pytest.mark.parametrize("seen", [True, False])
def test_a_pod_that_selects_other_nodes_for_itself_is_no_misfit_under_auto(seen):
    arm = {"nodeLabels": {ARCH: "arm64"}, "allocatable": {"cpu": 4}, "auto": False}
    sections = {"defaultTier": "auto", "onUnplaceable": "deny"}
    under = rules(sections, arm, allocatable={"cpu": 4}, nodeLabels={ARCH: "amd64"})
    nodes = [A, node("b", {ARCH: "arm64"})] * seen
    found = [held(pod(nodeSelector={ARCH: arch}), *nodes, under=under) for arch in ("arm64", "s390x")]
    assert found == ["alone-labels", "no-fit"]
