"""Quick, seeded forms of the two harm benchmarks: on the real scheduler, what runs without poolfit runs with it."""

import pytest

from tests.support.differential import compare
from tests.support.troubles import compare_with_rescue, spoil
from tests.support.worlds import STYLES, World

SEEDS = [
    pytest.param(seed, id=style, marks=() if style in ("init", "overflow", "split") else pytest.mark.thorough)
    for seed, style in enumerate(STYLES)
]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_workload_is_harmed_and_none_is_left_alone_without_cause(seed, tmp_path):
    results = compare(World(seed, 40), tmp_path)
    assert [str(result) for result in results if result.harm or result.needlessly_alone] == []
    assert sum(result.ending.hold == "pinned" for result in results) >= 10
    # Steering blindly would have done harm here, so the comparison is one that can fail.
    assert any(result.was_pinned and not result.runs_in_tier for result in results)


def test_rescue_lets_every_replaceable_workload_run_whatever_the_trouble(tmp_path):
    results = compare_with_rescue(spoil(World(4, 50)), tmp_path)
    assert [str(result) for result in results if result.harm] == []
    # The troubles did strand pods: some were made again, and those that must not be deleted still wait.
    assert sum(bool(result.ending.deleted) for result in results) >= 3
    assert any(result.ending.unbound for result in results)
