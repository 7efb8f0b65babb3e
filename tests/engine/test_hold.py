"""How tightly a pod is held."""

import pytest

from tests.support.clusters import node, snapshot
from tests.support.pods import admit, pod, policy

TIERS = {
    "spot": {"nodeSelector": {"pool": "spot"}, "overflow": {"to": ["steady"], "after": "1m"}},
    "steady": {"nodeSelector": {"pool": "steady"}},
}


@pytest.mark.parametrize(("version", "is_pinned"), [("apps/v1", True), ("apps.kruise.io/v1beta1", False)])
def test_only_a_pod_that_rescue_would_delete_is_pinned_until_its_overflow(version, is_pinned):
    manifest = pod(tier="spot")
    owner = {"apiVersion": version, "kind": "StatefulSet", "name": "a", "uid": "a", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    rules = policy({"rescue": {"after": "1m"}, "tiers": TIERS})
    spec = admit(manifest, rules, snapshot=snapshot(node("spot"), node("steady"))).pod["spec"]
    assert ("nodeSelector" in spec, "steady" in str(spec)) == (is_pinned, not is_pinned)
