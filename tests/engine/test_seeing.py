"""What the nodes, claims and namespaces of a cluster change in a decision."""

import json

import pytest

from tests.support.clusters import ARCH, HOST, OS, ZONE, claim, claim_spec, node, snapshot, storage_class, volume
from tests.support.pods import GPU, RECORD, admit, affinity, container, pod, policy
from webhook.engine.checks.whitelist import WHITELIST
from webhook.engine.pod import Namespace

TAINT = {"key": "pool", "value": "a", "effect": "NoSchedule"}
ELSEWHERE = node("other", {ZONE: "y", "ssd": "yes"}, cpu=64, **{"hugepages-2Mi": "1Gi"})
IN_X = node("a", {ZONE: "x"})


def rules(default="a", sections=None, **fields):
    tiers = {"a": {"nodeSelector": {"pool": "a"}, **fields}, "b": {"nodeSelector": {"pool": "b"}}}
    return policy({"defaultTier": default, "tiers": tiers, **(sections or {})})


def forecast(manifest, *objects, under=None, namespace="default"):
    """The tier, or else the reason. A second pass must change nothing."""
    under, seen = under or rules(), snapshot(*objects)
    result = admit(manifest, under, namespace, seen)
    assert admit(result.pod, under, namespace, seen).patch == []
    return result.tier or result.reason


def hugepages():
    return pod(containers=[container(limits={"hugepages-2Mi": "2Mi"})])


def spread(key=ZONE, **more):
    return pod(topologySpreadConstraints=[{"topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", **more}])


def beside(kind, key, app="partner", **more):
    terms = [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]
    return pod(affinity={kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}, labels={"app": "me"}, **more)


def claiming(**more):
    return pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}], **more)


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pod("1"), "a"),
        (pod(nodeSelector={ZONE: "x"}), "a"),
        (pod(nodeSelector={ZONE: "y"}), "alone-labels"),
        (pod(nodeSelector={"ssd": "yes"}, tier="a"), "alone-labels"),
        (pod(affinity=affinity([("ssd", "DoesNotExist")])), "a"),
        (pod(affinity=affinity([(HOST, "NotIn", "a-1")])), "alone-labels"),
        (pod("5"), "alone-size"),
        (hugepages(), "alone-size"),
        (spread(), "alone-spread"),
        (spread(whenUnsatisfiable="ScheduleAnyway"), "a"),
        (spread(HOST), "a"),
        (spread(HOST, nodeAffinityPolicy="Ignore"), "alone-spread"),
        (beside("podAntiAffinity", ZONE), "alone-spread"),
        (beside("podAntiAffinity", ZONE, nodeSelector={ZONE: "x"}), "a"),
        (beside("podAntiAffinity", HOST), "a"),
        (beside("podAffinity", ZONE), "alone-affinity"),
        (beside("podAffinity", HOST, nodeSelector={ZONE: "x"}), "alone-affinity"),
        (beside("podAffinity", HOST, nodeSelector={"pool": "a"}), "a"),
    ],
)
def test_a_pod_is_left_alone_where_its_tier_would_strand_it(manifest, expected):
    assert forecast(manifest, IN_X, ELSEWHERE) == expected


def test_the_record_names_the_constraint_and_what_to_declare():
    result = admit(pod(nodeSelector={ZONE: "y"}), rules(), "default", snapshot(IN_X, ELSEWHERE))
    assert (result.outcome, result.selector, "added" in result.record) == ("unsteered", {ZONE: "y"}, False)
    assert result.record["message"] == (
        f"left alone: tier a has {ZONE}=x, which the pod's own nodeSelector or affinity rules out; "
        f"if it can have other nodes, declare {ZONE} in its nodeLabels"
    )


def test_a_rejection_names_every_resource_that_falls_short_in_one_unit():
    under = rules(allocatable={"cpu": "1500m", "memory": "1536Mi"})
    assert (
        "offers cpu 1500m, memory 1536Mi a node, and the pod requests 2000m, 2048Mi"
        in (admit(pod("2", "2Gi"), under).record["message"])
    )


def test_a_fallback_that_passes_comes_before_no_tier():
    assert forecast(pod("5"), IN_X, node("b", cpu=8), ELSEWHERE, under=rules(fallback="b")) == "b"


def test_where_no_node_takes_the_pod_it_keeps_its_tier_with_a_warning_and_is_never_denied():
    result = admit(pod("99"), rules(sections={"onUnplaceable": "deny"}), "default", snapshot(IN_X, ELSEWHERE))
    assert (result.allowed, result.tier) == (True, "a")
    assert "no node takes the pod now" in " ".join(result.warnings)


def test_one_kind_of_node_must_meet_all_demands_together_whatever_is_declared_of_each():
    nodes = (node("a", {ZONE: "x", ARCH: "arm64"}), node("a", {ZONE: "y"}, 2), node("other", {ZONE: "x"}))
    under = rules(nodeLabels={ZONE: ["x", "y"], ARCH: ["amd64", "arm64"]})
    assert forecast(pod(nodeSelector={ZONE: "x", ARCH: "amd64"}), *nodes, under=under) == "alone-labels"


def test_a_declaration_stands_for_nodes_that_are_like_the_others_and_do_not_exist_yet():
    declared = {"nodeLabels": {ZONE: ["x", "y"]}, "allocatable": {"cpu": 16}}
    wanting = pod("8", nodeSelector={ZONE: "y"})
    assert forecast(wanting, IN_X, ELSEWHERE, under=rules(**declared)) == "a"
    assert forecast(wanting, node("a", taints=[TAINT]), ELSEWHERE, under=rules(**declared)) == "alone-taint"


@pytest.mark.parametrize(
    ("labels", "fields", "expected"),
    [
        ({"karpenter.sh/nodepool": "a"}, {}, "a"),
        ({"cloud.google.com/gke-nodepool": "nap-e2-1"}, {}, "a"),
        ({}, {"elastic": True}, "a"),
        ({}, {"elastic": True, "allocatable": {"cpu": 6}}, "no-fit"),
    ],
)
def test_observed_sizes_do_not_cap_nodes_that_are_made_to_measure(labels, fields, expected):
    assert forecast(pod("8"), node("a", labels), ELSEWHERE, under=rules(**fields)) == expected


def test_reserved_comes_off_observed_sizes():
    assert [forecast(pod(cpu), IN_X, ELSEWHERE, under=rules(reserved={"cpu": 1})) for cpu in "34"] == [
        "a",
        "alone-size",
    ]


def test_observed_accelerators_count_where_the_policy_lists_none():
    assert (forecast(pod(gpus=1), node("a", **{GPU: 1})), forecast(pod(gpus=1), IN_X)) == ("a", "no-fit")


@pytest.mark.parametrize(
    ("key", "expected"),
    [("node.kubernetes.io/not-ready", "a"), ("NodeWithImpairedVolumes", "a"), ("node.kubernetes.io/os", "alone-taint")],
)
def test_only_lasting_taints_count(key, expected):
    assert forecast(pod(), node("a", taints=[{"key": key, "effect": "NoSchedule"}]), ELSEWHERE) == expected


def test_a_node_that_has_no_size_yet_is_no_evidence():
    assert forecast(pod("8"), IN_X, {**node("a", number=2), "status": {}}, ELSEWHERE) == "alone-size"


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pod("8"), "a"),
        (pod(nodeSelector={OS: "linux"}), "a"),
        (pod(affinity=affinity([(HOST, "NotIn", "other-1")])), "a"),
        (pod(nodeSelector={"ssd": "yes"}), "alone-unproven"),
        (pod(affinity=affinity([("ssd", "DoesNotExist")])), "alone-unproven"),
        (pod(nodeSelector={"ssd": "yes"}, tier="a"), "a"),
        (hugepages(), "alone-unproven"),
        (spread(), "alone-unproven"),
        ({**spread(), "metadata": pod(tier="a")["metadata"]}, "a"),
    ],
)
def test_a_tier_without_nodes_is_normal_and_lack_of_evidence_diverts_only_what_it_must(manifest, expected):
    assert forecast(manifest, ELSEWHERE, node("third", {ZONE: "z"})) == expected


@pytest.mark.parametrize("seen", [(), (node("a", {OS: "windows"}),)], ids=["declared", "observed"])
@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pod(), "alone-os"),
        (pod(tier="a"), "a"),
        (pod(tier="a", os={"name": "linux"}), "alone-os"),
        (pod(os={"name": "windows"}), "a"),
        (pod(nodeSelector={f"beta.{OS}": "windows"}), "a"),
    ],
)
def test_a_windows_tier_takes_only_pods_that_ask_for_windows_or_for_it(seen, manifest, expected):
    assert forecast(manifest, *seen, under=rules() if seen else rules(nodeLabels={OS: "windows"})) == expected


def test_the_beta_labels_mean_the_stable_ones():
    assert (
        forecast(pod(nodeSelector={f"beta.{ARCH}": "arm64"}), under=rules(nodeLabels={ARCH: "amd64"}, fallback="b"))
        == "b"
    )


LATE = storage_class("late")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([claim(volumeName="v"), volume("v", "late", (ZONE, "x"))], "a"),
        ([claim(volumeName="v"), volume("v", "late", (ZONE, "y"))], "alone-volume"),
        ([claim(volumeName="v"), volume("v", "late", (HOST, "other-1"))], "alone-volume"),
        (
            [
                claim(volumeName="v"),
                {
                    "kind": "PersistentVolume",
                    "metadata": {"name": "v", "labels": {f"failure-domain.beta.{ZONE[9:]}": "y__z"}},
                },
            ],
            "alone-volume",
        ),
        ([claim(), LATE], "a"),
        ([claim(), storage_class("late", zones=["y"])], "alone-volume"),
        ([claim(storageClassName=None), storage_class("late", default=True)], "a"),
        ([claim(), storage_class("late", mode="Immediate")], "alone-volume"),
        ([claim(), storage_class("late", mode="Immediate", zones=["x"])], "a"),
        ([claim(), storage_class("late", local=True), volume("v", "late", (HOST, "a-1"))], "a"),
        ([claim(), storage_class("late", local=True), volume("v", "late", (HOST, "other-1"))], "alone-volume"),
        ([], "alone-volume"),
    ],
)
def test_a_tier_must_be_where_the_volume_is_or_can_be_made(objects, expected):
    assert forecast(claiming(), IN_X, ELSEWHERE, *objects) == expected


def test_an_unknown_claim_does_not_divert_a_pod_that_names_its_tier_and_a_local_volume_does():
    assert forecast(claiming(tier="a"), IN_X, ELSEWHERE) == "a"
    assert (
        forecast(claiming(tier="a"), ELSEWHERE, claim(volumeName="v"), volume("v", "", (HOST, "other-1")))
        == "alone-volume"
    )


def local(name, host, **more):
    return volume(name, "manual", (HOST, host), **more)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([claim(storageClassName="manual"), local("v", "other-1")], "alone-volume"),
        ([claim(storageClassName="manual"), local("v", "a-1")], "a"),
        ([claim(storageClassName="manual"), local("v", "a-1"), local("w", "other-1")], "alone-volume"),
        ([local("v", "other-1")], "alone-volume"),
        ([claim(), LATE, local("v", "other-1", claimRef={"namespace": "default", "name": "data"})], "alone-volume"),
        ([claim(resources={"requests": {"storage": "100E"}}), LATE], "a"),
        ([], "a"),
    ],
)
def test_a_claim_that_is_not_bound_yet_goes_by_the_volume_that_it_can_get(objects, expected):
    assert forecast(claiming(), IN_X, node("other", {ZONE: "x"}), *objects) == expected


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (None, "alone-volume"),
        ({}, "a"),
        ({"volumeMode": "Block"}, "alone-volume"),
        ({"accessModes": ["ReadOnlyMany"]}, "alone-volume"),
    ],
)
def test_each_claim_needs_a_free_volume_of_its_own_that_suits_it(second, expected):
    volumes = [local("v", "a-1"), local("w", "other-1"), local("x", "other-1")]
    volumes += [] if second is None else [local("y", "a-1", **second)]
    claims = [claim(name, storageClassName="manual") for name in "cd"]
    manifest = pod(volumes=[{"persistentVolumeClaim": {"claimName": name}} for name in "cd"])
    assert forecast(manifest, IN_X, ELSEWHERE, storage_class("manual", local=True), *volumes, *claims) == expected


def test_a_tier_of_both_systems_takes_only_a_pod_that_cannot_land_on_the_wrong_one():
    nodes = (IN_X, node("a", {OS: "windows"}, 2), ELSEWHERE)
    assert [forecast(pod(**spec), *nodes) for spec in ({}, {"nodeSelector": {OS: "linux"}})] == ["alone-os", "a"]


def test_following_a_partner_opens_no_other_architecture_in_a_zone_and_no_accelerators_to_ones_own_replicas():
    arm = snapshot(node("a", {ZONE: "x", ARCH: "arm64"}, taints=[TAINT]), ELSEWHERE)
    under = rules(None, {"rules": [{"when": {"cpu": {"atLeast": 1}}, "tier": "a"}]}, tolerations=[TAINT])
    assert [admit(beside("podAffinity", key), under, "default", arm).tolerations for key in (ZONE, HOST)] == [
        [],
        [TAINT],
    ]
    seen = snapshot(node("a", taints=[TAINT], **{GPU: 1}), ELSEWHERE)
    under = rules("auto", tolerations=[TAINT], allocatable={"cpu": 4, GPU: 1})
    assert admit(beside("podAffinity", HOST, "me"), under, "default", seen).tolerations == []


def test_a_pod_that_names_its_tier_is_steered_without_its_namespace_and_told_so():
    result = admit(pod(tier="a"), rules(), Namespace("a", readable=False))
    assert (result.tier, "could not be read" in result.record["message"]) == ("a", True)


def test_an_ephemeral_volume_counts_like_a_new_claim():
    manifest = pod(volumes=[{"name": "a", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("late")}}}])
    assert forecast(manifest, IN_X, ELSEWHERE, storage_class("late", zones=["y"])) == "alone-volume"


def test_a_pod_that_must_join_another_may_follow_it_onto_tainted_nodes():
    seen, under = snapshot(node("a", {ZONE: "x"}, taints=[TAINT]), ELSEWHERE), rules(tolerations=[TAINT])
    result = admit(beside("podAffinity", HOST), under, "default", seen)
    assert (result.reason, result.selector, result.tolerations) == ("alone-affinity", {}, [TAINT])
    assert admit(result.pod, under, "default", seen).patch == []
    closed = rules(tolerations=[TAINT], namespaces="other")
    assert admit(beside("podAffinity", HOST), closed, "default", seen).tolerations == []


def test_only_a_pod_whose_partner_is_another_workload_may_follow_it_to_a_tier_of_a_rule():
    seen = snapshot(node("a", taints=[TAINT]), ELSEWHERE)
    under = rules(None, {"rules": [{"when": {"cpu": {"atLeast": 1}}, "tier": "a"}]}, tolerations=[TAINT])
    assert admit(beside("podAffinity", HOST), under, "default", seen).tolerations == [TAINT]
    assert admit(beside("podAffinity", HOST, "me"), under, "default", seen).patch == []


@pytest.mark.parametrize(
    ("whitelist", "tolerations"),
    [
        ([{"key": "other", "operator": "Exists"}], []),
        ([{"key": "pool", "operator": "Exists"}], [TAINT]),
        ([TAINT], [TAINT]),
        ([{"key": "pool", "value": "a"}], [{**TAINT, "operator": "Equal"}]),
        ([], [TAINT]),
    ],
)
def test_no_toleration_is_added_that_would_get_the_pod_refused(whitelist, tolerations):
    namespace = Namespace("team", {}, {WHITELIST: json.dumps(whitelist)})
    assert admit(pod(), rules(tolerations=[TAINT]), namespace).tolerations == tolerations
    assert forecast(pod(), under=rules(tolerations=[TAINT]), namespace=namespace) == (
        "a" if tolerations else "alone-whitelist"
    )


OURS = {"key": "dedicated", "value": "x", "effect": "NoExecute"}
TIMED = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([{"key": "k"}, TIMED], [{"key": "k"}, OURS, TIMED]),
        ([TIMED, OURS], [OURS, TIMED, OURS]),
        ([OURS, TIMED], [OURS, TIMED]),
    ],
)
def test_our_toleration_comes_before_a_timed_one_that_would_cut_it_short(own, expected):
    under = rules(tolerations=[OURS])
    result = admit(pod(tolerations=own), under)
    assert (result.tolerations, admit(result.pod, under).patch) == (expected, [])


def test_it_moves_ahead_of_one_that_a_later_webhook_puts_first():
    under = rules(tolerations=[OURS])
    first = admit(pod(), under).pod
    first["spec"]["tolerations"].insert(0, TIMED)
    assert admit(first, under).tolerations == [OURS, TIMED]


def test_a_peer_pods_requests_are_not_held_against_its_worker_node():
    machines = {"machines": {"tier": "a", "types": [{"name": "m", "vcpus": 8, "memory": "8Gi"}]}}
    assert forecast(pod("8", runtimeClassName="kata-remote"), IN_X, ELSEWHERE, under=rules(sections=machines)) == "a"


def test_among_thousands_of_nodes_a_label_of_one_is_found():
    nodes = [
        node(pool, {ZONE: "xyz"[n % 3], "id": f"i-{pool}{n}", "rack": f"r{n // 2}"}, n, memory=f"{16_000_000 + n}Ki")
        for pool in "ab"
        for n in range(1000)
    ]
    assert [
        forecast(claiming(), *nodes, claim(volumeName="v"), volume("v", "", ("id", id))) for id in ("i-a7", "i-b7")
    ] == ["a", "alone-volume"]
    one_node = policy({"defaultTier": "a", "tiers": {"a": {"nodeSelector": {HOST: "a-7"}}}})
    assert forecast(pod(nodeSelector={"id": "i-a10"}), *nodes, under=one_node) == "alone-labels"


def test_a_record_is_written_only_if_there_is_something_to_tell():
    assert RECORD not in str(admit(pod("99"), policy({"tiers": {"default": {}}}), "default", snapshot(IN_X)).patch)
