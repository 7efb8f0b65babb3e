import random
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.plans import deployment, only, tier
from tests.support.pods import GPU, policy
from webhook.commands.plan.estimate import estimate
from webhook.commands.plan.inventory import Inventory
from webhook.commands.plan.pod_table import PodTable
from webhook.documents.text import Source

SHAPES = tier("compute", "8", "8Gi", 1) | tier("memory", "8", "64Gi", 2)

# Cores, GiB, GPUs and pods, and for a node its price.
pods = st.tuples(st.integers(0, 6), st.integers(0, 6), st.sampled_from([0, 0, 0, 1]), st.just(1))
nodes = st.tuples(st.integers(1, 8), st.integers(1, 8), st.integers(0, 2), st.integers(1, 5), st.integers(0, 9))


def estimate_for(sizes, rules):
    text = "cpu,memory_gib,gpus,replicas\n" + "\n".join(",".join(map(str, size)) for size in sizes)
    return estimate(Inventory(list(PodTable(Source("pods.csv", text), "default"))), policy(rules))


def cheapest_possible(sizes, kinds):
    """By trying every way to split the pods over nodes."""

    def one_node(members):
        total = [sum(size[at] for bit, size in enumerate(sizes) if members >> bit & 1) for at in range(4)]
        return min((kind[4] for kind in kinds if all(total[at] <= kind[at] for at in range(4))), default=float("inf"))

    @cache
    def best(left):
        parts = [part for part in range(1, left + 1) if part & left == part]
        return min((one_node(part) + best(left ^ part) for part in parts), default=0)

    return best(2 ** len(sizes) - 1)


@settings(max_examples=120)
@given(st.lists(pods, min_size=1, max_size=6), st.lists(nodes, min_size=1, max_size=3))
def test_no_way_of_placing_the_pods_costs_less_than_the_bound(sizes, kinds):
    tiers = {}
    for number, (cpu, memory, gpus, slots, price) in enumerate(kinds):
        tiers |= tier(f"t{number}", cpu, f"{memory}Gi", price, more={"pods": slots, **({GPU: gpus} if gpus else {})})
    found = estimate_for(sizes, only(tiers, "auto"))
    costed = [forecast.demand.size for forecast in found.forecasts.values() if forecast.costed]
    distinct = {(size.get("cpu", 0) // 1000, size.get("memory", 0) >> 30, size.get(GPU, 0), 1) for size in costed}
    placed = [size for size in sizes if size in distinct]
    assert (found.lower_bound is None) == (not placed)
    assert (found.lower_bound or 0) - 1e-9 <= cheapest_possible(placed, kinds) <= (found.hourly_cost or 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_stays_under_every_policy_and_near_the_best_when_pods_are_many(seed):
    rng = random.Random(seed)
    sizes = [(rng.randint(1, 200) / 100, rng.randint(1, 80) / 10, 0, 1) for _ in range(1000)]
    estimates = [estimate_for(sizes, only(SHAPES, default)) for default in ("compute", "memory", "auto")]
    best = min(found.hourly_cost for found in estimates)
    assert all(0.8 * best < found.lower_bound <= best for found in estimates)


def test_pods_of_opposite_shapes_are_not_charged_as_if_they_could_not_share_a_node(plan):
    report = plan([deployment("a", 100, "7", "1Gi"), deployment("b", 100, "1", "7Gi")], policy=only(SHAPES))
    assert (report["hourlyCost"], report["lowerBound"]) == (100, pytest.approx(100))


def test_the_bound_shows_what_a_better_tier_would_save(plan):
    report = plan(deployment("a", 80, "1", "8Gi"), policy=only(SHAPES))
    assert (report["hourlyCost"], report["lowerBound"]) == (80, pytest.approx(20, rel=0.005))


def test_the_bound_does_not_count_on_a_tier_that_is_closed_to_the_pod(plan):
    closed = SHAPES | tier("memory", "8", "64Gi", 2, namespaces=["other"])
    assert plan(deployment("a", 80, "1", "8Gi"), policy=only(closed))["lowerBound"] == pytest.approx(80, rel=0.005)


def test_one_small_pod_still_needs_a_whole_node(plan):
    assert plan(deployment("a", 1, "10m", "10Mi"), policy=only(SHAPES, "memory"))["lowerBound"] == 1
