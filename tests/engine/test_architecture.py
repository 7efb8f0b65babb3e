"""Only the pod, a rule, the default or `auto: true` take a pod to another architecture."""

import pytest

from tests.support.clusters import ARCH, HOST, node, node_pool, snapshot
from tests.support.commands import run
from tests.support.pods import admit, affinity, pod, policy
from webhook.engine.nodes.arm import is_arm
from webhook.engine.pod import Namespace

ARM = {ARCH: "arm64"}
TYPE = "node.kubernetes.io/instance-type"
ARM_TAINT, X86_TAINT = ({"key": "pool", "value": name, "effect": "NoSchedule"} for name in ("arm", "x86"))
X86_NODE, TAINTED_X86 = node("x86"), node("x86", taints=[X86_TAINT])
ARM_NODE, TAINTED_ARM = node("arm", ARM), node("arm", ARM, taints=[ARM_TAINT])
DECLARED = {"nodeLabels": ARM}


def tier(pool, price=1, **more):
    return {"nodeSelector": {"pool": pool}, "allocatable": {"cpu": 4}, "price": price, **more}


def written(arm=None, x86=None, **sections):
    """Arm is the cheaper."""
    tiers = {"arm": tier("arm", **(arm or {})), "x86": tier("x86", 2, **(x86 or {}))}
    return {"defaultTier": "auto", "onUnplaceable": "deny", "tiers": tiers, **sections}


def decided(manifest, under, *objects, namespace="default"):
    """A second pass must change nothing."""
    rules, seen = policy(under), snapshot(*objects)
    result = admit(manifest, rules, namespace, seen)
    assert admit(result.pod, rules, namespace, seen).patch == []
    return result


MIXED = {
    "tainted": ({"tolerations": [ARM_TAINT]}, {}, [X86_NODE, TAINTED_ARM]),
    "untainted": ({}, {}, [X86_NODE, ARM_NODE]),
    "all tainted": ({"tolerations": [ARM_TAINT]}, {"tolerations": [X86_TAINT]}, [TAINTED_X86, TAINTED_ARM]),
    "arm at zero": (DECLARED, {}, [X86_NODE]),
    "x86 at zero": ({}, {"nodeLabels": {ARCH: "amd64"}}, [ARM_NODE]),
    "undeclared x86 at zero": ({"tolerations": [ARM_TAINT]}, {}, [TAINTED_ARM]),
    "no cluster": (DECLARED, {}, []),
    "by its selector": ({"nodeSelector": ARM}, {}, []),
    "by its machine type": ({"nodeLabels": {TYPE: "c7g.large"}}, {}, [X86_NODE]),
    "by its taint": ({"tolerations": [{"key": ARCH, "value": "arm64"}]}, {}, [X86_NODE]),
    "a NodePool": ({}, {}, [X86_NODE, node_pool("arm", (ARCH, "In", "arm64"), labels={"pool": "arm"})]),
    "an untainted tier of both": ({}, {}, [X86_NODE, ARM_NODE, node("arm", number=2)]),
}
mixed = pytest.mark.parametrize(("arm", "x86", "objects"), MIXED.values(), ids=MIXED)
allowed_or_not = pytest.mark.parametrize("allowed", [None, True])


@mixed
@allowed_or_not
def test_auto_takes_the_cheaper_arm_tier_only_if_it_says_so(arm, x86, objects, allowed):
    assert decided(pod("1"), written(arm | {"auto": allowed}, x86), *objects).tier == ("arm" if allowed else "x86")


@mixed
@allowed_or_not
@pytest.mark.parametrize("route", [{"fallback": "arm"}, {"fallback": "auto"}, {"overflow": {"to": "arm"}}])
def test_a_pod_that_is_too_large_falls_back_on_arm_only_if_that_tier_says_so(arm, x86, objects, allowed, route):
    under = written(arm | {"auto": allowed}, x86 | route | {"allocatable": {"cpu": 1}}, defaultTier="x86")
    result = decided(pod("2"), under, *objects)
    assert (result.tier, result.reason) == (("arm", "fallback") if allowed else (None, "alone-architecture"))
    assert result.allowed
    assert allowed or (result.selector, result.tolerations) == ({}, [])


@mixed
@allowed_or_not
def test_a_pod_overflows_to_arm_only_if_that_tier_says_so(arm, x86, objects, allowed):
    under = written(arm | {"auto": allowed}, x86 | {"overflow": {"to": "arm"}}, defaultTier="x86")
    result = decided(pod("1"), under, *objects)
    assert (result.tier, result.record.get("overflow")) == ("x86", ["arm"] if allowed else None)


@mixed
def test_the_pod_its_namespace_a_rule_and_the_default_can_choose_arm(arm, x86, objects):
    either, asking = affinity([(ARCH, "In", "amd64", "arm64")]), Namespace("team", {"poolfit.dev/tier": "arm"})
    results = [
        decided(pod("1", tier="arm"), written(arm, x86), *objects),
        decided(pod("1", affinity=either), written(arm, x86), *objects),
        decided(pod("1"), written(arm, x86), *objects, namespace=asking),
        decided(pod("1"), written(arm, x86, rules=[{"tier": "arm"}]), *objects),
        decided(pod("1"), written(arm, x86, defaultTier="arm"), *objects),
    ]
    assert [each.tier for each in results] == ["arm"] * 5


def test_a_pod_whose_selector_allows_only_arm_nodes_has_chosen_arm():
    nodes = X86_NODE, node("arm", ARM | {"disk": "ssd"}, taints=[ARM_TAINT])
    assert decided(pod("1", nodeSelector={"disk": "ssd"}), written({"tolerations": [ARM_TAINT]}), *nodes).tier == "arm"


@pytest.mark.parametrize(
    "objects",
    [[], [ARM_NODE], [TAINTED_ARM], [TAINTED_ARM, node("system", taints=[{"key": "system", "effect": "NoSchedule"}])]],
    ids=["no cluster", "untainted", "tainted", "beside an amd64 control plane"],
)
def test_where_all_is_arm_nothing_changes_an_architecture(objects):
    small = tier("arm", tolerations=[ARM_TAINT], allocatable={"cpu": 1}, overflow={"to": "large"}, **DECLARED)
    under = {"defaultTier": "auto", "tiers": {"small": small, "large": tier("large", 9, **DECLARED)}}
    results = [decided(each, under, *objects) for each in (pod("1"), pod("2"), pod("2", tier="small"))]
    found = [(each.tier, each.record.get("overflow")) for each in results]
    assert found == [("small", ["large"]), ("large", None), ("large", None)]


@pytest.mark.parametrize("other", ["graviton", "x86"])
def test_a_pod_that_was_sent_to_arm_may_stay_on_arm_or_go_where_it_would_run_unsent(other):
    under = written(
        {"tolerations": [ARM_TAINT], "overflow": {"to": other}, "allocatable": {"cpu": 1}}, defaultTier="arm"
    )
    under["tiers"]["graviton"] = tier("graviton", **DECLARED)
    small, large = (decided(pod(cpu), under, X86_NODE, TAINTED_ARM) for cpu in "12")
    assert (small.record["overflow"], large.tier) == ([other], other)


def test_where_the_open_nodes_are_arm_auto_opens_no_amd64_tier():
    under = written({"price": 3}, {"tolerations": [X86_TAINT]})
    assert decided(pod("1"), under, ARM_NODE, TAINTED_X86).tier == "arm"


def test_a_split_sends_pods_to_its_arm_part_but_its_other_part_does_not_overflow_there():
    under = written(DECLARED, {"overflow": {"to": "arm"}})
    for order in (["arm", "x86"], ["x86", "arm"]):
        under["tiers"]["both"] = {"split": [{"tier": name, "percent": 50} for name in order]}
        result = decided(pod("1", tier="both"), under, X86_NODE, ARM_NODE)
        assert (result.tier, result.record.get("overflow")) == (order[0], None)


def test_replicas_that_seek_each_others_host_get_no_toleration_for_arm_from_auto():
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "a"}}}
    together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    under, nodes = written({"tolerations": [ARM_TAINT]}), (X86_NODE, TAINTED_ARM)
    given = [decided(pod("1", labels={"app": app}, affinity=together), under, *nodes).tolerations for app in "ab"]
    assert given == [[], [ARM_TAINT]]


def test_explain_says_why_auto_passed_over_the_cheaper_tier(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(str(written(DECLARED)))
    shown = " ".join(run("explain", "--policy", path, "--cpu", "1").stdout.split())
    assert "rejected tier arm has arm64 nodes, and the pod names no architecture" in shown


@pytest.mark.parametrize(
    ("auto", "routes"), [(None, ["from tier x86", "by auto"]), (False, ["from tier x86"]), (True, [])]
)
@pytest.mark.parametrize("route", [{"fallback": "arm"}, {"overflow": {"to": "arm"}}])
def test_validate_warns_of_each_way_to_arm_that_pods_will_not_take(auto, routes, route):
    under = written(DECLARED | {"auto": auto}, {"nodeLabels": {ARCH: "amd64"}, **route})
    said = " ".join(run("validate", "-", stdin=under).stderr.split())
    assert [
        each for each in ("from tier x86", "by auto") if f"{each}, a pod gets to tier arm only if" in said
    ] == routes


def test_writing_auto_true_out_changes_the_hash_as_it_changes_decisions():
    assert len({policy(written({"auto": each})).digest for each in (None, True, False)}) == 3


def test_init_lets_auto_choose_the_pools_of_a_cluster_that_is_mostly_arm():
    nodes = [X86_NODE, ARM_NODE, node("arm", ARM, 2)]
    text = run("init", "-", "--by", "pool", stdin={"kind": "List", "items": nodes}).stdout
    assert decided(pod("1", tier="auto"), text.replace("mode: audit", "mode: enforce"), *nodes).tier == "arm"


def test_arm_machines_of_each_cloud_are_known_by_name():
    arm = ["a1.large", "m6g", "c7gn.metal", "im4gn.large", "t2a-standard-4", "c4a", "Standard_D4pls_v5", "d2ps_v6"]
    other = ["g4dn.xlarge", "t3a.small", "m7i-flex.large", "p5.48xlarge", "a2-highgpu-1g", "c4-standard-4", "c4g16"]
    other += ["Standard_NP10s", "Standard_E8-2ds_v5", "Standard_A1_v2", "g2-standard-4"]
    assert [name for name in arm + other if is_arm(name)] == arm
