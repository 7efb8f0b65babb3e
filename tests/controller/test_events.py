"""Which of an autoscaler's Events end a pod's wait."""

import msgspec
import pytest

from tests.support.autoscaler_events import HARMLESS, SHORTAGES, event
from tests.support.clusters import node, node_pool, snapshot
from tests.support.pods import policy
from webhook.cluster.autoscalers import EVENTS, last_words, shortage_since

POD = {"metadata": {"namespace": "team", "name": "a", "uid": "a"}}
SPOT = policy({"tiers": {"spot": {"nodeSelector": {"pool": "spot"}}}}).tiers["spot"]
GROUP, KARPENTER = node("spot"), node("spot", {"karpenter.sh/nodepool": "spot"}, 2)
AT_ZERO, OTHER = node_pool("spot", labels={"pool": "spot"}), node_pool("other", labels={"pool": "other"})


def is_short(objects, *said):
    """The last that is said is the latest."""
    events = (event(POD, *each, age=len(said) - at) for at, each in enumerate(said))
    words = last_words(msgspec.convert(each, EVENTS[0].shape).keep() for each in events)
    return shortage_since(words.get(("team", "a"), {}), [SPOT], snapshot(*objects).nodes) is not None


@pytest.mark.parametrize("name", SHORTAGES)
@pytest.mark.parametrize(
    ("objects", "by_karpenter"), [([GROUP, OTHER], False), ([OTHER], False), ([KARPENTER], True), ([AT_ZERO], True)]
)
def test_a_lack_of_capacity_counts_only_from_the_autoscaler_of_the_tier(name, objects, by_karpenter):
    assert is_short(objects, SHORTAGES[name]) == (by_karpenter != (SHORTAGES[name][0] == "cluster-autoscaler"))


@pytest.mark.parametrize("name", HARMLESS)
def test_any_other_event_ends_no_wait_and_takes_back_an_earlier_refusal(name):
    is_of_groups = HARMLESS[name][0] == "cluster-autoscaler"
    objects, shortage = (
        ([GROUP], SHORTAGES["a stock-out"]) if is_of_groups else ([KARPENTER], SHORTAGES["EKS Auto Mode"])
    )
    said = [(HARMLESS[name],), (shortage, HARMLESS[name]), (HARMLESS[name], shortage)]
    assert [is_short(objects, *each) for each in said] == [False, False, True]


def test_a_tier_with_nodes_of_both_autoscalers_is_short_only_once_both_say_so():
    both = SHORTAGES["a stock-out"], SHORTAGES["Karpenter's stock-out"]
    assert [is_short([GROUP, KARPENTER], *said) for said in (both[:1], both[1:], both)] == [False, False, True]


def test_each_sender_is_followed():
    assert {each.fields.partition("source=")[2] for each in EVENTS} == {sender for sender, _, _ in SHORTAGES.values()}
