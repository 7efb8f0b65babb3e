"""What bounds the controller: the pace of deletions, and the window for moves."""

import pytest

from tests.support.pods import policy
from webhook.controller.remake import Remaker
from webhook.engine.snapshot.detours import Detour


def test_deletions_are_paced_for_each_owner_and_overall_and_one_goes_first(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 1)
    remaker, detours = Remaker(None), [Detour("team", owner, "spot", 1, "", 0) for owner in "abcde"]
    assert [len(remaker.take(each, [*range(99)])) for each in detours] == [1] * 5
    remaker.tried.update(detours)
    monkeypatch.setattr("time.monotonic", lambda: 2)
    assert [len(remaker.take(each, [*range(99)])) for each in (*detours, detours[0])] == [10, 10, 10, 10, 0, 0]


@pytest.mark.parametrize(
    ("window", "hours"), [("22:00-02:00", [0, 1, 22, 23]), ("9:30 - 12:00", [10, 11]), ("22:00-24:00", [22, 23])]
)
def test_the_window_is_open_from_its_start_to_just_before_its_end(window, hours):
    move_back = policy({"moveBack": {"window": window}}).move_back
    assert [hour for hour in range(24) if move_back.is_open_at((20_000 * 24 + hour) * 3600)] == hours
