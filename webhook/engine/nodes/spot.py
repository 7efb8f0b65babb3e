"""Tells a spot node, which the cloud can take away, by its labels."""

from collections.abc import Mapping

CAPACITY_TYPE = "karpenter.sh/capacity-type"
_SPOT = {
    "eks.amazonaws.com/capacityType": "spot",  # EKS managed node groups
    "node-lifecycle": "spot",  # eksctl's self-managed node groups
    CAPACITY_TYPE: "spot",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/priority": "spot",
    "kubernetes.azure.com/scalesetpriority": "spot",
    "node-role.kubernetes.io/spot-worker": "true",  # kOps
    "machine.openshift.io/interruptible-instance": "",
    "cluster.x-k8s.io/interruptible": "",  # Cluster API
    "node.kubernetes.io/lifecycle": "spot",
}
SPOT_KEYS = frozenset(_SPOT)


def is_spot(labels: Mapping[str, str]) -> bool:
    return any(key in labels and labels[key].lower() == value for key, value in _SPOT.items())
