"""What bounds the controller: the pace of deletions, the window for moves, and an autoscaler's last word."""

import pytest

from tests.support.pods import policy
from webhook.cluster.autoscalers import Word, refusals
from webhook.controller.pace import Pace


def test_deletions_are_paced_for_each_owner_and_overall(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 1)
    pace = Pace()
    assert [sum(pace.take(owner) for _ in range(99)) for owner in "abcde"] == [10, 10, 10, 10, 0]
    monkeypatch.setattr("time.monotonic", lambda: 2)
    assert pace.take("a")


@pytest.mark.parametrize(
    ("window", "hours"), [("22:00-02:00", [0, 1, 22, 23]), ("9:30 - 12:00", [10, 11]), ("22:00-24:00", [22, 23])]
)
def test_the_window_is_open_from_its_start_to_just_before_its_end(window, hours):
    move_back = policy({"moveBack": {"window": window}}).move_back
    assert [hour for hour in range(24) if move_back.is_open_at((20_000 * 24 + hour) * 3600)] == hours


@pytest.mark.parametrize(
    ("said", "is_refused"),
    [
        ([("karpenter", False), ("karpenter", True)], True),
        ([("karpenter", True), ("karpenter", False)], False),
        ([("karpenter", False), ("cluster-autoscaler", True)], False),
    ],
)
def test_a_refusal_counts_unless_an_autoscalers_last_word_is_a_promise(said, is_refused):
    words = [Word(("team", "uid"), at, refuses, autoscaler, "") for at, (autoscaler, refuses) in enumerate(said)]
    assert bool(refusals(reversed(words))) == is_refused
