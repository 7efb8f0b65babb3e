"""Skipping, naming and filtering."""

import pytest

from tests.support.pods import TIER, admit, affinity, container, pod, policy
from webhook.engine.basics.tolerations import Toleration
from webhook.engine.pod import Namespace

TIERS = {
    "small": {
        "nodeSelector": {"pool": "small"},
        "tolerations": [{"key": "pool", "value": "small", "effect": "NoSchedule"}],
        "allocatable": {"cpu": 1, "memory": "2Gi"},
        "reserved": {"cpu": "200m"},
        "nodeLabels": {"arch": "amd64", "zone": ["a", "b"], "generation": 5},
        "fallback": ["medium"],
    },
    "medium": {"nodeSelector": {"pool": "medium"}, "allocatable": {"cpu": 4}, "fallback": ["large"]},
    "large": {"nodeSelector": {"pool": "large"}},
    "private": {"nodeSelector": {"pool": "private"}, "namespaces": ["team-*"], "fallback": ["large"]},
    "gpu": {"nodeSelector": {"pool": "gpu"}, "allocatable": {"nvidia.com/gpu": 2}},
    "default": {},
}
RULES = policy({"tiers": TIERS, "skip": {"namespaces": ["infra-*"], "ownerKinds": ["Workflow"]}})
DENYING = policy({"tiers": TIERS, "onUnplaceable": "deny"})
IGNORE = {"poolfit.dev/ignore": "true"}


def test_a_named_tier_brings_its_selector_its_tolerations_and_a_record():
    result = admit(pod("800m", tier="small"), RULES)
    assert (result.selector, result.tolerations) == ({"pool": "small"}, TIERS["small"]["tolerations"])
    assert result.record == {
        "v": 1,
        "tier": "small",
        "reason": "pod-tier",
        "message": "the pod asks for tier small",
        "policy": RULES.digest,
        "added": {"nodeSelector": result.selector, "tolerations": result.tolerations},
    }


@pytest.mark.parametrize("name", ["default", "gke-tenants", "peer-pods-aws"])
def test_a_pod_that_asks_for_nothing_gets_no_patch(name):
    assert admit(pod("100", "1Ti", 8), name).patch == []


@pytest.mark.parametrize(
    ("manifest", "namespace", "reason"),
    [
        (pod(annotations={"kubernetes.io/config.mirror": ""}), Namespace("a"), "mirror-pod"),
        (pod(labels=IGNORE), Namespace("a"), "ignore-label"),
        (pod(), Namespace("a", IGNORE), "ignore-label"),
        (pod(), Namespace("infra-dns"), "skipped-namespace"),
        (pod(owner="Workflow"), Namespace("a"), "skipped-owner"),
        (pod(nodeName="n"), Namespace("a"), "node-name"),
        (pod(owner="DaemonSet"), Namespace("a"), "daemonset"),
        (pod(nodeSelector={"pool": "other"}), Namespace("a"), "own-nodes"),
        (pod(nodeSelector={"karpenter.sh/nodepool": "x"}), Namespace("a"), "own-nodes"),
        (
            pod(affinity=affinity([("pool", "In", "other")], [("kubernetes.io/hostname", "In", "n")])),
            Namespace("a"),
            "own-nodes",
        ),
    ],
)
def test_pods_that_must_not_be_steered_get_no_patch(manifest, namespace, reason):
    result = admit(manifest, RULES, Namespace(namespace.name, namespace.labels | {TIER: "large"}))
    assert (result.patch, result.reason) == ([], reason)


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeSelector": {"kubernetes.io/os": "linux"}},
        {"affinity": affinity([("pool", "NotIn", "other")])},
        {"affinity": affinity([("pool", "Exists")])},
        {"affinity": affinity([("pool", "In", "other", "large")])},
        {"affinity": affinity([("pool", "In", "other")], [("os", "In", "linux")])},
    ],
)
def test_other_constraints_skip_nothing(spec):
    assert admit(pod(tier="large", **spec), RULES).selector["pool"] == "large"


def test_the_first_source_that_names_a_tier_wins():
    namespace = Namespace("team-a", {TIER: "gpu"}, {TIER: "private"})
    labels = {TIER: "large"}
    assert admit(pod(tier="medium", labels=labels, nodeSelector={"pool": "small"}), RULES, namespace).tier == "small"
    assert admit(pod(tier="medium", labels=labels), RULES, namespace).tier == "medium"
    assert admit(pod(labels=labels), RULES, namespace).tier == "large"
    assert admit(pod(), RULES, namespace).tier == "private"
    assert admit(pod(), RULES, Namespace("a", {TIER: "gpu"})).tier == "gpu"
    assert admit(pod(tier="small", labels={"poolfit.dev/environment": "int"}), "default").tier == "small"


def test_a_pod_that_has_a_tiers_selector_gets_its_tolerations():
    result = admit(pod(nodeSelector={"pool": "small", "disk": "ssd"}), RULES)
    assert result.record["added"] == {"tolerations": TIERS["small"]["tolerations"]}


def test_of_tiers_that_share_a_selector_the_one_asked_for_wins():
    tiers = {name: {"nodeSelector": {"pool": "x"}, "tolerations": [{"key": name}]} for name in "ab"}
    assert admit(pod(tier="b", nodeSelector={"pool": "x"}), policy({"tiers": tiers})).tolerations == [{"key": "b"}]


def test_a_request_is_trimmed_and_lower_cased():
    assert admit(pod(tier=" Small"), RULES).tier == "small"


def test_an_unknown_name_is_a_warning_and_the_search_goes_on():
    result = admit(pod(tier="tiny"), RULES, Namespace("a", {TIER: "large"}))
    assert result.tier == "large"
    assert "unknown tier 'tiny'; valid tiers: default, gpu, large, medium, private, small" in result.warnings[0]
    assert "unknown tier 'tiny'" in result.record["message"]


@pytest.mark.parametrize(
    ("manifest", "reason", "words"),
    [
        (pod(tier="tiny"), "unknown-tier", "valid tiers"),
        (pod(tier="private"), "forbidden-tier", "not open to namespace 'default' (only to team-*)"),
        (pod("5", tier="small"), "no-fit", "tier medium offers cpu 4 a node, and the pod requests 5"),
    ],
)
def test_deny_refuses_with_the_reasons_and_no_patch(manifest, reason, words):
    result = admit(manifest, DENYING)
    assert (result.allowed, result.patch, result.reason) == (False, [], reason)
    assert words in result.denial


def test_the_fallbacks_own_fallbacks_are_not_tried():
    assert admit(pod("801m", tier="small"), RULES).tier == "medium"
    result = admit(pod("5", tier="small"), RULES)
    assert (result.allowed, result.selector, result.tolerations, result.outcome) == (True, {}, [], "unplaceable")
    assert "tier small offers cpu 800m" in result.record["message"]


def test_a_fallback_that_the_namespace_may_not_use_is_passed_over():
    tiers = TIERS | {"medium": {**TIERS["medium"], "fallback": ["private", "large"]}}
    assert admit(pod("5", tier="medium"), policy({"tiers": tiers})).tier == "large"


@pytest.mark.parametrize(
    ("spec", "tier"),
    [
        ({"nodeSelector": {"arch": "arm64"}}, "medium"),
        ({"nodeSelector": {"zone": "b"}}, "small"),
        ({"affinity": affinity([("pool", "NotIn", "small")])}, "medium"),
        ({"affinity": affinity([("zone", "NotIn", "a")])}, "small"),
        ({"affinity": affinity([("zone", "NotIn", "a"), ("zone", "In", "a", "c")])}, "medium"),
        ({"affinity": affinity([("zone", "In", "a")]), "nodeSelector": {"zone": "b"}}, "medium"),
        ({"affinity": affinity([("arch", "In", "arm64")], [("zone", "In", "a")])}, "small"),
        ({"affinity": affinity([("arch", "DoesNotExist")])}, "medium"),
        ({"affinity": affinity([("generation", "Gt", "4")])}, "small"),
        ({"affinity": affinity([("generation", "Lt", "5")])}, "medium"),
    ],
)
def test_a_tier_that_contradicts_the_pod_is_out(spec, tier):
    assert admit(pod(tier="small", **spec), RULES).tier == tier


def test_the_pods_own_selector_is_never_overwritten_by_a_fallback():
    result = admit(pod("2", nodeSelector={"pool": "small"}), RULES)
    assert (result.selector, result.reason) == ({"pool": "small"}, "no-fit")


@pytest.mark.parametrize(
    ("tier", "gpus", "placed"), [("gpu", 2, "gpu"), ("gpu", 3, None), ("large", 1, "large"), ("medium", 1, None)]
)
def test_accelerators_need_a_tier_that_lists_them_or_one_named_that_lists_nothing(tier, gpus, placed):
    assert admit(pod(gpus=gpus, tier=tier), RULES).tier == placed


def test_a_tier_that_no_one_asked_for_is_not_assumed_to_have_accelerators():
    tpu = pod(containers=[container(limits={"google.com/tpu": 4})])
    assert admit(tpu, "gke-ratio").reason == "no-fit"
    assert admit(pod("1", containers=[container(limits={"example.com/dongle": 1})]), "gke-ratio").outcome == "placed"


def test_an_unreadable_namespace_is_recorded_and_nothing_is_guessed():
    result = admit(pod("1"), "gke-ratio", Namespace("a", readable=False))
    assert (result.allowed, result.selector, result.record["reason"]) == (True, {}, "unreadable-namespace")


def test_audit_mode_records_and_neither_steers_nor_denies_nor_undoes():
    audit = policy({"tiers": TIERS, "mode": "audit", "onUnplaceable": "deny"})
    for manifest in (pod(tier="small"), pod("5", tier="small"), pod(tier="tiny"), admit(pod(tier="small"), RULES).pod):
        result = admit(manifest, audit)
        assert (result.allowed, result.pod["spec"], result.record["applied"]) == (True, manifest["spec"], False)
        assert admit(result.pod, audit).patch == []
    assert admit(pod("2", tier="small"), audit).record["tier"] == "medium"


@pytest.mark.parametrize(
    ("own", "wanted", "covered"),
    [
        (Toleration("k", "Equal", "v", "NoSchedule"), Toleration("k", "", "v", "NoSchedule"), True),
        (Toleration("k", "", "v"), Toleration("k", "", "v", "NoSchedule"), True),
        (Toleration("k", "", "v", "NoSchedule"), Toleration("k", "", "v"), False),
        (Toleration("k", "Exists"), Toleration("k", "", "v", "NoExecute"), True),
        (Toleration("", "Exists"), Toleration("k", "Exists"), True),
        (Toleration("k", "Exists"), Toleration("", "Exists"), False),
        (Toleration("k"), Toleration("k", "Exists"), False),
        (Toleration("k", "", "w"), Toleration("k", "", "v"), False),
        (Toleration("k", "Gt", "1"), Toleration("k", "", "1"), False),
        (Toleration("k", "Exists", "", "NoExecute", 60), Toleration("k", "", "v", "NoExecute"), False),
        (Toleration("k", "Exists", "", "NoExecute", 60), Toleration("k", "", "v", "NoExecute", 61), False),
        (Toleration("k", "Exists", "", "NoExecute", 60), Toleration("k", "", "v", "NoExecute", 60), True),
    ],
    ids=str,
)
def test_when_one_toleration_covers_another(own, wanted, covered):
    assert own.covers(wanted) is covered


def test_a_covered_toleration_is_not_added():
    assert admit(pod(tier="small", tolerations=[{"operator": "Exists"}]), RULES).tolerations == [{"operator": "Exists"}]


def test_an_affinity_for_just_one_tier_is_as_good_as_its_selector():
    result = admit(pod(affinity=affinity([("pool", "In", "small")])), RULES)
    assert (result.reason, result.tolerations) == ("pod-selector", TIERS["small"]["tolerations"])
    assert admit(pod(affinity=affinity([("pool", "In", "small", "large")])), RULES).patch == []


def test_a_pod_that_picks_one_tiers_pool_never_gets_anothers():
    pools = {name: {"nodeSelector": {"karpenter.sh/nodepool": name}} for name in "ab"}
    general = {"nodeSelector": {"eks.amazonaws.com/nodegroup": "general"}, "fallback": "b"}
    rules = policy({"defaultTier": "general", "tiers": {**pools, "general": general}})
    assert admit(pod(affinity=affinity([("karpenter.sh/nodepool", "In", "a")])), rules).tier == "a"
    either = admit(pod(affinity=affinity([("karpenter.sh/nodepool", "In", "a", "b")])), rules)
    assert either.selector == {"karpenter.sh/nodepool": "b"}
    assert "tier general is not the pool that the pod picks" in either.record["message"]


def test_of_tiers_that_share_a_selector_one_that_the_namespace_may_use_wins():
    tiers = {"a": {"nodeSelector": {"pool": "x"}, "namespaces": "ml"}, "b": {"nodeSelector": {"pool": "x"}}}
    assert admit(pod(nodeSelector={"pool": "x"}), policy({"tiers": tiers})).tier == "b"


def test_a_computed_name_for_a_declared_tiers_nodes_is_bound_by_that_tier():
    computing = {
        "attributes": {"t": {"key": "t"}},
        "rules": [{"tier": "{t}"}],
        "template": {"nodeSelector": {"p": "{name}"}},
    }
    rules = policy({**computing, "tiers": {"gpu": {"nodeSelector": {"p": "gpu-pool"}, "namespaces": "ml"}}})
    assert [admit(pod(labels={"t": "gpu-pool"}), rules, name).tier for name in ("ml", "shop")] == ["gpu", None]


def test_a_pod_that_claims_devices_gets_a_tier_only_by_name():
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    assert [admit(pod("1", tier=tier, resourceClaims=claims), "eks-auto").tier for tier in (None, "auto", "gpu")] == [
        None,
        None,
        "gpu",
    ]
