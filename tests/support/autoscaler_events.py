"""What real autoscalers write on a waiting pod: the sender, the reason and the message."""

from tests.support.fleet import stamp

_CA, _KARPENTER = ("cluster-autoscaler", "NotTriggerScaleUp"), ("karpenter", "FailedScheduling")
_NO_SCALE_UP, _FAILED = "pod didn't trigger scale-up: ", "Failed to schedule pod, "
_OTHER_POOL = "incompatible requirements, key pool, pool In [spot] not in pool In [on-demand]"

SHORTAGES = {
    "a stock-out": (
        *_CA,
        f"{_NO_SCALE_UP}1 in backoff after failed scale-up, 1 node(s) didn't match Pod's node affinity/selector",
    ),
    "a full group": (*_CA, f"{_NO_SCALE_UP}1 max node group size reached"),
    "a NodePool's limits": (
        *_KARPENTER,
        f"{_FAILED}all available instance types exceed limits for nodepool (NodePool=spot)",
    ),
    "Karpenter's stock-out": (*_KARPENTER, _FAILED + _OTHER_POOL),
    "EKS Auto Mode": (
        "eks-auto-mode/compute",
        "FailedScheduling",
        f"{_FAILED}no instance type has the required offering",
    ),
}
HARMLESS = {
    "consolidation": (*_KARPENTER, f"{_FAILED}would schedule against uninitialized nodeclaim/spot-x7k2p"),
    "a new claim": (*_KARPENTER, f"{_FAILED}pvc is considered unbound because it does not contain annotation"),
    "Karpenter and an old pod": (
        *_KARPENTER,
        f"{_FAILED}{_OTHER_POOL}; unsatisfiable topology constraint for pod anti-affinity",
    ),
    "an old pod": (
        *_CA,
        f"{_NO_SCALE_UP}1 node(s) didn't match pod anti-affinity rules, 1 max node group size reached",
    ),
    "a partner": (*_CA, f"{_NO_SCALE_UP}2 node(s) didn't match pod affinity rules"),
    "no cause": (*_CA, _NO_SCALE_UP),
    "a promise": ("cluster-autoscaler", "TriggeredScaleUp", "pod triggered scale-up: [{spot 1->2 (max: 10)}]"),
    "Karpenter's promise": ("karpenter", "Nominated", "Pod should schedule on: nodeclaim/spot-x7k2p"),
}


def event(pod, sender, reason, message, namespace=None, age=0):
    meta = pod["metadata"]
    namespace = namespace or meta["namespace"]
    return {
        "kind": "Event",
        "metadata": {"generateName": "scale-up-", "namespace": namespace},
        "involvedObject": {"kind": "Pod", "namespace": namespace, "name": meta["name"], "uid": meta["uid"]},
        "source": {"component": sender},
        "reason": reason,
        "message": message,
        "lastTimestamp": stamp(-age),
    }
