"""How the controller tells that the webhook is down, before it evicts a pod."""

import time

import pytest

from tests.support.clusters import node
from tests.support.fleet import Fleet
from tests.support.pods import pod
from webhook.controller.outage import Outage

POLICY = {"defaultTier": "spot", "tiers": {"spot": {"nodeSelector": {"pool": "spot"}}}}


def minutes_to_wait(decided, undecided, template=None):
    """The pods are given by their ages in minutes."""
    fleet, outage = Fleet(POLICY, node("spot")), Outage()
    fleet.deploy("web", [])
    for age in decided:
        fleet.add("web", "spot-1", age=age * 60)
    for age in undecided:
        fleet.add("web", "spot-1", template, age=age * 60, admitted_by=False)
    census = fleet.census()
    for workload in census.workloads:
        for each in census.judged(workload):
            outage.see(each)
    return max(round((outage.end - time.time()) / 60), 0)


@pytest.mark.parametrize(
    ("decided", "undecided", "minutes"),
    [([60], [], 0), ([60], [1], 9), ([60], [11], 0), ([60], [41, 1], 39), ([1], [41, 2], 0), ([9999], [9000, 0], 360)],
)
def test_moves_wait_while_the_newest_pods_have_no_decision(decided, undecided, minutes):
    assert minutes_to_wait(decided, undecided) == minutes


def test_a_pod_that_the_webhook_is_not_asked_about_shows_no_outage():
    assert minutes_to_wait([60], [1], pod(labels={"poolfit.dev/ignore": "true"})) == 0
