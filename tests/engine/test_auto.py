from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.commands import run
from tests.support.pods import GPU, admit, pod, policy


@pytest.mark.parametrize(
    ("size", "tier"),
    [
        (("2", "1Gi"), "compute"),
        (("1", "4Gi"), "general"),
        (("1", "8Gi"), "memory"),
        (("1", "1Gi", 1), "gpu"),
        ((), "compute"),
        (("8", "1Gi"), None),
        (("1", "1Gi", 2), None),
    ],
)
def test_each_shape_goes_to_its_pool(size, tier):
    assert admit(pod(*size), "eks-auto").tier == tier


def test_a_pod_without_accelerators_never_gets_an_accelerator_tier():
    rules = policy({"defaultTier": "auto", "tiers": {"gpu": {"allocatable": {"cpu": 8, GPU: 1}}}})
    result = admit(pod("1"), rules)
    assert (result.tier, result.reason) == (None, "no-fit")


def test_auto_can_be_a_fallback():
    tiers = {
        name: {"nodeSelector": {"pool": name}, "allocatable": {"cpu": cpu}}
        for name, cpu in zip("abc", "184", strict=True)
    }
    tiers["a"]["fallback"] = "auto"
    assert admit(pod("2", tier="a"), policy({"tiers": tiers})).tier == "c"


TIERS = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from([1, 2, 3, 4, 6, 8]),
        "memory": st.sampled_from([2, 4, 6, 8, 12, 16]),
        "gpus": st.sampled_from([0, 0, 0, 1, 4]),
        "price": st.sampled_from(["0", "0.1", "0.2", "0.3", "0.4", "0.6"]),
        "open": st.sampled_from([True, True, True, False]),
        "auto": st.sampled_from([True, True, True, False]),
    }
)


@settings(max_examples=200)
@given(
    st.lists(TIERS, min_size=1, max_size=8).filter(lambda tiers: any(tier["auto"] for tier in tiers)),
    st.booleans(),
    st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 13), st.sampled_from([0, 0, 0, 1, 2])), min_size=5, max_size=5
    ),
)
def test_the_choice_equals_brute_force_and_always_fits(tiers, priced, sizes):
    sections = {
        f"t{n}": {
            "allocatable": {"cpu": tier["cpu"] + 1, "memory": f"{tier['memory']}Gi", GPU: tier["gpus"]},
            "reserved": {"cpu": 1},
            "price": tier["price"] if priced else None,
            "namespaces": None if tier["open"] else ["other"],
            "auto": tier["auto"],
        }
        for n, tier in enumerate(tiers)
    }
    rules = policy({"defaultTier": "auto", "tiers": sections})
    for cpu, memory, gpus in sizes:
        ranked = []
        for n, tier in enumerate(tiers):
            if tier["open"] and tier["auto"] and bool(gpus) == bool(tier["gpus"]):
                share = max(
                    Fraction(cpu, tier["cpu"]), Fraction(memory, tier["memory"]), Fraction(gpus, tier["gpus"] or 1)
                )
                if share <= 1:
                    cost = share * Fraction(tier["price"]) * priced
                    ranked.append((cost, tier["gpus"], tier["memory"], tier["cpu"], f"t{n}"))
        assert admit(pod(cpu, f"{memory}Gi", gpus), rules).tier == (min(ranked)[-1] if ranked else None)


def made_to_measure(name, **fields):
    selector = {"karpenter.sh/nodepool": name}
    return {name: {"nodeSelector": selector, "allocatable": {"cpu": 8, "memory": "30Gi"}, **fields}}


TWO_NODE_POOLS = made_to_measure("a") | made_to_measure("b")
FIXED = made_to_measure("b", nodeSelector={"pool": "b"})


@pytest.mark.parametrize(
    ("tiers", "sections", "warns"),
    [
        (TWO_NODE_POOLS, {"defaultTier": "auto"}, True),
        (TWO_NODE_POOLS, {"rules": [{"tier": "auto"}]}, True),
        (TWO_NODE_POOLS | {"c": {"nodeSelector": {"pool": "c"}, "fallback": "auto"}}, {}, True),
        (made_to_measure("a") | {"b": FIXED["b"] | {"elastic": True}}, {"defaultTier": "auto"}, True),
        (TWO_NODE_POOLS, {"defaultTier": "a"}, False),
        (made_to_measure("a") | FIXED, {"defaultTier": "auto"}, False),
        (made_to_measure("a") | made_to_measure("b", auto=False), {"defaultTier": "auto"}, False),
        (made_to_measure("a") | made_to_measure("b", allocatable={"cpu": 8, GPU: 1}), {"defaultTier": "auto"}, False),
    ],
)
def test_validate_advises_against_auto_only_among_several_made_to_measure_tiers(tiers, sections, warns):
    result = run("validate", "-", stdin={"tiers": tiers, **sections})
    assert (result.exit_code, "made to measure (a, b)" in result.stderr) == (0, warns)
