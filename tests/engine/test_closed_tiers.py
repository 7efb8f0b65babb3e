"""No route gives a pod the toleration of a tier that is closed to its namespace."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.clusters import ARCH, HOST, node, node_pool, snapshot
from tests.support.pods import admit, pod, policy

POOLS = ["a", "b", "c", "d"]
NAMES = ["t0", "t1", "t2", "t3"]
TEMPLATE = {"nodeSelector": {"pool": "{name}"}, "tolerations": [{"key": "pool", "value": "{name}"}]}
BY_TEAM = {"attributes": {"team": {"key": "team"}}, "rules": [{"when": {"team": {"exists": True}}, "tier": "{team}"}]}


def taint(pool):
    return {"key": "pool", "value": pool, "effect": "NoSchedule"}


@st.composite
def policies(draw):
    tiers = {}
    for name in NAMES:
        pools = draw(st.lists(st.sampled_from(POOLS), min_size=1, max_size=2, unique=True))
        selector = draw(st.sampled_from([{"pool": pools}, {"pool": pools, "disk": "ssd"}, {"group": name}]))
        others = st.lists(st.sampled_from([each for each in NAMES if each != name]), max_size=2, unique=True)
        tiers[name] = {"nodeSelector": selector, "tolerations": [*map(taint, pools)], "fallback": draw(others)}
        tiers[name] |= {"allocatable": {"cpu": draw(st.sampled_from([1, 8]))}}
        if to := draw(others):
            tiers[name]["overflow"] = {"to": to}
        if draw(st.booleans()):
            tiers[name]["namespaces"] = "vip"
    tiers["both"] = {"split": [{"tier": name, "percent": 50} for name in NAMES[:2]]}
    template = TEMPLATE | draw(st.sampled_from([{}, {"fallback": "t0"}, {"overflow": {"to": "t1"}}]))
    default = draw(st.sampled_from([*tiers, "auto"]))
    return {"tiers": tiers, "template": template, "defaultTier": default, **BY_TEAM}


FOLLOWING = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST}]}}
SPECS = [{}, {"affinity": FOLLOWING}, {"nodeSelector": {"x": "y"}}, {"schedulingGates": [{"name": "queue"}]}]
SPECS += [{"nodeSelector": {"pool": pool}} for pool in POOLS[:2]]
PODS = st.builds(
    lambda cpu, tier, team, spec: pod(cpu, tier=tier, labels={"team": team}, **spec),
    st.sampled_from(["100m", "2"]),
    st.sampled_from([None, None, None, "auto", "both", *NAMES]),
    st.sampled_from(["", *POOLS, *NAMES]),
    st.sampled_from(SPECS),
)
NODES = [
    node(pool, {"disk": "ssd", "group": name}, taints=[taint(pool)]) for pool, name in zip(POOLS, NAMES, strict=True)
]
CLUSTERS = [snapshot(), snapshot(*NODES), snapshot(*NODES[:2], node("plain"))]


@settings(max_examples=150)
@given(policies(), st.lists(PODS, min_size=8, max_size=8))
def test_no_route_gives_a_pod_a_toleration_that_only_closed_tiers_have(written, pods):
    def values(closed):
        tiers = [tier for tier in written["tiers"].values() if ("namespaces" in tier) == closed]
        return {each["value"] for tier in tiers for each in tier.get("tolerations", ())}

    rules = policy(written)
    for manifest in pods:
        for cluster in CLUSTERS:
            first = admit(manifest, rules, "other", cluster)
            second = admit(first.pod, rules, "other", cluster)
            given_values = {each["value"] for each in first.tolerations + second.tolerations}
            assert given_values.isdisjoint(values(True) - values(False))


def test_a_computed_name_for_one_of_a_closed_tiers_pools_is_forbidden_to_others_only():
    closed = {"nodeSelector": {"pool": ["a", "b"]}, "namespaces": "vip"}
    rules = policy({"tiers": {"closed": closed}, "template": TEMPLATE, **BY_TEAM})
    reasons = [admit(pod(labels={"team": team}), rules, name).reason for team in "ac" for name in ("other", "vip")]
    assert reasons == ["forbidden-tier", "rule", "rule", "rule"]


@pytest.mark.parametrize("strict", [False, True])
def test_a_computed_name_is_no_way_to_nodes_that_only_their_labels_show_to_be_closed(strict):
    closed = {"nodeSelector": {"group": "t0"}, "tolerations": [{"key": "pool", "operator": "Exists"}]}
    written = {"tiers": {"closed": closed | {"namespaces": "vip"}}, "template": TEMPLATE | {"strict": strict}}
    rules = policy({**written, "onUnplaceable": "deny", **BY_TEAM})
    results = [admit(pod(labels={"team": team}), rules, name, CLUSTERS[1]) for team in "ab" for name in ("x", "vip")]
    assert [(each.allowed, bool(each.tolerations)) for each in results] == [(True, False), *[(True, True)] * 3]


ANY_POOL = {"key": "pool", "operator": "Exists"}
OTHER_TAINT = {"key": "licence", "value": "paid"}


def given_to_team_a(*objects, template=None, manifest=None, **closed):
    """Returns whether the pod gets a toleration, outside the closed tier's namespace and in it."""
    closed = {"nodeSelector": {"group": "t0"}, "tolerations": [ANY_POOL], "namespaces": "vip", **closed}
    written = {"tiers": {"closed": closed}, "template": TEMPLATE | (template or {}), "onUnplaceable": "deny"}
    manifest, rules = pod(labels={"team": "a"}, **(manifest or {})), policy(written | BY_TEAM)
    return [bool(admit(manifest, rules, name, snapshot(*objects)).tolerations) for name in ("other", "vip")]


@pytest.mark.parametrize(
    "objects",
    [[], [node("plain")], [node("b", {"group": "t0"}, taints=[taint("b")])]],
    ids=["no cluster", "at zero", "another of its pools has nodes"],
)
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"tolerations": [{"operator": "Exists"}]},
        {"tolerations": [ANY_POOL, OTHER_TAINT]},
        {"nodeLabels": {"pool": ["a", "b"]}},
        {"namespaces": None, "never": [{"namespace": "other"}]},
        {"template": {"strict": True}},
        {"template": {"tolerations": [ANY_POOL]}, "tolerations": [taint("secret")]},
        {"template": {"tolerations": [OTHER_TAINT]}, "tolerations": [OTHER_TAINT]},
        {"manifest": {"schedulingGates": [{"name": "queue"}]}},
    ],
    ids=str,
)
def test_a_computed_name_is_no_way_to_a_pool_at_zero_that_may_be_a_closed_tiers(objects, more):
    assert given_to_team_a(*objects, **more) == [False, True]


def test_a_pod_that_seeks_a_partner_gets_no_toleration_for_a_computed_pool_that_may_be_closed():
    made = node_pool("a", (ARCH, "In", "amd64"), labels={"pool": "a", "group": "t0", "rack": "r"}, taints=[taint("a")])
    apart = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack"}]}}
    assert given_to_team_a(made, node("plain", {"rack": "s"}), manifest={"affinity": apart}) == [False, True]


@pytest.mark.parametrize(
    ("objects", "more"),
    [
        ([node("a", taints=[taint("a")])], {}),
        ([node_pool("a", labels={"pool": "a"}, taints=[taint("a")])], {}),
        ([], {"nodeLabels": {"pool": "b"}}),
        ([], {"nodeSelector": {"pool": "b"}}),
        ([], {"template": {"nodeLabels": {"group": "teams"}}}),
        ([], {"tolerations": [taint("b")]}),
        ([], {"tolerations": [OTHER_TAINT, taint("b")], "template": {"tolerations": [OTHER_TAINT]}}),
    ],
)
def test_a_computed_pool_that_is_shown_to_be_another_stays_open(objects, more):
    assert given_to_team_a(*objects, **more) == [True, True]


def tier(pools, *taints, **more):
    return {"nodeSelector": {"pool": pools}, "tolerations": [*taints], **more}


def test_a_loose_pod_gets_no_toleration_that_opens_one_pool_of_a_closed_tier():
    tiers = {"default": tier("a", taint("a")), "closed": tier(["b", "c"], taint("a"), taint("c"), namespaces="vip")}
    gated, rules = pod(schedulingGates=[{"name": "queue"}]), policy({"tiers": tiers})
    clusters = [snapshot(NODES[0], node("b", taints=[taint(value)])) for value in "ac"]
    assert [admit(gated, rules, "other", each).tolerations for each in clusters] == [[], [taint("a")]]


@pytest.mark.parametrize("more", [[], [node("plain")]], ids=["loose", "left alone"])
def test_the_tolerations_for_joining_a_partner_do_not_add_up_to_those_of_a_closed_tier(more):
    gpu = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
    taints = {"default": [taint("a")], "gpu": [gpu], "closed": [taint("a"), gpu]}
    tiers = {name: tier(name, *each) for name, each in taints.items()}
    tiers["closed"]["namespaces"] = "vip"
    rules = policy({"tiers": tiers, "rules": [{"when": {"ownerKind": "Job"}, "tier": "gpu"}]})
    cluster = snapshot(*(node(name, taints=each) for name, each in taints.items()), *more)
    given_to = [admit(pod(affinity=FOLLOWING), rules, name, cluster).tolerations for name in ("other", "vip")]
    assert given_to == [[taint("a")], [taint("a"), gpu]]
