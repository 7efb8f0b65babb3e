"""How an informer answers faults that a real API server cannot be made to have on demand. The clock is simulated."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgspec
import pytest

from webhook.cluster.api import ClusterError, Page
from webhook.cluster.informer import Informer
from webhook.cluster.resources import NAMESPACES
from webhook.cluster.siblings import Siblings
from webhook.engine.tiers.slots import SlotGroup

GROUP = SlotGroup("shop", "owner", "")


class Script:
    """Plays the API server, the clock and the stop event. Each watch takes the next of `watches`.

    That is an HTTP status, "cut" after one event, "closed" at once, or "ok".
    """

    def __init__(self, monkeypatch):
        self.now, self.list_status = 1000.0, None
        self.watches, self.calls, self.pauses = [], [], []
        for module in ("informer", "siblings"):
            monkeypatch.setattr(f"webhook.cluster.{module}.time", SimpleNamespace(monotonic=lambda: self.now))

    def play(self, informer, *watches):
        self.watches = list(watches)
        informer.run(self)
        return informer

    def is_set(self):
        return not self.watches

    def wait(self, seconds):
        self.pauses.append(seconds)
        self.now += seconds

    def pages(self, path, shape, **query):
        self.calls.append("list")
        if self.list_status:
            self.watches.pop(0)
            raise ClusterError("no list", self.list_status)
        page = {"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "a"}}]}
        yield msgspec.json.decode(json.dumps(page), type=Page[shape])

    def watch(self, path, version, selectors, *, seconds):
        self.calls.append(version)
        what = self.watches.pop(0)
        if isinstance(what, int):
            raise ClusterError("no watch", what)
        self.now += 0 if what == "closed" else seconds
        if what == "cut":
            yield "ADDED", "2", json.dumps({"metadata": {"name": "b"}}).encode()
            raise ClusterError("cut")


@pytest.fixture
def script(monkeypatch):
    return Script(monkeypatch)


def test_a_cut_watch_resumes_at_once_from_its_last_event(script):
    informer = script.play(Informer(script, NAMESPACES), "cut", "ok")
    assert (script.calls, script.pauses) == (["list", "1", "2"], [])
    assert (list(informer.known), informer.watching) == (["a", "b"], True)


@pytest.mark.parametrize("fault", [429, 401, 403, 500, 503, "closed"])
def test_a_failing_watch_backs_off_with_no_list_and_keeps_what_it_saw(script, fault):
    informer = script.play(Informer(script, NAMESPACES), *[fault] * 8)
    assert script.calls == ["list", *"1" * 8]
    least = [0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30]
    assert all(low <= pause <= 2 * low for low, pause in zip(least, script.pauses, strict=True))
    assert (list(informer.known), informer.watching) == (["a"], False)


def test_an_expired_version_is_listed_at_once_unless_it_came_from_a_list(script):
    script.play(Informer(script, NAMESPACES), "ok", 410, 410, "ok")
    assert (script.calls, len(script.pauses)) == (["list", "1", "1", "list", "1", "list", "1"], 1)


@pytest.mark.parametrize(("status", "is_kept"), [(403, False), (404, False), (503, True), (429, True)])
def test_only_minutes_of_refusal_make_a_kind_unseen(script, status, is_kept):
    informer = script.play(Informer(script, NAMESPACES), "ok")
    script.list_status = status
    script.play(informer, *[status] * 20)
    assert (informer.known is not None) == is_kept


def test_a_kind_that_is_not_served_is_retried_slowly_and_quietly(script, caplog):
    script.list_status = 404
    informer = script.play(Informer(script, NAMESPACES), 404, 404)
    assert (informer.absent, informer.known, caplog.records) == (True, None, [])
    assert min(script.pauses) >= 30
    script.list_status = None
    assert (script.play(informer, "ok").absent, informer.watching) == (False, True)


def test_reservations_stand_while_the_watch_is_down_and_lapse_once_it_is_back(script):
    siblings = Siblings(script)
    assert siblings.reserve(GROUP, None) is None
    script.play(siblings.informer, "ok", 503)
    assert [siblings.peek(GROUP, None), siblings.reserve(GROUP, None), siblings.reserve(GROUP, None)] == [0, 0, 1]
    script.now += 60
    assert siblings.peek(GROUP, None) == 2
    script.play(siblings.informer, "ok", "ok")
    assert siblings.peek(GROUP, None) == 0


def test_the_idlest_reservations_go_when_there_are_too_many(script):
    siblings = Siblings(script)
    script.play(siblings.informer, "ok", 503)
    groups = [GROUP._replace(owner=str(number)) for number in range(20_001)]
    for group in groups:
        siblings.reserve(group, None)
    assert [siblings.peek(group, None) for group in groups[:2]] == [0, 1]


def test_threads_never_reserve_the_same_slot(script):
    siblings, interval = Siblings(script), sys.getswitchinterval()
    script.play(siblings.informer, "ok")
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as threads:
            slots = sorted(threads.map(lambda _: siblings.reserve(GROUP, None), range(1000)))
    finally:
        sys.setswitchinterval(interval)
    assert slots == list(range(1000))
