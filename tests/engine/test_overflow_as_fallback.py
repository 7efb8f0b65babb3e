"""A tier without `fallback` falls back on its overflow tiers."""

import pytest

from tests.support.clusters import ZONE, node, snapshot
from tests.support.pods import admit, pod, policy

NODES = [node("spot", {ZONE: "x"}), node("steady", {ZONE: "y"}, cpu=16), node("reserve", {ZONE: "z"}, cpu=64)]
NEVER = {"never": [{"ownerKind": "StatefulSet"}]}


def rules(default="spot", **spot):
    tiers = {name: {"nodeSelector": {"pool": name}} for name in ("spot", "steady", "reserve")}
    tiers["spot"] |= {"overflow": {"to": ["steady", "reserve"]}, **spot}
    tiers["mixed"] = {"split": [{"tier": name, "percent": 50} for name in ("spot", "reserve")]}
    return policy({"defaultTier": default, "tiers": tiers})


def decided(manifest, under, nodes=NODES):
    """A second pass must change nothing."""
    result = admit(manifest, under, "default", snapshot(*nodes))
    assert admit(result.pod, under, "default", snapshot(*nodes)).patch == []
    return result


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("manifest", "spot", "expected"),
    [
        (pod(owner="StatefulSet"), NEVER, "steady"),
        (pod(owner="StatefulSet", tier="spot"), NEVER, "steady"),
        (pod(), {"namespaces": "other"}, "steady"),
        (pod("2"), {"allocatable": {"cpu": 1}}, "steady"),
        (pod("8"), {}, "steady"),
        (pod("32"), {}, "reserve"),
        (pod(nodeSelector={ZONE: "z"}), {}, "reserve"),
        (pod("8"), {"fallback": "reserve"}, "reserve"),
    ],
)
def test_a_pod_that_cannot_use_its_tier_is_pinned_to_the_first_overflow_tier_that_passes(
    manifest, spot, expected, strict
):
    result = decided(manifest, rules(strict=strict, **spot))
    assert (result.outcome, result.reason, result.selector["pool"]) == ("placed", "fallback", expected)


def test_a_tier_that_has_a_fallback_does_not_fall_back_on_its_overflow():
    assert decided(pod("32"), rules(fallback="steady")).reason == "alone-size"


def test_a_forbidden_request_stays_forbidden():
    assert decided(pod(tier="spot"), rules(namespaces="other")).reason == "forbidden-tier"


@pytest.mark.parametrize(("strict", "outcome"), [(False, "loose"), (True, "placed")])
@pytest.mark.parametrize("spot", [[{**NODES[0], "spec": {"unschedulable": True}}], []], ids=["cordoned", "unproven"])
def test_a_pod_whose_tier_is_only_in_doubt_keeps_it(spot, strict, outcome):
    result = decided(pod("32" if not spot else "1"), rules(strict=strict), [*spot, *NODES[1:]])
    assert (result.outcome, result.tier, result.record["overflow"][-1]) == (outcome, "spot", "reserve")


def test_a_pod_that_selects_the_tiers_nodes_itself_gets_no_selector_of_an_overflow_tier():
    own = {"capacity": "spot"}
    result = decided(pod(owner="StatefulSet", nodeSelector=own), rules(nodeSelector=own, **NEVER), [])
    assert (result.reason, result.selector) == ("alone-never", own)


def test_the_share_of_a_closed_part_goes_to_that_parts_overflow():
    results = [decided(pod(owner=kind), rules("mixed", **NEVER)) for kind in ("Job", "StatefulSet")]
    assert [(each.tier, each.record["split"]) for each in results] == [("spot", "mixed"), ("steady", "mixed")]
