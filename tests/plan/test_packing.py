from collections import Counter
from operator import le, sub

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webhook.commands.plan.packing import largest_first, node_count, pack, pack_largest_first, pack_shuffled


@st.composite
def problems(draw):
    room = tuple(draw(st.lists(st.integers(1, 60), min_size=1, max_size=4)))
    size = st.tuples(*(st.integers(0, amount) | st.integers(0, amount // 4) for amount in room))
    return draw(st.dictionaries(size, st.integers(1, 12), max_size=30)), room, draw(st.integers(1, 12))


def first_fit_one_by_one(sizes, room, slots):
    nodes = []
    for size in largest_first(sizes, room):
        for _ in range(sizes[size]):
            node = next((n for n in nodes if n["pods"].total() < slots and all(map(le, size, n["free"]))), None)
            if node is None:
                nodes.append(node := {"free": room, "pods": Counter()})
            node["free"] = tuple(map(sub, node["free"], size))
            node["pods"][size] += 1
    return [node["pods"] for node in nodes]


@settings(max_examples=200)
@given(problems())
def test_every_node_holds_what_trying_each_pod_on_each_node_would_put_there(problem):
    nodes = [node.pods for node in pack_largest_first(*problem) for _ in range(node.copies)]
    assert nodes == first_fit_one_by_one(*problem)


def assert_is_a_packing(nodes, sizes, room, slots):
    placed = Counter()
    for node in nodes:
        assert 0 < sum(node.pods.values()) <= slots
        assert all(sum(size[at] * count for size, count in node.pods.items()) <= room[at] for at in range(len(room)))
        placed.update({size: count * node.copies for size, count in node.pods.items()})
    assert placed == sizes


@settings(max_examples=60)
@given(problems(), st.sampled_from([1, 1, 37, 10**8 + 7]))
def test_the_shuffled_order_places_every_pod_once_and_overfills_no_node(problem, factor):
    sizes, room, slots = problem
    sizes = {size: count * factor for size, count in sizes.items()}
    assert_is_a_packing(pack_shuffled(sizes, room, slots), sizes, room, slots)


def test_small_pods_share_nodes_with_large_ones_and_do_not_meet_the_pod_limit_alone():
    problem = ({(1000,): 80, (10,): 1000}, (10_000,), 110)
    assert (node_count(pack_largest_first(*problem)), node_count(pack(*problem))) == (18, 10)


def test_the_order_of_the_input_does_not_change_the_packing():
    sizes = {(900, 10): 70, (10, 700): 31, (20, 20): 900, (300, 300): 9}
    assert pack(sizes, (4000, 4000), 30) == pack(dict(reversed(sizes.items())), (4000, 4000), 30)


def test_a_search_that_gives_up_still_places_every_pod_and_overfills_no_node():
    # Each subtree has a pod that is small in the second resource and one that is small in the third, but none in both.
    room = (100_000, 100_000, 100_000)
    sizes = {(40_000 - n, *((1, 30_000) if n % 2 else (30_000, 1))): 1 for n in range(1500)}
    sizes |= {(1000 + n, 80_000, 80_000): 1 for n in range(20)} | {(5000, 10, 10): 50}
    assert_is_a_packing(pack_largest_first(sizes, room, 110), sizes, room, 110)


def test_billions_of_replicas_are_packed_without_visiting_each():
    assert node_count(pack({(3,): 2_000_000_001}, (10,), 110)) == 666_666_667


def test_a_pod_larger_than_the_node_is_an_error_and_no_endless_loop():
    with pytest.raises(ValueError, match="larger than the node"):
        list(pack({(11,): 1}, (10,), 110))
