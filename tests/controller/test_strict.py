"""Rescue and strict tiers."""

import msgspec

from tests.support.clusters import node, snapshot
from tests.support.pods import admit, pod, policy
from webhook.controller.rescue import Rescue
from webhook.controller.steps import Recreate
from webhook.controller.waiting import Waiting
from webhook.engine.pod import Namespace, Pod
from webhook.engine.record.record import record_of


def rules(pool):
    tiers = {
        "ci": {"nodeSelector": {"pool": pool}, "strict": True, "fallback": "b"},
        "b": {"nodeSelector": {"pool": "b"}},
    }
    return policy({"rescue": {"after": "1m"}, "defaultTier": "ci", "tiers": tiers})


def test_a_pod_on_a_strict_tier_is_made_again_for_a_changed_policy_and_not_for_a_changed_cluster():
    manifest = pod("2")
    manifest["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "a", "uid": "a", "controller": True}]
    admitted = msgspec.convert(admit(manifest, rules("ci"), snapshot=snapshot(node("ci"), node("b"))).pod, Pod)
    waiting = Waiting(admitted, record_of(admitted), "uid", "1", 0, 0, awaits_claim=False, nominated=False)
    shrunk = snapshot(node("ci", cpu=1), node("b"), node("other"))

    unchanged = Rescue(waiting, Namespace("default"), rules("ci"), shrunk)
    assert unchanged.decision.tier.name == "b"
    assert "since tier ci is strict" in unchanged.next_step().message
    assert isinstance(Rescue(waiting, Namespace("default"), rules("other"), shrunk).next_step(), Recreate)
