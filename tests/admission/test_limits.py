"""A pod past the limits is answered at once, and is no way round `deny`."""

import json

import pytest

from tests.support.pods import Admitted, admit, affinity, container, pod, policy, review
from tests.support.strain import with_empty_terms
from webhook.admission.handle import admit as admit_bytes
from webhook.engine.steps.limits import LIMITS

TIERS = {"tiers": {"a": {"nodeSelector": {"pool": "a"}}}, "defaultTier": "a", "skip": {"namespaces": "free"}}
WARN, DENY = policy(TIERS), policy(TIERS | {"onUnplaceable": "deny"})
WITH = {
    "containers": lambda n: pod(containers=[container()] * n),
    "requests": lambda n: pod(containers=[container(limits={f"example.com/r{i}": "0" for i in range(n)})]),
    "tolerations": lambda n: pod(tolerations=[{"key": "a"}] * n),
    "volumes": lambda n: pod(volumes=[{}] * n),
    "node affinity terms": lambda n: pod(affinity=affinity(*[[("a", "Exists")]] * n)),
    "node selector expressions": lambda n: pod(affinity=affinity([("a", "Exists")] * n)),
    "values in those expressions": lambda n: pod(affinity=affinity([("a", "In", *["b"] * n)])),
    "pod affinity terms and spreads": lambda n: pod(topologySpreadConstraints=[{"topologyKey": "a"}] * n),
}


@pytest.mark.parametrize(("name", "limit"), LIMITS.items())
def test_a_pod_at_a_limit_is_placed_and_one_past_it_is_not(name, limit):
    assert admit(WITH[name](limit), DENY).tier == "a"
    warned = admit(WITH[name](limit + 1), WARN)
    assert (warned.outcome, warned.reason, warned.patch) == ("unplaceable", "too-complex", [])
    assert f"{limit + 1:,} {name}, and poolfit takes at most {limit:,}" in admit(WITH[name](limit + 1), DENY).denial


def test_a_pod_that_would_be_skipped_or_only_audited_is_not_denied_for_its_bulk():
    bulk = {"tolerations": [{"key": "a"}] * 5000}
    assert admit(pod(**bulk), DENY, "free").outcome == "skipped"
    assert admit(pod(owner="DaemonSet", **bulk), DENY).outcome == "skipped"
    assert admit(pod(**bulk), policy(TIERS | {"onUnplaceable": "deny", "mode": "audit"})).allowed


def nested(depth):
    manifest = pod(tier="nope")
    manifest["metadata"]["managedFields"] = [{"fieldsV1": "HERE"}]
    return json.dumps(review(manifest)).replace('"HERE"', '{"f:a":' * depth + "{}" + "}" * depth).encode()


@pytest.mark.parametrize(
    "body", [nested(1200), nested(1_000_000), with_empty_terms(10**6)], ids=["deep", "deeper", "wide"]
)
def test_a_pod_that_is_too_deep_or_too_wide_to_decode_is_answered_and_denied(body):
    """How deep a document may be depends on the version of Python, so the first may also be decoded and decided."""

    def answer(rules, namespace=b"default"):
        return Admitted.of(pod(tier="nope"), json.loads(admit_bytes(body.replace(b"default", namespace), rules)))

    assert (answer(DENY).response["uid"], answer(DENY).allowed) == ("uid-1", False)
    assert (answer(DENY, b"free").outcome, answer(WARN).allowed) == ("skipped", True)
