"""Which detours the record keeps, when it is full and as time passes."""

import time
from collections import Counter
from types import SimpleNamespace

import msgspec
import pytest

from tests.support.clusters import node, snapshot
from tests.support.pods import policy
from webhook.cluster.detours import MOST_DETOURS, NAME, Stored
from webhook.cluster.installation import Installation
from webhook.controller.ledger import Detoured, Ledger
from webhook.controller.metrics import ControllerMetrics
from webhook.engine.snapshot.detours import LOOSE, Detour

POLICY = policy({"rescue": {}, "tiers": {"spot": {"nodeSelector": {"pool": "spot"}}}})


def detour(namespace, owner, kind="ReplicaSet", age=0):
    fingerprint = POLICY.fingerprint(POLICY.tier("spot"))
    return Detour(namespace, str(owner), "spot", LOOSE, fingerprint, int(time.time()) - age, f"{kind}/app")


class Record:
    """A ledger, and the ConfigMap that it writes."""

    def __init__(self, detours):
        self._known = {NAME: Stored({each.key: each for each in detours})}
        nodes = snapshot(node("spot"), node("steady"))
        cluster = SimpleNamespace(detours=SimpleNamespace(known=self._known), snapshot=nodes)
        self.ledger = Ledger(self, Installation(), cluster, lambda: POLICY, ControllerMetrics())
        self.ledger.detoured.known = {}

    def call(self, _method, _path, body, **_):
        found = (msgspec.json.decode(line, type=Detour) for line in body["data"]["detours.jsonl"].splitlines())
        self._known[NAME] = Stored({each.key: each for each in found})

    def after_a_look(self):
        stops = iter([False, True])
        self.ledger.run(SimpleNamespace(wait=lambda _: next(stops)))
        return self._known[NAME].by_key


def test_in_a_full_record_the_namespace_with_the_most_gives_way(caplog):
    record = Record(detour("large", number) for number in range(MOST_DETOURS))
    for each in (detour("large", "more"), detour("small", "one")):
        record.ledger.ask(each)
    kept = record.after_a_look()
    assert Counter(key[0] for key in kept) == {"large": MOST_DETOURS - 1, "small": 1}
    assert (detour("large", "more").key in kept, "holds the most that it can" in caplog.text) == (False, True)


def test_in_a_full_record_a_detour_whose_pods_run_gives_way_to_one_whose_pods_wait():
    record = Record(detour("team", number, age=9999 - number) for number in range(MOST_DETOURS))
    record.ledger.waiting_owners = {("team", "0"), ("team", "new")}
    record.ledger.ask(detour("team", "new"))
    kept = record.after_a_look()
    assert [detour("team", owner).key in kept for owner in (0, 1, 2, "new")] == [True, False, True, True]


@pytest.mark.parametrize(("host", "stays"), [("steady-1", True), (None, True), ("spot-1", False)])
def test_a_detour_ends_once_its_pods_are_back(host, stays, later):
    record = Record([own := detour("team", "web")])
    record.ledger.detoured.known["team/pod"] = Detoured(own.key, host)
    assert own.key in record.after_a_look()
    later(31)
    assert (own.key in record.after_a_look()) == stays


def test_a_jobs_detour_outlasts_the_delay_with_which_the_job_replaces_a_pod(later):
    record = Record([own := detour("team", "report", "Job")])
    for seconds, stays in ((0, True), (590, True), (60, False)):
        later(seconds)
        assert (own.key in record.after_a_look()) == stays
