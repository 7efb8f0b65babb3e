"""Short tiers, retries, and the conditions that keep unfit pods off spot."""

import pytest
from msgspec.structs import replace

from tests.support.climbing import next_step, owned, pools_open_to
from tests.support.clusters import node
from tests.support.pods import admit, pod, policy
from webhook.cluster.interruptions import Attempt, Interruptions
from webhook.cluster.objects import Objects
from webhook.cluster.resources import NODES
from webhook.documents.objects import Found
from webhook.engine.snapshot.retries import Work
from webhook.policy.faults import PolicyError

RETRY_OF = "poolfit.dev/retry-of"
TIERS = {
    "spot": {"nodeSelector": {"pool": "spot"}, "overflow": {"to": ["steady", "reserve"], "after": "5m"}},
    **{
        name: {"nodeSelector": {"pool": name}, "tolerations": [{"key": name, "operator": "Exists"}]}
        for name in ("steady", "reserve")
    },
}
OBJECTS = Objects()
for pool in ("spot", "steady", "reserve", "other"):
    OBJECTS.add(
        Found(node(pool, taints=[{"key": pool, "effect": "NoSchedule"}] * (pool in ("steady", "reserve"))), "test")
    )
CLUSTER = OBJECTS.snapshot()


def with_spot(**more):
    tiers = TIERS | {"spot": TIERS["spot"] | more}
    return policy({"defaultTier": "spot", "rescue": {"after": "5m"}, "tiers": tiers})


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Job", "Runner", None])
@pytest.mark.parametrize(
    ("short", "pools"),
    [
        ([], {"spot"}),
        (["steady"], {"spot"}),
        (["spot"], {"spot", "steady"}),
        (["spot", "steady"], {"spot", "steady", "reserve"}),
        (["spot", "steady", "reserve"], {"spot", "steady", "reserve"}),
    ],
)
def test_while_a_tier_is_short_every_new_pod_starts_on_its_next_rung_and_never_loose(short, pools, kind, strict):
    seen, rules = replace(CLUSTER, short=dict.fromkeys(short, 1)), with_spot(strict=strict)
    admitted = admit(owned(pod("1"), kind), rules, snapshot=seen)
    assert pools_open_to(admitted.pod, OBJECTS[NODES]) == pools
    assert ("tier spot is short" in admitted.record["message"], "detour" in admitted.record) == ("spot" in short, False)
    assert admit(admitted.pod, rules, snapshot=seen).patch == []
    if len(pools) < 3:
        assert next_step(admitted.pod, rules, seen).hastened_by == tuple(map(rules.tier, sorted(pools)))


@pytest.mark.parametrize("kind", ["Job", None])
def test_a_pod_may_overflow_to_a_pool_at_zero_whose_size_is_unknown(kind):
    objects = Objects()
    objects.add(Found(node("spot", cpu=8), "test"))
    objects.add(Found(node("other", cpu=2), "test"))
    assert admit(owned(pod("4"), kind), with_spot(), snapshot=objects.snapshot()).record["overflow"] == [
        "steady",
        "reserve",
    ]


@pytest.mark.parametrize(
    ("manifest", "tier"),
    [
        (pod(), "spot"),
        (pod(terminationGracePeriodSeconds=120), "spot"),
        (pod(terminationGracePeriodSeconds=121), "steady"),
        (pod(annotations={"karpenter.sh/do-not-disrupt": "true"}), "steady"),
        (pod(annotations={"karpenter.sh/do-not-disrupt": "30m"}), "steady"),
        (pod(annotations={"karpenter.sh/do-not-disrupt": "false"}), "spot"),
        (pod(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}), "steady"),
        (pod(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}), "spot"),
        (pod(labels={"spotinst.io/restrict-scale-down": "true"}), "steady"),
    ],
)
def test_a_long_grace_period_or_a_mark_keeps_a_pod_off_spot(manifest, tier):
    conditions = [{"gracePeriod": {"above": "2m"}}, {"doNotDisrupt": True}]
    by_rule = policy(
        {"defaultTier": "spot", "tiers": TIERS, "rules": [{"when": each, "tier": "steady"} for each in conditions]}
    )
    for rules in (with_spot(never=conditions), by_rule):
        admitted = admit(manifest, rules, snapshot=CLUSTER)
        assert (admitted.tier, "smallest size" in str(admitted.warnings)) == (tier, False)


def test_a_pod_without_a_grace_period_has_that_of_kubernetes():
    assert admit(pod(), with_spot(never=[{"gracePeriod": {"atLeast": "30s", "atMost": "30s"}}])).tier == "steady"


@pytest.mark.parametrize("name", ["gracePeriod", "doNotDisrupt"])
def test_an_attribute_of_such_a_name_keeps_its_meaning(name):
    rule = {"when": {name: ["long"]}, "tier": "steady"}
    rules = policy({"defaultTier": "spot", "tiers": TIERS, "attributes": {name: {"key": "own"}}, "rules": [rule]})
    assert [admit(pod(labels={"own": value}), rules).tier for value in ("long", "short")] == ["steady", "spot"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"never": [{"gracePeriod": "2m"}]}, r"never\[0\].gracePeriod: expected a range"),
        ({"never": [{"gracePeriod": {"above": 120}}]}, r"gracePeriod.above: .120. has no unit"),
        ({"never": [{"gracePeriod": {"abov": "2m"}}]}, r"gracePeriod.abov: unknown key.*above"),
        ({"never": [{"doNotDisrupt": "maybe"}]}, "expected true or false"),
        ({"retryOn": "spot"}, "retryOn: a pod is retried on its own tier anyway"),
        ({"retryOn": "stedy"}, "retryOn: no tier is named .stedy.*steady"),
        ({"retryOn": "auto"}, "retryOn: auto cannot"),
    ],
)
def test_a_mistake_is_named_with_its_place(more, words):
    with pytest.raises(PolicyError, match=words):
        with_spot(**more)


def test_a_job_gets_one_pod_on_the_other_tier_for_each_interruption():
    interruptions, rules, work = Interruptions(None), with_spot(retryOn="steady"), Work("default", "a", None)
    seen = replace(CLUSTER, choose_retry=interruptions.reserve)
    for uid in ("one", "two", "two"):
        interruptions.note(Attempt(work, uid, True, "none"))
    interruptions.note(Attempt(Work("another-team", "a", None), "three", True, "none"))
    made = [admit(owned(pod("1"), "Job"), rules, snapshot=seen) for _ in range(3)]
    assert [(each.tier, each.pod["metadata"]["labels"][RETRY_OF]) for each in made] == [
        ("steady", "one"),
        ("steady", "two"),
        ("spot", "none"),
    ]
    assert [admit(each.pod, rules, snapshot=seen).patch for each in made] == [[]] * 3
    assert "labels" not in admit(owned(pod("1"), "ReplicaSet"), rules, snapshot=seen).pod["metadata"]


@pytest.mark.parametrize(
    ("news", "is_owed"),
    [(None, True), (("two", False, "one"), False), (("one", False, "none"), False)],
    ids=["the retry was refused", "the retry has appeared", "the pod succeeded after all"],
)
def test_a_retry_is_owed_until_its_pod_appears(news, is_owed, later):
    interruptions, work = Interruptions(None), Work("default", "a", 3)
    interruptions.note(Attempt(work, "one", True, "none"))
    assert (interruptions.reserve(work._replace(completion_index=4)), interruptions.reserve(work)) == (None, "one")
    if news:
        interruptions.note(Attempt(work, *news))
    later(3)
    assert interruptions.reserve(work) == ("one" if is_owed else None)
